/* One mixture-of-experts layer, with the experts spread over the ranks.
 *
 *     sinew-run -n 4 examples/experts
 *
 * A gate picks two experts for each token. One sparse exchange dispatches the tokens straight from
 * where they lie, and one reply brings the experts' outputs back and adds them up. Nobody packs a
 * buffer or announces a count. */
#include <error.h>
#include <sinew.h>
#include <stdio.h>
#include <stdlib.h>

enum { TOKENS = 512, WIDTH = 128, EXPERTS = 16, CHOICES = 2 };

/* All floats, so that whole tokens can be summed. */
struct token {
    float gates[EXPERTS]; /* each expert's share of the output; most are zero */
    float values[WIDTH];
};

struct expert {
    float weights[WIDTH][WIDTH];
};

static sinew_comm *world;
static int rank, ranks;

static void check(int result)
{
    if (result != SINEW_OK) error(EXIT_FAILURE, 0, "rank %d: %s", rank, sinew_last_error());
}

/* ---- The model ------------------------------------------------------------------------------- */

/* Between 0 and 1. */
static float random_fraction(uint64_t *state)
{
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return (float)(*state >> 40) / (1 << 24);
}

static void make_expert(struct expert *expert, uint64_t seed)
{
    for (int row = 0; row < WIDTH; row++)
        for (int i = 0; i < WIDTH; i++) expert->weights[row][i] = random_fraction(&seed) - 0.5F;
}

/* As with a trained gate, some experts are far more popular than others. */
static void make_token(struct token *token, uint64_t *random)
{
    for (int i = 0; i < WIDTH; i++) token->values[i] = random_fraction(random) - 0.5F;
    float left = 1;
    for (int choice = 1; choice <= CHOICES; choice++) {
        float draw = random_fraction(random);
        float share = choice < CHOICES ? left * random_fraction(random) : left;
        token->gates[(int)(draw * draw * EXPERTS)] += share;
        left -= share;
    }
}

/* Adds expert `e`'s share to `output`. */
static void apply(const struct expert *expert, int e, const struct token *input,
                  struct token *output)
{
    if (input->gates[e] == 0) return;
    output->gates[e] += input->gates[e];
    for (int row = 0; row < WIDTH; row++) {
        float sum = 0;
        for (int i = 0; i < WIDTH; i++) sum += expert->weights[row][i] * input->values[i];
        if (sum > 0) output->values[row] += input->gates[e] * sum;
    }
}

/* ---- The layer. Expert e lives on rank e % ranks. -------------------------------------------- */

/* A token goes once to each rank that has any of its experts. */
static void dispatch(const struct token *tokens, sinew_inbox *inbox)
{
    int to[TOKENS * CHOICES];
    size_t bytes[TOKENS * CHOICES], offsets[TOKENS * CHOICES], count = 0;
    for (size_t t = 0; t < TOKENS; t++)
        for (int r = 0; r < ranks && r < EXPERTS; r++) {
            float share = 0;
            for (int e = r; e < EXPERTS; e += ranks) share += tokens[t].gates[e];
            if (share == 0) continue;
            to[count] = r;
            bytes[count] = sizeof *tokens;
            offsets[count++] = t * sizeof *tokens;
        }
    check(sinew_exchange_sparse(world, count, to, tokens, bytes, offsets, inbox, NULL));
}

/* Adds to `outputs`, and returns how many tokens this rank's experts served. */
static uint64_t run_layer(const struct expert *experts, const struct token *tokens,
                          struct token *outputs)
{
    sinew_inbox inbox = {0};
    dispatch(tokens, &inbox);

    struct token *arrived = inbox.data;
    for (size_t t = 0; t < inbox.count; t++) {
        struct token answer = {0};
        for (int e = rank; e < EXPERTS; e += ranks) apply(&experts[e], e, &arrived[t], &answer);
        arrived[t] = answer;
    }

    check(sinew_reply(world, &inbox, arrived, outputs, SINEW_FLOAT32, SINEW_SUM, NULL));
    uint64_t served = inbox.count;
    sinew_inbox_free(&inbox);
    return served;
}

static void expect_close(const float *got, const float *wanted, int count, int token)
{
    for (int i = 0; i < count; i++)
        if (!(got[i] - wanted[i] < 1e-4F && wanted[i] - got[i] < 1e-4F))
            error(EXIT_FAILURE, 0, "rank %d: token %d has %g for %g", rank, token, got[i],
                  wanted[i]);
}

/* Works out the same without the other ranks. */
static void verify(const struct expert *experts, const struct token *tokens,
                   const struct token *outputs)
{
    for (int t = 0; t < TOKENS; t++) {
        struct token wanted = {0};
        for (int e = 0; e < EXPERTS; e++) apply(&experts[e], e, &tokens[t], &wanted);
        expect_close(outputs[t].gates, wanted.gates, EXPERTS, t);
        expect_close(outputs[t].values, wanted.values, WIDTH, t);
    }
}

int main(void)
{
    check(sinew_init(NULL, &world));
    rank = sinew_rank(world);
    ranks = sinew_size(world);

    static struct expert experts[EXPERTS]; /* only verify() needs those of other ranks */
    static struct token tokens[TOKENS], outputs[TOKENS];
    uint64_t random = EXPERTS + rank;
    for (int e = 0; e < EXPERTS; e++) make_expert(&experts[e], e);
    for (int t = 0; t < TOKENS; t++) make_token(&tokens[t], &random);

    uint64_t busiest = run_layer(experts, tokens, outputs);
    verify(experts, tokens, outputs);

    check(sinew_allreduce(world, SINEW_IN_PLACE, &busiest, 1, SINEW_UINT64, SINEW_MAX, NULL));
    if (rank == 0)
        printf("%d tokens went to %d experts and back, verified; the busiest rank served %d\n",
               TOKENS * ranks, EXPERTS, (int)busiest);
    check(sinew_finalize(world));
    return EXIT_SUCCESS;
}
