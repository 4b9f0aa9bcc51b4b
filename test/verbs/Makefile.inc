EXTRA_DIST += test/verbs/two-sockets.xml

if HAVE_CHECK
check_PROGRAMS += test/verbs/nic
TESTS += test/verbs/nic
test_verbs_nic_SOURCES = test/verbs/nic_test.c
test_verbs_nic_CFLAGS = $(TEST_FLAGS) $(HWLOC_CFLAGS) \
    -DMACHINE_FILE='"$(abs_srcdir)/test/verbs/two-sockets.xml"'
test_verbs_nic_LDADD = libtopo.la $(CHECK_LIBS)
test_verbs_nic_LDFLAGS = -no-install
endif
