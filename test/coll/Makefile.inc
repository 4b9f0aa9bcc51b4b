if HAVE_CHECK
TESTS += test/coll/coll
check_PROGRAMS += test/coll/coll
test_coll_coll_SOURCES = \
    test/coll/arithmetic.c \
    test/coll/communicators.c \
    test/coll/disputes.c \
    test/coll/main.c \
    test/coll/results.c \
    test/coll/trial.c \
    test/coll/trial.h
test_coll_coll_CFLAGS = $(TEST_FLAGS)
test_coll_coll_LDADD = $(RANKS_TEST_LIBS) -lm
test_coll_coll_LDFLAGS = -no-install
endif
