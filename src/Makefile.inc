libinternal_la_SOURCES += \
    src/transport/catalog.c \
    src/transport/catalog.h \
    src/transport/shm/shm.c \
    src/transport/shm/shm.h \
    src/transport/transport.h \
    src/util/clock.h \
    src/util/compiler.h \
    src/util/error.c \
    src/util/error.h \
    src/util/list.h \
    src/util/module.c \
    src/util/module.h \
    src/util/pool.c \
    src/util/pool.h \
    src/util/settings.c \
    src/util/settings.def \
    src/util/settings.h \
    src/util/version.c
