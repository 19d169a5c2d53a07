#!/usr/bin/env bash
# The demo is what the recipe runs when it is given no data.
[[ " $*" != *" --stage"* ]] || set -- --exp exp/demo "$@"
exec "$(dirname "${BASH_SOURCE[0]}")/../../run.sh" "$@"
