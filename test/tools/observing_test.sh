#!/usr/bin/env bash
# The statistics and the trace.
# shellcheck disable=SC2016
# shellcheck source=test/tools/harness.sh
. "$(dirname "$0")/harness.sh"

needs_network

test_both_are_off_by_default() {
    expect_on aab 0 traffic off
    same "$(cat out err)$(find . -name '*.json')" ''
}

test_counts_through_the_api() {
    SINEW_STATISTICS=count expect_on aab 0 traffic
    same "$(cat err)" ''
}

test_prints_counts_at_exit() {
    SINEW_STATISTICS=print expect_on aab 0 traffic
    grep -qE '^sinew: rank=0 peer=2 transport=tcp .* bytes_sent=31[0-9]{5} .* bytes_put=1000 ' err
    grep -qE '^sinew: rank=1 peer=all transport=shm .* bytes_received=31[0-9]{5} ' err
    SINEW_STATISTICS=loud expect 1 sinew-perf barrier
    has err 'the choices are off, count and print'
}

test_traces_operations_and_messages() {
    needs_jq
    SINEW_TRACE=traces expect_on aab 0 traffic
    jq -s add traces/rank-{0,1,2}.json >all
    holds all 'map(select(.ph == "M") | .args.name) == ["rank 0", "rank 1", "rank 2"]'
    holds all 'map(select(.ph != "M")) | all((.ts / 1e6 - now | fabs) < 600)'
    holds all 'map(select(.name == "sinew_recv" and .pid == 2 and .args.tag == "7")) |
        length == 101 and all(.ph == "X" and .dur >= 0 and .args.peer == 0)'
    holds all 'map(select(.name == "sent" and .args.tag == "7") | .args.bytes) | add == 6293056'
    holds all 'map(select(.name == "sinew_send" and .ph == "b") | .id2.local) as $begun |
        ($begun | length) >= 2 and $begun == map(select(.name == "sinew_send" and .ph == "e") | .id2.local)'
    holds all 'any(.name == "sinew_put" and .args.bytes == 1000 and .args.peer == 2)'
    holds all 'map(select(.name == "sinew_alltoallv") | .pid) | unique == [0, 1, 2]'
}

test_a_trace_keeps_earlier_ones_and_ends_at_its_limit() {
    needs_jq
    mkdir traces
    echo earlier >traces/rank-0.json
    SINEW_TRACE=traces SINEW_TRACE_LIMIT=100K expect 0 sinew-run -n 2 sinew-perf -t 2 -s 8 send
    has err 'the trace of rank 0 ends here'
    same "$(cat traces/rank-0.json)" earlier
    holds traces/rank-0.2.json 'length > 100'
    [ "$(stat -c %s traces/rank-0.2.json)" -le 102400 ]
    SINEW_TRACE=no/folder expect 1 sinew-perf barrier
    has err 'cannot make a file in no/folder'
}

run_tests
