AC_PREREQ([2.69])
AC_INIT([Sinew], [0.1.0], [], [sinew])
AC_CONFIG_SRCDIR([include/sinew.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Werror])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "x$enable_werror" = xyes], [AC_SUBST([WERROR], [-Werror])])

SINEW_DEPENDENCY([hwloc], [HWLOC], [hwloc >= 2.1], [binding ranks to cores], [required])
SINEW_DEPENDENCY([libfabric], [LIBFABRIC], [libfabric >= 1.17], [the libfabric transports])
SINEW_DEPENDENCY([verbs], [VERBS], [libibverbs librdmacm libmlx5], [InfiniBand and RoCE])
SINEW_DEPENDENCY([pmix], [PMIX], [pmix >= 3.0], [starting under PMIx launchers])
SINEW_DEPENDENCY([jansson], [JANSSON], [jansson >= 2.11], [sinew-counters and sinew-perf --json])
SINEW_DEPENDENCY([openmpi], [OPENMPI], [ompi-c >= 4.0], [the bridge for Open MPI])
SINEW_DEPENDENCY([mpich], [MPICH], [mpich >= 3.3], [the bridge for the MPICH family])
AM_CONDITIONAL([HAVE_MPI], [test -z "$HAVE_OPENMPI_TRUE" || test -z "$HAVE_MPICH_TRUE"])
SINEW_DEPENDENCY([check], [CHECK], [check >= 0.15], [the tests])

AC_ARG_VAR([SCDOC], [the scdoc program, for the man pages; or no])
AC_CHECK_PROG([SCDOC], [scdoc], [scdoc], [no])
AM_CONDITIONAL([WITH_SCDOC], [test "$SCDOC" != no])
AM_CONDITIONAL([HAVE_MAN_PAGES], [test "$SCDOC" != no || test -f "$srcdir/man/sinew.3"])
AM_COND_IF([HAVE_MAN_PAGES], [sinew_found=yes], [sinew_found=no])
SINEW_SUMMARIZE([man pages], [from scdoc, or from the release tarball])

# So that a program finds the library outside the system's own folders.
AS_IF([test "x$prefix" != x/usr], [AC_SUBST([PC_RPATH], ['-Wl,-rpath,${libdir}'])])

AC_CONFIG_FILES([Makefile sinew.pc packaging/cmake/sinew-config.cmake
    packaging/cmake/sinew-config-version.cmake])
AC_OUTPUT

AS_ECHO(["
Sinew $PACKAGE_VERSION, to be installed in $prefix
$sinew_summary"])
