if HAVE_CHECK
TESTS += test/embed/embed
check_PROGRAMS += test/embed/embed
test_embed_embed_SOURCES = \
    test/embed/main.c \
    test/embed/queues.c
test_embed_embed_CFLAGS = $(TEST_FLAGS)
test_embed_embed_LDADD = $(RANKS_TEST_LIBS)
test_embed_embed_LDFLAGS = -no-install
endif
