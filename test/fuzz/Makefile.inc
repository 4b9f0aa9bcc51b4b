EXTRA_DIST += test/fuzz/libfuzzer.c

if HAVE_CHECK
TESTS += test/fuzz/seeded
check_PROGRAMS += test/fuzz/seeded
test_fuzz_seeded_SOURCES = \
    src/transport/ofi/unpack.c \
    test/fuzz/bundles.c \
    test/fuzz/frames.c \
    test/fuzz/lifeline.c \
    test/fuzz/pmi.c \
    test/fuzz/sanitizer.c \
    test/fuzz/script.h \
    test/fuzz/seeded.c \
    test/fuzz/settings.c \
    test/fuzz/targets.h \
    test/fuzz/wire.c \
    tools/run/pmi_server.c
test_fuzz_seeded_CFLAGS = $(TEST_FLAGS) -I$(srcdir)/tools
test_fuzz_seeded_LDADD = test/support/libtesting.la $(INTERNAL_TEST_LIBS)
test_fuzz_seeded_LDFLAGS = $(INTERNAL_TEST_FLAGS)
endif
