bin_PROGRAMS += tools/sinew-perf

# A library, so that a test can link it against faulty operations.
noinst_LTLIBRARIES += tools/libperf.la
tools_libperf_la_SOURCES = \
    src/util/text.c \
    tools/common/cli.h \
    tools/perf/all_to_all.c \
    tools/perf/benchmark.c \
    tools/perf/collectives.c \
    tools/perf/job.c \
    tools/perf/job.h \
    tools/perf/machine.c \
    tools/perf/machine.h \
    tools/perf/main.c \
    tools/perf/matrix.c \
    tools/perf/matrix.h \
    tools/perf/messages.c \
    tools/perf/modes.h \
    tools/perf/one_sided.c \
    tools/perf/operation.c \
    tools/perf/operation.h \
    tools/perf/options.c \
    tools/perf/options.h \
    tools/perf/report.h \
    tools/perf/streams.c \
    tools/perf/table.c \
    tools/perf/timing.c \
    tools/perf/timing.h \
    tools/perf/tune.c \
    tools/perf/validate.c \
    tools/perf/verify.c \
    tools/perf/verify.h \
    tools/perf/workload.c \
    tools/perf/workload.h
tools_libperf_la_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/tools
tools_libperf_la_LIBADD = -lm

if HAVE_JANSSON
tools_libperf_la_SOURCES += tools/common/json.h tools/perf/json.c
tools_libperf_la_CPPFLAGS += -DHAVE_JANSSON $(JANSSON_CFLAGS)
tools_libperf_la_LIBADD += $(JANSSON_LIBS)
endif

tools_sinew_perf_SOURCES =
tools_sinew_perf_LDADD = tools/libperf.la libsinew.la
