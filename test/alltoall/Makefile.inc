if HAVE_CHECK
TESTS += test/alltoall/alltoall
check_PROGRAMS += test/alltoall/alltoall
test_alltoall_alltoall_SOURCES = \
    test/alltoall/absence.c \
    test/alltoall/algorithms.c \
    test/alltoall/background.c \
    test/alltoall/forms.h \
    test/alltoall/inbox.c \
    test/alltoall/known.c \
    test/alltoall/loans.c \
    test/alltoall/main.c \
    test/alltoall/matrix.c \
    test/alltoall/matrix.h \
    test/alltoall/mistakes.c \
    test/alltoall/plans.c \
    test/alltoall/scratch.c
test_alltoall_alltoall_CFLAGS = $(TEST_FLAGS)
test_alltoall_alltoall_LDADD = $(RANKS_TEST_LIBS)
test_alltoall_alltoall_LDFLAGS = -no-install

TESTS += test/alltoall/programs_test.sh
endif
EXTRA_DIST += test/alltoall/programs_test.sh
