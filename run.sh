#!/usr/bin/env bash
# The recipe. With no options it runs the demo; ./run.sh --help lists them.
#
# Each asmlid line is a step: it reads the paths that it is given, writes the last one, and does nothing if that
# is fresh. Copy this file and change it as you like. utils/recipe.sh explains the variables.
set -euo pipefail
setup=$(dirname "${BASH_SOURCE[0]}")/utils/setup.sh
[[ ! -f $setup || $(type -t asmlid) == function ]] || source "$setup"
eval "$(asmlid plan "$@" || echo "exit $?")" # Checks the options, and locks the experiment.

if stage 0 data; then # Checked copies of the data dirs with their audio decoded, and trials for calibration.
  [[ ! $demo ]] || asmlid prepare-demo --test-utterances 16 --test-seconds 2 "$exp/corpus"
  for set in "${given[@]}"; do
    options=(${training[$set]:+--training})
    [[ $needs_audio ]] || options+=(--tables-only)
    [[ ! $others || $set != "$train" ]] || options+=(--others "$others")
    asmlid import-data --config "$config" "${options[@]}" "${folder[$set]}" "$exp/data/$set"
  done
  [[ ! $needs_audio ]] || asmlid cut-trials --config "$config" "$exp/data/$development" "$exp/data/$cuts"
fi

# Refuses test speakers that training has heard, and lists what the systems need of this data.
eval "$(asmlid choose-parts "$exp" || echo "exit $?")"

if stage 1 features; then # MFCCs of the speech frames, and the baseline's own features.
  for set in "${mfcc_sets[@]}"; do
    asmlid features "$exp/data/$set" "$exp/feats/mfcc/$set"
  done
  for name in "${front_ends[@]}"; do
    asmlid train-front-end --config "$config" "$name" "$exp/data/$acoustic" "$exp/tokenizers/$name-front-end"
    for set in "$acoustic" "${sets[@]}"; do
      asmlid features --front-end "$exp/tokenizers/$name-front-end" "$exp/data/$set" "$exp/${features[$name]}/$set"
    done
  done
fi

if stage 2 phones; then # Phone models of the transcribed languages, and the inventory that pools them (API).
  for name in "${ready_phones[@]}"; do
    asmlid copy-tokenizer --config "$config" --language "${languages[$name]}" "${table[$name]}" "$exp/tokenizers/$name"
  done
  for name in "${phone_sets[@]}"; do
    asmlid train-phones --config "$config" --languages "${languages[$name]}" "${table[$name]}" \
      "$exp/data/$transcribed" "$exp/feats/mfcc/$transcribed" "$exp/tokenizers/$name"
  done
  for name in "${inventories[@]}"; do
    each starts --start "$exp/tokenizers/" "" ${recognisers[$name]}
    asmlid train-tokenizer --config "$config" --feats "$exp/feats/mfcc/$transcribed" "${starts[@]}" \
      "$name" "$exp/data/$transcribed" "$exp/tokenizers/$name"
  done
fi

if stage 3 units; then # The other tokenizers. Some start from the labels of an earlier one.
  for name in "${tokenizers[@]}"; do
    set=${trained_on[$name]} inputs=()
    if [[ ${ready_made[$name]} ]]; then
      asmlid copy-tokenizer --config "$config" "$name" "$exp/tokenizers/$name"
      continue
    fi
    [[ ! ${decoder[$name]} ]] || asmlid decode --decoder "${decoder[$name]}" \
      ${label_hours[$name]:+--max-hours "${label_hours[$name]}"} \
      "$exp/tokenizers/${start[$name]}" "$exp/feats/mfcc/$set" "$exp/${labels[$name]}"
    [[ ! ${start[$name]} ]] || inputs+=(--start "$exp/tokenizers/${start[$name]}" --labels "$exp/${labels[$name]}")
    [[ ! ${teacher[$name]} ]] || inputs+=(--teacher "$exp/tokenizers/${teacher[$name]}")
    [[ ! ${spared_fold[$name]} ]] || inputs+=(--without-fold "${spared_fold[$name]}")
    [[ ! ${features[$name]} ]] || inputs+=(--feats "$exp/${features[$name]}/$set")
    asmlid train-tokenizer --config "$config" "${inputs[@]}" "$name" "$exp/data/$set" "$exp/tokenizers/$name"
  done
  for name in "${imported[@]}"; do
    asmlid train-tokenizer --config "$config" "$name" "${folder[$train]}" "$exp/tokenizers/$name"
  done
fi

if stage 4 decode; then # Unit strings, posteriors or vectors of every set.
  for name in "${decoded[@]}"; do
    for set in "${sets[@]}"; do
      asmlid decode "$exp/tokenizers/$name" "$exp/${input[$name]}/$set" "$exp/decode/$name/$set"
    done
    [[ ! ${pools_windows[$name]} ]] || asmlid decode --windows "$exp/data/$train" \
      "$exp/tokenizers/$name" "$exp/${input[$name]}/$train" "$exp/decode/$name/$train.windows"
    for copy in $(seq "${copies[$name]}"); do
      asmlid decode --copy "$copy" "$exp/tokenizers/$name" "$exp/data/$train" "$exp/decode/$name/$train.copy$copy"
    done
  done
  for name in "${imported[@]}"; do
    for set in "${sets[@]}"; do
      [[ $set == "$cuts" ]] ||
        asmlid import-tokens "$exp/tokenizers/$name" "${folder[$set]}" "$exp/data/$set" "$exp/decode/$name/$set"
    done
  done
fi

if stage 5 supervectors; then # A row for each utterance: n-gram counts, soft statistics or a vector.
  for name in "${vectorizers[@]}"; do
    system=${system_of[$name]} from=$exp/${tokens[$name]} to=$exp/supervectors/$name
    asmlid train-vectorizer --config "$config" --system "$system" \
      "$exp/tokenizers/${tokenizer_of[$name]}" "$from/$train" "$to"
    if [[ ${windows[$name]} ]]; then
      each distorted "$from/$train.copy" "" $(seq "${windows[$name]}")
      asmlid vectorize --windows "$exp/data/$train" "$to" "$from/$train" "${distorted[@]}" "$to/$train.windows"
    else
      asmlid vectorize "$to" "$from/${training_rows[$system]}" "$to/${training_rows[$system]}"
    fi
    for set in "${scored[@]}"; do
      ! has_rows "$system" "$set" || asmlid vectorize "$to" "$from/$set" "$to/$set"
    done
  done
fi

if stage 6 classifiers; then # Each classifier, on all the speakers and without each fold of them.
  for system in "${members[@]}"; do
    each rows "$exp/supervectors/" "/${training_rows[$system]}" ${streams[$system]}
    asmlid train-classifier --config "$config" --system "$system" ${folds:+--folds} \
      "${rows[@]}" "$exp/data/$train" "$exp/classifiers/$system"
  done
fi

if stage 7 score; then # Raw scores, their calibration and fusion, and the model folder.
  for system in "${members[@]}"; do
    for set in "${scored[@]}"; do
      has_rows "$system" "$set" || continue
      each rows "$exp/supervectors/" "/$set" ${streams[$system]}
      asmlid apply ${held_out[$set]:+--held-out "$exp/data/$set"} --papers "$exp/scores/$system/raw/papers/$set.tsv" \
        "$exp/classifiers/$system" "${rows[@]}" "$exp/scores/$system/raw/$set.tsv"
    done
  done
  for system in "${systems[@]}"; do
    each raw "$exp/scores/" /raw ${members_of[$system]}
    each trials --test "$exp/data/" "" "${tests[@]}"
    ((${#tests[@]})) || each trials --test "$exp/data/" "" "$train" "${calibrated_on[$system]}"
    asmlid calibrate --config "$config" --dev "$exp/data/${calibrated_on[$system]}" "${trials[@]}" \
      ${only_fold[$system]:+--fold "${only_fold[$system]}"} "${raw[@]}" "$exp/scores/$system"
  done
  [[ ! $exported ]] || asmlid export "$exp" "$exported" "$exp/model"
fi

if stage 8 report; then # The results table, results.json and report.html.
  each trials --test "$exp/data/" "" "${tests[@]}"
  ((${#tests[@]})) || each trials --test "$exp/data/" "" "$train" ${needs_audio:+"$cuts"}
  each scores "$exp/scores/" "" "${systems[@]}"
  asmlid report --config "$config" --run "$exp/run.json" "${trials[@]}" "${scores[@]}" "$exp"
fi
