#!/usr/bin/env bash
# Usage: tools/dev/lint.sh [--fix] [BAZEL_PATTERN...]
#
# Runs every linter, and fails if any has a finding.
#   --fix          Lets clang-format, buildifier and ruff rewrite files.
#   BAZEL_PATTERN  Limits clang-tidy to these targets. "examples/external" stands for all of that
#                  workspace. The default is "//... examples/external".
set -euo pipefail

# shellcheck source=tools/dev/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
readonly external=examples/external

usage() {
  sed -n '2,/^set /s/^# \?//p' "$root/tools/dev/lint.sh"
}

# Usage: on_files PATHSPEC... -- COMMAND...
#
# Runs COMMAND on the matching files, new ones too, unless git ignores them.
on_files() {
  local pathspecs=() files=() file
  while [[ $1 != -- ]]; do
    pathspecs+=("$1")
    shift
  done
  while IFS= read -r -d '' file; do
    [[ ! -f $file ]] || files+=("$file")
  done < <(git ls-files -z --cached --others --exclude-standard -- "${pathspecs[@]}")
  ((${#files[@]} == 0)) || "${@:2}" "${files[@]}"
}

lint_clang_format() {
  local mode=(--dry-run --Werror)
  if $fix; then mode=(-i); fi
  on_files '*.h' '*.cc' '*.proto' -- "$toolchain/bin/clang-format" "${mode[@]}"
}

lint_buildifier() {
  local -r starlark=('*.bazel' '*.bzl' '*.BUILD' '*WORKSPACE')
  local -r buildifier=("$toolchain/bin/buildifier" --config=.buildifier.json)
  if $fix; then on_files "${starlark[@]}" -- "${buildifier[@]}" --mode=fix --lint=fix; fi
  on_files "${starlark[@]}" -- "${buildifier[@]}" --mode=check --lint=warn
}

lint_shellcheck() {
  on_files '*.sh' bazelw .ci/run -- "$linters/bin/shellcheck" --external-sources
}

lint_ruff_check() {
  local mode=(--no-fix)
  if $fix; then mode=(--fix); fi
  on_files '*.py' -- "$linters/bin/ruff" check --quiet "${mode[@]}"
}

lint_ruff_format() {
  local mode=(--diff)
  if $fix; then mode=(); fi
  on_files '*.py' -- "$linters/bin/ruff" format --quiet "${mode[@]}"
}

# One folder at a time, since scripts import their neighbours and may share a name with others.
lint_mypy() {
  local folder status=0
  while IFS= read -r folder; do
    on_files ":(glob)$folder/*.py" ":!$folder/*_test.py" -- "$linters/bin/mypy" || status=1
  done < <(on_files '*.py' -- dirname | sort -u)
  return "$status"
}

# Sets `plugin` to the built skip_system_headers.cc. Bazel cannot build it, since Clang's headers
# come with the linters, so it is also checked here. Its name changes with all that goes into it.
build_plugin() {
  local -r source=tools/dev/skip_system_headers.cc
  local -r flags=(-std=c++20 -DNDEBUG -Wall -Wextra -Werror -isystem "$linters/include")
  plugin=$linters/lib/tidy-$(cat "$source" .clang-tidy third_party/conda.lock | sha256sum | head -c 12).so
  [[ -e $plugin ]] || {
    "$toolchain/bin/clang++" "${flags[@]}" -shared -fPIC -o "$plugin.$$" "$source" &&
      "$toolchain/bin/clang-tidy" --quiet --load="$plugin.$$" "$source" -- "${flags[@]}" \
        -fno-caret-diagnostics &&
      mv "$plugin.$$" "$plugin"
  }
}

# Usage: tidy_targets PATTERNS [BAZEL_FLAG...], in the workspace to check.
tidy_targets() {
  local targets
  targets=$(cc_targets "$@") || return
  [[ -n $targets ]] || return 0
  mapfile -t targets <<<"$targets"
  "$root/bazelw" build --keep_going --show_result=0 "${@:2}" \
    --extra_toolchains=@sconce//third_party:toolchain \
    --aspects=@sconce//tools/dev:clang_tidy.bzl%clang_tidy --output_groups=clang_tidy \
    --aspects_parameters="config=$(<"$root/.clang-tidy")" --aspects_parameters="plugin=$plugin" \
    -- "${targets[@]}"
}

tidy_external() (
  cd "$external" || exit
  trap '"$root/bazelw" shutdown' EXIT
  tidy_targets //... --override_repository="sconce=$root"
)

lint_clang_tidy() {
  local pattern ours=() status=0
  build_plugin || return
  for pattern in "${patterns[@]}"; do
    if [[ ${pattern%/} == "$external" ]]; then
      tidy_external || status=1
    else
      ours+=("$pattern")
    fi
  done
  ((${#ours[@]} == 0)) || tidy_targets "${ours[*]}" || status=1
  return "$status"
}

fix=false
patterns=()
for argument; do
  case $argument in
    --fix) fix=true ;;
    -h | --help) usage && exit ;;
    -*) usage >&2 && exit 2 ;;
    *) patterns+=("$argument") ;;
  esac
done
((${#patterns[@]} > 0)) || patterns=(//... "$external")

cd "$root"
# Outside a git checkout there would be no files, and so no findings.
git rev-parse --git-dir >/dev/null
toolchain=$(third_party/install_locked.sh third_party/conda.lock)
linters=$(third_party/install_locked.sh third_party/lint.lock)

failed=()
for linter in ruff_check ruff_format clang_format buildifier shellcheck mypy clang_tidy; do
  echo "--- $linter"
  "lint_$linter" || failed+=("$linter")
done
if ((${#failed[@]} > 0)); then
  echo "Findings from: ${failed[*]}" >&2
  exit 1
fi
echo "No findings."
