TESTS += test/install/install_test.sh
EXTRA_DIST += test/install/install_test.sh test/install/tutorial.awk
