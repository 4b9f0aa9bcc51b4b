noinst_PROGRAMS += bench/floor bench/message_floor bench/put_poll bench/rma_cache bench/yardstick
noinst_PROGRAMS += bench/embedding bench/stream
EXTRA_DIST += bench/peers.py bench/race bench/rma-figures bench/sweep bench/sweep_plan.py

bench_message_floor_LDADD = libinternal.la -ldl
bench_message_floor_LDFLAGS = -no-install
bench_embedding_LDADD = libsinew.la
bench_embedding_LDFLAGS = -no-install
bench_put_poll_LDADD = libsinew.la
bench_put_poll_LDFLAGS = -no-install
bench_rma_cache_LDADD = libinternal.la -ldl
bench_rma_cache_LDFLAGS = -no-install
bench_stream_LDADD = libsinew.la
bench_stream_LDFLAGS = -no-install
bench_yardstick_SOURCES = bench/yardstick.c bench/native/mpi.h
bench_yardstick_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/bench/native
bench_yardstick_LDADD = libsinew.la -lm
bench_yardstick_LDFLAGS = -no-install

# bench/sweep builds it again for each MPI. Here it gets the project's warnings.
EXTRA_DIST += bench/over_mpi.c
if HAVE_OPENMPI
check_LTLIBRARIES += bench/libover_mpi.la
bench_libover_mpi_la_SOURCES = bench/over_mpi.c
bench_libover_mpi_la_CFLAGS = $(AM_CFLAGS) $(OPENMPI_CFLAGS)
endif
