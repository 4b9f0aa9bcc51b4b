/* Runs the fuzz targets on seeded input. TEST_CYCLES multiplies how much. */
#include "fuzz/targets.h"
#include "support/testing.h"

#include <string.h>

static const struct target {
    const char *name;
    void (*run)(const uint8_t *data, size_t bytes);
    const char *const *words;
    int inputs;
} targets[] = {
    {"bundles", fuzz_bundles, bundles_words, 300},    {"frames", fuzz_frames, frames_words, 2000},
    {"lifeline", fuzz_lifeline, lifeline_words, 500}, {"pmi", fuzz_pmi, pmi_words, 2000},
    {"settings", fuzz_settings, settings_words, 500}, {"wire", fuzz_wire, wire_words, 150},
};

enum { PIECES_MAX = 200, PIECE_BYTES_MAX = 64 };

/* Words of the target's language, if it has one, among stray bytes. */
static size_t make_input(const char *const *words, uint64_t seed, uint8_t *input)
{
    size_t word_count = count_words(words), bytes = 0;
    for (uint64_t left = random_below(&seed, word_count ? PIECES_MAX / 10 : PIECES_MAX); left > 0;
         left--)
        if (word_count && random_below(&seed, 16))
            bytes = stpcpy((char *)input + bytes, words[random_below(&seed, word_count)]) -
                    (char *)input;
        else
            input[bytes++] = random_below(&seed, 256);
    return bytes;
}

START_TEST(keeps_its_promises)
{
    const struct target *target = &targets[_i];
    long inputs = target->inputs * strtol(getenv("TEST_CYCLES") ?: "1", NULL, 10);
    /* Bad input draws warnings. Sanitizers write to the descriptor, which stays. */
    stderr = fopen("/dev/null", "w");
    for (long seed = 0; seed < inputs; seed++) {
        static uint8_t input[PIECES_MAX * PIECE_BYTES_MAX];
        target->run(input, make_input(target->words, seed, input));
    }
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("seeded");
    for (int i = 0; i < (int)COUNT_OF(targets); i++) {
        TCase *tests = tcase_create(targets[i].name);
        tcase_set_timeout(tests, 120);
        tcase_add_loop_test(tests, keeps_its_promises, i, i + 1);
        suite_add_tcase(suite, tests);
    }
    return testing_run(srunner_create(suite));
}
