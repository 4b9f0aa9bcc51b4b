# Linked into the library and into the modules of verbs and libfabric.
noinst_LTLIBRARIES += libtopo.la
libtopo_la_SOURCES = src/topo/cores.c src/topo/cores.h src/topo/nic.c src/topo/nic.h
libtopo_la_CFLAGS = $(AM_CFLAGS) $(HWLOC_CFLAGS)
libtopo_la_LIBADD = $(HWLOC_LIBS)
