#include "sim/collectives.h"

#include "support/testing.h"

#include <stdlib.h>

#define SUM SINEW_UINT64, SINEW_SUM

/* Word i of a rank's input is its factor times 2i + 1, so sums of factors give sums of inputs. */
static uint64_t factor_of(int number, int first_rank, int ranks)
{
    uint64_t sum = 0;
    for (int rank = first_rank; rank < first_rank + ranks; rank++) {
        uint64_t state = (uint64_t)number << 32 | rank;
        sum += random_below(&state, UINT32_MAX);
    }
    return sum;
}

static void expect_words(const uint64_t *words, uint64_t factor, size_t first, size_t count)
{
    for (size_t i = 0; i < count; i++) EXPECT(words[i] == factor * (2 * (first + i) + 1));
}

bool collective_has_blocks(enum call call)
{
    return call == CALL_ALLGATHER || call == CALL_REDUCE_SCATTER;
}

void collective_round(const struct trial *trial, sinew_comm *world, int number)
{
    int rank = sinew_rank(world), size = sinew_size(world), root = number % size;
    size_t count = trial->bytes / sizeof(uint64_t), bytes = count * sizeof(uint64_t);
    size_t given = trial->call == CALL_REDUCE_SCATTER ? size * count : count;
    uint64_t *send = allocate(given * sizeof *send);
    uint64_t *recv = allocate(trial->call == CALL_ALLGATHER ? size * bytes : bytes);
    uint64_t own = factor_of(number, rank, 1), all = factor_of(number, 0, size);
    for (size_t i = 0; i < given; i++) send[i] = own * (2 * i + 1);
    switch (trial->call) {
    case CALL_BCAST:
        EXPECT_OK(sinew_bcast(world, send, bytes, root, NULL));
        expect_words(send, factor_of(number, root, 1), 0, count);
        break;
    case CALL_ALLGATHER:
        EXPECT_OK(sinew_allgather(world, send, recv, bytes, NULL));
        for (int from = 0; from < size; from++)
            expect_words(recv + from * count, factor_of(number, from, 1), 0, count);
        break;
    case CALL_ALLREDUCE:
        EXPECT_OK(sinew_allreduce(world, send, recv, count, SUM, NULL));
        expect_words(recv, all, 0, count);
        break;
    case CALL_REDUCE:
        EXPECT_OK(sinew_reduce(world, send, recv, count, SUM, root, NULL));
        if (rank == root) expect_words(recv, all, 0, count);
        break;
    case CALL_REDUCE_SCATTER:
        EXPECT_OK(sinew_reduce_scatter(world, send, recv, count, SUM, NULL));
        expect_words(recv, all, rank * count, count);
        break;
    case CALL_SCAN:
        EXPECT_OK(sinew_scan(world, send, recv, count, SUM, NULL));
        expect_words(recv, factor_of(number, 0, rank + 1), 0, count);
        break;
    default:
        EXPECT_OK(sinew_barrier(world, NULL));
    }
    free(recv);
    free(send);
}
