#include "coll/signature.h"

#include "util/error.h"

#define NAME(names, index, otherwise)                                                              \
    ((index) < COUNT_OF(names) && (names)[index] ? (names)[index] : (otherwise))

const char *signature_name(uint64_t signature)
{
    static const char *const names[] = {
        [COLLECTIVE_ALLTOALLV] = "sinew_alltoallv",
        [COLLECTIVE_ALLTOALLV_IN_PLACE] = "sinew_alltoallv in place",
        [COLLECTIVE_EXCHANGE] = "sinew_exchange",
        [COLLECTIVE_EXCHANGE_SPARSE] = "sinew_exchange_sparse",
        [COLLECTIVE_REPLY] = "sinew_reply",
        [COLLECTIVE_BARRIER] = "sinew_barrier",
        [COLLECTIVE_BCAST] = "sinew_bcast",
        [COLLECTIVE_ALLGATHER] = "sinew_allgather",
        [COLLECTIVE_ALLGATHERV] = "sinew_allgatherv",
        [COLLECTIVE_GATHER] = "sinew_gather",
        [COLLECTIVE_GATHERV] = "sinew_gatherv",
        [COLLECTIVE_SCATTER] = "sinew_scatter",
        [COLLECTIVE_SCATTERV] = "sinew_scatterv",
        [COLLECTIVE_ALLREDUCE] = "sinew_allreduce",
        [COLLECTIVE_REDUCE] = "sinew_reduce",
        [COLLECTIVE_REDUCE_SCATTER] = "sinew_reduce_scatter",
        [COLLECTIVE_REDUCE_SCATTERV] = "sinew_reduce_scatterv",
        [COLLECTIVE_SCAN] = "sinew_scan",
        [COLLECTIVE_EXSCAN] = "sinew_exscan",
    };
    return NAME(names, signature_kind(signature), "an unknown collective");
}

static const char *type_name(unsigned type)
{
    static const char *const names[] = {
        NULL,       "int8",     "int16",    "int32",    "int64",      "uint8",
        "uint16",   "uint32",   "uint64",   "float32",  "float64",    "float16",
        "bfloat16", "int16_at", "int32_at", "int64_at", "float32_at", "float64_at",
    };
    return NAME(names, type, "opaque");
}

static const char *op_name(unsigned op)
{
    static const char *const names[] = {
        "replace",
        "sum",
        "product",
        "min",
        "max",
        "bit_and",
        "bit_or",
        "bit_xor",
        "logical_and",
        "logical_or",
        "logical_xor",
        "min_at",
        "max_at",
        "an ordered one",
        "a commuting one",
    };
    return NAME(names, op, "an unknown one");
}

struct terms {
    unsigned op;
    unsigned type;
    unsigned root;
    unsigned size;
};

static unsigned field(uint64_t signature, int first, int end)
{
    return signature >> first & ((1U << (end - first)) - 1);
}

static struct terms terms_of(uint64_t signature)
{
    return (struct terms){field(signature, SIGNATURE_OP, SIGNATURE_TYPE),
                          field(signature, SIGNATURE_TYPE, SIGNATURE_ROOT),
                          field(signature, SIGNATURE_ROOT, SIGNATURE_SIZE),
                          field(signature, SIGNATURE_SIZE, SIGNATURE_END)};
}

#define fail_on(what, ...)                                                                         \
    fail(SINEW_ERR_MISMATCH, "rank %d and rank %d gave %s different " what, rank, other_rank,      \
         name, ##__VA_ARGS__)

int signature_explain(int rank, uint64_t signature, int other_rank, uint64_t other)
{
    const char *name = signature_name(signature);
    if (signature_kind(signature) != signature_kind(other))
        return fail(SINEW_ERR_MISMATCH, "rank %d called %s, but rank %d called %s", rank, name,
                    other_rank, signature_name(other));
    if (signature_is_alltoall(signature)) return fail_on("types, operations, exchanges or turns");
    struct terms a = terms_of(signature), b = terms_of(other);
    if (a.type != b.type) return fail_on("types: %s and %s", type_name(a.type), type_name(b.type));
    if (a.op != b.op) return fail_on("operations: %s and %s", op_name(a.op), op_name(b.op));
    if (a.root != b.root && a.type == SIGNED_OPAQUE) return fail_on("roots or sizes of element");
    if (a.root != b.root) return fail_on("roots: %u and %u", a.root, b.root);
    if (a.size >= SIGNED_SIZES || b.size >= SIGNED_SIZES) return fail_on("sizes");
    return fail_on("sizes: %u and %u bytes", a.size, b.size);
}
