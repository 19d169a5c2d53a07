#!/usr/bin/env bash
# usage: egs/commonvoice/list_ready_made_speakers.sh ACOUSTIC_DIR
# Records whom the ready-made tokenizers were trained on, so that no test uses those speakers.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../options.sh"
(($# == 1)) || usage 2 >&2
source "$root/utils/setup.sh"

hashes=$(python -P -m asmlid.local.ready_made_speakers "$1")
echo "$hashes" >"$root/src/asmlid/ready_made/speakers.txt"
