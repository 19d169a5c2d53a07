#!/usr/bin/env bash
# usage: tests/model/make_fixture.sh OUT_DIR
# Makes a miniature model of today's format for test_stored_formats.py. Run it once, when a release
# changes the format. A fixture stands for users' stored models, so one that exists is never made again.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
source "$here/../../egs/options.sh"
(($# == 1)) || usage 2 >&2
source "$root/utils/setup.sh"
mkdir -- "$1"
out=$(cd -- "$1" && pwd) scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$here/format1/clip.flac" "$out"
cd "$scratch"

cat >miniature.toml <<'TOML'
extends = "tiny"

[tokenizers]
network = { width = 16, layers = 1, epochs = 4 }
network-segments = { units = 4, gaussians = 1, iterations = 2 }
pasm = { start = "network-segments", units = 8, gaussians = 1, decoder = "dense" }
ubm = { units = 4 }
ivector = { gaussians = 4, dimension = 3, vtln = false }
ivector-dnn = { dimension = 2, iterations = 1 }
xvector = { width = 8, epochs = 2 }

[systems]
default = { pairs = 64 }
ngram = { kind = "ngram", tokenizer = "pasm", order = 2 }
multigram = { tokenizer = "pasm", every_frame = false }

[systems.all]
kind = "fusion"
systems = ["default", "pasm-svm", "pasm-lattice", "ngram", "multigram", "gmm", "ivector", "ivector-dnn", "xvector"]
TOML
asmlid prepare-demo --languages de,en --train-utterances 10 --test-utterances 2 data
# Without text the network learns those 4 units in place of phones. ivector-dnn has a large matrix for each.
rm data/train/text
asmlid run --config miniature.toml --systems all --train data/train --test data/test --exp exp --stop-stage 7 --nj 1
cp -r exp/model "$out"
rm "$out/model/stamp.json"
cd "$out"
asmlid identify model clip.flac | tee scores.tsv >scores_as_released.tsv
