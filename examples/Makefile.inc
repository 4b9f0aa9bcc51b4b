# The examples see only the public header and the shared library.
noinst_PROGRAMS += examples/closure examples/experts examples/hello examples/sort

examples_closure_LDADD = libsinew.la
examples_closure_LDFLAGS = -no-install
examples_experts_LDADD = libsinew.la
examples_experts_LDFLAGS = -no-install
examples_hello_LDADD = libsinew.la
examples_hello_LDFLAGS = -no-install
examples_sort_LDADD = libsinew.la
examples_sort_LDFLAGS = -no-install
