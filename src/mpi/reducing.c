/* Reductions. MPI requires the same count, type and operation on all ranks, so each can tell by
 * itself whether Sinew has that combination. */
#include "mpi/entry.h"
#include "mpi/views.h"

struct reduction {
    sinew_type type;
    sinew_op op;     /* 0 to pass it on */
    size_t elements; /* of Sinew's, in one of MPI's */
};

static ALWAYS_INLINE struct reduction reduction_of(MPI_Datatype type, MPI_Op op, MPI_Count count)
{
    static const struct {
        MPI_Op handle;
        uint8_t family;
        uint8_t op;
    } ops[] = {
        {MPI_SUM, SUMS, SINEW_SUM},
        {MPI_MAX, EXTREMES, SINEW_MAX},
        {MPI_MIN, EXTREMES, SINEW_MIN},
        {MPI_PROD, PRODUCTS, SINEW_PRODUCT},
        {MPI_LAND, TRUTHS, SINEW_LOGICAL_AND},
        {MPI_LOR, TRUTHS, SINEW_LOGICAL_OR},
        {MPI_LXOR, TRUTHS, SINEW_LOGICAL_XOR},
        {MPI_BAND, BITS, SINEW_BIT_AND},
        {MPI_BOR, BITS, SINEW_BIT_OR},
        {MPI_BXOR, BITS, SINEW_BIT_XOR},
        {MPI_MINLOC, LOCATIONS, SINEW_MIN_AT},
        {MPI_MAXLOC, LOCATIONS, SINEW_MAX_AT},
    };
    const struct basic_type *basic = basic_type_of(type);
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        if (ops[i].handle == op && basic->operations & ops[i].family && count >= 0)
            return (struct reduction){basic->element, ops[i].op, basic->elements};
    return (struct reduction){0};
}

static ALWAYS_INLINE void *plain(const void *buffer)
{
    return is_address(buffer) ? (void *)buffer : NULL;
}

static ALWAYS_INLINE const void *input(const void *send)
{
    return send == MPI_IN_PLACE ? SINEW_IN_PLACE : plain(send);
}

#define TAKE_WITH(name, function)                                                                  \
    static ALWAYS_INLINE int take_##name(struct comm *own, UNUSED bool wide, const void *send,     \
                                         void *recv, MPI_Count count, MPI_Datatype type,           \
                                         MPI_Op op, UNUSED MPI_Comm comm)                          \
    {                                                                                              \
        struct reduction how = reduction_of(type, op, count);                                      \
        if (unlikely(!how.op)) return PASS;                                                        \
        size_t elements = count * how.elements;                                                    \
        return code_of(                                                                            \
            function(own->sinew, input(send), plain(recv), elements, how.type, how.op, NULL));     \
    }

TAKE_WITH(Allreduce, sinew_allreduce)
TAKE_WITH(Reduce_scatter_block, sinew_reduce_scatter)
TAKE_WITH(Scan, sinew_scan)
TAKE_WITH(Exscan, sinew_exscan)

static ALWAYS_INLINE int take_Reduce(struct comm *own, UNUSED bool wide, const void *send,
                                     void *recv, MPI_Count count, MPI_Datatype type, MPI_Op op,
                                     int root, UNUSED MPI_Comm comm)
{
    struct reduction how = reduction_of(type, op, count);
    if (unlikely(!how.op || root < 0 || root >= own->size)) return PASS;
    return code_of(sinew_reduce(own->sinew, input(send), plain(recv), count * how.elements,
                                how.type, how.op, root, NULL));
}

static ALWAYS_INLINE int take_Reduce_scatter(struct comm *own, bool wide, const void *send,
                                             void *recv, const void *counts, MPI_Datatype type,
                                             MPI_Op op, UNUSED MPI_Comm comm)
{
    struct reduction how = reduction_of(type, op, 0);
    if (unlikely(!how.op || !counts)) return PASS;
    for (int rank = 0; rank < own->size; rank++) {
        MPI_Count count = count_at(counts, rank, wide);
        if (unlikely(count < 0)) return PASS;
        own->arrays[rank] = count * how.elements;
    }
    return code_of(sinew_reduce_scatterv(own->sinew, input(send), plain(recv), own->arrays,
                                         how.type, how.op, NULL));
}

IN_BOTH_FORMS(REDUCING_CALLS_IN, ENTRY)
