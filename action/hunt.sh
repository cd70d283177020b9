#!/usr/bin/env bash
# Hunts, replays the fixed bugs, and writes the reports. The exit code is left for the last step.
set -euo pipefail
shopt -s nullglob

# shellcheck source=action/folders.sh
source "$(dirname "$0")/folders.sh"
# A weaker sandbox would make tests that open sockets fail in silence.
export AGORA_SANDBOX=${AGORA_SANDBOX:-bubblewrap}
artifact=$(mktemp -d "$RUNNER_TEMP/agora-results.XXXXXX")
echo "artifact=$artifact" >>"$GITHUB_OUTPUT"
home=(--home "$INPUT_HOME")
hunt=(--repo "$INPUT_TARGET" --max-time "$INPUT_MAX_TIME" --recheck)

# What a target or a model prints must not be taken for a command to the runner.
resume=$(head -c 32 /dev/urandom | sha256sum | cut -c1-32)
echo "::stop-commands::$resume"
trap 'echo "::$resume::"' EXIT

if [[ -n $INPUT_BASE ]]; then
  fetch=(git -C "$INPUT_TARGET" fetch --quiet --no-tags)
  [[ $(git -C "$INPUT_TARGET" rev-parse --is-shallow-repository) == false ]] || fetch+=(--unshallow)
  # A checkout that has the whole history may have kept no credentials.
  "${fetch[@]}" origin "+refs/heads/$INPUT_BASE:refs/remotes/origin/$INPUT_BASE" ||
    echo "Could not fetch $INPUT_BASE. If the hunt cannot find it, check out with fetch-depth: 0."
  if git -C "$INPUT_TARGET" merge-base --is-ancestor HEAD "origin/$INPUT_BASE"; then
    printf '%s\n\n' "# Agora: the checkout is the base itself, so there is no change to hunt" \
      "Check out the pull request, or set the input \`base\` to \`\"\"\` to hunt the whole target." |
      tee -a "$GITHUB_STEP_SUMMARY" "$artifact/summary.md"
    echo "exit-code=2" >>"$GITHUB_OUTPUT"
    exit
  fi
  hunt+=(--since "origin/$INPUT_BASE")
  : "${INPUT_FAIL_ON:=new}" "${INPUT_ITERATIONS:=10}"
fi
hunt+=(--fail-on "${INPUT_FAIL_ON:-confirmed}")
if [[ -n $INPUT_ITERATIONS ]]; then hunt+=(--iterations "$INPUT_ITERATIONS"); else hunt+=(--forever); fi
# xargs splits at spaces and honours quotes, and runs nothing in them.
xargs -r printf '%s\0' <<<"$INPUT_ARGS" >"$RUNNER_TEMP/agora-args"
mapfile -d '' -O "${#hunt[@]}" hunt <"$RUNNER_TEMP/agora-args"

code=0
agora "${hunt[@]}" "${home[@]}" --json >"$artifact/run.json" || code=$?

verdicts=()
for bundle in "$INPUT_HOME"/fixed/*/; do
  replayed=0
  agora replay "${bundle}finding.json" --repo "$INPUT_TARGET" "${home[@]}" || replayed=$?
  id=$(basename "$bundle" | tr -cd '[:alnum:]_.-')
  case $replayed in
    0) verdicts+=("The fixed bug \`$id\` stays fixed.") ;;
    1) verdicts+=("**The fixed bug \`$id\` is back.**") ;;
    *) verdicts+=("**The replay of the fixed bug \`$id\` could not tell.**") ;;
  esac
  ((code)) || code=$replayed
done

report() { agora report "${home[@]}" --run "$artifact/run.json" --format "$1" --output "$artifact/$2"; }
if report markdown summary.md && report html index.html && report sarif agora.sarif && report junit junit.xml; then
  printf '%s\n' "sarif=$artifact/agora.sarif" "junit=$artifact/junit.xml" >>"$GITHUB_OUTPUT"
else
  echo "# Agora: there is no report, and the log says why" >"$artifact/summary.md"
  ((code)) || code=3
fi
if ((code)); then
  verdicts+=("**This step fails, with exit code $code.** To replay a finding, unpack the job's artifact, and give that folder as \`--home\`.")
fi
{
  ((${#verdicts[@]} == 0)) || printf '%s\n\n' "${verdicts[@]}"
  cat "$artifact/summary.md"
} | tee -a "$GITHUB_STEP_SUMMARY"

# By name, since the home may also hold a key.
for part in "$INPUT_HOME"/{data,bug_reports,adapters}; do
  [[ ! -d $part ]] || cp -R "$part" "$artifact/"
done
agora cache clear --older-than 3days "${home[@]}" || true
echo "exit-code=$code" >>"$GITHUB_OUTPUT"
