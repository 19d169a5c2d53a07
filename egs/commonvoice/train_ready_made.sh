#!/usr/bin/env bash
# usage: egs/commonvoice/train_ready_made.sh ACOUSTIC_DIR EXP_DIR
# Trains the tokenizers that ship in the package, on the `acoustic` set of prepare_sample.sh, and installs them.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../options.sh"
(($# == 2)) || usage 2 >&2
source "$root/utils/setup.sh"

for name in api network; do
  asmlid train-tokenizer $name "$1" "$2"
done
ready=$root/src/asmlid/ready_made
mkdir -p "$ready"/{api,network}
cp "$2"/tokenizers/api/{final.mdl,HCLG.fst,tree,topo,mfcc.conf,units.txt,tokenizer.json} "$ready/api"
cp "$2"/tokenizers/network/{network.npz,units.txt,tokenizer.json} "$ready/network"
