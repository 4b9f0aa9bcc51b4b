# Test programs take these flags, and find the modules of the build tree.
TEST_FLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS) -I$(srcdir)/test
AM_TESTS_ENVIRONMENT = export SINEW_MODULE_DIR='$(abs_builddir)/.libs' \
    BUILD_DIR='$(abs_builddir)' SOURCE_DIR='$(abs_srcdir)';

# For tests of the library's parts: modules report their errors to the copy in the program.
INTERNAL_TEST_LIBS = libinternal.la $(CHECK_LIBS) -ldl
INTERNAL_TEST_FLAGS = -no-install -export-dynamic

if HAVE_CHECK
check_LTLIBRARIES += test/support/libtesting.la
test_support_libtesting_la_SOURCES = test/support/testing.c test/support/testing.h
test_support_libtesting_la_CFLAGS = $(TEST_FLAGS)
endif
