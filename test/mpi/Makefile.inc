# scripts/test-bridge runs these, and builds fftw.c and fortran.F90.
semantics_sources = test/mpi/checks.h test/mpi/main.c test/mpi/moving.c test/mpi/reducing.c
EXTRA_DIST += test/mpi/fftw.c test/mpi/fortran.F90

if HAVE_OPENMPI
check_PROGRAMS += test/mpi/openmpi
test_mpi_openmpi_SOURCES = $(semantics_sources)
test_mpi_openmpi_CFLAGS = $(AM_CFLAGS) $(OPENMPI_CFLAGS)
test_mpi_openmpi_LDADD = $(OPENMPI_LIBS)
endif

# This one is linked to the bridge, instead of having it preloaded.
if HAVE_MPICH
check_PROGRAMS += test/mpi/mpich
test_mpi_mpich_SOURCES = $(semantics_sources)
test_mpi_mpich_CFLAGS = $(AM_CFLAGS) $(MPICH_CFLAGS)
test_mpi_mpich_LDADD = libsinew-mpi.la $(MPICH_LIBS)
test_mpi_mpich_LDFLAGS = -no-install
endif
