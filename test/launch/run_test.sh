#!/usr/bin/env bash
# What sinew-run promises, with shell commands for ranks.
# shellcheck disable=SC2016 # variables in single quotes are for the ranks' shells
# shellcheck source=test/launch/harness.sh
. "$(dirname "$0")/harness.sh"

# Ranks that run this have a grandchild in a session of its own. All note their ids in `pids`.
BREED='setsid sh -c "sleep 100 & echo \$! \$\$ >>pids; wait" & echo $$ >>pids'

has_lines() {
    [[ -e $1 && $(wc -l <"$1") -ge $2 ]]
}

none_is_left() {
    local process
    for process in $(<pids); do
        ! grep -qs '^State:.[^Z]' "/proc/$process/status" || return 1
    done
}

# start LINES ARGUMENT...: starts sinew-run as $launcher, and waits for LINES lines in `pids`.
start() {
    sinew-run "${@:2}" >out 2>err &
    launcher=$!
    eventually has_lines pids "$1"
}

ends_with() {
    echo "$launcher" >>pids
    eventually none_is_left
    status=0
    wait "$launcher" || status=$?
    same "$status" "$1"
}

test_ranks_get_their_number_and_arguments() {
    expect 0 sinew-run -n 3 sh -c 'echo "$PMI_RANK/$PMI_SIZE $1 $2"; echo oops >&2' - 'a b' -n
    same "$(sort out)" $'0/3 a b -n\n1/3 a b -n\n2/3 a b -n'
    same "$(<err)" $'oops\noops\noops'
}

test_ranks_inherit_what_sinew_run_was_given() {
    local show='ulimit -n; ls /proc/self/fd | wc -l; env | grep -v -e ^PMI_ -e ^_= | sort'
    ulimit -Sn 100
    expect 0 sh -c "exec 5</dev/null; $show"
    mv out direct
    expect 0 sinew-run -n 1 sh -c "$show"
    diff out direct
    expect 0 grep -E '^Sig(Blk|Ign)' /proc/self/status
    mv out direct
    expect 0 sinew-run -n 1 grep -E '^Sig(Blk|Ign)' /proc/self/status
    diff out direct
}

test_only_rank_0_reads_the_input() {
    seq 1000 >numbers
    expect 0 sinew-run -n 3 sh -c 'echo $PMI_RANK $(wc -l)' <numbers
    same "$(sort out)" $'0 1000\n1 0\n2 0'
}

test_lines_stay_whole_and_in_order() {
    local rank
    expect 0 sinew-run -n 4 sh -c 'seq -f "$PMI_RANK:%g" 50000 | dd bs=1001 status=none'
    for rank in 0 1 2 3; do grep "^$rank:" out | cmp - <(seq -f "$rank:%g" 50000); done
}

test_output_without_newlines_is_exact() {
    seq 500000 | tr '\n' '\0' >bytes
    expect 0 sinew-run -n 1 cat bytes
    cmp out bytes
}

test_ranks_write_to_a_terminal_themselves() {
    expect 0 script -qec "sinew-run -n 2 test -t 1" /dev/null
}

test_a_reader_that_leaves_ends_the_job() {
    expect 141 bash -o pipefail -c 'sinew-run -n 2 yes | head -n 1'
}

test_lost_output_is_a_failure() {
    expect 125 sh -c 'sinew-run -n 2 echo hello >/dev/full'
    has err 'No space left'
}

test_closed_descriptors_are_harmless() {
    expect 0 sh -c 'sinew-run -n 2 member <&- >&- 2>&-'
}

test_the_first_failure_gives_the_status() {
    expect 7 sinew-run -n 3 sh -c '[ $PMI_RANK != 1 ] || { echo why >&2; exit 7; }; sleep 100'
    same "$(<err)" $'why\nsinew-run: rank 1 exited with status 7'
    expect 137 sinew-run -n 3 sh -c '[ $PMI_RANK != 2 ] || kill -KILL $$; sleep 100'
    has err 'rank 2 was killed by signal 9'
}

test_a_rank_that_succeeds_early_stops_nobody() {
    expect 0 sinew-run -n 2 sh -c '[ $PMI_RANK = 0 ] || { sleep 0.4; echo late; }'
    same "$(<out)" late
}

test_ranks_that_will_not_stop_are_killed() {
    start 4 -n 2 --grace 0 sh -c "trap '' TERM; trap 'exit 3' USR1; echo \$\$ >rank\$PMI_RANK; $BREED; wait"
    kill -USR1 "$(<rank0)"
    ends_with 3
}

test_signals_are_passed_on() {
    start 2 -n 2 sh -c 'trap "echo USR1" USR1; trap "echo TERM; exit 5" TERM; echo $$ >>pids
        while :; do sleep 0.02; done'
    kill -USR1 "$launcher"
    eventually has_lines out 2
    kill -TERM "$launcher"
    ends_with 5
    same "$(<out)" $'USR1\nUSR1\nTERM\nTERM'
}

test_success_leaves_no_process() {
    expect 0 sinew-run -n 2 sh -c "$BREED"'; until [ $(wc -l <pids) = 4 ]; do sleep 0.02; done'
    none_is_left
}

test_killing_sinew_run_leaves_no_process() {
    start 4 -n 2 sh -c "$BREED; wait"
    kill -KILL "$launcher"
    ends_with 137
}

test_killing_the_supervisor_leaves_no_process() {
    start 4 -n 2 sh -c "echo \$PPID >supervisor; $BREED; wait"
    kill -KILL "$(<supervisor)"
    ends_with 125
}

test_unread_output_does_not_keep_ranks_alive() {
    mkfifo out
    exec 5<>out
    start 2 -n 2 sh -c 'echo $$ >>pids; exec yes'
    eventually grep -q "^State:.S" "/proc/$(head -n 1 pids)/status"
    kill -TERM "$launcher"
    eventually none_is_left
    kill -KILL "$launcher" 2>/dev/null || true
}

test_binding_stays_within_the_allowed_processors() {
    local show=(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status) allowed
    allowed=$("${show[@]}")
    expect 0 sinew-run -n 2 --bind none "${show[@]}"
    same "$(sort -u out)" "$allowed"
    expect 0 taskset -c "${allowed##*[,-]}" sinew-run -n 3 "${show[@]}"
    same "$(sort -u out)" "${allowed##*[,-]}"
    if [[ $allowed = *[,-]* ]]; then
        expect 0 sinew-run -n 2 "${show[@]}"
        same "$(sort -u out | wc -l)" 2
    fi
}

test_a_bad_request_cuts_off_only_its_sender() {
    local request
    for request in nonsense cmd=spawn 'cmd=put key=k'; do
        expect 0 sinew-run -n 1 bash -c 'echo "$1" >&$PMI_FD; ! read -r <&$PMI_FD' - "$request"
        has err 'rank 0 sent a request that is not valid'
    done
}

test_a_program_that_cannot_run_is_reported_once() {
    expect 127 sinew-run -n 4 ./absent
    same "$(<err)" 'sinew-run: cannot run ./absent: No such file or directory'
    touch plain
    expect 126 sinew-run -n 4 ./plain
}

# refuses TEXT ARGUMENT...
refuses() {
    expect 125 sinew-run "${@:2}"
    has err "$1"
}

test_bad_arguments() {
    local count
    for count in 0 -1 2x '' 99999999999; do refuses 'number of ranks' -n "$count" true; done
    refuses 'how many ranks' true
    refuses 'name a program' -n 2
    refuses 'core or none' -n 2 --bind socket true
    refuses 'whole seconds' -n 2 --grace soon true
    refuses --colour -n 2 --colour true
    refuses 'open files' -n 2000000000 true
}

test_help_and_version() {
    expect 0 sinew-run --help
    has out --bind
    expect 0 sinew-run --version
    grep -qE '^sinew-run \(Sinew\) [0-9]+\.[0-9]+\.[0-9]+$' out
}

run_tests
