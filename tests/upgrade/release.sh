# shellcheck shell=bash
# The source of release 1.0.0, from this repository's history. Source deploy/common.sh first.

release_commit=80711bebad26978237c645bc2743b98795142183

# unpack_release FOLDER
unpack_release() {
  git -C "${repo:?}" cat-file -e "$release_commit^{commit}" ||
    die "release 1.0.0 is commit $release_commit, which this checkout lacks." \
      "The upgrade tests need a git clone with the whole history; in a shallow one, run 'git fetch --unshallow'."
  mkdir -p "$1"
  git -C "$repo" archive "$release_commit" | tar -x -C "$1"
}
