TESTS += test/rma/examples
EXTRA_DIST += test/rma/examples

if HAVE_CHECK
TESTS += test/rma/rma
check_PROGRAMS += test/rma/rma
test_rma_rma_SOURCES = \
    test/rma/absent.c \
    test/rma/active.c \
    test/rma/atomics.c \
    test/rma/endings.c \
    test/rma/fixture.h \
    test/rma/grants.c \
    test/rma/main.c \
    test/rma/memory.c \
    test/rma/windows.c
test_rma_rma_CFLAGS = $(TEST_FLAGS)
test_rma_rma_LDADD = $(RANKS_TEST_LIBS)
test_rma_rma_LDFLAGS = -no-install
endif
