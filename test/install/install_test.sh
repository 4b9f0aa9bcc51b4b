#!/usr/bin/env bash
# Usage: install_test.sh [FOLDER]
#
# Uses an installed Sinew as the manual says to. FOLDER is a prefix or a DESTDIR; without it,
# $BUILD_DIR is installed into a temporary one.
set -o pipefail
top=$(cd "$(dirname "$0")/../.." && pwd)
user_path=$PATH
# shellcheck source=test/launch/harness.sh
. "$top/test/launch/harness.sh"
unset MAKEFLAGS MFLAGS MAKELEVEL SINEW_MODULE_DIR

root=${1:-}
if [ -z "$root" ]; then
    root=$(mktemp -d)
    trap 'rm -rf "$root"' EXIT
    log=$(make --directory="$BUILD_DIR" install DESTDIR="$root" 2>&1) || fail "$log"
fi

installed() {
    find "$root" -name "$1" ! -type d | grep .
}

tools=$(dirname "$(installed sinew-run)")
libraries=$(dirname "$(installed libsinew.so)")
export PATH=$tools:$user_path CMAKE_PREFIX_PATH=${tools%/bin}
export PKG_CONFIG_PATH=$libraries/pkgconfig
# Only an installation that is not in its final place gets any help.
[ "$(pkg-config --variable=libdir sinew)" = "$libraries" ] ||
    export PKG_CONFIG_SYSROOT_DIR=$root LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
version=$(pkg-config --modversion sinew)

needs() {
    command -v "$1" >/dev/null || skip "there is no $1"
}

# shellcheck disable=SC2086 # lists of flags
cc() {
    command ${CC:-cc} ${CFLAGS:-} -std=c11 -Wall -Wextra -Werror "$@" ${LDFLAGS:-}
}

test_the_tutorial_prints_what_it_says() {
    needs cmake
    awk -f "$top/test/install/tutorial.awk" "$top/docs/tutorial.md"
    export -f cc
    expect 0 bash -e -o pipefail commands
    diff wanted out
}

# write_project VERSION
write_project() {
    cat >user.cc <<END
#include <cstdio>
#include <sinew.h>
int main()
{
    sinew_comm *world = nullptr;
    double sum = 1.5;
    if (sinew_init(nullptr, &world) ||
        sinew_allreduce(world, SINEW_IN_PLACE, &sum, 1, SINEW_FLOAT64, SINEW_SUM, nullptr))
        return 1;
    if (sinew_rank(world) == 0) std::printf("%s %g\n", sinew_version(), sum);
    return sinew_finalize(world);
}
END
    cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.13)
project(user CXX)
find_package(Sinew $1 REQUIRED)
find_package(sinew REQUIRED)
add_executable(user user.cc)
target_link_libraries(user Sinew::sinew)
END
}

test_c_plus_plus_links_through_pkg_config() {
    needs c++
    write_project "$version"
    # shellcheck disable=SC2046,SC2086
    expect 0 c++ ${CFLAGS:-} -o user user.cc $(pkg-config --cflags --libs sinew) ${LDFLAGS:-}
    expect 0 sinew-run -n 3 ./user
    same "$(cat out)" "$version 4.5"
}

test_c_plus_plus_links_through_cmake_which_checks_the_version() {
    needs c++
    needs cmake
    write_project "$version.1"
    CXXFLAGS=${CFLAGS:-} expect 1 cmake -S . -B build
    has err "version: $version"
    write_project "$version EXACT"
    expect 0 cmake -S . -B build
    expect 0 cmake --build build
    expect 0 sinew-run -n 2 build/user
    same "$(cat out)" "$version 3"
}

test_the_modules_load() {
    expect 0 sinew-info
    grep -qE '^shm .* usable' out
    ! grep 'cannot load' out || fail "a module does not load"
    [ -e "$libraries/libsinew-ofi.so" ] || return 0
    SINEW_TRANSPORTS=tcp expect 0 sinew-run -n 2 sinew-perf --validate --sizes 8,100K send
}

# read_page NAME: into the file `page`, without roff's fonts and escapes.
read_page() {
    installed 'sinew.3*' >/dev/null || skip "there was no scdoc for the man pages"
    gzip --decompress --stdout --force "$(installed "$1*")" |
        sed 's/\\f[BIR]//g; s/\\&//g; s/\\-/-/g' >page
}

# page_has_all: the lines of the input, of which there are some.
page_has_all() {
    local line
    grep . >items
    while read -r line; do has page "$line"; done <items
}

test_each_tool_has_a_version_and_a_page_with_its_options() {
    local tool
    for tool in "$tools"/sinew-*; do
        expect 0 "$tool" --version
        same "$(cat out)" "${tool##*/} (Sinew) $version"
        expect 0 "$tool" --help
        read_page "${tool##*/}.1"
        grep '^  ' out | sed 's/   */\n/g' | page_has_all
    done
}

test_the_librarys_page_has_every_call_and_setting() {
    read_page sinew.3
    nm -D --defined-only "$libraries/libsinew.so" | grep -o 'sinew_[a-z0-9_]*' |
        grep -v ^sinew_private_ | page_has_all
    sinew-info --config | sed '/^SINEW_/s/=.*/=/' | page_has_all
    installed tutorial.md >/dev/null
}

run_tests
