TESTS += test/stream/programs
EXTRA_DIST += test/stream/programs

if HAVE_CHECK
TESTS += test/stream/stream
check_PROGRAMS += test/stream/stream
test_stream_stream_SOURCES = \
    test/stream/collectives.c \
    test/stream/endings.c \
    test/stream/fifo.c \
    test/stream/fixture.c \
    test/stream/fixture.h \
    test/stream/flows.c \
    test/stream/main.c \
    test/stream/messages.c \
    test/stream/puts.c \
    test/stream/waits.c
test_stream_stream_CFLAGS = $(TEST_FLAGS)
test_stream_stream_LDADD = $(RANKS_TEST_LIBS)
test_stream_stream_LDFLAGS = -no-install
endif
