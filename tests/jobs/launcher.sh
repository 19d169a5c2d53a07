#!/usr/bin/env bash
# A launcher with Kaldi's convention and its hazards: JOB is replaced everywhere, the arguments are
# pasted into shell code, and of the environment only PATH reaches the jobs.
# usage: launcher.sh [--detach true] [--OPTION VALUE]... JOB=1:N LOG COMMAND...
detach=""
while [[ $1 == --* ]]; do
  # Like a queue's jobs, detached ones get no signal that is sent to the launcher.
  [[ $1 == --detach ]] && detach=setsid
  shift 2
done
count=${1#JOB=1:}
code="(${*:3}) >$2 2>&1"

started=()
for ((job = 1; job <= count; job++)); do
  $detach env -i PATH="$PATH" bash -c "cd /; ${code//JOB/$job}" &
  started+=($!)
done
status=0
for pid in "${started[@]}"; do
  wait "$pid" || status=1
done
exit $status
