# What scripts/demo, scripts/test and .ci/run share. Sourced, not run.
# shellcheck shell=bash

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
jobs=$(nproc)

say() {
    echo "== $*"
}

refuse() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Prints the comment at the top of the script.
usage() {
    sed -n '2,/^[^#]/s/^# \?//p' "$0"
}

# install_packages PACKAGE...: those that are missing.
install_packages() {
    local package missing=() as_root=()
    if ! command -v apt-get >/dev/null; then
        say "This is not Debian or Ubuntu; expecting your system's equivalents of: $*"
        return
    fi
    for package; do
        dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
            grep -x installed >/dev/null || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    say "Installing ${missing[*]}"
    if [ "$EUID" != 0 ]; then
        command -v sudo >/dev/null || refuse "there is no sudo; install those packages as root"
        as_root=(sudo)
    fi
    # One unreachable source should not stop packages that come from another.
    "${as_root[@]}" apt-get -qq update || true
    quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -q --yes --no-install-recommends install "${missing[@]}"
}

install_build_packages() {
    install_packages autoconf automake gcc libc6-dev libhwloc-dev libtool make pkg-config "$@"
}

install_test_packages() {
    install_build_packages check cmake g++ iproute2 libfabric-dev libibverbs-dev libjansson-dev \
        jq libjemalloc2 libmpich-dev libopenmpi-dev libpmix-dev librdmacm-dev mpich openmpi-bin \
        python3 scdoc "$@"
}

install_guest_packages() {
    install_packages busybox-static cpio ibverbs-providers kmod qemu-system-x86
}

# quietly COMMAND...: shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    echo "$output" >&2
    refuse "this failed: $*"
}

# configure_in FOLDER [ARGUMENT]...: FOLDER is directly under the top of the source tree.
configure_in() {
    say "Building in ${1#"$top"/}/"
    [ -x "$top/configure" ] || quietly autoreconf --install "$top"
    mkdir -p "$1"
    quietly env --chdir="$1" ../configure "${@:2}"
}

# make_in FOLDER [ARGUMENT]...
make_in() {
    quietly make --silent --jobs="$jobs" --directory="$1" "${@:2}"
}
