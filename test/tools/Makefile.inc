tools_scripts = test/tools/counters_test.sh test/tools/observing_test.sh \
    test/tools/perf_test.sh test/tools/settings_test.sh
TESTS += $(tools_scripts)
EXTRA_DIST += $(tools_scripts) test/tools/harness.sh test/tools/version1.conf

check_PROGRAMS += test/tools/faulty-perf
test_tools_faulty_perf_SOURCES = test/tools/faults.c
test_tools_faulty_perf_LDADD = tools/libperf.la libsinew.la
test_tools_faulty_perf_LDFLAGS = -no-install -Wl,--wrap=sinew_bcast,--wrap=sinew_stream_commit

check_PROGRAMS += test/tools/traffic
test_tools_traffic_LDADD = libsinew.la
test_tools_traffic_LDFLAGS = -no-install
