# SINEW_DEPENDENCY(NAME, VARIABLE, PKG-CONFIG-MODULES, PURPOSE, [required])
#
# Adds --with-NAME[=PREFIX] and --without-NAME, sets VARIABLE_CFLAGS, VARIABLE_LIBS and the
# conditional HAVE_VARIABLE, and adds a line to $sinew_summary.
AC_DEFUN([SINEW_DEPENDENCY], [
AC_ARG_WITH([$1],
    [AS_HELP_STRING([--with-$1@<:@=PREFIX@:>@], [use $1, for $4])],
    [], [with_$1=m4_ifval([$5], [yes], [auto])])
m4_ifval([$5], [AS_IF([test "x$with_$1" = xno], [AC_MSG_ERROR([Sinew needs $1, for $4])])])

sinew_found=no
sinew_saved_path=$PKG_CONFIG_PATH
AS_CASE([$with_$1], [yes|no|auto], [],
    [AS_IF([test -d "$with_$1"], [], [AC_MSG_ERROR([--with-$1: there is no folder $with_$1])])
     export PKG_CONFIG_PATH="$with_$1/lib/pkgconfig:$with_$1/lib64/pkgconfig:$PKG_CONFIG_PATH"])
AS_IF([test "x$with_$1" != xno],
    [PKG_CHECK_MODULES([$2], [$3], [sinew_found=yes],
        [AS_IF([test "x$with_$1" != xauto], [AC_MSG_ERROR([cannot find $3, for $4])])])])
AS_CASE([$with_$1], [yes|no|auto], [], [$2_LIBS="$$2_LIBS -R$with_$1/lib -R$with_$1/lib64"])
PKG_CONFIG_PATH=$sinew_saved_path

AM_CONDITIONAL([HAVE_$2], [test $sinew_found = yes])
SINEW_SUMMARIZE([$1], [$4])
])

# SINEW_SUMMARIZE(NAME, PURPOSE): adds a line, which says $sinew_found, to $sinew_summary.
AC_DEFUN([SINEW_SUMMARIZE], [sinew_summary="$sinew_summary
  m4_format([%-10s], [$1]) $sinew_found	$2"
])
