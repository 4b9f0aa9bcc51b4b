/* Counts primes in three stages. The first rank makes the numbers, a circuit fans them out to the
 * middle ranks, each of which tests a share, and a packet flow fans the primes in to the last rank.
 * Try: sinew-run -n 4 examples/pipeline [LIMIT] */
#include <inttypes.h>
#include <sinew.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { ID_PRIMES = 1, BATCH = 512, LIMIT_MAX = 1000000000 };

static void must(int result)
{
    if (result == SINEW_OK) return;
    fprintf(stderr, "pipeline: %s\n", sinew_last_error());
    exit(EXIT_FAILURE);
}

static void *allocate(size_t count, size_t bytes)
{
    void *memory = calloc(count, bytes);
    if (memory) return memory;
    perror("pipeline");
    exit(EXIT_FAILURE);
}

static void make_numbers(sinew_stream *numbers, uint32_t limit)
{
    for (uint32_t number = 2; number < limit; number++) {
        sinew_span span;
        must(sinew_stream_reserve(numbers, sizeof number, &span, SINEW_FOREVER));
        *(uint32_t *)span.data = number;
        must(sinew_stream_commit(numbers, sizeof number));
    }
    must(sinew_stream_end(numbers));
}

/* Gives the next items in place, and false at the end. */
static bool peek(sinew_stream *stream, sinew_span *span)
{
    must(sinew_stream_peek(stream, 1, span, SINEW_FOREVER));
    return !span->is_end;
}

static bool is_prime(uint32_t number)
{
    for (uint32_t divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0) return false;
    return true;
}

static void test_numbers(sinew_stream *numbers, sinew_flow *primes, uint32_t share, uint32_t shares)
{
    uint32_t batch[BATCH];
    size_t count = 0;
    for (sinew_span span; peek(numbers, &span); must(sinew_stream_release(numbers, span.bytes))) {
        const uint32_t *items = span.data;
        for (size_t i = 0; i < span.bytes / sizeof *items; i++) {
            if (items[i] / BATCH % shares == share && is_prime(items[i])) batch[count++] = items[i];
            if (count < BATCH) continue;
            must(sinew_flow_send(primes, ID_PRIMES, batch, sizeof batch, NULL));
            count = 0;
        }
    }
    must(sinew_flow_send(primes, ID_PRIMES, batch, count * sizeof *batch, NULL));
}

/* Strikes out the composites and then each prime that comes, which must leave nothing. */
static bool check_primes(sinew_stream *primes, uint32_t limit)
{
    bool *struck = allocate(limit, sizeof *struck);
    for (uint32_t divisor = 2; divisor * divisor < limit; divisor++)
        for (uint32_t i = divisor * divisor; !struck[divisor] && i < limit; i += divisor)
            struck[i] = true;
    bool is_right = true;
    uint32_t count = 0;
    for (sinew_span span; peek(primes, &span); must(sinew_stream_release(primes, span.bytes))) {
        const uint32_t *items = span.data;
        for (size_t i = 0; i < span.bytes / sizeof *items; i++, count++) {
            is_right &= items[i] < limit && !struck[items[i]];
            if (is_right) struck[items[i]] = true;
        }
    }
    for (uint32_t i = 2; i < limit; i++) is_right &= struck[i];
    printf("%" PRIu32 " primes below %" PRIu32 ", %s\n", count, limit,
           is_right ? "as a sieve confirms" : "but a sieve DISAGREES");
    free(struck);
    return is_right;
}

int main(int argc, char **argv)
{
    char *end = "";
    unsigned long limit = argc > 1 ? strtoul(argv[1], &end, 10) : 1000000;
    if (argc > 2 || *end || limit < 2 || limit > LIMIT_MAX)
        return fprintf(stderr, "usage: pipeline [LIMIT], from 2 to %d\n", LIMIT_MAX), EXIT_FAILURE;
    sinew_comm *world = NULL;
    must(sinew_init(NULL, &world));
    int rank = sinew_rank(world), last = sinew_size(world) - 1, workers = last - 1;
    if (workers < 1) {
        fprintf(stderr, "pipeline: three stages need at least three ranks\n");
        return sinew_finalize(world), EXIT_FAILURE;
    }

    int *middle = allocate(workers, sizeof *middle);
    sinew_route *routes = allocate(workers, sizeof *routes);
    for (int i = 0; i < workers; i++) {
        middle[i] = 1 + i;
        routes[i] = (sinew_route){.id = ID_PRIMES, .source = middle[i], .destination = last};
    }
    sinew_stream *stream = NULL;
    sinew_flow *numbers = NULL, *primes = NULL;
    must(sinew_stream_create(world, SINEW_UINT32, 0, &stream));
    must(sinew_flow_create_circuit(world, 0, middle, workers, rank == 0 ? stream : NULL,
                                   rank > 0 && rank < last ? stream : NULL, &numbers));
    must(sinew_flow_create_packet(world, routes, workers, rank == last ? stream : NULL, &primes));
    free(middle);
    free(routes);

    bool is_right = true;
    if (rank == 0)
        make_numbers(stream, limit);
    else if (rank < last)
        test_numbers(stream, primes, rank - 1, workers);
    else
        is_right = check_primes(stream, limit);
    must(sinew_flow_close(numbers, NULL));
    must(sinew_flow_close(primes, NULL));
    must(sinew_stream_free(stream));
    must(sinew_finalize(world));
    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
