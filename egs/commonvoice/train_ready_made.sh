#!/usr/bin/env bash
# usage: egs/commonvoice/train_ready_made.sh ACOUSTIC_DIR FLEURS_DIR POOLS_DIR EXP_DIR
# Trains the tokenizers that ship in the package, and installs them. It needs the encoder extra.
# ACOUSTIC_DIR is the `acoustic` set of prepare_sample.sh, and FLEURS_DIR has a folder of audio for each
# language that no test has. POOLS_DIR is the `pools` folder of egs/speech_detector/run.sh, for its music and noise.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../options.sh"
(($# == 4)) || usage 2 >&2
source "$root/utils/setup.sh"
acoustic=$(realpath "$1") fleurs=$(realpath "$2") pools=$(realpath "$3") ready=$root/src/asmlid/ready_made
mkdir -p "$4/sounds"
cd "$4"

asmlid prepare --test-share 0 "$fleurs" fleurs
asmlid combine "$acoustic" fleurs/train speech
python - "$pools" <<'PYTHON'
import sys

import numpy as np
import soundfile

for kind, step in (("music", 4), ("noise", 1)):
    samples, ends = (np.load(f"{sys.argv[1]}/train_{kind}{end}.npy") for end in ("", ".ends"))
    for number, sound in enumerate(np.split(samples, ends[:-1])[::step]):
        soundfile.write(f"sounds/{kind}{number:04}.wav", sound.astype(np.float32), 8000, "FLOAT")
PYTHON

asmlid run --config ready_made --train "$acoustic" --acoustic speech --exp network --stop-stage 3
asmlid run --systems api-svm --train "$acoustic" --exp api --stop-stage 2
cp api/tokenizers/api/{final.mdl,HCLG.fst,tree,topo,mfcc.conf,units.txt,tokenizer.json} "$ready/api"
cp network/tokenizers/network/{network.npz,units.txt,tokenizer.json} "$ready/network"
"$root/egs/commonvoice/list_ready_made_speakers.sh" "$acoustic"
