#!/usr/bin/env bash
# Tells Bazel the commit, for `--version`. Outside a git checkout it says nothing.
set -euo pipefail

# Without .git, the commit would be that of some repository that holds a copy of this one.
if [[ -e .git ]] && commit=$(git rev-parse --short=12 HEAD 2>/dev/null); then
  changes=$(git --no-optional-locks status --porcelain --untracked-files=no)
  echo "STABLE_SCONCE_COMMIT $commit${changes:+-modified}"
fi
