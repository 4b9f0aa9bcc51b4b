/* Exchanges, dense and sparse, and their replies. Any rank can work out what another sends. */
#include "alltoall/forms.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_BLOCKS = 160 };

enum spread {
    DENSE,
    NEIGHBOURS, /* a few blocks or none, to any rank, this one too */
    REPEATS,    /* many to each */
    ONE_TARGET,
    SILENCE,
};

struct exchange {
    enum spread spread;
    bool sums; /* the blocks overlap and hold floats, and the replies are added up */
    size_t most;
    uint64_t seed;
    char *sent;
    sinew_inbox inbox;
};

/* What one rank sends. */
struct route {
    size_t count, span;
    bool is_packed;
    int to[MAX_BLOCKS];
    size_t bytes[MAX_BLOCKS], offsets[MAX_BLOCKS];
};

static struct route route_of(const struct exchange *exchange, int source)
{
    uint64_t random = block_seed(exchange->seed, source, 0);
    const size_t counts[] = {[DENSE] = ranks,
                             [NEIGHBOURS] = random_below(&random, 4),
                             [REPEATS] = MAX_BLOCKS,
                             [ONE_TARGET] = 3,
                             [SILENCE] = 0};
    struct route route = {.count = counts[exchange->spread],
                          .is_packed = !exchange->sums && random_below(&random, 2)};
    size_t unit = exchange->sums ? sizeof(float) : 1;
    for (size_t i = 0; i < route.count; i++) {
        route.to[i] = (int)(exchange->spread == DENSE        ? i
                            : exchange->spread == ONE_TARGET ? exchange->seed % ranks
                                                             : random_below(&random, ranks));
        size_t limit = exchange->most / unit >> 4 * random_below(&random, 2);
        route.bytes[i] = random_below(&random, 5) ? unit * random_below(&random, limit + 1) : 0;
        size_t gap = route.is_packed ? 0 : unit * random_below(&random, GAP);
        route.offsets[i] = exchange->sums ? gap : route.span + gap;
        route.span = max_size(route.span, route.offsets[i] + route.bytes[i]);
    }
    route.span += GAP;
    return route;
}

static char *data_of(const struct exchange *exchange, int source, const struct route *route)
{
    return pattern_new(route->span, block_seed(exchange->seed, source, 1));
}

static void post(struct exchange *exchange, sinew_request **request)
{
    struct route route = route_of(exchange, rank);
    const size_t *offsets = route.is_packed ? NULL : route.offsets;
    char *send = exchange->sent = data_of(exchange, rank, &route);
    if (exchange->spread == DENSE)
        EXPECT_OK(sinew_exchange(world, send, route.bytes, offsets, &exchange->inbox, request));
    else if (route.count == 0)
        EXPECT_OK(
            sinew_exchange_sparse(world, 0, NULL, NULL, NULL, NULL, &exchange->inbox, request));
    else
        EXPECT_OK(sinew_exchange_sparse(world, route.count, route.to, send, route.bytes, offsets,
                                        &exchange->inbox, request));
    explicit_bzero(&route, sizeof route);
}

static void verify(struct exchange *exchange)
{
    const sinew_inbox *inbox = &exchange->inbox;
    size_t count = 0, bytes = 0;
    free(exchange->sent);
    for (int source = 0; source < ranks; source++) {
        struct route route = route_of(exchange, source);
        char *data = data_of(exchange, source, &route);
        for (size_t i = 0; i < route.count; i++) {
            if (route.to[i] != rank) continue;
            EXPECT(count < inbox->count);
            EXPECT_EQUAL(inbox->sources[count], source);
            EXPECT_EQUAL(inbox->sizes[count], route.bytes[i]);
            EXPECT_EQUAL(inbox->offsets[count++], bytes);
            EXPECT_THAT(!route.bytes[i] || !memcmp((char *)inbox->data + bytes,
                                                   data + route.offsets[i], route.bytes[i]),
                        "block %zu from rank %d is wrong, with seed %d", i, source,
                        (int)exchange->seed);
            bytes += route.bytes[i];
        }
        free(data);
    }
    EXPECT_EQUAL(inbox->count, count);
    EXPECT_EQUAL(inbox->bytes, bytes);
}

/* The magnitudes are so mixed that any other order of addition gives other bits. */
static float answer_to(const char *question, int answerer)
{
    uint32_t bits = 0;
    memcpy(&bits, question, sizeof bits);
    bits *= 2654435761U * (2 * answerer + 1);
    return (float)(int16_t)(bits >> 16) / (float)(1 << (bits >> 8) % 24);
}

static void reply_with_sums(const struct exchange *exchange, sinew_request **request)
{
    const sinew_inbox *inbox = &exchange->inbox;
    float *replies = allocate(inbox->bytes);
    for (size_t i = 0; i < inbox->bytes / sizeof(float); i++)
        replies[i] = answer_to((char *)inbox->data + i * sizeof(float), rank);

    struct route route = route_of(exchange, rank);
    char *asked = data_of(exchange, rank, &route);
    float *got = allocate(route.span), *wanted = allocate(route.span);
    for (size_t i = 0; i < route.span / sizeof(float); i++) got[i] = wanted[i] = (float)i / 3;
    for (int answerer = 0; answerer < ranks; answerer++)
        for (size_t i = 0; i < route.count; i++) {
            size_t end = route.to[i] == answerer ? route.offsets[i] + route.bytes[i] : 0;
            for (size_t at = route.offsets[i]; at < end; at += sizeof(float))
                wanted[at / sizeof(float)] += answer_to(asked + at, answerer);
        }

    EXPECT_OK(sinew_reply(world, inbox, replies, got, SINEW_FLOAT32, SINEW_SUM, request));
    if (request) EXPECT_OK(sinew_wait(request, SINEW_FOREVER));
    EXPECT_THAT(!memcmp((char *)got, (char *)wanted, route.span), "the sums differ, with seed %d",
                (int)exchange->seed);
    free(replies), free(asked), free(got), free(wanted);
}

static void sign(char *data, size_t bytes, int answerer)
{
    for (size_t i = 0; i < bytes; i++) data[i] = (char)(data[i] + answerer + 1);
}

/* From the inbox's own data, and with a type that the sizes are no multiples of. */
static void reply_with_replacements(const struct exchange *exchange, sinew_request **request)
{
    const sinew_inbox *inbox = &exchange->inbox;
    struct route route = route_of(exchange, rank);
    char *wanted = data_of(exchange, rank, &route), *got = allocate_untouched(route.span);
    sign(inbox->data, inbox->bytes, rank);
    EXPECT_OK(sinew_reply(world, inbox, inbox->data, got, SINEW_FLOAT64, SINEW_REPLACE, request));
    if (request) EXPECT_OK(sinew_wait(request, SINEW_FOREVER));
    for (size_t i = 0; i < route.count; i++) {
        size_t at = route.offsets[i];
        sign(wanted + at, route.bytes[i], route.to[i]);
        EXPECT_THAT(!memcmp(got + at, wanted + at, route.bytes[i]),
                    "the reply to block %zu is wrong, with seed %d", i, (int)exchange->seed);
        memset(got + at, UNTOUCHED, route.bytes[i]);
    }
    EXPECT(is_untouched(got, route.span));
    free(wanted), free(got);
}

static void reply(const struct exchange *exchange)
{
    sinew_request *request = NULL;
    (exchange->sums ? reply_with_sums : reply_with_replacements)(exchange,
                                                                 rank % 2 ? &request : NULL);
}

static const struct {
    enum spread spread;
    size_t most;
} cases[] = {{DENSE, SMALL},      {NEIGHBOURS, MEDIUM}, {DENSE, LARGE},
             {SILENCE, 0},        {REPEATS, SMALL},     {ONE_TARGET, LARGE},
             {NEIGHBOURS, LARGE}, {DENSE, MEDIUM},      {REPEATS, MEDIUM}};

static void choose(struct exchange *exchange, size_t which, bool sums)
{
    exchange->spread = cases[which].spread;
    exchange->most = cases[which].most;
    exchange->sums = sums;
    exchange->seed = fresh_seed();
}

/* One inbox serves them all, and so must grow and forget. */
void try_exchanges(void)
{
    struct exchange exchange = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        choose(&exchange, i, i % 2);
        post(&exchange, NULL);
        verify(&exchange);
        reply(&exchange);
    }
    sinew_inbox_free(&exchange.inbox);
}

/* A fast rank's blocks must not land in a slow rank's earlier inbox. The replies go backwards. */
void try_exchanges_in_flight(void)
{
    enum { COUNT = COUNT_OF(cases) };
    struct exchange exchanges[COUNT] = {0};
    sinew_request *requests[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        choose(&exchanges[i], i, i % 2 == 0);
        post(&exchanges[i], &requests[i]);
    }
    EXPECT_OK(sinew_wait(&requests[COUNT - 1], SINEW_FOREVER));
    EXPECT_OK(sinew_wait_all(requests, COUNT, NULL, 0));
    for (size_t i = COUNT; i--;) {
        verify(&exchanges[i]);
        reply(&exchanges[i]);
        sinew_inbox_free(&exchanges[i].inbox);
    }
}

static size_t bytes_coming(const struct exchange *exchange)
{
    size_t bytes = 0;
    for (int source = 0; source < ranks; source++) {
        struct route route = route_of(exchange, source);
        for (size_t i = 0; i < route.count; i++) bytes += route.to[i] == rank ? route.bytes[i] : 0;
    }
    return bytes;
}

/* The storage is in turn just large enough and a byte short. */
void try_own_storage(void)
{
    struct exchange exchange = {0};
    sinew_inbox *inbox = &exchange.inbox;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        choose(&exchange, i, false);
        size_t bytes = bytes_coming(&exchange), capacity = bytes - (bytes && (i + rank) % 2);
        char *storage = allocate_untouched(capacity + GAP);
        inbox->storage = storage;
        inbox->capacity = capacity;
        post(&exchange, NULL);
        verify(&exchange);
        if (bytes) EXPECT_EQUAL(inbox->data == storage, capacity == bytes);
        EXPECT(inbox->storage == storage && inbox->capacity == capacity);
        EXPECT(is_untouched(storage + capacity, GAP));
        if (i + 1 == COUNT_OF(cases)) sinew_inbox_free(inbox);
        free(storage);
    }
}
