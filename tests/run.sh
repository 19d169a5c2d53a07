#!/usr/bin/env bash
# Lint, types, import rules and tests. Arguments go to pytest; paths are relative to the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
ASMLID_EXTRAS=dev,${ASMLID_EXTRAS:-} source utils/setup.sh

ruff check .
ruff format --check .
mypy
lint-imports
pytest -n 2 --dist loadgroup "$@"
