#!/usr/bin/env bash
# usage: egs/speech_detector/run.sh EXP_DIR SPEECH_DATA_DIR...
# Trains the speech detector that ships in the package, and installs it. Needs Debian 12's apt-get, and unzip.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../options.sh"
(($# >= 2)) || usage 2 >&2
source "$root/utils/setup.sh"
here=$root/egs/speech_detector exp=$1
shift

packages=(
  drascula-music extremetuxracer-data fillets-ng-data fillets-ng-data-cs fillets-ng-data-nl
  fretsonfire-songs-muldjord fretsonfire-songs-sectoid hedgewars-data hyperrogue-music lincity-ng-data
  planetblupi-music-ogg singularity-music sonic-pi-samples supertux-data ufoai-sound wesnoth-1.16-music xmoto-data
)
mkdir -p "$exp/packages"
for name in "${packages[@]}"; do
  [[ -d $exp/packages/$name ]] || (
    cd "$exp/packages"
    apt-get download "$name"
    dpkg -x "$name"_*.deb "$name.part"
    find "$name.part" -name '*.pk3' -execdir unzip -qo {} \;
    mv "$name.part" "$name"
    rm "$name"_*.deb
  )
done

export OPENBLAS_NUM_THREADS=1
python "$here/sources.py" "$exp/packages" "$exp/pools" "$@"
python "$here/train.py" "$exp/pools" "$exp/detector.npz"
python "$here/evaluate.py" "$exp/pools" "$exp/detector.npz"
cp "$exp/detector.npz" "$root/src/asmlid/ready_made/speech/"
