bridge_sources = \
    src/mpi/calls.h \
    src/mpi/codes.c \
    src/mpi/codes.h \
    src/mpi/comms.c \
    src/mpi/comms.h \
    src/mpi/contexts.c \
    src/mpi/contexts.h \
    src/mpi/entry.h \
    src/mpi/moving.c \
    src/mpi/packing.c \
    src/mpi/packing.h \
    src/mpi/reducing.c \
    src/mpi/report.c \
    src/mpi/report.h \
    src/mpi/session.c \
    src/mpi/types.c \
    src/mpi/types.h \
    src/mpi/views.c \
    src/mpi/views.h

if HAVE_MPI
lib_LTLIBRARIES += libsinew-mpi.la
libsinew_mpi_la_SOURCES = \
    src/mpi/calls.h \
    src/mpi/fortran_calls.h \
    src/mpi/front.c \
    src/mpi/loader.c \
    src/mpi/loader.h
libsinew_mpi_la_LDFLAGS = -avoid-version -no-undefined -Wl,-z,nodelete
libsinew_mpi_la_LIBADD = -ldl
endif

# The modules link no MPI: they use the program's, which within a family goes by several names.
if HAVE_OPENMPI
lib_LTLIBRARIES += libsinew-mpi-openmpi.la
libsinew_mpi_openmpi_la_SOURCES = $(bridge_sources) src/mpi/fortran.c
libsinew_mpi_openmpi_la_CFLAGS = $(AM_CFLAGS) -fno-plt $(OPENMPI_CFLAGS)
libsinew_mpi_openmpi_la_LDFLAGS = -module -avoid-version
libsinew_mpi_openmpi_la_LIBADD = libsinew.la
endif

if HAVE_MPICH
lib_LTLIBRARIES += libsinew-mpi-mpich.la
libsinew_mpi_mpich_la_SOURCES = $(bridge_sources)
libsinew_mpi_mpich_la_CFLAGS = $(AM_CFLAGS) -fno-plt $(MPICH_CFLAGS)
libsinew_mpi_mpich_la_LDFLAGS = -module -avoid-version
libsinew_mpi_mpich_la_LIBADD = libsinew.la
endif
