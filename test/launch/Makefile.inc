check_PROGRAMS += test/launch/member
test_launch_member_LDADD = libinternal.la -ldl
test_launch_member_LDFLAGS = $(INTERNAL_TEST_FLAGS)
