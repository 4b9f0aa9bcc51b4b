/* Every collective that moves data, with another layout of the same ints on each rank and side. */
#include "checks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Blocks are counted in quads, of four ints. No type spreads a quad over more than QUAD_ROOM. */
enum { RANKS_MAX = 8, QUAD_ROOM = 12, MARGIN = 64, TYPES = 14 };

/* The first two are predefined. */
static MPI_Datatype make_type(int number)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Datatype part = MPI_DATATYPE_NULL;
    const MPI_Datatype mixture[] = {MPI_INT, MPI_2INT, MPI_INT};
    switch (number) {
    case 0:
        return MPI_INT;
    case 1:
        return MPI_2INT;
    case 2:
        MPI_Type_contiguous(4, MPI_INT, &type);
        break;
    case 3:
        MPI_Type_vector(2, 2, 3, MPI_INT, &type);
        break;
    case 4:
        MPI_Type_create_resized(MPI_INT, 0, 8, &type);
        break;
    /* These have no gap. The first three are in order, though one starts late. */
    case 5:
        MPI_Type_vector(2, 2, 2, MPI_INT, &type);
        break;
    case 6:
        MPI_Type_create_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){8, 12, 20}, mixture, &type);
        break;
    case 7:
        MPI_Type_indexed(3, (int[]){1, 0, 3}, (int[]){0, 9, 1}, MPI_INT, &type);
        break;
    case 8:
        MPI_Type_indexed(2, (int[]){1, 3}, (int[]){3, 0}, MPI_INT, &type);
        break;
    case 9:
        MPI_Type_create_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){0, 8, 4}, mixture, &type);
        break;
    case 10:
        MPI_Type_vector(4, 1, -1, MPI_INT, &type);
        break;
    case 11:
        MPI_Type_create_hindexed(2, (int[]){1, 1}, (MPI_Aint[]){4, 0}, MPI_INT, &part);
        MPI_Type_contiguous(2, part, &type);
        break;
    case 12: /* a transpose */
        MPI_Type_vector(2, 1, 2, MPI_INT, &type);
        MPI_Type_create_resized(type, 0, 4, &part);
        MPI_Type_free(&type);
        MPI_Type_contiguous(2, part, &type);
        MPI_Type_free(&part);
        part = type;
        MPI_Type_create_resized(part, 0, 16, &type);
        break;
    default:
        MPI_Type_create_subarray(2, (int[]){3, 4}, (int[]){1, 4}, (int[]){1, 0}, MPI_ORDER_C,
                                 MPI_INT, &type);
    }
    if (part != MPI_DATATYPE_NULL) MPI_Type_free(&part);
    MPI_Type_commit(&type);
    return type;
}

struct side {
    int *memory;
    int *buffer; /* in the middle of it, for negative offsets */
    size_t bytes;
    int number;
    MPI_Datatype type;
    int count; /* where all blocks are equal */
    int counts[RANKS_MAX];
    int at[RANKS_MAX];
    int byte_at[RANKS_MAX];
    MPI_Datatype types[RANKS_MAX];
};

struct trial {
    MPI_Comm comm;
    int rank;
    int size;
    int round;
    int root;
    int quads; /* the most in a block */
    bool in_place;
};

enum spread { BY_PAIR, BY_PEER };

static struct side side_new(const struct trial *trial, bool receives, enum spread spread)
{
    size_t half = (size_t)trial->size * trial->quads * QUAD_ROOM + MARGIN;
    struct side side = {.bytes = 2 * half * sizeof(int),
                        .number = draw(TYPES + 4, trial->round, trial->rank, receives) % TYPES};
    side.memory = malloc(side.bytes);
    EXPECT(side.memory);
    side.buffer = side.memory + half;
    for (size_t i = 0; i < 2 * half; i++) side.memory[i] = (int)i * 16 + trial->rank * 2 + receives;

    side.type = make_type(side.number);
    int size = 0;
    MPI_Aint extent = 0;
    MPI_Type_size(side.type, &size);
    MPI_Type_get_extent(side.type, &(MPI_Aint){0}, &extent);
    int per_quad = 16 / size;
    side.count = trial->quads * per_quad;
    int step = draw(2, trial->round, trial->rank, receives + 2) ? side.count : -side.count;
    for (int peer = 0; peer < trial->size; peer++) {
        int from = receives ? peer : trial->rank;
        int to = receives ? trial->rank : peer;
        int pair = trial->in_place ? from + to : from * RANKS_MAX + to;
        side.counts[peer] =
            per_quad * draw(trial->quads + 1, trial->round, spread == BY_PAIR ? pair : peer, 4);
        side.at[peer] = peer * step;
        side.byte_at[peer] = side.at[peer] * (int)extent;
        side.types[peer] = side.type;
    }
    return side;
}

static void side_free(struct side *side)
{
    if (side->number > 1) MPI_Type_free(&side->type);
    free(side->memory);
}

static void perform(const struct trial *trial, enum call call, bool bridged, struct side *out,
                    struct side *in)
{
#define RUN(name, ...)                                                                             \
    case CALL_##name:                                                                              \
        return bridged ? TAKEN(name, __VA_ARGS__, trial->comm)                                     \
                       : (void)PMPI_##name(__VA_ARGS__, trial->comm)
    int root = trial->root;
    bool root_in_place = trial->in_place && trial->rank == root;
    const void *send = trial->in_place ? MPI_IN_PLACE : out->buffer;
    const void *gathered = root_in_place ? MPI_IN_PLACE : out->buffer;
    void *scattered = root_in_place ? MPI_IN_PLACE : in->buffer;
    /* What only the root needs is nonsense elsewhere. */
    static const struct side nothing = {.type = MPI_DATATYPE_NULL, .count = -1};
    const struct side *to = trial->rank == root ? in : &nothing;
    const struct side *from = trial->rank == root ? out : &nothing;
    switch (call) {
        RUN(Alltoallv, send, out->counts, out->at, out->type, in->buffer, in->counts, in->at,
            in->type);
        RUN(Alltoallw, send, out->counts, out->byte_at, out->types, in->buffer, in->counts,
            in->byte_at, in->types);
        RUN(Alltoall, send, out->count, out->type, in->buffer, in->count, in->type);
        RUN(Bcast, in->buffer, in->count, in->type, root);
        RUN(Allgather, send, out->count, out->type, in->buffer, in->count, in->type);
        RUN(Allgatherv, send, out->counts[trial->rank], out->type, in->buffer, in->counts, in->at,
            in->type);
        RUN(Gather, gathered, out->count, out->type, to->buffer, to->count, to->type, root);
        RUN(Gatherv, gathered, out->counts[trial->rank], out->type, to->buffer, to->counts, to->at,
            to->type, root);
        RUN(Scatter, from->buffer, from->count, from->type, scattered, in->count, in->type, root);
        RUN(Scatterv, from->buffer, from->counts, from->at, from->type, scattered,
            in->counts[trial->rank], in->type, root);
    default:
        EXPECT(false);
    }
}

static void compare(const struct trial *trial, enum call call)
{
    enum spread spread = call == CALL_Alltoallv || call == CALL_Alltoallw ? BY_PAIR : BY_PEER;
    struct side out[2];
    struct side in[2];
    for (int bridged = 0; bridged < 2; bridged++) {
        out[bridged] = side_new(trial, false, spread);
        in[bridged] = side_new(trial, true, spread);
        snprintf(circumstances, sizeof circumstances,
                 "call %d, round %d, %d ranks, types %d to %d, in place %d", call, trial->round,
                 trial->size, out->number, in->number, trial->in_place);
        perform(trial, call, bridged, &out[bridged], &in[bridged]);
    }
    EXPECT(memcmp(in[0].memory, in[1].memory, in->bytes) == 0);
    EXPECT(memcmp(out[0].memory, out[1].memory, out->bytes) == 0);
    for (int i = 0; i < 2; i++) side_free(&out[i]), side_free(&in[i]);
}

void check_moving(MPI_Comm comm, int first_round, int rounds)
{
    static const int quads[] = {0, 1, 1, 2, 5, 70, 3000};
    struct trial trial = {.comm = comm};
    MPI_Comm_rank(comm, &trial.rank);
    MPI_Comm_size(comm, &trial.size);
    EXPECT(trial.size <= RANKS_MAX);
    for (trial.round = first_round; trial.round < first_round + rounds; trial.round++) {
        trial.root = draw(trial.size, trial.round, 0, 5);
        trial.quads = quads[trial.round % COUNT_OF(quads)];
        trial.in_place = trial.round % 3 == 2;
        for (enum call call = CALL_Alltoallv; call <= CALL_Scatterv; call++) compare(&trial, call);
    }
}
