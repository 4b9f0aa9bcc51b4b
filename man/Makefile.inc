pages = man/sinew-counters.1 man/sinew-info.1 man/sinew-perf.1 man/sinew-run.1 man/sinew.3

# The tarball holds the finished pages, so that it needs no scdoc.
EXTRA_DIST += $(pages) $(pages:=.scd) man/expand.awk
MAINTAINERCLEANFILES = $(pages)

if HAVE_MAN_PAGES
man_MANS = man/sinew-info.1 man/sinew-perf.1 man/sinew-run.1 man/sinew.3
if HAVE_JANSSON
man_MANS += man/sinew-counters.1
endif
endif

if WITH_SCDOC
man/sinew-counters.1: man/sinew-counters.1.scd tools/counters/options.c
man/sinew-info.1: man/sinew-info.1.scd tools/info.c
man/sinew-perf.1: man/sinew-perf.1.scd tools/perf/options.c
man/sinew-run.1: man/sinew-run.1.scd tools/run/main.c
man/sinew.3: man/sinew.3.scd include/sinew.h src/util/settings.def

$(pages): man/expand.awk
	$(AM_V_GEN)$(MKDIR_P) man && \
	    text=$$($(AWK) -v top='$(srcdir)' -f $(srcdir)/man/expand.awk $(srcdir)/man/$(@F).scd) && \
	    printf '%s\n' "$$text" | $(SCDOC) >man/$(@F).new && mv man/$(@F).new man/$(@F)
else
$(pages):
	@echo "$@ needs scdoc: install it, and run configure again" >&2; exit 1
endif
