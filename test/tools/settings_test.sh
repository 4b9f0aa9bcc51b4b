#!/usr/bin/env bash
# The settings file.
# shellcheck source=test/tools/harness.sh
. "$(dirname "$0")/harness.sh"

# loaded FILE: prints the settings that it changes.
loaded() {
    SINEW_SETTINGS_FILE=$1 expect 0 sinew-info --config
    grep -F '(default: ' out | sed 's/  (default.*//' | grep -vE '_(FILE|DIR|DEVICES)=' | sort
}

refused() {
    printf '%b' "$1" >file
    SINEW_SETTINGS_FILE=$PWD/file expect 1 sinew-info
    has err "$2"
}

test_version_1_still_opens() {
    same "$(loaded "$SOURCE_DIR/test/tools/version1.conf")" "SINEW_ALLTOALLV=parlogna:radix=4,batch=8
SINEW_ARENA_SIZE=8M
SINEW_HOST_NAME=rack #7
SINEW_NETWORK_BANDWIDTH=12250000000
SINEW_NETWORK_LATENCY=1450
SINEW_NETWORK_OVERHEAD=380
SINEW_PROGRESS_THREAD=no"
}

test_reads_it_however_it_was_saved() {
    local text
    for text in 'rails=3\ntransports=shm,tcp' \
        '\xef\xbb\xbfversion = 1\r\n\r\nrails = 3 \r\ntransports = shm,tcp\r\n' \
        '# mine\rrails\t3\t\rtransports\tshm,tcp # no rc\r' \
        'name,value\n"rails","3"\n,\ntransports,"shm,tcp"\n' \
        'Rails;3;\ntransports;shm,tcp;\nrails;3' \
        "export SINEW_RAILS=3\n  transports: 'shm,tcp'\n"; do
        printf '%b' "$text" >file
        same "$(loaded file)" $'SINEW_RAILS=3\nSINEW_TRANSPORTS=shm,tcp'
    done
}

test_single_quotes_keep_a_hash() {
    echo "host_name = 'rack #7' # Ann's" >file
    same "$(loaded file)" 'SINEW_HOST_NAME=rack #7'
    refused "host_name = 'rack #7" 'line 1: the value of host_name has a stray quote'
}

test_variables_override_it() {
    printf 'rails = 3\nservice_level = 4\n' >file
    same "$(SINEW_RAILS=5 loaded file)" $'SINEW_RAILS=5\nSINEW_SERVICE_LEVEL=4'
}

test_mistakes_name_their_line() {
    refused 'version = 2\nnovelty = 1' 'line 1: the file is of version "2"'
    refused '\r\n\r\nrials = 3' 'line 3: "rials" is not a setting; the nearest is "rails"'
    refused '#\nnetwork_latency = 1,450' 'line 2: SINEW_NETWORK_LATENCY cannot be "1,450"'
    refused 'rails = 3\n\nrails = 4' 'line 3: an earlier line gives rails another value'
    refused 'rails' 'line 1: expected NAME = VALUE'
    refused 'devices = "eth0' 'line 1: the value of devices has a stray quote'
    refused 'settings_file = file' 'line 1: one settings file cannot name another'
    refused '\xff\xfer\0a\0' 'save it as UTF-8'
}

test_a_file_that_cannot_be_read_fails_every_rank() {
    # shellcheck disable=SC2016
    expect 1 sinew-run -n 2 sh -c 'SINEW_SETTINGS_FILE=$PMI_RANK exec sinew-perf barrier'
    has err 'cannot read the settings file 0: No such file'
    SINEW_SETTINGS_FILE=. expect 1 sinew-info
    has err 'Is a directory'
    head -c 2M /dev/zero | tr '\0' '\n' >large
    SINEW_SETTINGS_FILE=large expect 1 sinew-info
    has err 'too large'
}

run_tests
