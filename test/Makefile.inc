# Test programs take these flags, and find the modules of the build tree.
TEST_FLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS) -I$(srcdir)/test
AM_TESTS_ENVIRONMENT = export SINEW_MODULE_DIR='$(abs_builddir)/.libs' \
    BUILD_DIR='$(abs_builddir)' SOURCE_DIR='$(abs_srcdir)' \
    CC='$(CC)' CFLAGS='$(CFLAGS)' LDFLAGS='$(LDFLAGS)' \
    ASAN_OPTIONS='$(SOUND_TLS)':"$$ASAN_OPTIONS" \
    LSAN_OPTIONS='$(LEAK_TRACES)':"$$LSAN_OPTIONS";

# Only the slow unwinder sees through libfabric, to the call of ours that leaked.
LEAK_TRACES = fast_unwind_on_malloc=0 malloc_context_size=8

# Up to GCC 13 and LLVM 16, that interceptor now and then misreads a loaded module's thread-local
# block, and the leak check then crashes.
SOUND_TLS = intercept_tls_get_addr=0

# For tests of the library's parts: modules report their errors to the copy in the program.
INTERNAL_TEST_LIBS = libinternal.la $(CHECK_LIBS) -ldl
INTERNAL_TEST_FLAGS = -no-install -export-dynamic

# For tests on several ranks, through the public header: see support/ranks.h.
RANKS_TEST_LIBS = test/support/libranks.la test/support/libtesting.la libsinew.la $(CHECK_LIBS)

if HAVE_CHECK
check_LTLIBRARIES += test/support/libranks.la test/support/libtesting.la
test_support_libranks_la_SOURCES = test/support/holdings.c test/support/holdings.h \
    test/support/ranks.c test/support/ranks.h
test_support_libranks_la_CFLAGS = $(TEST_FLAGS)
test_support_libtesting_la_SOURCES = test/support/testing.c test/support/testing.h
test_support_libtesting_la_CFLAGS = $(TEST_FLAGS)

TESTS += test/api/api
check_PROGRAMS += test/api/api
test_api_api_SOURCES = \
    test/alltoall/matrix.c \
    test/api/alltoallv.c \
    test/api/arguments.c \
    test/api/collectives.c \
    test/api/death.c \
    test/api/flood.c \
    test/api/footprint.c \
    test/api/huge.c \
    test/api/lifecycle.c \
    test/api/main.c \
    test/api/matching.c \
    test/api/requests.c \
    test/api/settings.c \
    test/api/tagged.c \
    test/api/threads.c
test_api_api_CFLAGS = $(TEST_FLAGS)
test_api_api_LDADD = $(RANKS_TEST_LIBS)
test_api_api_LDFLAGS = -no-install
endif

include test/alltoall/Makefile.inc
