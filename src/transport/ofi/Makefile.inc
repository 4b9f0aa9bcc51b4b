if HAVE_LIBFABRIC
lib_LTLIBRARIES += libsinew-ofi.la
endif

libsinew_ofi_la_SOURCES = \
    src/transport/ofi/completions.c \
    src/transport/ofi/completions.h \
    src/transport/ofi/connections.c \
    src/transport/ofi/connections.h \
    src/transport/ofi/devices.c \
    src/transport/ofi/devices.h \
    src/transport/ofi/direct.c \
    src/transport/ofi/direct.h \
    src/transport/ofi/fabric.h \
    src/transport/ofi/frame.c \
    src/transport/ofi/frame.h \
    src/transport/ofi/leaks.h \
    src/transport/ofi/link.c \
    src/transport/ofi/link.h \
    src/transport/ofi/listeners.c \
    src/transport/ofi/listeners.h \
    src/transport/ofi/onesided.c \
    src/transport/ofi/onesided.h \
    src/transport/ofi/progress.c \
    src/transport/ofi/progress.h \
    src/transport/ofi/overlay.c \
    src/transport/ofi/overlay.h \
    src/transport/ofi/provider.c \
    src/transport/ofi/quirks.c \
    src/transport/ofi/quirks.h \
    src/transport/ofi/receive.c \
    src/transport/ofi/receive.h \
    src/transport/ofi/region.c \
    src/transport/ofi/region.h \
    src/transport/ofi/send.c \
    src/transport/ofi/send.h \
    src/transport/ofi/unpack.c \
    src/transport/ofi/unpack.h \
    src/transport/ofi/wire.h \
    src/util/addresses.c \
    src/util/pool.c
libsinew_ofi_la_CFLAGS = $(AM_CFLAGS) $(LIBFABRIC_CFLAGS) $(HWLOC_CFLAGS)
libsinew_ofi_la_LIBADD = libsinew.la libtopo.la $(LIBFABRIC_LIBS)
libsinew_ofi_la_LDFLAGS = $(MODULE_FLAGS)
