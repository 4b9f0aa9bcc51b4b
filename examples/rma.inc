noinst_PROGRAMS += examples/hash_table examples/storage

examples_hash_table_LDADD = libsinew.la
examples_hash_table_LDFLAGS = -no-install
examples_storage_LDADD = libsinew.la
examples_storage_LDFLAGS = -no-install
