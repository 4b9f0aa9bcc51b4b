bin_PROGRAMS += tools/sinew-info tools/sinew-run

tools_sinew_info_SOURCES = tools/info.c
tools_sinew_info_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/tools
tools_sinew_info_LDADD = libsinew.la

tools_sinew_run_SOURCES = \
    src/boot/pmi_wire.c \
    tools/common/cli.h \
    tools/common/status.h \
    tools/run/binding.c \
    tools/run/binding.h \
    tools/run/descendants.c \
    tools/run/descendants.h \
    tools/run/job.c \
    tools/run/job.h \
    tools/run/main.c \
    tools/run/must.h \
    tools/run/output.c \
    tools/run/output.h \
    tools/run/pmi_server.c \
    tools/run/pmi_server.h
tools_sinew_run_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/tools $(HWLOC_CFLAGS)
tools_sinew_run_LDADD = $(HWLOC_LIBS)

include tools/counters/Makefile.inc
include tools/perf/Makefile.inc
