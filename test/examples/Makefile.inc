EXTRA_DIST += test/support/cluster

if HAVE_CHECK
TESTS += test/examples/examples
check_PROGRAMS += test/examples/examples
test_examples_examples_CFLAGS = $(TEST_FLAGS)
test_examples_examples_LDADD = test/support/libtesting.la libsinew.la $(CHECK_LIBS)
test_examples_examples_LDFLAGS = -no-install
endif
