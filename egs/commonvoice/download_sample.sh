#!/usr/bin/env bash
# usage: egs/commonvoice/download_sample.sh LANGUAGE,LANGUAGE... OUT_DIR
# Downloads these languages of a public sample of Common Voice 6.1, and prints the folder that holds them.
# With '' for the languages it takes all. CV_SAMPLE_URL and CV_SAMPLE_COMMIT choose a mirror.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../options.sh"
(($# == 2)) || usage 2 >&2
url=${CV_SAMPLE_URL:-https://github.com/omnilingo/rsample-100-cv-corpus-6.1-2020-12-11}
commit=${CV_SAMPLE_COMMIT:-6785f863fec9770151abfe50a5e3e3787fd20ba2}
read -ra languages <<<"${1//,/ }"
out=$2/download-${commit:0:8}

fail() {
  echo "asmlid: error: $*" >&2
  exit 1
}

# A language is moved into place only when it is whole, so one that is there needs no network.
list_missing() {
  missing=()
  for language in "${languages[@]}"; do
    [[ -d $out/$language || " ${missing[*]} " == *" $language "* ]] || missing+=("$language")
  done
}

download() {
  type git &>/dev/null || fail "the download needs git; install it, or name a Common Voice folder"
  unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
  export GIT_TERMINAL_PROMPT=0
  local partial=$out/.partial known
  local git=(git -C "$partial" -c core.autocrlf=false -c core.sparseCheckout=true -c core.sparseCheckoutCone=false)
  local stopped="could not download $url; run the same command to try again"
  echo "Downloading the sample of Common Voice from $url to $out" >&2
  rm -rf -- "$partial"
  git init --quiet -- "$partial"
  "${git[@]}" remote add origin "$url"
  # This fetches the names of the files alone. The checkout then fetches those that are wanted.
  "${git[@]}" fetch --progress --depth 1 --filter=blob:none origin "$commit" || fail "$stopped"

  known=$("${git[@]}" ls-tree -d --name-only "$commit" | tr '\n' ' ')
  ((${#languages[@]})) || read -ra languages <<<"$known"
  list_missing
  mkdir -p "$partial/.git/info"
  for language in "${missing[@]}"; do
    [[ " $known" == *" $language "* ]] || fail "the sample has no language $language; it has ${known% }"
  done
  local count=0
  for language in "${missing[@]}"; do
    echo "Language $((++count)) of ${#missing[@]}: $language" >&2
    echo "/$language/" >"$partial/.git/info/sparse-checkout"
    "${git[@]}" read-tree --reset -u "$commit" || fail "$stopped"
    mv -- "$partial/$language" "$out/"
  done
  rm -rf -- "$partial"
}

mkdir -p -- "$out"
exec 9>"$out/.lock"
flock 9
list_missing
((${#languages[@]} && !${#missing[@]})) || download >&2
echo "$out"
