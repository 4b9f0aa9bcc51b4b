noinst_PROGRAMS += examples/service
examples_service_LDADD = libsinew.la
examples_service_LDFLAGS = -no-install
