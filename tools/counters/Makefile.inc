if HAVE_JANSSON
bin_PROGRAMS += tools/sinew-counters
tools_sinew_counters_SOURCES = \
    src/util/text.c \
    tools/counters/collector.c \
    tools/counters/collector.h \
    tools/counters/counter.c \
    tools/counters/counter.h \
    tools/counters/events.c \
    tools/counters/layout.c \
    tools/counters/layout.h \
    tools/counters/main.c \
    tools/counters/meeting.c \
    tools/counters/meeting.h \
    tools/counters/nics.c \
    tools/counters/options.c \
    tools/counters/options.h \
    tools/counters/place.c \
    tools/counters/place.h \
    tools/counters/print.c \
    tools/counters/print.h \
    tools/counters/sampler.c \
    tools/counters/sampler.h \
    tools/counters/signals.c \
    tools/counters/signals.h \
    tools/counters/sources.h \
    tools/counters/summary.c \
    tools/counters/summary.h \
    tools/counters/tree.c \
    tools/counters/tree.h
tools_sinew_counters_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS) -I$(srcdir)/tools
tools_sinew_counters_LDADD = libsinew.la $(JANSSON_LIBS)
endif
