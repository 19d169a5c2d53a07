#!/usr/bin/env bash
# usage: egs/commonvoice/run.sh CV_DIR [--languages a,b] [--exclude-languages a,b] [--seed N]
#                               [--test-share X] [--durations 3,10,30] [--data DIR] [options of run.sh]
# With --durations '' nothing is joined, and each clip is a trial.
set -eo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../options.sh"
data=data/commonvoice
split_options 1 '--languages --exclude-languages --seed --test-share --durations' '' "$@"
source "$root/utils/setup.sh"

# The names of the sets just written: $data may also hold those of an earlier split.
written=$(asmlid prepare-commonvoice --durations 3,10,30 "${prepare[@]}" "${folders[@]}" "$data")
train=train tests=() clips=()
for name in $written; do
  case $name in
    train_joined) train=$name ;;
    test_*) tests+=(--test "$data/$name") ;;
    test) clips=(--test "$data/test") ;;
  esac
done
((${#tests[@]})) || tests=("${clips[@]}")
exec "$root/run.sh" --exp exp/commonvoice --train "$data/$train" --transcribed "$data/train" \
  "${tests[@]}" "${rest[@]}"
