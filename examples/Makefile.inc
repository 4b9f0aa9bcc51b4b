# The examples see only the public header and the shared library.
noinst_PROGRAMS += \
    examples/closure \
    examples/experts \
    examples/hash_table \
    examples/hello \
    examples/loopback \
    examples/pipeline \
    examples/service \
    examples/sort \
    examples/storage \
    examples/survivor

examples_closure_LDADD = libsinew.la
examples_closure_LDFLAGS = -no-install
examples_experts_LDADD = libsinew.la
examples_experts_LDFLAGS = -no-install
examples_hash_table_LDADD = libsinew.la
examples_hash_table_LDFLAGS = -no-install
examples_hello_LDADD = libsinew.la
examples_hello_LDFLAGS = -no-install
examples_loopback_LDADD = libsinew.la
examples_loopback_LDFLAGS = -no-install
examples_pipeline_LDADD = libsinew.la
examples_pipeline_LDFLAGS = -no-install
examples_service_LDADD = libsinew.la
examples_service_LDFLAGS = -no-install
examples_sort_LDADD = libsinew.la
examples_sort_LDFLAGS = -no-install
examples_storage_LDADD = libsinew.la
examples_storage_LDFLAGS = -no-install
examples_survivor_LDADD = libsinew.la
examples_survivor_LDFLAGS = -no-install
