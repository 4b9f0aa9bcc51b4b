noinst_PROGRAMS += examples/service
examples_service_LDADD = libsinew.la
examples_service_LDFLAGS = -no-install

noinst_PROGRAMS += bench/embedding
bench_embedding_LDADD = libsinew.la
bench_embedding_LDFLAGS = -no-install
