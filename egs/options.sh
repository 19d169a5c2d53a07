# Sourced by the recipes, to share out their options between the prepare command and run.sh.

root=$(CDPATH='' cd -P -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)

# Prints the calling script's opening comment.
usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
  exit "$1"
}

# split_options FOLDER_COUNT 'OPTIONS WITH A VALUE' 'FLAGS' "$@"
# Fills the arrays `folders`, `prepare` (the options named) and `rest` (all others). --data sets $data.
# The count may be a range, such as 0-1.
split_options() {
  local fewest=${1%-*} most=${1#*-} valued=" --data $2 " flags=" $3 " name
  shift 3
  folders=() prepare=() rest=()
  while (($#)); do
    name=${1%%=*}
    if [[ $1 == -h || $1 == --help ]]; then
      usage 0
    elif [[ $valued == *" $name "* ]]; then
      [[ $1 == *=* ]] && set -- "$name" "${1#*=}" "${@:2}"
      (($# > 1)) || usage 2 >&2
      if [[ $name == --data ]]; then data=$2; else prepare+=("$1" "$2"); fi
      shift
    elif [[ $1 == -* && $flags == *" $1 "* ]]; then
      prepare+=("$1")
    elif [[ $1 != -* ]] && ((${#folders[@]} < most && ${#rest[@]} == 0)); then
      folders+=("$1")
    else
      rest+=("$1")
    fi
    shift
  done
  ((${#folders[@]} >= fewest)) || usage 2 >&2
}
