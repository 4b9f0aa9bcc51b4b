if HAVE_VERBS
lib_LTLIBRARIES += libsinew-verbs.la
libsinew_verbs_la_SOURCES = \
    src/transport/verbs/addressing.c \
    src/transport/verbs/batch.c \
    src/transport/verbs/batch.h \
    src/transport/verbs/buffers.c \
    src/transport/verbs/buffers.h \
    src/transport/verbs/cm.c \
    src/transport/verbs/cm.h \
    src/transport/verbs/dc.c \
    src/transport/verbs/endpoint.c \
    src/transport/verbs/endpoint.h \
    src/transport/verbs/flow.c \
    src/transport/verbs/flow.h \
    src/transport/verbs/health.c \
    src/transport/verbs/health.h \
    src/transport/verbs/kinds.h \
    src/transport/verbs/multicast.c \
    src/transport/verbs/multicast.h \
    src/transport/verbs/port.c \
    src/transport/verbs/port.h \
    src/transport/verbs/provider.c \
    src/transport/verbs/queue.c \
    src/transport/verbs/queue.h \
    src/transport/verbs/rail.c \
    src/transport/verbs/rail.h \
    src/transport/verbs/rc.c \
    src/transport/verbs/rc.h \
    src/transport/verbs/rc_cm.c \
    src/transport/verbs/reliable.c \
    src/transport/verbs/reliable.h \
    src/transport/verbs/rma.c \
    src/transport/verbs/session.c \
    src/transport/verbs/session.h \
    src/transport/verbs/siphash.c \
    src/transport/verbs/siphash.h \
    src/transport/verbs/ud.c \
    src/util/hmac.c \
    src/util/pool.c
libsinew_verbs_la_CFLAGS = $(AM_CFLAGS) $(VERBS_CFLAGS) $(HWLOC_CFLAGS)
libsinew_verbs_la_LDFLAGS = $(MODULE_FLAGS)
libsinew_verbs_la_LIBADD = libsinew.la libtopo.la $(VERBS_LIBS)
endif
