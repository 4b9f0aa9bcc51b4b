# The examples see only the public header and the shared library.
noinst_PROGRAMS += examples/hello examples/sort

examples_hello_LDADD = libsinew.la
examples_hello_LDFLAGS = -no-install
examples_sort_LDADD = libsinew.la
examples_sort_LDFLAGS = -no-install
