launch_scripts = test/launch/info_test.sh test/launch/launchers_test.sh test/launch/run_test.sh
TESTS += $(launch_scripts)
EXTRA_DIST += $(launch_scripts) test/launch/harness.sh

check_PROGRAMS += test/launch/member
test_launch_member_LDADD = libinternal.la -ldl
test_launch_member_LDFLAGS = $(INTERNAL_TEST_FLAGS)

if HAVE_CHECK
check_PROGRAMS += test/launch/binding test/launch/join test/launch/pmi
TESTS += test/launch/binding test/launch/join test/launch/pmi

test_launch_binding_SOURCES = test/launch/binding_test.c tools/run/binding.c
test_launch_binding_CFLAGS = $(TEST_FLAGS) $(HWLOC_CFLAGS) -I$(srcdir)/tools
test_launch_binding_LDADD = test/support/libtesting.la $(INTERNAL_TEST_LIBS) $(HWLOC_LIBS)
test_launch_binding_LDFLAGS = -no-install

test_launch_join_SOURCES = test/launch/join_test.c
test_launch_join_CFLAGS = $(TEST_FLAGS)
test_launch_join_LDADD = test/support/libtesting.la $(INTERNAL_TEST_LIBS)
test_launch_join_LDFLAGS = $(INTERNAL_TEST_FLAGS)

test_launch_pmi_SOURCES = test/launch/pmi_test.c
test_launch_pmi_CFLAGS = $(TEST_FLAGS)
test_launch_pmi_LDADD = test/support/libtesting.la $(INTERNAL_TEST_LIBS)
test_launch_pmi_LDFLAGS = $(INTERNAL_TEST_FLAGS)
endif
