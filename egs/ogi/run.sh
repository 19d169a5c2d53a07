#!/usr/bin/env bash
# usage: egs/ogi/run.sh LDC94S17_DIR [--languages a,b] [--lists DIR]
#                       [--data DIR] [options of run.sh, such as --transcribed DIR]
set -eo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../options.sh"
data=data/ogi
split_options 1 '--languages --lists' '' "$@"
source "$root/utils/setup.sh"

asmlid prepare-ogi "${prepare[@]}" "${folders[@]}" "$data"
exec "$root/run.sh" --config ogi --exp exp/ogi --train "$data/train" \
  --test "$data/test_10s" --test "$data/test_30s" "${rest[@]}"
