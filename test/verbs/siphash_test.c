/* SipHash-2-4 gives what its authors publish, for the key and the messages 0, 1, 2 and so on. */
#include "support/testing.h"
#include "transport/verbs/siphash.h"

START_TEST(gives_the_published_tags)
{
    static const uint64_t key[] = {0x0706050403020100, 0x0f0e0d0c0b0a0908};
    static const char message[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14};
    EXPECT_EQUAL(siphash(key, message, 0), 0x726fdb47dd0e0e31);
    EXPECT_EQUAL(siphash(key, message, 8), 0x93f5f5799a932462);
    EXPECT_EQUAL(siphash(key, message, 15), 0xa129ca6149be45e5);
}

int main(void)
{
    Suite *suite = suite_create("siphash");
    TCase *tests = tcase_create("siphash");
    tcase_add_test(tests, gives_the_published_tags);
    suite_add_tcase(suite, tests);
    return testing_run(srunner_create(suite));
}
