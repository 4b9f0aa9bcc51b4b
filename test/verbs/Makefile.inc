EXTRA_DIST += test/verbs/two-sockets.xml

if HAVE_CHECK
check_PROGRAMS += test/verbs/nic
TESTS += test/verbs/nic
test_verbs_nic_SOURCES = test/verbs/nic_test.c
test_verbs_nic_CFLAGS = $(TEST_FLAGS) $(HWLOC_CFLAGS) \
    -DMACHINE_FILE='"$(abs_srcdir)/test/verbs/two-sockets.xml"'
test_verbs_nic_LDADD = libtopo.la $(VERBS_TEST_LIBS)
test_verbs_nic_LDFLAGS = -no-install

VERBS_TEST_FLAGS = $(TEST_FLAGS) $(VERBS_CFLAGS) $(HWLOC_CFLAGS)
VERBS_TEST_LIBS = test/support/libtesting.la $(INTERNAL_TEST_LIBS)
PORT_FILES = src/transport/verbs/addressing.c src/transport/verbs/port.c

if HAVE_VERBS
check_PROGRAMS += test/verbs/addressing
TESTS += test/verbs/addressing
test_verbs_addressing_SOURCES = test/verbs/addressing_test.c $(PORT_FILES)
test_verbs_addressing_CFLAGS = $(VERBS_TEST_FLAGS)
test_verbs_addressing_LDADD = libtopo.la $(VERBS_TEST_LIBS)
test_verbs_addressing_LDFLAGS = -no-install

check_PROGRAMS += test/verbs/siphash
TESTS += test/verbs/siphash
test_verbs_siphash_SOURCES = test/verbs/siphash_test.c src/transport/verbs/siphash.c
test_verbs_siphash_CFLAGS = $(TEST_FLAGS)
test_verbs_siphash_LDADD = $(VERBS_TEST_LIBS)
test_verbs_siphash_LDFLAGS = -no-install

# The rest need a device, so scripts/test-verbs runs them.
check_PROGRAMS += test/verbs/provider test/verbs/computing test/verbs/classes test/verbs/dc-double
test_verbs_provider_SOURCES = test/verbs/provider_test.c test/transport/rig.c
test_verbs_provider_CFLAGS = $(VERBS_TEST_FLAGS)
test_verbs_provider_LDADD = $(VERBS_TEST_LIBS)
test_verbs_provider_LDFLAGS = $(INTERNAL_TEST_FLAGS)

test_verbs_computing_SOURCES = test/verbs/computing_test.c
test_verbs_computing_CFLAGS = $(TEST_FLAGS)
test_verbs_computing_LDADD = $(RANKS_TEST_LIBS)
test_verbs_computing_LDFLAGS = -no-install

test_verbs_classes_SOURCES = test/verbs/classes_test.c
test_verbs_classes_CFLAGS = $(TEST_FLAGS)
test_verbs_classes_LDADD = $(RANKS_TEST_LIBS)
test_verbs_classes_LDFLAGS = -no-install

check_PROGRAMS += test/verbs/multicast test/verbs/quota
test_verbs_multicast_SOURCES = test/verbs/multicast_test.c
test_verbs_multicast_CFLAGS = $(TEST_FLAGS)
test_verbs_multicast_LDADD = $(RANKS_TEST_LIBS)
test_verbs_multicast_LDFLAGS = -no-install

test_verbs_quota_SOURCES = test/verbs/quota_test.c
test_verbs_quota_CFLAGS = $(TEST_FLAGS)
test_verbs_quota_LDADD = $(RANKS_TEST_LIBS)
test_verbs_quota_LDFLAGS = -no-install

test_verbs_dc_double_SOURCES = test/verbs/dc_double_test.c $(PORT_FILES)
test_verbs_dc_double_CFLAGS = $(VERBS_TEST_FLAGS)
test_verbs_dc_double_LDADD = libtopo.la $(VERBS_TEST_LIBS) $(VERBS_LIBS)
test_verbs_dc_double_LDFLAGS = -no-install

# The -rpath makes libtool build a shared object.
check_LTLIBRARIES += test/verbs/libdc-double.la
test_verbs_libdc_double_la_SOURCES = \
    test/verbs/dc_double.c \
    test/verbs/dc_double.h \
    test/verbs/dc_wire.c
test_verbs_libdc_double_la_CFLAGS = $(VERBS_TEST_FLAGS)
test_verbs_libdc_double_la_LIBADD = $(VERBS_LIBS) -ldl
test_verbs_libdc_double_la_LDFLAGS = $(MODULE_FLAGS) -rpath $(abs_builddir)

check_LTLIBRARIES += test/verbs/libstub-device.la
test_verbs_libstub_device_la_SOURCES = test/verbs/stub_device.c
test_verbs_libstub_device_la_CFLAGS = $(VERBS_TEST_FLAGS)
test_verbs_libstub_device_la_LDFLAGS = $(MODULE_FLAGS) -rpath $(abs_builddir)
endif
endif

EXTRA_DIST += bench/verbs-figures
noinst_PROGRAMS += bench/verbs
bench_verbs_LDADD = libsinew.la
bench_verbs_LDFLAGS = -no-install
