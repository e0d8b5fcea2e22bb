# shellcheck shell=bash
# What deploy/quickstart, tests/run and .ci/run share: installing the lists in deploy/packages, and building.

repo=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)
# shellcheck disable=SC2034 # For the scripts that read this one.
build_dir=${KEYMILL_BUILD_DIR:-$repo/build}
tools_dir=${KEYMILL_TOOLS_DIR:-${XDG_CACHE_HOME:-${HOME:-/root}/.cache}/keymill}
PATH=$PATH:/usr/sbin:/sbin:$tools_dir/bin

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# quietly COMMAND...: shows the output only if the command fails.
quietly() {
  local output
  output=$("$@" 2>&1 </dev/null) && return
  printf '%s\n' "$output" | tail -n 60 >&2
  return 1
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# list_lines SUFFIX LIST...: the lines of those lists that exist, without comments.
list_lines() {
  local suffix=$1 list
  for list in "${@:2}"; do
    [[ ! -f $repo/deploy/packages/$list$suffix ]] || sed -E 's/\s*#.*//; /^\s*$/d' "$repo/deploy/packages/$list$suffix"
  done | sort -u
}

# without_services COMMAND...: Debian starts a package's service as it installs it. The tests need only the programs, and
# nginx's installation fails if it cannot have its ports. A machine that has a policy of its own keeps it.
without_services() (
  policy=/usr/sbin/policy-rc.d
  if [[ ! -e $policy ]]; then
    trap 'as_root rm -f "$policy"' EXIT
    printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin "$policy"
  fi
  "$@"
)

install_from_debian() {
  local line package missing=() chosen=() launcher=()
  if ! command -v apt-get >/dev/null; then
    say "This is not Debian. Going on, in the hope that it has what deploy/packages lists in: $*"
    return
  fi
  while read -r line; do
    for package in ${line//|/}; do
      [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed* ]] || continue 2
    done
    missing+=("$line")
  done < <(list_lines .txt "$@")
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || command -v sudo >/dev/null || die "run this as root, or install these packages first: ${missing[*]}"

  say "Installing ${missing[*]}"
  # One unreachable source fails the update, and need not fail the installation.
  quietly as_root apt-get update || say "apt-get update failed; trying with the lists at hand"
  for line in "${missing[@]}"; do
    for package in ${line//|/}; do
      [[ $line != *'|'* || $(LC_ALL=C apt-cache policy "$package") != *'Candidate: '[0-9]* ]] || break
    done
    chosen+=("$package")
  done
  [[ " $* " != *" slow "* ]] || launcher=(without_services)
  "${launcher[@]}" quietly as_root env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install --yes \
    --no-install-recommends "${chosen[@]}" || die "apt-get could not install: ${chosen[*]}"
}

# Only the listed programs go on PATH: the environment has a python and an openssl of its own.
install_from_conda_forge() {
  local package names program verb=create packages=() programs=()
  while read -r package names; do
    for program in $names; do
      command -v "$program" >/dev/null || { packages+=("$package") && programs+=("$program"); }
    done
  done < <(list_lines .conda.txt "$@")
  ((${#programs[@]} > 0)) || return 0
  command -v micromamba >/dev/null || die "these programs are missing, and Debian has no package for them:" \
    "${programs[*]}. Put them on PATH, or install micromamba, which will then fetch them from conda-forge."

  say "Installing ${programs[*]} from conda-forge into $tools_dir"
  mkdir -p "$tools_dir/bin"
  [[ ! -d $tools_dir/conda/conda-meta ]] || verb=install
  quietly micromamba "$verb" --yes --prefix "$tools_dir/conda" --channel conda-forge "${packages[@]}" ||
    die "micromamba could not install: ${packages[*]}"
  for program in "${programs[@]}"; do
    ln -sf "../conda/bin/$program" "$tools_dir/bin/$program"
  done
}

# The tests of ML-DSA and ML-KEM run programs with this environment's libraries, so it holds nothing else.
install_openssl_3_5() {
  local prefix=$tools_dir/openssl-3.5
  [[ ! -x $prefix/bin/openssl ]] || return 0
  command -v micromamba >/dev/null ||
    die "OpenSSL 3.5 is missing. Install it under $prefix, or install micromamba, which will then fetch it."
  say "Installing OpenSSL 3.5 from conda-forge into $prefix"
  quietly micromamba create --yes --prefix "$prefix" --channel conda-forge openssl=3.5 ||
    die "micromamba could not install OpenSSL 3.5"
}

# install_packages LIST...: installs what is missing of deploy/packages/LIST.txt and LIST.conda.txt. The list "slow"
# also brings OpenSSL 3.5.
install_packages() {
  install_from_debian "$@"
  install_from_conda_forge "$@"
  [[ " $* " != *" slow "* ]] || install_openssl_3_5
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
  local folder=$1 options=("${@:2}")
  # A build folder that was moved or copied with the checkout still points at the old place.
  if ! grep -qsxF "CMAKE_HOME_DIRECTORY:INTERNAL=$repo" "$folder/CMakeCache.txt"; then
    rm -rf "$folder/CMakeCache.txt" "$folder/CMakeFiles"
    options+=(-G Ninja)
  fi
  quietly cmake -S "$repo" -B "$folder" "${options[@]}" || die "cmake could not configure $folder"
}

# build FOLDER [TARGET...]
build() {
  say "Building in $1"
  local targets=("${@:2}")
  local command=(cmake --build "$1" --parallel "$(nproc)" --target "${targets[@]:-all}")
  if [[ -t 2 ]]; then "${command[@]}" >&2; else quietly "${command[@]}"; fi || die "the build failed"
}

# run_pytest BUILD_FOLDER [PYTEST_ARGUMENT...]: Debian's python3, which has Debian's modules whatever is first on PATH.
run_pytest() {
  KEYMILL_BIN=$1/bin PYTHONDONTWRITEBYTECODE=1 "${KEYMILL_PYTHON:-/usr/bin/python3}" -m pytest \
    -c "$repo/tests/pytest.ini" --rootdir "$repo/tests" --quiet --numprocesses "${KEYMILL_TEST_JOBS:-3}" \
    --dist loadfile "${@:2}"
}
