/* Bad arguments and settings, and ranks that disagree. */
#include "alltoall/forms.h"

#include <stdlib.h>

#define REFUSED(call, ...) EXPECT_ERROR(call, SINEW_ERR_ARGUMENT, __VA_ARGS__)

static char data[MAX_RANKS * 64], more[MAX_RANKS * 64];

static const size_t *each(size_t bytes, size_t *sizes)
{
    for (int r = 0; r < ranks; r++) sizes[r] = bytes;
    return sizes;
}

#define EACH(bytes) each(bytes, (size_t[MAX_RANKS]){0})

/* Only rank 0 makes the mistakes, so the trial afterwards shows that they had no effect. */
ON_RANKS(refuses_bad_exchanges)
{
    sinew_inbox inbox = {0};
    const size_t *eight = EACH(8);
    if (rank == 0) {
        REFUSED(sinew_alltoall(NULL, data, more, 1, NULL), "NULL");
        REFUSED(sinew_alltoall(world, NULL, more, 1, NULL), "NULL");
        REFUSED(sinew_alltoall(world, data, NULL, 1, NULL), "NULL");
        REFUSED(sinew_alltoall(world, data, more, SIZE_MAX / 2 + 1, NULL), "cannot be");

        REFUSED(sinew_exchange(NULL, data, eight, NULL, &inbox, NULL), "NULL");
        REFUSED(sinew_exchange(world, NULL, eight, NULL, &inbox, NULL), "NULL");
        REFUSED(sinew_exchange(world, data, NULL, NULL, &inbox, NULL), "NULL");
        REFUSED(sinew_exchange(world, data, eight, NULL, NULL, NULL), "NULL");
        REFUSED(sinew_exchange(world, data, eight, EACH(SIZE_MAX), &inbox, NULL), "memory");
        REFUSED(sinew_exchange(world, SINEW_IN_PLACE, eight, NULL, &inbox, NULL), "place");
        REFUSED(sinew_exchange(world, data, eight, NULL, &(sinew_inbox){.capacity = 8}, NULL),
                "NULL");

        REFUSED(sinew_exchange_sparse(NULL, 1, &next, data, eight, NULL, &inbox, NULL), "NULL");
        REFUSED(sinew_exchange_sparse(world, 1, NULL, data, eight, NULL, &inbox, NULL), "NULL");
        REFUSED(sinew_exchange_sparse(world, 1, &next, NULL, eight, NULL, &inbox, NULL), "NULL");
        REFUSED(sinew_exchange_sparse(world, 1, &next, data, NULL, NULL, &inbox, NULL), "NULL");
        REFUSED(sinew_exchange_sparse(world, 1, &next, data, eight, NULL, NULL, NULL), "NULL");
        REFUSED(sinew_exchange_sparse(world, 1, &ranks, data, eight, NULL, &inbox, NULL), "%d",
                ranks);
        REFUSED(sinew_exchange_sparse(world, 1, &(int){-1}, data, eight, NULL, &inbox, NULL), "-1");
    }
    trial_run(RANDOM, SMALL, APART);
    sinew_inbox_free(&inbox);
    sinew_inbox_free(&inbox);
    sinew_inbox_free(NULL);
}

/* Rank 0's exchange cannot finish before it lets the others begin. */
ON_RANKS(refuses_an_inbox_that_is_being_filled)
{
    sinew_inbox inbox = {0};
    sinew_request *request = NULL;
    if (rank > 0) EXPECT_OK(sinew_recv(world, 0, 0, NULL, 0, NULL, NULL));
    EXPECT_OK(sinew_exchange(world, data, EACH(8), NULL, &inbox, &request));
    if (rank == 0) {
        REFUSED(sinew_exchange(world, data, EACH(4), NULL, &inbox, NULL), "not finished");
        REFUSED(sinew_exchange_sparse(world, 0, NULL, NULL, NULL, NULL, &inbox, NULL), "inbox");
        for (int r = 1; r < ranks; r++) EXPECT_OK(sinew_send(world, r, 0, NULL, 0, NULL));
    }
    EXPECT_OK(sinew_wait(&request, SINEW_FOREVER));
    EXPECT_EQUAL(inbox.bytes, 8 * ranks);
    sinew_inbox_free(&inbox);
}

ON_RANKS(refuses_bad_replies)
{
    sinew_inbox inbox = {0};
    REFUSED(sinew_reply(world, &inbox, data, more, SINEW_INT8, SINEW_SUM, NULL), "exchange");
    EXPECT_OK(sinew_exchange(world, data, EACH(12), NULL, &inbox, NULL));
    if (rank == 0) {
        REFUSED(sinew_reply(NULL, &inbox, data, more, SINEW_INT8, SINEW_SUM, NULL), "NULL");
        REFUSED(sinew_reply(world, NULL, data, more, SINEW_INT8, SINEW_SUM, NULL), "NULL");
        REFUSED(sinew_reply(world, &inbox, NULL, more, SINEW_INT8, SINEW_SUM, NULL), "NULL");
        REFUSED(sinew_reply(world, &inbox, data, NULL, SINEW_INT8, SINEW_SUM, NULL), "NULL");
        REFUSED(sinew_reply(world, &inbox, data, more, 999, SINEW_SUM, NULL), "999");
        REFUSED(sinew_reply(world, &inbox, data, more, SINEW_INT8, 999, NULL), "999");
        REFUSED(sinew_reply(world, &inbox, data, more, SINEW_FLOAT64, SINEW_SUM, NULL), "12");
        EXPECT_EQUAL(sinew_allreduce(world, data, more, 1, SINEW_INT8, SINEW_REPLACE, NULL),
                     SINEW_ERR_ARGUMENT);
    }
    sinew_inbox_free(&inbox);
    trial_run(RANDOM, SMALL, APART);
}

/* Each rank asks every rank with the same word, and keeps the largest answer. Twice. */
ON_RANKS(replies_again_and_with_other_operations)
{
    sinew_inbox inbox = {0};
    int32_t best = 0, answers[MAX_RANKS];
    EXPECT_OK(sinew_exchange(world, &best, EACH(sizeof best), EACH(0), &inbox, NULL));
    for (int32_t round = 1; round <= 2; round++) {
        for (int r = 0; r < ranks; r++) answers[r] = 1000 * round + r - rank;
        EXPECT_OK(sinew_reply(world, &inbox, answers, &best, SINEW_INT32, SINEW_MAX, NULL));
        EXPECT_EQUAL(best, 1000 * round + rank);
    }
    sinew_inbox_free(&inbox);
}

/* Both exchanges have the same sizes, so that only the signature can tell them apart. */
ON_RANKS(refuses_replies_that_disagree)
{
    sinew_inbox inboxes[2] = {0};
    for (int i = 0; i < 2; i++)
        EXPECT_OK(sinew_exchange(world, data, EACH(8), NULL, &inboxes[i], NULL));
    const struct {
        const sinew_inbox *inbox;
        sinew_type type;
        sinew_op op;
    } agreed = {&inboxes[0], SINEW_INT32, SINEW_SUM},
      odd[] = {{&inboxes[1], SINEW_INT32, SINEW_SUM},
               {&inboxes[0], SINEW_FLOAT32, SINEW_SUM},
               {&inboxes[0], SINEW_INT32, SINEW_REPLACE}};
    for (size_t i = 0; ranks > 1 && i < COUNT_OF(odd); i++) {
        __typeof__(agreed) own = rank == 0 ? odd[i] : agreed;
        EXPECT_ERROR(sinew_reply(world, own.inbox, data, more, own.type, own.op, NULL),
                     SINEW_ERR_MISMATCH, "sinew_reply");
    }
    trial_run(RANDOM, SMALL, APART);
    for (int i = 0; i < 2; i++) sinew_inbox_free(&inboxes[i]);
}

ON_RANKS(refuses_bad_plans)
{
    sinew_plan *plan = NULL;
    const sinew_layout send = {.data = data, .bytes = EACH(8)};
    const sinew_layout recv = {.data = more, .bytes = EACH(8)};
    REFUSED(sinew_plan_alltoallv(NULL, &send, &recv, &plan), "NULL");
    REFUSED(sinew_plan_alltoallv(world, NULL, &recv, &plan), "NULL");
    REFUSED(sinew_plan_alltoallv(world, &send, NULL, &plan), "NULL");
    REFUSED(sinew_plan_alltoallv(world, &send, &recv, NULL), "NULL");
    REFUSED(sinew_plan_run(NULL, NULL), "NULL");

    const struct {
        sinew_layout layout;
        const char *complaint;
    } bad[] = {
        {{.bytes = EACH(8)}, "NULL"},
        {{.data = more}, "NULL"},
        {{.data = more, .bytes = EACH(8), .row_bytes = EACH(0), .stride = 32}, "row"},
        {{.data = more, .bytes = EACH(8), .row_bytes = EACH(3), .stride = 32}, "row"},
        {{.data = more, .bytes = EACH(8), .row_bytes = EACH(4), .stride = 2}, "stride"},
        {{.data = more, .bytes = EACH(8), .row_bytes = EACH(1), .stride = SIZE_MAX / 4}, "memory"},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        int result = sinew_plan_alltoallv(world, &send, &bad[i].layout, &plan);
        EXPECT_THAT(result == SINEW_ERR_ARGUMENT && !plan, "layout %zu gave %d", i, result);
        EXPECT_MENTION("%s", bad[i].complaint);
    }
}

/* Rank 0's run cannot finish before it lets the others begin. The plan is left to finalize. */
ON_RANKS(keeps_a_plan_that_is_running)
{
    sinew_plan *plan = NULL;
    sinew_request *request = NULL;
    EXPECT_OK(sinew_plan_alltoallv(world, &(sinew_layout){.data = data, .bytes = EACH(8)},
                                   &(sinew_layout){.data = more, .bytes = EACH(8)}, &plan));
    if (rank > 0) EXPECT_OK(sinew_recv(world, 0, 0, NULL, 0, NULL, NULL));
    EXPECT_OK(sinew_plan_run(plan, &request));
    if (rank == 0 && ranks > 1) REFUSED(sinew_plan_free(plan), "plan");
    for (int r = 1; rank == 0 && r < ranks; r++) EXPECT_OK(sinew_send(world, r, 0, NULL, 0, NULL));
    EXPECT_OK(sinew_wait(&request, SINEW_FOREVER));
}

/* Rank 0 plans for half of what the last rank sends. */
ON_RANKS(reports_a_mismatch_in_every_run_of_a_plan)
{
    size_t bytes[MAX_RANKS], stride = 4 * (size_t)ranks;
    each(16, bytes);
    if (rank == 0) bytes[ranks - 1] = 8;
    char *rows = allocate_untouched(4 * stride);
    sinew_layout recv = {.data = rows, .bytes = bytes, .row_bytes = EACH(4), .stride = stride};
    sinew_plan *plan = NULL;
    EXPECT_OK(sinew_plan_alltoallv(world, &(sinew_layout){.data = data, .bytes = EACH(16)}, &recv,
                                   &plan));
    for (int run = 0; run < 2; run++) {
        EXPECT_EQUAL(sinew_plan_run(plan, NULL), rank == 0 ? SINEW_ERR_MISMATCH : SINEW_OK);
        if (rank > 0) continue;
        EXPECT_MENTION("rank %d", ranks - 1), EXPECT_MENTION("16"), EXPECT_MENTION("8");
        EXPECT(is_untouched(rows + 3 * stride - 4, 4) && is_untouched(rows + 4 * stride - 4, 4));
    }
    EXPECT_OK(sinew_plan_free(plan));
    free(rows);
}

/* It may be either call that refuses. */
static int open_with(const char *name, const char *value)
{
    sinew_config *config = NULL;
    sinew_comm *comm = NULL;
    EXPECT_OK(sinew_config_create(&config));
    int result = sinew_config_set(config, name, value);
    if (result == SINEW_OK) result = sinew_init(config, &comm);
    sinew_config_free(config);
    return result == SINEW_OK ? sinew_finalize(comm) : result;
}

ON_RANKS(lists_the_choices_for_a_bad_algorithm)
{
    static const char *const bad[][2] = {{"pigeon", "parlinna"},
                                         {"bruckner", "parlogna"},
                                         {"parlogna:radix=1", "radix"},
                                         {"parlogna:radix=-2", "radix"},
                                         {"parlogna:radix=two", "radix"},
                                         {"parlogna:radix=4x", "radix"},
                                         {"parlogna:radix", "radix"},
                                         {"parlogna:window=2", "batch"},
                                         {"linear:window=99999999999", "window"},
                                         {"parlinna:sideways", "staggered"},
                                         {"async:pieces=", "pieces"}};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        int result = open_with("alltoallv", bad[i][0]);
        EXPECT_THAT(result == SINEW_ERR_SETTING, "%s gave %d", bad[i][0], result);
        EXPECT_MENTION("%s", bad[i][1]);
    }
}

ON_RANKS(refuses_ranks_with_different_algorithms)
{
    static const char *const pairs[][2] = {{"bruck", "linear"},
                                           {"parlogna:radix=2", "parlogna:radix=3"}};
    for (size_t i = 0; ranks > 1 && i < COUNT_OF(pairs); i++)
        EXPECT_ERROR(open_with("alltoallv", pairs[i][rank == 1]), SINEW_ERR_SETTING, "ALLTOALLV");
}

static _Atomic bool is_memory_out;

/* Stands in for the C library's. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
__attribute__((visibility("default"))) void *reallocarray(void *memory, size_t count, size_t bytes)
{
    size_t total = 0;
    if (is_memory_out || __builtin_mul_overflow(count, bytes, &total)) return NULL;
    return realloc(memory, total + !total);
}

/* So many blocks make letters that take several turns, side by side. */
ON_RANKS(survives_having_no_room_for_letters)
{
    enum { BLOCKS = 400000 };
    int *to = allocate(BLOCKS * sizeof *to);
    size_t *bytes = allocate(BLOCKS * sizeof *bytes);
    sinew_inbox inbox = {0};
    EXPECT_OK(sinew_barrier(world, NULL));
    if (rank == 0) {
        for (int r = 1; r < ranks; r++) EXPECT_OK(sinew_recv(world, r, 0, NULL, 0, NULL, NULL));
        is_memory_out = true;
        int result = sinew_exchange_sparse(world, 0, to, data, bytes, NULL, &inbox, NULL);
        is_memory_out = false;
        EXPECT_ERROR(result, SINEW_ERR_MEMORY, "memory");
    } else {
        sinew_request *request = NULL;
        EXPECT_OK(sinew_exchange_sparse(world, BLOCKS, to, data, bytes, NULL, &inbox, &request));
        EXPECT_OK(sinew_send(world, 0, 0, NULL, 0, NULL));
        EXPECT_OK(sinew_wait(&request, SINEW_FOREVER));
    }
    EXPECT_OK(sinew_alltoall(world, data, more, 1, NULL));
    sinew_inbox_free(&inbox);
    free(bytes);
    free(to);
}
