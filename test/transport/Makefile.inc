if HAVE_CHECK
TESTS += test/transport/conformance
check_PROGRAMS += test/transport/conformance
test_transport_conformance_SOURCES = \
    test/transport/conformance.c \
    test/transport/links.c \
    test/transport/memory.c \
    test/transport/packets.c \
    test/transport/rig.c \
    test/transport/rig.h
test_transport_conformance_CFLAGS = $(TEST_FLAGS)
test_transport_conformance_LDADD = test/support/libtesting.la $(INTERNAL_TEST_LIBS)
test_transport_conformance_LDFLAGS = $(INTERNAL_TEST_FLAGS)
endif
