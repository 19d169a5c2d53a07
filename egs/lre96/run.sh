#!/usr/bin/env bash
# usage: egs/lre96/run.sh CALLFRIEND_DIR LDC2006S31_DIR [--exclude-calls FILE] [--allow-incomplete]
#                         [--data DIR] [options of run.sh, such as --transcribed DIR]
set -eo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../options.sh"
data=data/lre96
split_options 2 --exclude-calls --allow-incomplete "$@"
source "$root/utils/setup.sh"

asmlid prepare-lre96 "${prepare[@]}" "${folders[@]}" "$data"
exec "$root/run.sh" --config lre96 --exp exp/lre96 --train "$data/train" \
  --test "$data/test_3s" --test "$data/test_10s" --test "$data/test_30s" "${rest[@]}"
