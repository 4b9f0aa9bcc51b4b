#include "trial.h"

#include <stdlib.h>
#include <string.h>

#define UNTOUCHED UINT64_C(0xa5a5a5a5a5a5a5a5)

/* A word is the map x -> high * x + low, and the operation applies one after the other. */
static uint64_t compose(uint64_t left, uint64_t right)
{
    uint64_t factor = right >> 32;
    return (left >> 32) * factor << 32 | (uint32_t)((uint32_t)left * factor + right);
}

static void compose_all(const void *left, void *right, size_t count, sinew_type type, void *user)
{
    EXPECT(type == SINEW_UINT64 && user == &rank && count > 0);
    for (size_t i = 0; i < count; i++)
        ((uint64_t *)right)[i] = compose(((const uint64_t *)left)[i], ((uint64_t *)right)[i]);
}

sinew_op trial_ordered_op(sinew_comm *comm)
{
    sinew_op op = 0;
    EXPECT_OK(sinew_op_create(comm, compose_all, &rank, 0, &op));
    return op;
}

struct trial trial_draw(uint64_t *random, enum kind kind, size_t count, sinew_op ordered)
{
    struct trial trial = {kind, count, .seed = random_below(random, 1 << 20)};
    trial.root = (int)random_below(random, ranks);
    trial.op = random_below(random, 2) ? ordered : 0;
    trial.in_place = random_below(random, 2);
    trial.has_gaps = random_below(random, 2);
    return trial;
}

static uint64_t word(const struct trial *trial, int from, size_t index)
{
    uint64_t mixed = ((trial->seed * MAX_RANKS + from) << 24 ^ index) * 0x9e3779b97f4a7c15U;
    return (mixed ^ mixed >> 29) * 0xd6e8feb86659fd93U | UINT64_C(1) << 32;
}

static void fill(const struct trial *trial, uint64_t *to, int from, size_t count)
{
    for (size_t i = 0; i < count; i++) to[i] = word(trial, from, i);
}

/* Of the ranks before `end`. */
static void want_reduced(struct trial *trial, int end, size_t first, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t result = word(trial, 0, first + i);
        for (int r = 1; r < end; r++) {
            uint64_t operand = word(trial, r, first + i);
            result = trial->op ? compose(result, operand) : result + operand;
        }
        trial->wanted[i] = result;
    }
}

/* Returns where the blocks end. */
static size_t lay_out(struct trial *trial)
{
    enum kind kind = trial->kind;
    bool is_uneven =
        kind == ALLGATHERV || kind == GATHERV || kind == SCATTERV || kind == REDUCE_SCATTERV;
    trial->has_gaps &= is_uneven && kind != REDUCE_SCATTERV;
    uint64_t random = trial->seed;
    size_t end = 0;
    for (int i = 0; i < ranks; i++) {
        int r = trial->has_gaps ? ranks - 1 - i : i;
        trial->counts[r] = trial->count;
        if (is_uneven)
            trial->counts[r] =
                random_below(&random, 4) ? random_below(&random, trial->count + 1) : 0;
        trial->starts[r] = end + trial->has_gaps;
        end = trial->starts[r] + trial->counts[r];
    }
    return end;
}

static void prepare_reduction(struct trial *trial, size_t total)
{
    enum kind kind = trial->kind;
    bool scatters = kind == REDUCE_SCATTER || kind == REDUCE_SCATTERV;
    size_t count = scatters ? total : trial->count;
    fill(trial, trial->in_place ? trial->recv : trial->send, rank, count);
    memcpy(trial->wanted, trial->recv, trial->words * sizeof(uint64_t));
    int end = kind == SCAN ? rank + 1 : kind == EXSCAN ? rank : ranks;
    if (end && (kind != REDUCE || rank == trial->root))
        want_reduced(trial, end, scatters ? trial->starts[rank] : 0, trial->counts[rank]);
}

void trial_prepare(struct trial *trial)
{
    enum kind kind = trial->kind;
    size_t total = lay_out(trial), own = trial->counts[rank];
    bool is_root = rank == trial->root;
    trial->words = (trial_is_whole(kind) ? trial->count : total) + 1;
    trial->send = allocate(3 * trial->words * sizeof(uint64_t));
    trial->recv = trial->send + trial->words;
    trial->wanted = trial->recv + trial->words;
    for (size_t i = 0; i < 3 * trial->words; i++) trial->send[i] = UNTOUCHED;
    trial->in_place &= is_root || kind < GATHER || kind > SCATTERV;
    if (kind >= ALLREDUCE) {
        prepare_reduction(trial, total);
    } else if (kind == SCATTER || kind == SCATTERV) {
        for (int r = 0; is_root && r < ranks; r++)
            fill(trial, trial->send + trial->starts[r], r, trial->counts[r]);
        if (!trial->in_place) fill(trial, trial->wanted, rank, own);
    } else if (kind == BCAST) {
        if (is_root) fill(trial, trial->recv, rank, own);
        fill(trial, trial->wanted, trial->root, own);
    } else if (kind != BARRIER) {
        fill(trial, trial->in_place ? trial->recv + trial->starts[rank] : trial->send, rank, own);
        for (int r = 0; (is_root || kind < GATHER) && r < ranks; r++)
            fill(trial, trial->wanted + trial->starts[r], r, trial->counts[r]);
    }
}

#define POST(name, ...)                                                                            \
    (plan ? sinew_plan_##name(__VA_ARGS__, plan) : sinew_##name(__VA_ARGS__, request))

int trial_post(const struct trial *trial, sinew_comm *comm, sinew_request **request,
               sinew_plan **plan)
{
    size_t sizes[MAX_RANKS], places[MAX_RANKS], count = trial->count, each = 8 * count;
    for (int r = 0; r < ranks; r++) {
        sizes[r] = 8 * trial->counts[r];
        places[r] = 8 * trial->starts[r];
    }
    int root = trial->root;
    bool is_root = rank == root;
    const size_t *offsets = trial->has_gaps ? places : NULL, *at_root = is_root ? sizes : NULL;
    const void *send = trial->in_place ? SINEW_IN_PLACE : trial->send;
    void *recv = trial->recv, *part = trial->in_place ? (void *)SINEW_IN_PLACE : recv;
    void *all = is_root ? trial->send : NULL, *gathered = is_root ? recv : NULL;
    sinew_op op = trial->op ? trial->op : SINEW_SUM;
    switch (trial->kind) {
    case BCAST:
        return POST(bcast, comm, recv, each, root);
    case ALLGATHER:
        return POST(allgather, comm, send, recv, each);
    case ALLGATHERV:
        return POST(allgatherv, comm, send, recv, sizes, offsets);
    case GATHER:
        return POST(gather, comm, send, gathered, each, root);
    case GATHERV:
        return POST(gatherv, comm, send, sizes[rank], gathered, at_root, offsets, root);
    case SCATTER:
        return POST(scatter, comm, all, part, each, root);
    case SCATTERV:
        return POST(scatterv, comm, all, at_root, offsets, part, sizes[rank], root);
    case ALLREDUCE:
        return POST(allreduce, comm, send, recv, count, SINEW_UINT64, op);
    case REDUCE:
        return POST(reduce, comm, send, trial->in_place ? recv : gathered, count, SINEW_UINT64, op,
                    root);
    case REDUCE_SCATTER:
        return POST(reduce_scatter, comm, send, recv, count, SINEW_UINT64, op);
    case REDUCE_SCATTERV:
        return POST(reduce_scatterv, comm, send, recv, trial->counts, SINEW_UINT64, op);
    case SCAN:
        return POST(scan, comm, send, recv, count, SINEW_UINT64, op);
    case EXSCAN:
        return POST(exscan, comm, send, recv, count, SINEW_UINT64, op);
    default:
        return POST(barrier, comm);
    }
}

void trial_finish(struct trial *trial, bool has_result)
{
    for (size_t i = has_result ? 0 : trial->words - 1; i < trial->words; i++)
        EXPECT_THAT(trial->recv[i] == trial->wanted[i],
                    "word %zu is wrong: kind %d, count %u, root %d, op %u, in place %d, gaps %d", i,
                    trial->kind, trial->count, trial->root, trial->op, trial->in_place,
                    trial->has_gaps);
    free(trial->send);
}

void trial_run(struct trial trial, sinew_comm *comm)
{
    trial_prepare(&trial);
    EXPECT_OK(trial_post(&trial, comm, NULL, NULL));
    trial_finish(&trial, true);
}
