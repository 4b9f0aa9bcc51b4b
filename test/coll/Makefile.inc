if HAVE_CHECK
TESTS += test/coll/coll
check_PROGRAMS += test/coll/coll
test_coll_coll_SOURCES = \
    test/coll/communicators.c \
    test/coll/main.c
test_coll_coll_CFLAGS = $(TEST_FLAGS)
test_coll_coll_LDADD = $(RANKS_TEST_LIBS)
test_coll_coll_LDFLAGS = -no-install
endif
