#!/usr/bin/env bash
# sinew-counters, on made-up sysfs trees in each fabric's layout.
# shellcheck disable=SC2016,SC1003
# shellcheck source=test/tools/harness.sh
. "$(dirname "$0")/harness.sh"

[ -x "$BUILD_DIR/tools/sinew-counters" ] || skip "this build has no sinew-counters"
needs_jq

export CXI0=sys/class/cxi/cxi0/device/telemetry CXI1=sys/class/cxi/cxi1/device/telemetry
export PORT=sys/class/infiniband/mlx5_0/ports/1 ETH=sys/class/net/eth0/statistics
counters=(sinew-counters --sysfs sys)

# put FILE VALUE...
put() {
    while [ $# -gt 0 ]; do
        mkdir -p "$(dirname "$1")"
        echo "$2" >"$1"
        shift 2
    done
}
export -f put

# Prints the JSON's counters as NAME=MIN/MEAN/MAX.
changes() {
    jq -r '.counters | to_entries | map("\(.key)=\(.value | "\(.min)/\(.mean)/\(.max)")") | join(" ")' out
}

test_reads_each_fabrics_layout_and_units() {
    local efa=sys/class/infiniband/efa_0/ports/1/hw_counters
    put $CXI0/octets 100@1.5 $CXI0/ALL-in-binary 1 $CXI0/idle 7@1.5 run/cxi/cxi0/nacks 1 \
        sys/class/cxi/cxi1/device/ports/0/counters/octets 0 \
        $PORT/counters/port_xmit_data 10 $PORT/hw_counters/lifespan 10 $PORT/state '4: ACTIVE' \
        ${PORT%1}2/counters/port_xmit_data 0 ${PORT%1}2/state '1: DOWN' \
        $efa/tx_bytes 0 $ETH/tx_bytes 0 $ETH/rx_packets 0 sys/class/net/lo/statistics/rx_packets 0
    expect 0 "${counters[@]}" --json bash -c 'put "$@"' - $CXI0/octets 400@2.5 $CXI0/ALL-in-binary 2 \
        $CXI0/idle 7@2.5 run/cxi/cxi0/nacks 3 sys/class/cxi/cxi1/device/ports/0/counters/octets 100 \
        $PORT/counters/port_xmit_data 35 $PORT/hw_counters/lifespan 20 $efa/tx_bytes 5 \
        $ETH/tx_bytes 9 $ETH/rx_packets 6 sys/class/net/lo/statistics/rx_packets 99
    same "$(changes)" "net:tx_bytes=9/9/9 octets=100/200/300 port_xmit_data=100/100/100 \
rh:nacks=2/2/2 rx_packets=6/6/6 tx_bytes=5/5/5"
    holds out 'keys == ["counters", "time_interval"] and (.counters.octets | length) == 6'
    holds out '[.counters.octets["min_per_sec", "mean_per_sec", "max_per_sec"] * .time_interval | round]
        == [100, 200, 300]'
    same "$(cat err)" ''
}

test_finds_cxi_through_its_ethernet_side() {
    put sys/class/net/hsn0/device/telemetry/octets 1@0.0
    expect 0 "${counters[@]}" --json bash -c 'put sys/class/net/hsn0/device/telemetry/octets 4@1.0'
    same "$(changes)" octets=3/3/3
}

test_copes_with_wraps_resets_and_unreadable_files() {
    put $CXI0/wraps $((2 ** 56 - 10))@1.0 $CXI0/reset 4294967290@1.0 $CXI0/sct_in_use 9@1.0 \
        $ETH/narrow 4294967290 $ETH/wide 18446744073709551615 $ETH/gone 1 $ETH/late N/A \
        $ETH/folder/file 1 $CXI0/spoilt 1@1.0 $CXI1/spoilt 1@1.0
    mkfifo $ETH/pipe
    expect 0 "${counters[@]}" --json bash -c 'rm $ETH/gone; put $CXI0/wraps 5@2.0 $CXI0/reset 3@2.0 \
        $CXI0/sct_in_use 4@2.0 $ETH/narrow 1 $ETH/wide 1 $ETH/late 50 $CXI0/spoilt 9x $CXI1/spoilt 5'
    same "$(changes)" 'narrow=7/7/7 reset=3/3/3 spoilt=4/4/4 wide=2/2/2 wraps=15/15/15'
    has err '1 counters fell, such as reset of cxi0'
}

bump=(bash -c 'put $CXI0/octets $(($(<$CXI0/octets) + 8)) $CXI1/octets $(($(<$CXI1/octets) + 2)) \
    $CXI1/timeouts $(($(<$CXI1/timeouts) + 1))')

two_nics() {
    put $CXI0/octets 0 $CXI0/timeouts 0 $CXI1/octets 0 $CXI1/timeouts 0
}

test_levels() {
    two_nics
    local level lines=(0 0 0 1 2 3)
    for level in 1 2 3 4 5; do
        COUNTER_LEVEL=$level expect 0 "${counters[@]}" "${bump[@]}"
        same "$(awk '$1 == "octets" { print $2, $4, $6 }' out)" '2 5.0 8'
        same "$(grep -c ' cxi[01] ' out || true)" "${lines[level]}"
    done
    COUNTER_LEVEL=0 expect 0 "${counters[@]}" echo quiet
    same "$(cat out)" quiet
    COUNTER_LEVEL=9 expect 0 "${counters[@]}" true
    has err 'COUNTER_LEVEL takes 0 to 5'
    has out 'Counter Summary'
}

test_filters() {
    two_nics
    GATHER_CXI_JSON=1 GATHER_CXI_COUNTERS='time*, pigeons' expect 0 "${counters[@]}" "${bump[@]}"
    same "$(changes)" timeouts=0/0.5/1
    has err 'no NIC has the counter "pigeons"'
    GATHER_CXI_COUNTERS=all expect 0 "${counters[@]}" --json --devices cxi0 "${bump[@]}"
    same "$(changes)" octets=8/8/8
}

test_a_filter_does_not_change_names() {
    put $PORT/hw_counters/tx_bytes 0 $ETH/tx_bytes 0
    expect 0 "${counters[@]}" --json -c net:tx_bytes bash -c 'put $PORT/*/tx_bytes 5 $ETH/tx_bytes 9'
    same "$(changes)" net:tx_bytes=9/9/9
}

test_names_stay_text() {
    put "$ETH/=a,\"b" 0 $ETH/$'\xff' 0
    local command=(bash -c 'for file in $ETH/*; do put "$file" $(($(<"$file") + 1)); done')
    expect 0 "${counters[@]}" --json -e '007"\' "${command[@]}"
    holds out '.experiment == "007\"\\" and (.counters | keys) == ["=a,\"b", "\\xff"]'
    expect 0 "${counters[@]}" --csv -e @run --output table.csv "${command[@]}"
    has table.csv "'@run,\"'=a,\"\"b\",1,"
    same "$(head -n 1 table.csv | cut -d, -f1-4)" experiment,counter,min,min_per_sec
}

test_time_series() {
    two_nics
    local command=(bash -c 'sleep 0.1; echo 5 >new; mv new $CXI0/octets; sleep 0.1')
    GATHER_CXI_DETAILED=1 GATHER_CXI_INTERVAL=10 expect 0 "${counters[@]}" "${command[@]}"
    holds out '.metadata.counter_names == ["octets"] and .aggregate.counters == .counters'
    holds out '.nodes[0].nics | map(.name, .deltas) == ["cxi0", {octets: 5}, "cxi1", {}]'
    holds out '.nodes[0].nics[0].samples | length > 2 and .[0].counters == [0] and
        .[-1].counters == [5] and map(.timestamp) == (map(.timestamp) | sort)'
    expect 0 "${counters[@]}" --csv --interval 1000 "${bump[@]}"
    same "$(grep cxi0 out | cut -d, -f4- | sed -n '1p;$p' | xargs)" 'cxi0,octets,0 cxi0,octets,8'
    expect 0 "${counters[@]}" --chrome "${bump[@]}"
    holds out 'map(select(.name == "cxi1 timeouts")) | any(.args.per_sec > 0) and
        all(.ph == "C" and (.ts / 1e6 - now | fabs) < 600)'
}

test_pins_only_the_sampler() {
    two_nics
    local allowed
    allowed=$(grep Cpus_allowed_list /proc/self/status)
    GATHER_CXI_LOG=1 GATHER_CXI_CPU_PIN=${allowed##*[^0-9]} \
        expect 0 "${counters[@]}" grep Cpus_allowed_list /proc/self/status
    has out "$allowed"
    has err "the sampler is on processor ${allowed##*[^0-9]}"
}

test_os_metrics() {
    two_nics
    GATHER_CXI_OS_METRICS=1 expect 0 "${counters[@]}" --json sh -c 'dd if=/dev/zero of=/dev/null \
        bs=1 count=1 status=none; true'
    grep -q 'gives no perf events' err || holds out '.counters.page_faults.min > 20'
}

test_leaves_the_command_alone() {
    two_nics
    expect 7 "${counters[@]}" -o summary sh -c 'cat; echo "$0" >&2; exit 7' -e <<<input
    same "$(cat out err)" $'input\n-e'
    local state=(sh -c 'ls /proc/$$/fd; exec grep -E "^Sig(Blk|Ign)" /proc/self/status')
    same "$(trap '' HUP CHLD && "${counters[@]}" -o summary "${state[@]}")" \
        "$(trap '' HUP CHLD && "${state[@]}")"
    expect 127 "${counters[@]}" ./absent
    expect 126 "${counters[@]}" ./sys
    expect 137 sinew-run -n 1 "${counters[@]}" sh -c 'kill -9 $$'
    has err 'signal 9'
    has out 'Counter Summary'
}

test_passes_each_signal_on_once() {
    two_nics
    set -m
    "${counters[@]}" bash -c 'trap "echo USR1" USR1; trap "echo USR2" USR2; trap "exit 5" TERM
        echo ready; while :; do sleep 0.01; done' >out 2>err &
    eventually grep -q ready out
    kill -USR1 -- -$!
    eventually grep -q USR1 out
    kill -USR2 $!
    eventually grep -q USR2 out
    kill -TERM $!
    wait $! || status=$?
    same "$status $(grep USR out | xargs)" '5 USR1 USR2'
    has out 'Counter Summary'
}

test_a_command_that_starts_a_group_gets_its_signals() {
    two_nics
    set -m
    "${counters[@]}" timeout 20 sh -c 'echo ready; exec sleep 20' >out 2>err &
    eventually grep -q ready out
    kill -TERM -- -$!
    wait $! 2>/dev/null || status=$?
    same "$status" 143
}

test_a_failure_to_collect_never_fails_the_job() {
    expect 0 sinew-counters --sysfs nowhere --pin 9999 --output no/folder echo ran
    same "$(cat out)" ran
    has err 'no NIC counters under nowhere'
    has err 'Counter Summary'
    expect 0 "${counters[@]}" sh -c 'for child in $(cat /proc/$PPID/task/*/children); do
        [ $child = $$ ] || kill -9 $child; done'
}

test_the_command_keeps_its_launcher() {
    two_nics
    expect 0 sinew-run -n 3 "${counters[@]}" sinew-perf --validate barrier
    has out '3 ranks on 1 host'
    same "$(grep -c 'Counter Summary' out)" 1
}

# as_slurm HOSTS ARGUMENT...: starts two tasks for each pretend host, each host in its own folder.
as_slurm() {
    local host task tasks=()
    for ((host = 0; host < $1; host++)); do
        put $host/$ETH/bytes 0 $host/$ETH/rare 0
        for task in 0 1; do
            (cd $host && HOME=${SHARED:-$OLDPWD} SLURM_JOB_ID=$$ SLURM_STEP_ID=$STEP SLURM_NODEID=$host \
                SLURM_LOCALID=$task SLURM_STEP_NUM_NODES=${CLAIMED:-$1} \
                SLURM_STEP_NODELIST='127.0.0.[1-5,9],other' timeout 50 "${counters[@]}" --json "${@:2}" \
                && echo 0 >status$task || echo $? >status$task) >>out 2>>err &
            tasks+=($!)
        done
    done
    wait "${tasks[@]}"
}

test_hosts_merge_along_a_tree() {
    needs_network
    STEP=1 as_slurm 10 bash -c '[ $SLURM_LOCALID = 1 ] ||
        put $ETH/bytes $((10 + SLURM_NODEID)) $ETH/rare $((SLURM_NODEID == 9 ? 20 : 0))'
    same "$(changes)" 'bytes=10/14.5/19 rare=0/2/20'
    same "$(cat ./*/status? | sort -u)$(cat err)$(find . -name '.sinew*')" 0
}

test_hosts_meet_without_a_folder_only_with_a_secret() {
    needs_network
    local command=(bash -c '[ $SLURM_LOCALID = 1 ] || put $ETH/bytes $((1 + SLURM_NODEID))')
    SINEW_SECRET=$RANDOM-$RANDOM-for-this-test SHARED=absent STEP=4 as_slurm 2 "${command[@]}"
    same "$(changes)$(cat err)" bytes=1/1.5/2
    for secret in '' short; do
        rm out err
        SINEW_SECRET=$secret SHARED=absent STEP=5 as_slurm 2 "${command[@]}"
        has err 'or set SINEW_SECRET'
        same "$(changes) $(cat ./*/status? | sort -u)" 'bytes=1/1/1 0'
    done
}

test_a_failed_task_does_not_wait_for_the_others() {
    needs_network
    STEP=2 as_slurm 2 bash -c '[ $SLURM_NODEID = 0 ] || { put $ETH/bytes 4; exit 3; }
        until [ -e ../1/status0 ]; do sleep 0.05; done'
    same "$(cat 0/status0 1/status0 | xargs)" '0 3'
    holds out '.time_interval > 1'
}

test_hosts_that_cannot_meet_report_alone() {
    needs_network
    STEP=3 CLAIMED=3 as_slurm 2 --wait 1 --meet-in "$PWD" bash -c 'put $ETH/bytes 4'
    same "$(cat ./*/status? | sort -u) $(jq -s length out)" '0 1'
    has err 'the hosts did not meet in'
    same "$(grep -c time_interval err)" 1
    same "$(find . -name '.sinew*')" ''
}

test_options() {
    expect 0 sinew-counters --help
    has out GATHER_CXI_JSON
    expect 0 sinew-counters --version
    grep -qE '^sinew-counters \(Sinew\) [0-9.]+$' out
    expect 125 sinew-counters
    expect 125 sinew-counters --level 6 true
    expect 125 sinew-counters --colour true
}

run_tests_beside test_a_failed_task_does_not_wait_for_the_others
