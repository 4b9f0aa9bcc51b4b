#!/usr/bin/env bash
# What sinew-info prints.
# shellcheck source=test/launch/harness.sh
. "$(dirname "$0")/harness.sh"

test_lists_transports_and_why_some_are_unusable() {
    SINEW_TRANSPORTS=shm expect 0 sinew-info
    grep -qE '^shm +- +usable$' out
    grep -qE '^tcp +- +unusable: left out by SINEW_TRANSPORTS$' out
}

test_names_a_missing_module() {
    SINEW_MODULE_DIR=$PWD expect 0 sinew-info
    has out "there is no $PWD/libsinew-ofi.so"
}

test_lists_every_setting() {
    SINEW_RAILS=7 expect 0 sinew-info --config
    has out 'SINEW_RAILS=7  (default: '
    same "$(grep -c ^SINEW_ out)" "$(grep -c '^SETTING(' "$SOURCE_DIR/src/util/settings.def")"
}

test_fails_on_a_bad_setting() {
    SINEW_RAILS=many expect 1 sinew-info
    has err 'SINEW_RAILS cannot be "many"'
    SINEW_RAILS=many expect 1 sinew-info --config
    has out SINEW_RAILS=many
}

test_options() {
    expect 0 sinew-info --help
    has out --config
    expect 0 sinew-info --version
    grep -qE '^sinew-info \(Sinew\) [0-9]+\.[0-9]+\.[0-9]+$' out
    expect 2 sinew-info --colour
    has err 'unknown option --colour'
}

run_tests
