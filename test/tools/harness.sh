# shellcheck shell=bash
# shellcheck source=test/launch/harness.sh
. "$(dirname "${BASH_SOURCE[0]}")/../launch/harness.sh"
PATH=$BUILD_DIR/test/tools:$PATH

# expect_on HOSTS STATUS COMMAND...: runs a rank for each letter, on the pretend host of that name.
expect_on() {
    # shellcheck disable=SC2016
    expect "$2" sinew-run -n ${#1} bash -c 'SINEW_HOST_NAME=${0:PMI_RANK:1} exec "$@"' "$1" "${@:3}"
}

needs_network() {
    sinew-info | grep -qE '^tcp +lo +usable' || skip "there is no tcp transport"
    export SINEW_TRANSPORTS=shm,tcp
}

needs_jq() {
    command -v jq >/dev/null || skip "there is no jq"
}

# holds FILE JQ-EXPRESSION
holds() {
    jq -e "$2" "$1" >/dev/null || fail "$1 does not satisfy $2"
}

# run_tests_beside TEST...: as run_tests, but these, which mostly sleep, run beside the others.
run_tests_beside() {
    local others sleepers beside=0 outcome=0
    if [ -n "${ONLY:-}" ]; then
        run_tests
        return
    fi
    others=$(compgen -A function test_ | grep -vxF "$(printf '%s\n' "$@")")
    ONLY=$* run_tests &
    sleepers=$!
    ONLY=$others run_tests || outcome=$?
    wait $sleepers || beside=$?
    return $((outcome == 0 || beside == 1 ? beside : outcome))
}
