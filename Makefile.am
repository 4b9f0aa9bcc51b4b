ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/include -I$(srcdir)/src
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden -fno-semantic-interposition -fopenmp-simd \
    -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes $(WERROR)

# A module is installed beside libsinew, as libsinew-NAME.so.
MODULE_FLAGS = -module -avoid-version -no-undefined

# Each folder's Makefile.inc adds to these.
lib_LTLIBRARIES = libsinew.la
noinst_LTLIBRARIES = libinternal.la
libinternal_la_SOURCES =
libinternal_la_LIBADD = libtopo.la
bin_PROGRAMS =
noinst_PROGRAMS =
check_LTLIBRARIES =
check_PROGRAMS =
TESTS =
CLEANFILES =
EXTRA_DIST = LICENSE NEWS.md README.md docs scripts src/libsinew.map

include_HEADERS = include/sinew.h
pkgconfig_DATA = sinew.pc

# libinternal is the whole library with nothing hidden, for the tests of its parts.
libsinew_la_SOURCES =
libsinew_la_LIBADD = libinternal.la -ldl
libsinew_la_LDFLAGS = -version-info 0:0:0 -no-undefined \
    -Wl,--version-script=$(srcdir)/src/libsinew.map -Wl,-z,nodelete
EXTRA_libsinew_la_DEPENDENCIES = src/libsinew.map

include src/Makefile.inc
include src/boot/Makefile.inc
include src/mpi/Makefile.inc
include src/topo/Makefile.inc
include src/transport/ofi/Makefile.inc
include src/transport/verbs/Makefile.inc
include tools/Makefile.inc
include man/Makefile.inc
include packaging/Makefile.inc
include examples/Makefile.inc
include bench/Makefile.inc
include test/Makefile.inc
include test/launch/Makefile.inc
include test/transport/Makefile.inc
include test/coll/Makefile.inc
include test/mem/Makefile.inc
include test/mpi/Makefile.inc
include test/embed/Makefile.inc
include test/fuzz/Makefile.inc
include test/rma/Makefile.inc
include test/stream/Makefile.inc
include test/fail/Makefile.inc
include test/ofi/Makefile.inc
include test/verbs/Makefile.inc
include test/examples/Makefile.inc
include test/install/Makefile.inc
include test/sim/Makefile.inc
include test/tools/Makefile.inc
