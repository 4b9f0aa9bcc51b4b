#!/usr/bin/env bash
# sinew-perf. Figures are only checked against each other.
# shellcheck source=test/tools/harness.sh
. "$(dirname "$0")/harness.sh"

operations=$(sinew-perf --list | wc -l)

test_validates_every_operation_on_a_host() {
    for ranks in 1 2; do
        FI_EXAMPLE=1 FI_OPX_UUID=private SINEW_RAILS=3 \
            expect 0 sinew-run -n $ranks sinew-perf --validate --sizes 0,40001
        same "$(grep -c ' ok, ' out)" "$operations"
        has out PASSED
        has out FI_EXAMPLE=1
        has out rails=3
        has out 'FI_OPX_UUID=(hidden)'
    done
}

test_validates_every_operation_between_hosts() {
    needs_network
    expect_on aab 0 sinew-perf --validate --sizes 20001
    same "$(grep -c ' ok, ' out)" "$operations"
    has out '3 ranks on 2 hosts'
    has out 'over shm, tcp (lo)'
}

test_validation_notices_faults() {
    local command=(sinew-run -n 2 faulty-perf --validate --sizes '8,1000' bcast barrier)
    TEST_FAULT=flip expect 1 "${command[@]}"
    grep -qE '^bcast +FAILED .* 1000 bytes, .* on rank 1: 1 wrong, the first at offset 777:' out
    grep -qE '^barrier +ok' out
    TEST_FAULT=stream expect 1 "${command[@]}"
    grep -qE '^bcast +FAILED .* 1000 bytes, streamed, ' out
    TEST_FAULT=overrun expect 1 "${command[@]}"
    has out 'offset 1000, beyond the buffer'
    TEST_FAULT=error expect 1 "${command[@]}"
    has err 'FAILED on rank 1: bcast of 1000 bytes'
    TEST_FAULT=hang expect 1 "${command[@]}" --timeout 1
    has err 'not finished after 1 s'
}

test_validation_reports_a_job_that_cannot_start() {
    SINEW_TRANSPORTS=ofi:pigeon expect 1 sinew-perf --validate
    has err pigeon
    has out 'transports=ofi:pigeon'
}

test_times_every_operation() {
    expect 0 sinew-run -n 2 sinew-perf --quiet --time 1 --sizes 64 all
    same "$(grep -c '^# Size .*Latency.*Bandwidth.*Rate' out)" "$operations"
    same "$(awk '/^[0-9]/ && NF == 4 && $2 > 0 && $4 > 0' out | wc -l)" "$operations"
}

test_times_the_overlap_of_each_shape() {
    expect 0 sinew-run -n 2 sinew-perf -q -t 1 -s 64 --metrics all send put alltoallv stream
    same "$(grep -c '^# Size .*Latency.*Overlap.*Sleep overlap' out)" 4
    same "$(grep -cE '^64( +[0-9.]+){3}( +([0-9]{1,2}|100)){2} +[0-9.]+$' out)" 4
}

test_sweeps_sizes() {
    expect 0 sinew-run -n 3 sinew-perf -t 1 -s 0:8,1K -m latency send allreduce --form nonblocking
    same "$(awk '/^[0-9]/ { printf "%s ", $1 }' out)" '0 1 2 4 8 1024 0 4 8 1024 '
}

test_times_streamed_collectives() {
    expect 0 sinew-run -n 2 sinew-perf -t 1 -s 2M -m latency --form streamed allreduce alltoallv barrier
    same "$(awk -F ', ' '/memory from/ { print $3 }' out | xargs)" 'streamed streamed blocking'
    same "$(awk '/^[0-9]/ && $2 > 0' out | wc -l)" 3
}

test_an_operation_has_its_own_options() {
    expect 0 sinew-run -n 3 sinew-perf -t 1 -s 64 -m latency,footprint --touch --offset 5 \
        alltoallv/persistent/sparse/sinew=3,50 send/threaded scatter/threaded reduce/one-root=9
    has out '# alltoallv, memory from sinew, persistent, workload sparse'
    has out '# send, memory from malloc, threaded, 1 pair'
    same "$(awk '/^[0-9]/ && $3 > 0 { print $1 }' out | xargs)" '3 50 64 64 8'
}

test_a_wrong_result_gets_no_figure() {
    TEST_FAULT=flip expect 1 sinew-run -n 2 faulty-perf -t 1 bcast=8,1000
    has err 'FAILED: bcast with 1000 bytes'
    same "$(awk '/^[0-9]/ { print $1 }' out)" 8
}

test_shows_progress() {
    sinew-perf --time 20 --sizes 1:64K,1:64K,1:64K,1:64K bcast >out 2>err &
    eventually grep -qE '^sinew-perf: [0-9]+ of 68 done after' err
    kill $!
}

needs_json() {
    needs_jq
    sinew-perf --json -t 1 barrier >/dev/null 2>&1 || skip "sinew-perf lacks Jansson"
}

# Bandwidth over rate is what a rank sends in one call, on average.
moved='.results[0] | .bandwidth_mb_per_sec * 1e6 / .rate_per_sec | round'

test_workloads() {
    needs_json
    local workload least most
    while read -r workload least most; do
        expect 0 sinew-run -n 4 sinew-perf --json -t 1 -s 1000 --workload "$workload" </dev/null
        holds out "$moved | . >= $least and . <= $most"
        holds out ".ranks == 4 and .results[0].workload == \"$workload\""
    done <<<'equal 4000 4000
        uniform 2500 5500
        normal 3300 4700
        power-law 1400 16000
        sparse 1000 2000
        hot-spot 19000 19000'
}

test_reads_a_matrix_however_it_was_saved() {
    needs_json
    local text name=$'-"odd\\ \xe9.csv'
    for text in '0,1024\n3000,8' '\xef\xbb\xbf0;1024\r\n;\r\n3000;8;\r\n' \
        '# bytes\n0\t1K\n\n3000\t8 # to itself\n' '  0   1024\r3000      8\r' \
        'Shuffle\nto 0,to 1\n"0","1024"\n"3000","8"\n' ',0,1\n0,0,1024.0\n1,3.0e+03,8\n' \
        'sep=;\nfrom;rank 0;rank 1\nrank 0;0;1024\nrank 1;3000;8\n'; do
        printf '%b' "$text" >"./$name"
        expect 0 sinew-run -n 2 sinew-perf --json -t 1 --matrix "$name"
        holds out "$moved == 2016"
    done
    holds out '.results[0].workload == "-\"odd\\ \\xe9.csv"'
}

test_a_row_of_the_matrix_is_a_sender() {
    printf '0,1000000000000\n0,0\n' >huge
    expect 2 sinew-run -n 2 sinew-perf --matrix huge
    has err 'needs more memory than a host has'
    needs_network
    printf '0,100000\n0,0\n' >matrix
    SINEW_STATISTICS=print expect_on ab 0 sinew-perf --validate --matrix matrix alltoallv
    grep -qE 'rank=0 peer=1 .* bytes_sent=[0-9]{7} .* bytes_received=[0-9]{1,5} ' err
}

refused() {
    printf '%b' "$1" >matrix
    expect 2 sinew-run -n 2 sinew-perf --matrix matrix
    has err "$2"
}

test_an_unclear_matrix_is_refused_by_line() {
    refused '0;1,024\n0;0' 'line 1: column 2 has "1,024"'
    refused '0;0\n\n1.000;0' 'line 3: column 1 has "1.000"'
    refused '0,0\n-1,0' 'line 2: column 1 has "-1"'
    refused '0,0\n,7' 'line 2: column 1 has ""'
    refused '0,1,024\n0,0' 'line 1: there are 3 columns, but the job has 2 ranks'
    refused '0,1\n5,5\n5,5' 'line 3: there are more rows'
    refused '5,5\n' 'line 1: the counts end after 1 rows'
    refused ',0,1\n0,5,6\n1,7,' 'line 3: there are 2 columns, but the heading has 3'
    refused 'from,to,bytes\n0,1,500\n1,0,700' 'line 1: this heads a list of pairs'
    refused 'to 1,to 0\n1,2\n3,4' 'line 1: "to 0" is out of order'
}

test_tunes() {
    needs_network
    printf '# old\nversion = 1\nnetwork_latency = 1\n' >tuned
    expect_on ab 0 sinew-perf --tune tuned --time 2
    same "$(grep -cE '^(version = 1|[a-z]+_[a-z]+ = [1-9][0-9]+)$' tuned)" 5
    SINEW_SETTINGS_FILE=tuned expect 0 sinew-info --config
    has out "SINEW_NETWORK_BANDWIDTH=$(sed -n 's/^network_bandwidth = //p' tuned) "
}

test_tuning_loses_nothing() {
    echo 'rails = 1' >mine
    expect 2 sinew-run -n 2 sinew-perf --tune mine
    same "$(cat mine)" 'rails = 1'
    expect 1 sinew-run -n 2 sinew-perf --tune no/folder --time 1
    has out 'network_latency = '
    has err 'tune on two'
}

test_options() {
    expect 0 sinew-perf --help
    has out --validate
    expect 0 sinew-perf --version
    grep -qE '^sinew-perf \(Sinew\) [0-9.]+$' out
    local mistake
    for mistake in --colour pigeon '-s 8:4' '-s 1.5K' '-m speed' '-w odd' '-t 0' send --tune \
        barrier/odd bcast=big; do
        # shellcheck disable=SC2086
        expect 2 sinew-perf $mistake
        [ -s err ]
    done
}

run_tests_beside test_shows_progress test_validation_notices_faults
