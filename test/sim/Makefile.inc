EXTRA_DIST += bench/simulated-choice test/sim/run-suite

if HAVE_CHECK
# The library's own sources once more, with the simulator's hooks.
check_LIBRARIES = test/sim/libhooked.a test/sim/libsimulator.a
test_sim_libhooked_a_SOURCES = $(libinternal_la_SOURCES)
test_sim_libhooked_a_CFLAGS = $(TEST_FLAGS) -include sim/hooks.h
test_sim_libhooked_a_AR = $(AR) cr

test_sim_libsimulator_a_SOURCES = \
    test/sim/collectives.c \
    test/sim/collectives.h \
    test/sim/events.c \
    test/sim/events.h \
    test/sim/fiber.c \
    test/sim/fiber.h \
    test/sim/hooks.h \
    test/sim/job.c \
    test/sim/job.h \
    test/sim/machine.c \
    test/sim/machine.h \
    test/sim/memory.c \
    test/sim/memory.h \
    test/sim/provider.c \
    test/sim/provider.h \
    test/sim/ranks.c \
    test/sim/ranks.h \
    test/sim/trial.c \
    test/sim/trial.h \
    test/sim/wire.c \
    test/sim/wire.h
test_sim_libsimulator_a_CFLAGS = $(TEST_FLAGS)
test_sim_libsimulator_a_AR = $(AR) cr

SIM_LIBS = test/sim/libsimulator.a test/sim/libhooked.a $(libinternal_la_LIBADD) \
    test/support/libtesting.la $(CHECK_LIBS) -ldl -lm
SIM_LINK_FLAGS = -no-install \
    -Wl,--wrap=boot_join,--wrap=catalog_open,--wrap=idle,--wrap=kernel_find \
    -Wl,--wrap=service_hold_near_network

TESTS += test/sim/run-suite
check_PROGRAMS += test/sim/simulate test/sim/suite
test_sim_suite_SOURCES = test/coll/trial.c test/sim/every_kind.c test/sim/every_kind.h \
    test/sim/suite.c
test_sim_suite_CFLAGS = $(TEST_FLAGS)
test_sim_suite_LDADD = $(SIM_LIBS)
test_sim_suite_LDFLAGS = $(SIM_LINK_FLAGS)
test_sim_simulate_CFLAGS = $(TEST_FLAGS)
test_sim_simulate_LDADD = $(SIM_LIBS)
test_sim_simulate_LDFLAGS = $(SIM_LINK_FLAGS)
endif
