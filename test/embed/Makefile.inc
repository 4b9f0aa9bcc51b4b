TESTS += test/embed/ctypes_test.sh test/embed/example_test.sh
EXTRA_DIST += test/embed/ctypes_test.sh test/embed/example_test.sh

if HAVE_CHECK
TESTS += test/embed/embed
check_PROGRAMS += test/embed/embed
test_embed_embed_SOURCES = \
    test/embed/absence.c \
    test/embed/client.c \
    test/embed/client.h \
    test/embed/main.c \
    test/embed/process.c \
    test/embed/queues.c \
    test/embed/services.c \
    test/embed/strangers.c
test_embed_embed_CFLAGS = $(TEST_FLAGS)
test_embed_embed_LDADD = $(RANKS_TEST_LIBS)
test_embed_embed_LDFLAGS = -no-install
endif
