#!/usr/bin/env bash
# The action's step: turns its inputs into the words of `cufo test`.
set -euo pipefail

words=(test --github-annotations)
[ -z "$INPUT_SERVER" ] || words+=("--server=$INPUT_SERVER")
[ -z "$INPUT_TOKEN" ] || export CUFO_TOKEN=$INPUT_TOKEN
[ -z "$INPUT_CA_CERT" ] || words+=("--ca-cert=$INPUT_CA_CERT")
[ -z "$INPUT_JUNIT" ] || words+=("--junit=$INPUT_JUNIT")
[ -z "$INPUT_SARIF" ] || words+=("--sarif=$INPUT_SARIF")
[ -z "$INPUT_REPORT" ] || words+=("--report=$INPUT_REPORT")
[ -z "$INPUT_BASELINE" ] || words+=("--baseline=$INPUT_BASELINE")
while IFS= read -r path; do
  # A path that begins with a dash is still a path.
  [ -z "$path" ] || words+=("${path/#-/./-}")
done <<<"$INPUT_TESTS"
while IFS= read -r word; do
  [ -z "$word" ] || words+=("$word")
done <<<"$INPUT_OPTIONS"

exec "${INPUT_CUFO:-$RUNNER_TEMP/cufo/bin/cufo}" "${words[@]}"
