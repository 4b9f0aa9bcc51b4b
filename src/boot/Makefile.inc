libinternal_la_SOURCES += \
    src/boot/admission.c \
    src/boot/admission.h \
    src/boot/boot.c \
    src/boot/boot.h \
    src/boot/caller.c \
    src/boot/caller.h \
    src/boot/launcher.h \
    src/boot/meeting.c \
    src/boot/meeting.h \
    src/boot/pmi_client.c \
    src/boot/pmi_wire.c \
    src/boot/pmi_wire.h \
    src/boot/star.c \
    src/boot/star.h \
    src/boot/stream.c \
    src/boot/stream.h

if HAVE_PMIX
lib_LTLIBRARIES += libsinew-pmix.la
libsinew_pmix_la_SOURCES = src/boot/pmix_client.c
libsinew_pmix_la_CPPFLAGS = $(AM_CPPFLAGS) $(PMIX_CFLAGS)
libsinew_pmix_la_LDFLAGS = $(MODULE_FLAGS)
libsinew_pmix_la_LIBADD = libsinew.la $(PMIX_LIBS)
endif
