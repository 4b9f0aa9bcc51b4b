EXTRA_DIST += debian packaging/spack

cmakedir = $(libdir)/cmake/sinew
cmake_DATA = packaging/cmake/sinew-config.cmake packaging/cmake/sinew-config-version.cmake

install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(docdir)'
	$(INSTALL_DATA) $(srcdir)/docs/*.* '$(DESTDIR)$(docdir)'

uninstall-local:
	for page in $(srcdir)/docs/*.*; do rm -f "$(DESTDIR)$(docdir)/$${page##*/}"; done
