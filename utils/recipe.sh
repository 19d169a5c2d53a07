# The functions and variables of run.sh. `asmlid plan` sources this file, and sets the first group.
#
#   exp, config          the experiment folder, and its configuration with every default filled in
#   given                the sets that the options name; each has a `folder`, and may be for `training`
#   train, tests         the sets for classifiers and for results; `others` is the folder of --others
#   development, cuts    the set that calibration is learned on, and the trials that are cut from it
#   demo, needs_audio    whether the data is synthesised, and whether any system listens
#
# `asmlid choose-parts` sets the rest after stage 0. Paths count from $exp.
#
#   acoustic, transcribed      the sets for tokenizers and for phone models
#   sets, scored               the sets that get rows, and those that get scores; some are `held_out` in `folds`
#   mfcc_sets, front_ends      the sets that need MFCCs, and the tokenizers with features of their own
#   ready_phones, phone_sets   phone models to copy and to train; each has a `table` and `languages`
#   inventories                tokenizers that pool their `recognisers`
#   tokenizers                 the rest, each after its `start`. One is `ready_made`, or is `trained_on` a set,
#                              with its `features` and the `labels` that its start makes by a `decoder`
#                              (for only `label_hours` of a larger set),
#                              and perhaps a `teacher`, or a `spared_fold` whose labels it must not learn
#   decoded, imported          tokenizers to run on their `input` and on distorted `copies`; the user's own.
#                              A baseline's also `pools_windows` of the training speech
#   vectorizers                each has a `system_of`, a `tokenizer_of`, its `tokens`, and perhaps `windows`
#                              of the training speech and of so many copies
#   members                    systems that are no fusion; each has `streams` (vectorizers) and `training_rows`,
#                              and is `uncut` if it rests on the user's own tokens
#   systems, exported          each has `members_of`, and is `calibrated_on` a set or its `only_fold`; the one for model/

# stage NUMBER [NAME]: whether --stage and --stop-stage include it.
stage() {
  ((first_stage <= $1 && $1 <= last_stage)) || return
  export ASMLID_STAGE="$*"
  echo "Stage $1${2:+: $2}" >&2
}

# each ARRAY [OPTION] PREFIX SUFFIX NAME...: sets the array to a path for each name, each after the option.
each() {
  local -n _paths=$1
  local _option=() _name
  [[ $2 != --* ]] || { _option=("$2") && shift; }
  _paths=()
  for _name in "${@:4}"; do _paths+=("${_option[@]}" "$2$_name$3"); done
}

# has_rows SYSTEM SET: the user's own vectors or units cannot be cut, so their system has none for the cuts.
has_rows() {
  [[ $2 != "$cuts" || ! ${uncut[$1]} ]]
}
