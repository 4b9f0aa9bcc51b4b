if HAVE_CHECK
TESTS += test/mem/cache_test
check_PROGRAMS += test/mem/cache_test
test_mem_cache_test_CFLAGS = $(TEST_FLAGS)
test_mem_cache_test_LDADD = test/support/libtesting.la $(INTERNAL_TEST_LIBS)
test_mem_cache_test_LDFLAGS = $(INTERNAL_TEST_FLAGS)
endif
