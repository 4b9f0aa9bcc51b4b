/* Every reduction, with each kind of type and operation. The values are small whole numbers, so the
 * order of combining cannot matter. */
#include "checks.h"

#include <stdio.h>
#include <string.h>

enum { RANKS_MAX = 8, COUNT = 5, BYTES = RANKS_MAX * COUNT * 32 };

/* How an element is filled. Pairs are a value and an int. */
enum form { WHOLE, REAL, TRUTH, COMPLEX, WHOLE_AT, REAL_AT };

struct combination {
    MPI_Datatype type;
    MPI_Op op;
    enum form form;
    bool taken;
};

static void store(char *at, int bytes, bool real, int value)
{
    union {
        int8_t i8;
        int16_t i16;
        int32_t i32;
        int64_t i64;
        float f32;
        double f64;
    } word;
    if (real && bytes == 4)
        word.f32 = (float)value;
    else if (real)
        word.f64 = value;
    else if (bytes == 1)
        word.i8 = (int8_t)value;
    else if (bytes == 2)
        word.i16 = (int16_t)value;
    else if (bytes == 4)
        word.i32 = value;
    else
        word.i64 = value;
    memcpy(at, &word, bytes);
}

static void fill(char *data, const struct combination *how, int seed)
{
    int size = 0;
    MPI_Aint extent = 0;
    MPI_Type_size(how->type, &size);
    MPI_Type_get_extent(how->type, &(MPI_Aint){0}, &extent);
    int first = how->form == COMPLEX ? size / 2 : how->form >= WHOLE_AT ? size - 4 : size;
    bool real = how->form == REAL || how->form == COMPLEX || how->form == REAL_AT;
    memset(data, 0, BYTES);
    for (int i = 0; i < RANKS_MAX * COUNT; i++, data += extent) {
        store(data, first, real, draw(how->form == TRUTH ? 2 : 3, rank, i, seed));
        if (first < size)
            store(data + first, size - first, how->form == COMPLEX, draw(9, rank, i, 2));
    }
}

static void compare(MPI_Comm comm, enum call call, const struct combination *how, int round)
{
    int own = 0;
    int size = 0;
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &size);
    int root = round % size;
    bool in_place = draw(2, round, call, 0) && (call != CALL_Reduce || own == root);
    int counts[RANKS_MAX];
    for (int i = 0; i < size; i++) counts[i] = draw(COUNT + 1, round, i, 1);
    _Alignas(max_align_t) char out[BYTES], in[2][BYTES];
    const void *send = in_place ? MPI_IN_PLACE : out;
    fill(out, how, 0);
    fill(in[0], how, 1);
    fill(in[1], how, 1);
    snprintf(circumstances, sizeof circumstances, "call %d, combination %d, %d ranks, in place %d",
             call, round, size, in_place);

    bool has_result = call == CALL_Reduce ? own == root : call != CALL_Exscan || own > 0;
#define RUN(name, ...)                                                                             \
    case CALL_##name:                                                                              \
        PMPI_##name(send, in[0], __VA_ARGS__, comm);                                               \
        EXPECT(BRIDGED(how->taken, name, send,                                                     \
                       has_result || in_place || !how->taken ? in[1] : NULL, __VA_ARGS__,          \
                       comm) == MPI_SUCCESS);                                                      \
        break
    switch (call) {
        RUN(Allreduce, COUNT, how->type, how->op);
        RUN(Reduce, COUNT, how->type, how->op, root);
        RUN(Reduce_scatter, counts, how->type, how->op);
        RUN(Reduce_scatter_block, COUNT, how->type, how->op);
        RUN(Scan, COUNT, how->type, how->op);
        RUN(Exscan, COUNT, how->type, how->op);
    default:
        EXPECT(false);
    }
    MPI_Aint extent = 0;
    MPI_Type_get_extent(how->type, &(MPI_Aint){0}, &extent);
    size_t result = (call == CALL_Reduce_scatter ? counts[own] : COUNT) * extent;
    /* In place, what follows the result is undefined. */
    if (has_result) EXPECT(memcmp(in[0], in[1], in_place ? result : BYTES) == 0);
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature
static void keep_left(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    memcpy(right, left, *count * sizeof(int));
}

/* Apart, because some versions of MPICH compare unsigned numbers as signed. */
static void check_signs(MPI_Comm comm)
{
    int own = 0;
    int size = 0;
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &size);
    long value = own == 0 ? -1 : 1;
    long greatest = 0;
    TAKEN(Allreduce, &value, &greatest, 1, MPI_UNSIGNED_LONG, MPI_MAX, comm);
    EXPECT(greatest == -1);
    TAKEN(Allreduce, &value, &greatest, 1, MPI_LONG, MPI_MAX, comm);
    EXPECT(greatest == (size > 1 ? 1 : -1));
    TAKEN(Allreduce, NULL, NULL, 0, MPI_LONG, MPI_MAX, comm);
}

void check_reducing(MPI_Comm comm)
{
    MPI_Op users = MPI_OP_NULL;
    MPI_Op_create(keep_left, false, &users);
    const struct combination all[] = {
        {MPI_DOUBLE, MPI_SUM, REAL, true},
        {MPI_FLOAT, MPI_PROD, REAL, true},
        {MPI_DOUBLE_PRECISION, MPI_MIN, REAL, true},
        {MPI_INT, MPI_MAX, WHOLE, true},
        {MPI_INTEGER, MPI_SUM, WHOLE, true},
        {MPI_SHORT, MPI_PROD, WHOLE, true},
        {MPI_SIGNED_CHAR, MPI_MIN, WHOLE, true},
        {MPI_UINT64_T, MPI_BXOR, WHOLE, true},
        {MPI_UNSIGNED, MPI_BAND, WHOLE, true},
        {MPI_BYTE, MPI_BOR, WHOLE, true},
        {MPI_INT, MPI_LAND, TRUTH, true},
        {MPI_LONG, MPI_LXOR, TRUTH, true},
        {MPI_C_BOOL, MPI_LOR, TRUTH, true},
        {MPI_C_DOUBLE_COMPLEX, MPI_SUM, COMPLEX, true},
        {MPI_COMPLEX, MPI_SUM, COMPLEX, true},
        {MPI_2INT, MPI_MINLOC, WHOLE_AT, true},
        {MPI_FLOAT_INT, MPI_MAXLOC, REAL_AT, true},
        {MPI_DOUBLE_INT, MPI_MAXLOC, REAL_AT, false},
        {MPI_C_FLOAT_COMPLEX, MPI_PROD, COMPLEX, false},
        {MPI_INT, users, WHOLE, false},
    };
    for (int i = 0; i < (int)COUNT_OF(all); i++)
        for (enum call call = CALL_Allreduce; call <= CALL_Exscan; call++)
            compare(comm, call, &all[i], i);
    MPI_Op_free(&users);
    check_signs(comm);
}
