EXTRA_DIST += test/ofi/fabrics test/ofi/interfaces

if HAVE_CHECK
if HAVE_LIBFABRIC
OFI_TEST_FLAGS = $(TEST_FLAGS) $(LIBFABRIC_CFLAGS)

TESTS += test/ofi/fabrics test/ofi/interfaces
check_PROGRAMS += test/ofi/ofi
test_ofi_ofi_SOURCES = \
    test/ofi/main.c \
    test/ofi/provider.c \
    test/ofi/rules.c \
    test/ofi/suites.h \
    test/transport/rig.c
test_ofi_ofi_CFLAGS = $(OFI_TEST_FLAGS)
test_ofi_ofi_LDADD = test/support/libtesting.la $(INTERNAL_TEST_LIBS) $(LIBFABRIC_LIBS)
test_ofi_ofi_LDFLAGS = $(INTERNAL_TEST_FLAGS)

# libfabric loads each lib*-fi.so in FI_PROVIDER_PATH. Without -rpath, libtool would not make one.
check_LTLIBRARIES += test/ofi/libstrict.la \
    test/ofi/libefa-fi.la test/ofi/libcxi-fi.la test/ofi/libopx-fi.la
STRICT_FLAGS = $(MODULE_FLAGS) -rpath $(libdir)
test_ofi_libstrict_la_SOURCES = \
    test/ofi/strict/arithmetic.c \
    test/ofi/strict/calls.c \
    test/ofi/strict/memory.c \
    test/ofi/strict/objects.c \
    test/ofi/strict/offers.c \
    test/ofi/strict/strict.h \
    test/ofi/strict/traffic.c
test_ofi_libstrict_la_CFLAGS = $(OFI_TEST_FLAGS)
test_ofi_libstrict_la_LIBADD = $(LIBFABRIC_LIBS)
test_ofi_libefa_fi_la_SOURCES = test/ofi/strict/efa.c
test_ofi_libefa_fi_la_CFLAGS = $(OFI_TEST_FLAGS)
test_ofi_libefa_fi_la_LIBADD = test/ofi/libstrict.la
test_ofi_libefa_fi_la_LDFLAGS = $(STRICT_FLAGS)
test_ofi_libcxi_fi_la_SOURCES = test/ofi/strict/cxi.c
test_ofi_libcxi_fi_la_CFLAGS = $(OFI_TEST_FLAGS)
test_ofi_libcxi_fi_la_LIBADD = test/ofi/libstrict.la
test_ofi_libcxi_fi_la_LDFLAGS = $(STRICT_FLAGS)
test_ofi_libopx_fi_la_SOURCES = test/ofi/strict/opx.c
test_ofi_libopx_fi_la_CFLAGS = $(OFI_TEST_FLAGS)
test_ofi_libopx_fi_la_LIBADD = test/ofi/libstrict.la
test_ofi_libopx_fi_la_LDFLAGS = $(STRICT_FLAGS)
endif
endif
