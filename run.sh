#!/usr/bin/env bash
# The recipe. With no options it runs the demo; ./run.sh --help lists them.
set -euo pipefail

if [[ -z ${ASMLID_EXP:-} ]]; then
  source "$(dirname "${BASH_SOURCE[0]}")/utils/setup.sh"
  # `asmlid run` checks the options, locks the experiment, and comes back here with the variables below.
  exec asmlid run "$@"
fi

exp=$ASMLID_EXP stage=$ASMLID_STAGE stop_stage=$ASMLID_STOP_STAGE
asmlid() { "$ASMLID_PYTHON" -P -m asmlid "$@"; }
wanted() { ((stage <= $1 && $1 <= stop_stage)); }

if wanted 0; then
  # Checked, sorted copies of the data dirs; 30 s training windows; trials for calibration.
  asmlid stage data "$exp"
fi

if wanted 1; then
  # MFCCs of the speech frames.
  asmlid stage features "$exp"
fi

if wanted 2; then
  # Phone models for each transcribed language, pooled into the API inventory.
  asmlid stage phones "$exp"
fi

if wanted 3; then
  # The ASM, P-ASM, codebook, fenon, network and encoder tokenizers.
  asmlid stage units "$exp"
fi

if wanted 4; then
  # Unit strings and posteriors of every set.
  asmlid stage decode "$exp"
fi

if wanted 5; then
  # N-gram counts and soft co-occurrences.
  asmlid stage supervectors "$exp"
fi

if wanted 6; then
  # SVMs, language models and the i-vector baseline, each also on speaker-wise folds.
  asmlid stage classifiers "$exp"
fi

if wanted 7; then
  # Calibration and fusion, the score files, and the model folder.
  asmlid stage score "$exp"
fi

if wanted 8; then
  # The results table, results.json and report.html.
  asmlid stage report "$exp"
fi
