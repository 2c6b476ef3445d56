# shellcheck shell=bash
# What the checks share: a scratch folder, and a way to run commands without the checkout or the cache.

root=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
cache=$(readlink -f "${XDG_CACHE_HOME:-$HOME/.cache}/sconce")
scratch=$(mktemp -d)
readonly root cache scratch
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "FAILED: $1" >&2
  exit 1
}

# Usage: isolated [NAME=VALUE...] COMMAND...
isolated() {
  if bwrap --dev-bind / / true 2>/dev/null; then
    bwrap --dev-bind / / --tmpfs "$cache" --tmpfs "$root" env -i "$@"
  else
    # shellcheck disable=SC2016 # The inner shell expands them.
    unshare --map-root-user --mount sh -c \
      'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec env -i "$@"' \
      sh "$cache" "$root" "$@"
  fi
}

# Usage: expect PATTERN [NAME=VALUE...] COMMAND...
expect() {
  local output
  output=$(isolated "${@:2}") || fail "${*:2} exited with $?: $output"
  grep -Eq "$1" <<<"$output" || fail "${*:2} printed no '$1' in: $output"
}

check_isolation() {
  isolated true || fail "could not hide the cache: this needs bubblewrap or unshare, and user namespaces"
  [[ -z $(isolated ls -A "$cache") ]] || fail "the cache is still in reach"
}
