noinst_PROGRAMS += bench/rma bench/rma_cache
EXTRA_DIST += bench/rma-figures

bench_rma_LDADD = libsinew.la
bench_rma_LDFLAGS = -no-install
bench_rma_cache_LDADD = libinternal.la -ldl
bench_rma_cache_LDFLAGS = -no-install
