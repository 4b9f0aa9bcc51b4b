TESTS += test/install/install_test.sh
EXTRA_DIST += test/install/install_test.sh test/install/tutorial.awk
TESTS += test/install/settings_test.sh
EXTRA_DIST += test/install/settings_test.sh
