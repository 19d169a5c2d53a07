#!/usr/bin/env bash
# usage: egs/commonvoice/run.sh [CV_DIR] [--languages a,b] [--exclude-languages a,b] [--seed N]
#                               [--test-share X] [--durations 3,10,30] [--data DIR] [options of run.sh]
# Without CV_DIR it downloads eleven languages of a small public sample, and compares default with ivector.
# With --durations '' nothing is joined, and each clip is a trial.
set -eo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
source "$here/../options.sh"
data=""
split_options 0-1 '--languages --exclude-languages --seed --test-share --durations' '' "$@"
source "$root/utils/setup.sh"

name=commonvoice usual=(--durations 3,10,30) systems=()
if ((${#folders[@]} == 0)); then
  # These are the languages of LRE96 but Korean, which the sample lacks. Few of its speakers have 30 s.
  name=commonvoice-sample languages=ar,de,en,es,fa,fr,hi,ja,ta,vi,zh-CN
  for ((i = 0; i < ${#prepare[@]}; i += 2)); do
    [[ ${prepare[i]} != --languages ]] || languages=${prepare[i + 1]}
  done
  usual=(--languages "$languages")
  [[ " ${rest[*]}" == *" --config"* ]] || systems=(--systems default,ivector)
  folders[0]=$("$here/download_sample.sh" "$languages" "${data:-data/$name}")
fi
data=${data:-data/$name} exp=exp/$name

# The names of the sets just written: $data may also hold those of an earlier split.
written=$(asmlid prepare-commonvoice "${usual[@]}" "${prepare[@]}" "${folders[@]}" "$data")
train=train tests=() clips=()
for name in $written; do
  case $name in
    train_joined) train=$name ;;
    test_*) tests+=(--test "$data/$name") ;;
    test) clips=(--test "$data/test") ;;
  esac
done
((${#tests[@]})) || tests=("${clips[@]}")
exec "$root/run.sh" --exp "$exp" --train "$data/$train" --transcribed "$data/train" \
  "${tests[@]}" "${systems[@]}" "${rest[@]}"
