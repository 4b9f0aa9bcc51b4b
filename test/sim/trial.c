#include "sim/trial.h"

#include "sim/collectives.h"
#include "support/testing.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct run {
    const struct trial *trial;
    struct outcome outcome;
};

/* One rank's view of one round. */
struct round {
    const struct trial *trial;
    sinew_comm *world;
    int rank;
    int size;
    int number;
    sinew_inbox inbox;
};

/* The blocks that a rank sends or receives. */
struct side {
    char *data;
    size_t *bytes;
    size_t *offsets; /* NULL if packed */
    size_t span;
};

static uint64_t block_seed(const struct round *round, int from, int to)
{
    return round->trial->job.seed << 48 ^ (uint64_t)round->number << 40 ^ (uint64_t)from << 20 ^ to;
}

static size_t block_size(const struct round *round, int from, int to)
{
    size_t most = round->trial->bytes;
    if (round->trial->load == LOAD_CONSTANT) return most;
    uint64_t state = block_seed(round, from, to);
    size_t any = random_below(&state, most + 1);
    switch (round->trial->load) {
    case LOAD_SKEWED:
        return most ? (size_t)((double)most * pow((double)any / (double)most, 8)) : 0;
    case LOAD_SPARSE:
        return random_below(&state, round->size) < 3 ? any : 0;
    case LOAD_HOTSPOT:
        return to == round->number % round->size ? any : any / 64;
    default:
        return any;
    }
}

/* In odd rounds of a disorderly job, the blocks lie in reverse order with gaps between them. */
static struct side side_create(const struct round *round, bool sends)
{
    bool scattered = round->trial->job.is_disorderly && round->number % 2;
    struct side side = {.bytes = allocate(round->size * sizeof(size_t))};
    if (scattered) side.offsets = allocate(round->size * sizeof(size_t));
    size_t total = 0;
    for (int peer = round->size - 1; peer >= 0; peer--) {
        side.bytes[peer] =
            block_size(round, sends ? round->rank : peer, sends ? peer : round->rank);
        if (scattered) side.offsets[peer] = total += peer % 3;
        total += side.bytes[peer];
    }
    side.span = total;
    side.data = allocate(total);
    return side;
}

static void side_free(struct side *side)
{
    free(side->data);
    free(side->bytes);
    free(side->offsets);
}

/* For peers in ascending order. `packed` starts at 0. */
static char *next_block(const struct side *side, int peer, size_t *packed)
{
    *packed += side->bytes[peer];
    return side->data + (side->offsets ? side->offsets[peer] : *packed - side->bytes[peer]);
}

static void run_alltoallv(struct round *round, const struct side *send)
{
    struct side recv = side_create(round, false);
    const void *from = send->data;
    if (round->trial->call == CALL_IN_PLACE) {
        EXPECT((recv.data = realloc(recv.data, max_size(send->span, recv.span) + 1)));
        memcpy(recv.data, send->data, send->span);
        from = SINEW_IN_PLACE;
    }
    EXPECT_OK(sinew_alltoallv(round->world, from, send->bytes, send->offsets, recv.data, recv.bytes,
                              recv.offsets, NULL));
    size_t packed = 0;
    for (int peer = 0; peer < round->size; peer++)
        EXPECT_PATTERN(next_block(&recv, peer, &packed), recv.bytes[peer],
                       block_seed(round, peer, round->rank));
    side_free(&recv);
}

static void check_inbox(const struct round *round, bool has_empty_blocks)
{
    const sinew_inbox *inbox = &round->inbox;
    size_t count = 0;
    size_t total = 0;
    for (int from = 0; from < round->size; from++) {
        size_t bytes = block_size(round, from, round->rank);
        if (!bytes && !has_empty_blocks) continue;
        EXPECT(count < inbox->count);
        EXPECT_EQUAL(inbox->sources[count], from);
        EXPECT_EQUAL(inbox->sizes[count], bytes);
        EXPECT_EQUAL(inbox->offsets[count], total);
        if (bytes)
            EXPECT_PATTERN((char *)inbox->data + total, bytes,
                           block_seed(round, from, round->rank));
        count++;
        total += bytes;
    }
    EXPECT_EQUAL(inbox->count, count);
    EXPECT_EQUAL(inbox->bytes, total);
}

static void run_exchange(struct round *round, const struct side *send)
{
    EXPECT_OK(
        sinew_exchange(round->world, send->data, send->bytes, send->offsets, &round->inbox, NULL));
    check_inbox(round, true);
}

static void run_exchange_sparse(struct round *round, const struct side *send)
{
    int *to = allocate(round->size * sizeof *to);
    size_t *bytes = allocate(round->size * sizeof *bytes);
    size_t *offsets = send->offsets ? allocate(round->size * sizeof *offsets) : NULL;
    size_t count = 0;
    for (int peer = 0; peer < round->size; peer++) {
        if (!send->bytes[peer]) continue;
        bytes[count] = send->bytes[peer];
        if (offsets) offsets[count] = send->offsets[peer];
        to[count++] = peer;
    }
    EXPECT_OK(sinew_exchange_sparse(round->world, count, to, send->data, bytes, offsets,
                                    &round->inbox, NULL));
    check_inbox(round, false);
    free(offsets);
    free(bytes);
    free(to);
}

/* The answers land on the blocks that were sent. */
static void run_reply(struct round *round, const struct side *send)
{
    const sinew_inbox *inbox = &round->inbox;
    bool sums = round->trial->reply == REPLY_SUM;
    for (size_t i = 0; i < inbox->count; i++)
        if (inbox->sizes[i])
            pattern_fill((char *)inbox->data + inbox->offsets[i], inbox->sizes[i],
                         ~block_seed(round, inbox->sources[i], round->rank));
    EXPECT_OK(sinew_reply(round->world, inbox, inbox->data, send->data, SINEW_UINT8,
                          sums ? SINEW_SUM : SINEW_REPLACE, NULL));
    size_t packed = 0;
    for (int to = 0; to < round->size; to++) {
        unsigned char *block = (unsigned char *)next_block(send, to, &packed);
        uint64_t seed = block_seed(round, round->rank, to);
        unsigned char *sent = sums ? pattern_new(send->bytes[to], seed) : NULL;
        for (size_t i = 0; sent && i < send->bytes[to]; i++) block[i] -= sent[i];
        EXPECT_PATTERN(block, send->bytes[to], ~seed);
        free(sent);
    }
}

static void run_alltoall(struct round *round)
{
    static void (*const calls[CALL_BARRIER])(struct round *, const struct side *) = {
        run_alltoallv, run_alltoallv, run_exchange, run_exchange_sparse};
    struct side send = side_create(round, true);
    size_t packed = 0;
    for (int to = 0; to < round->size; to++)
        pattern_fill(next_block(&send, to, &packed), send.bytes[to],
                     block_seed(round, round->rank, to));
    calls[round->trial->call](round, &send);
    if (round->trial->reply != REPLY_NONE) run_reply(round, &send);
    side_free(&send);
}

static void run_round(struct round *round)
{
    if (round->trial->call < CALL_BARRIER)
        run_alltoall(round);
    else
        collective_round(round->trial, round->world, round->number);
    round->number++;
}

static void run_rank(sinew_comm *world, void *user)
{
    struct run *run = user;
    struct outcome *outcome = &run->outcome;
    struct usage *usage = job_usage();
    struct round round = {run->trial, world, sinew_rank(world), sinew_size(world), .number = 0};
    int rounds = run->trial->rounds;
    if (usage->memory > outcome->idle_memory) outcome->idle_memory = usage->memory;
    usage->peak_memory = usage->memory;
    while (round.number < run->trial->warm_ups) run_round(&round);

    double start = job_meet(world);
    usage->messages = usage->bytes = 0;
    for (int i = 0; i < rounds; i++) run_round(&round);
    outcome->time = fmax(outcome->time, (job_time() - start) / rounds);
    job_meet(world);
    outcome->messages += (double)usage->messages / rounds / round.size;
    outcome->bytes += (double)usage->bytes / rounds / round.size;
    if (usage->peak_memory > outcome->memory) outcome->memory = usage->peak_memory;
    sinew_inbox_free(&round.inbox);
}

static int *place_ranks(const struct trial *trial)
{
    int *host_of = allocate(trial->job.size * sizeof *host_of);
    uint64_t state = trial->job.seed;
    for (int rank = 0, host = -1, room = 0; rank < trial->job.size; rank++, room--) {
        if (!room) {
            host++;
            room = trial->per_host;
            if (trial->has_unequal_hosts) room -= (int)random_below(&state, room);
        }
        int place = trial->is_shuffled ? (int)random_below(&state, rank + 1) : rank;
        host_of[rank] = host_of[place];
        host_of[place] = host;
    }
    return host_of;
}

struct outcome trial_measure(const struct trial *trial, const char *algorithm)
{
    struct run run = {.trial = trial};
    struct job job = trial->job;
    int *host_of = place_ranks(trial);
    char *settings = NULL;
    EXPECT(asprintf(&settings, "%s alltoallv=%s", job.settings ? job.settings : "", algorithm) > 0);
    job.settings = settings;
    job.host_of = host_of;
    job.body = run_rank;
    job.user = &run;
    job_run(&job);
    free(settings);
    free(host_of);
    return run.outcome;
}
