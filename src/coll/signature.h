/* What all ranks must agree on in a collective, in one word that travels with its data.
 *
 * From the low bits up: kind 8, operation 4, type 5, root 17, size 29, and one that stays clear.
 * The parts are joined by exclusive or. Only what does not fit its field is hashed, so an error
 * can say what the other rank gave. */
#pragma once

#include "util/hash.h"

#include <sinew.h>
#include <stdbool.h>

enum collective_kind {
    COLLECTIVE_ALLTOALLV = 1,
    COLLECTIVE_ALLTOALLV_IN_PLACE,
    COLLECTIVE_EXCHANGE,
    COLLECTIVE_EXCHANGE_SPARSE,
    COLLECTIVE_REPLY,
    COLLECTIVE_BARRIER, /* from here on, see run.h */
    COLLECTIVE_BCAST,
    COLLECTIVE_ALLGATHER,
    COLLECTIVE_ALLGATHERV,
    COLLECTIVE_GATHER,
    COLLECTIVE_GATHERV,
    COLLECTIVE_SCATTER,
    COLLECTIVE_SCATTERV,
    COLLECTIVE_ALLREDUCE,
    COLLECTIVE_REDUCE,
    COLLECTIVE_REDUCE_SCATTER,
    COLLECTIVE_REDUCE_SCATTERV,
    COLLECTIVE_SCAN,
    COLLECTIVE_EXSCAN,
};

enum {
    SIGNATURE_OP = 8,
    SIGNATURE_TYPE = 12,
    SIGNATURE_ROOT = 17,
    SIGNATURE_SIZE = 34,
    SIGNATURE_END = 63,
    SIGNED_ROOTS = 1 << (SIGNATURE_SIZE - SIGNATURE_ROOT),
    SIGNED_SIZES = 1 << (SIGNATURE_END - SIGNATURE_SIZE - 1), /* the rest are digests */
    SIGNED_OWN_OP = 13,
    SIGNED_COMMUTING_OP = 14,
    SIGNED_OPAQUE = 31,
};

static inline uint64_t signature_of_root(uint32_t root)
{
    return (uint64_t)(root % SIGNED_ROOTS) << SIGNATURE_ROOT;
}

static inline uint64_t signature_of_digest(uint64_t digest)
{
    return (SIGNED_SIZES + digest % SIGNED_SIZES) << SIGNATURE_SIZE;
}

static inline uint64_t signature_of_size(size_t bytes)
{
    return bytes < SIGNED_SIZES ? (uint64_t)bytes << SIGNATURE_SIZE
                                : signature_of_digest(hash_add(0, bytes));
}

static inline enum collective_kind signature_kind(uint64_t signature)
{
    return (uint8_t)signature;
}

static inline bool signature_is_alltoall(uint64_t signature)
{
    return signature_kind(signature) < COLLECTIVE_BARRIER;
}

/* The name of the call. */
const char *signature_name(uint64_t signature);

/* Says in sinew_last_error() how two ranks' signatures differ, and returns SINEW_ERR_MISMATCH. */
int signature_explain(int rank, uint64_t signature, int other_rank, uint64_t other);
