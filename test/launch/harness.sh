# Runs a script's test_* functions, each in an empty folder, and sums up as Check does.
# shellcheck shell=bash

PATH=$BUILD_DIR/tools:$BUILD_DIR/test/launch:$PATH
export LC_ALL=C SINEW_DEVICES=lo
PATIENCE_SECONDS=60
SKIPPED=77

fail() {
    echo "$*"
    tail -n 20 out err 2>/dev/null
    exit 1
}

skip() {
    echo "skipped: $*"
    exit $SKIPPED
}

# run COMMAND...: leaves its output in the files out and err, and sets $status.
run() {
    status=0
    timeout --kill-after=10 $PATIENCE_SECONDS "$@" >out 2>err || status=$?
    [[ $status != 124 && $SECONDS -lt $PATIENCE_SECONDS ]] || fail "it hung: $*"
}

# expect STATUS COMMAND...
expect() {
    run "${@:2}"
    same "$status" "$1"
}

same() {
    [ "$1" = "$2" ] || fail "got \"$1\", not \"$2\""
}

# has FILE TEXT
has() {
    grep -qF -- "$2" "$1" || fail "$1 lacks \"$2\""
}

eventually() {
    until "$@"; do
        [ $SECONDS -lt $PATIENCE_SECONDS ] || fail "it never came true: $*"
        sleep 0.02
    done
}

# all_ranks_report SIZE [TIMES]: of the program `member`.
all_ranks_report() {
    local rank
    for ((rank = 0; rank < $1; rank++)); do
        same "$(grep -c "^rank $rank of $1\b" out || true)" "${2:-1}"
    done
}

# All of them, or those in $ONLY.
run_tests() {
    local name folder cases=0 failures=0 outcome=0
    for name in ${ONLY:-$(compgen -A function test_)}; do
        folder=$(mktemp -d)
        (
            set -eE
            trap 'fail "line $LINENO failed: $BASH_COMMAND"' ERR
            SECONDS=0
            cd "$folder"
            "$name"
        ) </dev/null
        case $? in
        0) cases=$((cases + 1)) ;;
        "$SKIPPED") outcome=$SKIPPED ;;
        *) cases=$((cases + 1)) failures=$((failures + 1)) && echo "FAILED: $name" ;;
        esac
        rm -rf "$folder"
    done
    local share=$((cases ? 100 * (cases - failures) / cases : 100))
    echo "$share%: Checks: $cases, Failures: $failures, Errors: 0"
    return $((failures ? 1 : outcome))
}
