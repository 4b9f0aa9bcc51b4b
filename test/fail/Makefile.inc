EXTRA_DIST += test/fail/containers test/fail/launcher
TESTS += test/fail/launcher

if HAVE_CHECK
TESTS += test/fail/failures test/fail/containers
check_PROGRAMS += test/fail/failures test/fail/confined
test_fail_failures_SOURCES = \
    test/fail/abort.c \
    test/fail/cancel.c \
    test/fail/crowds.c \
    test/fail/endings.c \
    test/fail/explain.c \
    test/fail/lives.c \
    test/fail/lives.h \
    test/fail/losses.c \
    test/fail/main.c \
    test/fail/refusals.c \
    test/fail/relays.c \
    test/fail/soak.c \
    test/fail/workload.c \
    test/fail/workload.h
test_fail_failures_CFLAGS = $(TEST_FLAGS)
test_fail_failures_LDADD = $(RANKS_TEST_LIBS)
test_fail_failures_LDFLAGS = -no-install

test_fail_confined_SOURCES = test/fail/confined.c test/fail/workload.c test/fail/workload.h
test_fail_confined_CFLAGS = $(TEST_FLAGS)
test_fail_confined_LDADD = $(RANKS_TEST_LIBS)
test_fail_confined_LDFLAGS = -no-install
endif
