/* Bad arguments are refused, and have no effect: the harness then finds no stray message, and its
 * barrier still matches. */
#include "support/ranks.h"

#include <stdlib.h>

#define REFUSED(call, ...) EXPECT_ERROR(call, SINEW_ERR_ARGUMENT, __VA_ARGS__)

static char data[64];
static sinew_status status;

ON_RANKS(refuses_bad_ranks)
{
    const int bad[] = {ranks, -2, INT32_MAX, INT32_MIN};
    struct iovec piece = {data, 1};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        void *allocated = NULL;
        REFUSED(sinew_send(world, bad[i], 0, data, 1, NULL), "%d", bad[i]);
        REFUSED(sinew_sendv(world, bad[i], 0, &piece, 1, NULL), "%d", bad[i]);
        REFUSED(sinew_recv(world, bad[i], 0, data, 1, NULL, NULL), "%d", bad[i]);
        REFUSED(sinew_recvv(world, bad[i], 0, &piece, 1, NULL, NULL), "%d", bad[i]);
        REFUSED(sinew_recv_alloc(world, bad[i], 0, &allocated, &status, NULL), "%d", bad[i]);
        REFUSED(sinew_probe(world, bad[i], 0, &status, SINEW_FOREVER), "%d", bad[i]);
        if (rank == 0) REFUSED(sinew_bcast(world, data, 1, bad[i], NULL), "%d", bad[i]);
    }
}

ON_RANKS(refuses_to_send_wildcards)
{
    EXPECT_EQUAL(sinew_send(world, SINEW_ANY_RANK, 0, data, 1, NULL), SINEW_ERR_ARGUMENT);
    REFUSED(sinew_send(world, next, SINEW_ANY_TAG, data, 1, NULL), "SINEW_ANY_TAG");
    REFUSED(sinew_sendv(world, next, SINEW_ANY_TAG, NULL, 0, NULL), "SINEW_ANY_TAG");
}

ON_RANKS(clears_the_outputs_of_a_refused_call)
{
    sinew_request *request = (void *)data;
    EXPECT_EQUAL(sinew_send(world, ranks, 0, data, 1, &request), SINEW_ERR_ARGUMENT);
    EXPECT(!request);
    void *allocated = request = (void *)data;
    EXPECT_EQUAL(sinew_recv_alloc(world, ranks, 0, &allocated, &status, &request),
                 SINEW_ERR_ARGUMENT);
    EXPECT(!request && !allocated);
    request = (void *)data;
    EXPECT_EQUAL(sinew_bcast(world, data, 1, ranks, &request), SINEW_ERR_ARGUMENT);
    EXPECT(!request);
}

ON_RANKS(refuses_null_where_there_are_bytes)
{
    struct iovec pieces[] = {{data, 1}, {NULL, 1}};
    REFUSED(sinew_send(world, next, 0, NULL, 1, NULL), "NULL");
    REFUSED(sinew_recv(world, previous, 0, NULL, 1, NULL, NULL), "NULL");
    REFUSED(sinew_sendv(world, next, 0, NULL, 1, NULL), "NULL");
    REFUSED(sinew_sendv(world, next, 0, pieces, 2, NULL), "NULL");
    REFUSED(sinew_recvv(world, previous, 0, pieces, 2, NULL, NULL), "NULL");
    REFUSED(sinew_recv_alloc(world, previous, 0, NULL, &status, NULL), "NULL");
    REFUSED(sinew_wait(NULL, 0), "NULL");
    REFUSED(sinew_wait_all(NULL, 1, NULL, 0), "NULL");
    if (rank > 0) return;
    REFUSED(sinew_bcast(world, NULL, 1, 0, NULL), "NULL");
    REFUSED(sinew_allgather(world, NULL, data, 1, NULL), "NULL");
    REFUSED(sinew_allgather(world, data, NULL, 1, NULL), "NULL");
    REFUSED(sinew_allreduce(world, NULL, data, 1, SINEW_INT8, SINEW_SUM, NULL), "NULL");
    REFUSED(sinew_allreduce(world, data, NULL, 1, SINEW_INT8, SINEW_SUM, NULL), "NULL");
    size_t *bytes = allocate(ranks * sizeof *bytes);
    bytes[ranks - 1] = 1;
    REFUSED(sinew_alltoallv(world, NULL, bytes, NULL, data, bytes, NULL, NULL), "NULL");
    REFUSED(sinew_alltoallv(world, data, bytes, NULL, NULL, bytes, NULL, NULL), "NULL");
    REFUSED(sinew_alltoallv(world, data, NULL, NULL, data + 1, bytes, NULL, NULL), "NULL");
    REFUSED(sinew_alltoallv(world, data, bytes, NULL, data + 1, NULL, NULL, NULL), "NULL");
    free(bytes);
}

ON_RANKS(refuses_a_null_communicator)
{
    REFUSED(sinew_init(NULL, NULL), "NULL");
    REFUSED(sinew_send(NULL, 0, 0, data, 1, NULL), "NULL");
    REFUSED(sinew_recv(NULL, 0, 0, data, 1, NULL, NULL), "NULL");
    REFUSED(sinew_probe(NULL, 0, 0, &status, 0), "NULL");
    REFUSED(sinew_barrier(NULL, NULL), "NULL");
    REFUSED(sinew_bcast(NULL, data, 1, 0, NULL), "NULL");
    REFUSED(sinew_allgather(NULL, data, data + 1, 1, NULL), "NULL");
    REFUSED(sinew_allreduce(NULL, data, data + 1, 1, SINEW_INT8, SINEW_SUM, NULL), "NULL");
    REFUSED(sinew_alltoallv(NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL), "NULL");
}

ON_RANKS(refuses_bad_reductions)
{
    static const struct {
        sinew_type type;
        sinew_op op;
    } bad[] = {{0, SINEW_SUM},
               {999, SINEW_SUM},
               {SINEW_INT8, 0},
               {SINEW_INT8, 999},
               {SINEW_FLOAT32, SINEW_BIT_AND},
               {SINEW_FLOAT64, SINEW_BIT_XOR}};
    double value = 0;
    for (size_t i = 0; rank == 0 && i < COUNT_OF(bad); i++)
        EXPECT_EQUAL(
            sinew_allreduce(world, SINEW_IN_PLACE, &value, 1, bad[i].type, bad[i].op, NULL),
            SINEW_ERR_ARGUMENT);
}

ON_RANKS(refuses_sizes_that_overflow)
{
    struct iovec pieces[] = {{data, SIZE_MAX / 2 + 1}, {data, SIZE_MAX / 2 + 2}};
    EXPECT_EQUAL(sinew_sendv(world, next, 0, pieces, 2, NULL), SINEW_ERR_ARGUMENT);
    if (rank > 0) return;
    EXPECT_EQUAL(sinew_allreduce(world, SINEW_IN_PLACE, data, SIZE_MAX / 8 + 2, SINEW_INT64,
                                 SINEW_SUM, NULL),
                 SINEW_ERR_ARGUMENT);
    if (ranks > 1)
        EXPECT_EQUAL(sinew_allgather(world, SINEW_IN_PLACE, data, SIZE_MAX / ranks + 1, NULL),
                     SINEW_ERR_ARGUMENT);
}
