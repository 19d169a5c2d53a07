#!/usr/bin/env bash
# Makes the data dirs behind RESULTS.md from a folder that holds deep/, wide/, fleurs/ and spontaneous/.
# README.md describes them.
set -euo pipefail
[[ $# -eq 2 ]] || { echo "usage: $0 SAMPLE_DIR OUT_DIR" >&2; exit 2; }
sample=$1 out=$2
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
source "$root/utils/setup.sh"

lre96=ar,de,en,es,fa,fr,hi,ja,ta,vi,zh-CN # Common Voice 6.1 has no Korean

# The seed was chosen on trial counts alone: seed 0 leaves Persian with two trials of 30 s.
asmlid prepare-commonvoice --seed 2 --durations 3,10,30 "$sample/deep" "$out/deep"
asmlid prepare-commonvoice --languages $lre96 "$sample/wide" "$out/wide"
asmlid prepare-commonvoice --exclude-languages $lre96 --test-share 0 "$sample/wide" "$out/others"
asmlid combine --without-speakers-of "$out/deep/test" --without-speakers-of "$out/wide/test" \
  "$out/others/train" "$out/deep/train" "$out/acoustic"
asmlid prepare --languages $lre96 --test-share 1 "$sample/fleurs/clips.tsv" "$out/others"
asmlid combine "$out/others/test" "$out/fleurs"

# Read speech to train on, and web videos to test on, in the eight languages that both have.
known=es,it,ja,lt,ru,sl,tr,zh-CN
asmlid prepare-commonvoice --languages $known --test-share 0 "$sample/wide" "$out/spontaneous"
asmlid prepare --languages $known --test-share 1 "$sample/spontaneous/clips.tsv" "$out/spontaneous"
asmlid prepare --exclude-languages $known --test-share 1 "$sample/spontaneous/clips.tsv" "$out/others"
asmlid combine "$out/others/test" "$out/spontaneous/unknown"
