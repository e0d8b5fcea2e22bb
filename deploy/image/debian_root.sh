# shellcheck shell=bash
# Debian roots made from this machine's own apt mirror, or from $KEYMILL_DEBIAN_MIRROR. Source deploy/common.sh first.

# debian_root SUITE TARGET [MMDEBSTRAP_OPTION...]: TARGET is a folder or a .tar file. One that is there is kept.
debian_root() {
  local suite=$1 target=$2 mirror partial
  [[ ! -e $target ]] || return 0
  # shellcheck disable=SC2016 # $(REPO_URI) is apt's own syntax.
  mirror=${KEYMILL_DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}
  [[ -n $mirror ]] || die "apt knows no Debian mirror here; run 'apt-get update', or set KEYMILL_DEBIAN_MIRROR"

  say "Making $target"
  mkdir -p "${target%/*}"
  # What an interrupted run leaves is never removed here: it may still have this machine's /dev/shm mounted inside.
  partial=$(mktemp -d "$target.partial.XXXXXX")
  chmod 755 "$partial"
  quietly mmdebstrap --variant=minbase \
    --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='path-exclude=/usr/share/info/*' --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    "${@:3}" "$suite" "$partial/${target##*/}" "$mirror" ||
    die "mmdebstrap could not make $target; unmount what is under $partial before you remove that"
  mv "$partial/${target##*/}" "$target"
  rmdir "$partial"
}

# Containers then need no runtime and no network of their own, so all this also works inside a container.
export BUILDAH_ISOLATION=${BUILDAH_ISOLATION:-chroot}
debian_13_image=localhost/keymill-debian:13

# make_debian_image SUITE IMAGE: unless buildah has the image. Remove it and the .tar file to start from newer packages.
make_debian_image() {
  local suite=$1 image=$2 container tar=${tools_dir:?}/debian-${2##*:}.tar
  ! buildah inspect --type image "$image" &>/dev/null || return 0
  debian_root "$suite" "$tar"
  container=$(buildah from scratch)
  quietly buildah add "$container" "$tar" /
  buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin "$container"
  quietly buildah commit --rm "$container" "$image"
}

make_debian_13_image() { make_debian_image trixie "$debian_13_image"; }
