/* Checks the bridge, and prints the report that it should give. The argument "spawn" or "ahead"
 * picks one check that needs a set-up of its own. */
#include "checks.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

int rank, ranks;
char circumstances[200];
_Atomic long expected_counts[CALLS][2];

void give_up(const char *file, int line, const char *what)
{
    fprintf(stderr, "%s:%d: rank %d expected %s (%s)\n", file, line, rank, what, circumstances);
    exit(1);
}

int draw(int limit, int a, int b, int c)
{
    uint64_t bits = ((uint64_t)a << 40 ^ (uint64_t)b << 20 ^ c) + 1;
    for (int i = 0; i < 3; i++) bits = (bits ^ bits >> 29) * UINT64_C(0x9e3779b97f4a7c15);
    return (int)((bits >> 32) % limit);
}

/* Each rank learns the numbers of the others in the order of this communicator, and no other. */
static void check_members(MPI_Comm comm, bool taken, int salt)
{
    int own = rank + salt;
    int got[2][16] = {0};
    PMPI_Allgather(&own, 1, MPI_INT, got[0], 1, MPI_INT, comm);
    EXPECT(BRIDGED(taken, Allgather, &own, 1, MPI_INT, got[1], 1, MPI_INT, comm) == MPI_SUCCESS);
    EXPECT(memcmp(got[0], got[1], sizeof *got) == 0);
}

static void on_each_kind_of_communicator(void)
{
    MPI_Comm reversed, half, inter, merged;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    const MPI_Comm comms[] = {WORLD, reversed, half, MPI_COMM_SELF};
    for (int i = 0; i < (int)COUNT_OF(comms); i++) {
        check_moving(comms[i], 100 * i, i ? 14 : 42);
        check_reducing(comms[i]);
    }
    MPI_Intercomm_create(half, 0, WORLD, !(rank % 2), 0, &inter);
    check_members(inter, false, 0);
    MPI_Intercomm_merge(inter, rank % 2, &merged);
    check_members(merged, true, 0);
    MPI_Comm_free(&merged);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
    MPI_Comm_free(&reversed);
}

/* Handles come back with other members, and some live ones share a shortcut. */
static void with_many_communicators(void)
{
    MPI_Comm comms[40];
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < (int)COUNT_OF(comms); i++)
            MPI_Comm_split(WORLD, i % 2 * draw(2, round, i, rank), draw(9, rank, i, round),
                           &comms[i]);
        for (size_t i = 0; i < 2 * COUNT_OF(comms); i++)
            check_members(comms[i % COUNT_OF(comms)], true, (int)i);
        /* Other tools free through the profiling interface. */
        for (size_t i = 0; i < COUNT_OF(comms); i++)
            (round ? MPI_Comm_free : PMPI_Comm_free)(&comms[i]);
    }
}

static void *in_a_thread(void *subject)
{
    MPI_Comm *comm = subject;
    for (int i = 0; i < 20; i++) check_members(*comm, true, MPI_Comm_c2f(*comm) % 1000 + i);
    MPI_Comm_free(comm);
    return NULL;
}

static void from_several_threads(void)
{
    MPI_Comm comms[3];
    pthread_t threads[COUNT_OF(comms)];
    for (size_t i = 0; i < COUNT_OF(comms); i++) MPI_Comm_dup(WORLD, &comms[i]);
    for (size_t i = 0; i < COUNT_OF(comms); i++)
        EXPECT(
            !pthread_create(&threads[i], NULL, in_a_thread, &comms[(i + rank) % COUNT_OF(comms)]));
    for (size_t i = 0; i < COUNT_OF(comms); i++) pthread_join(threads[i], NULL);
}

/* Rank 1 reaches the barrier only after rank 0, which is in it, has matched its send. */
static void while_mpi_has_work(void)
{
    static int data[1 << 20];
    data[COUNT_OF(data) - 1] = rank;
    if (rank == 0) {
        MPI_Request request;
        MPI_Irecv(data, COUNT_OF(data), MPI_INT, 1, 0, WORLD, &request);
        int code = BRIDGED(true, Barrier, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT(code == MPI_SUCCESS);
    } else {
        usleep(20000);
        if (rank == 1) MPI_Ssend(data, COUNT_OF(data), MPI_INT, 0, 0, WORLD);
        TAKEN(Barrier, WORLD);
    }
    EXPECT(rank != 0 || data[COUNT_OF(data) - 1] == 1);
}

/* The root runs ahead and then waits in MPI, for ranks that still need what it sent. */
static void while_sinew_has_work(void)
{
    static int data[1 << 16];
    for (int count = 1; count <= (int)COUNT_OF(data); count *= 4) {
        if (rank > 0) usleep(10000);
        for (int i = 0; i < (count < 2000 ? 100 : 4); i++) {
            data[count - 1] = rank == 0 ? i : -1;
            TAKEN(Bcast, data, count, MPI_INT, 0, WORLD);
            EXPECT(data[count - 1] == i);
        }
        PMPI_Barrier(WORLD);
    }
}

static void from_the_bottom(void)
{
    int values[3] = {rank, -rank, rank + 7};
    for (int gap = 1; gap <= 2; gap++) {
        MPI_Aint addresses[2];
        MPI_Datatype type;
        MPI_Get_address(&values[0], &addresses[0]);
        MPI_Get_address(&values[gap], &addresses[1]);
        MPI_Type_create_hindexed(2, (int[]){1, 1}, addresses, MPI_INT, &type);
        MPI_Type_commit(&type);
        TAKEN(Bcast, MPI_BOTTOM, 1, type, 1, WORLD);
        MPI_Type_free(&type);
        EXPECT(values[0] == 1 && values[1] == -1 && values[2] == (gap == 1 ? rank + 7 : 8));
    }
}

/* As Rust has them. In Open MPI that address is MPI_IN_PLACE. */
static void with_empty_buffers_at_address_one(void)
{
#ifndef OPEN_MPI
    void *empty = (void *)1;
    int sent[16] = {0}, received[16] = {0}, at[16] = {0};
    unsigned char out = 7, in = 0;
    sent[0] = rank == 1;
    received[1] = rank == 0;
    TAKEN(Alltoallv, rank == 1 ? &out : empty, sent, at, MPI_BYTE, rank == 0 ? &in : empty,
          received, at, MPI_BYTE, WORLD);
    EXPECT(rank != 0 || in == 7);
    TAKEN(Bcast, empty, 0, MPI_BYTE, 0, WORLD);
    out = 1 << rank;
    sent[0] = 1;
    TAKEN(Reduce_scatter, &out, rank == 0 ? &in : empty, sent, MPI_BYTE, MPI_BOR, WORLD);
    EXPECT(rank != 0 || in == (1 << ranks) - 1);
#endif
}

static void with_large_counts_on_some_ranks(void)
{
#if MPI_VERSION >= 4
    int out[16], in[16], counts[16], at[16];
    MPI_Count large_counts[16];
    MPI_Aint large_at[16];
    for (int i = 0; i < ranks; i++) {
        out[i] = rank * 100 + i;
        large_counts[i] = counts[i] = 1;
        large_at[i] = at[i] = i;
    }
    MPI_Datatype type;
    MPI_Type_contiguous_c(1, MPI_INT, &type);
    MPI_Type_commit(&type);
    if (rank % 2)
        MPI_Alltoallv_c(out, large_counts, large_at, type, in, large_counts, large_at, MPI_INT,
                        WORLD);
    else
        TAKEN(Alltoallv, out, counts, at, MPI_INT, in, counts, at, MPI_INT, WORLD);
    for (int i = 0; i < ranks; i++) EXPECT(in[i] == i * 100 + rank);
    MPI_Type_free(&type);
#endif
}

static int last_error;

// NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature
static void note_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm;
    MPI_Error_class(*code, &last_error);
    snprintf(circumstances, sizeof circumstances, "error class %d", last_error);
}

static void with_mistakes(void)
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    int out[32] = {0}, in[32];
#define REFUSED(error, ...)                                                                        \
    EXPECT(BRIDGED(true, __VA_ARGS__, comm) != MPI_SUCCESS && last_error == (error))
    REFUSED(MPI_ERR_ROOT, Bcast, out, 1, MPI_INT, ranks);
    REFUSED(MPI_ERR_COUNT, Bcast, out, -1, MPI_INT, 0);
    REFUSED(MPI_ERR_TYPE, Alltoall, out, 1, MPI_DATATYPE_NULL, in, 1, MPI_INT);
    REFUSED(MPI_ERR_TRUNCATE, Allgather, out, 2, MPI_INT, in, 1, MPI_INT);
    (void)BRIDGED(false, Allreduce, out, in, 1, MPI_FLOAT, MPI_MINLOC, comm);
    EXPECT(last_error == MPI_ERR_OP);
    REFUSED(MPI_ERR_TRUNCATE, Alltoall, out, 1 + rank % 2, MPI_INT, in, 1 + rank % 2, MPI_INT);
    check_members(comm, true, 0);
    MPI_Errhandler_free(&handler);
    MPI_Comm_free(&comm);
}

static int at_deletion(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)key, (void)unused;
    /* MPICH does not let a dying communicator be used. */
#ifdef OPEN_MPI
    if (!value) check_members(comm, false, 0);
#endif
    (void)comm;
    if (value) check_members(WORLD, true, 0);
    return MPI_SUCCESS;
}

static void from_callbacks(void)
{
    int key = 0;
    MPI_Comm comm;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_deletion, &key, NULL);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_attr(comm, key, NULL);
    check_members(comm, true, 0);
    MPI_Comm_free(&comm);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, &rank); /* for MPI_Finalize */
    MPI_Comm_free_keyval(&key);
}

static void across_worlds(char *program, MPI_Comm parent)
{
    MPI_Comm inter = parent;
    MPI_Comm merged, part;
    if (parent == MPI_COMM_NULL)
        MPI_Comm_spawn(program, MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, WORLD, &inter,
                       MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(inter, parent != MPI_COMM_NULL, &merged);
    check_moving(merged, 0, 14);
    check_members(WORLD, true, 0);
    MPI_Comm_split(merged, rank % 2, 0, &part);
    MPI_Comm_free(&merged);
    check_members(part, true, 0);
    if (rank % 2) MPI_Comm_free(&part); /* the other is left for MPI_Finalize */
    MPI_Comm_disconnect(&inter);
}

int main(int argc, char **argv)
{
    int provided = 0;
    MPI_Comm parent;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    MPI_Comm_get_parent(&parent);
    EXPECT(provided == MPI_THREAD_MULTIPLE && ranks > 1);
    const char *only = argc > 1 ? argv[1] : "";
    if (strcmp(only, "spawn") == 0 || parent != MPI_COMM_NULL) {
        across_worlds(argv[0], parent);
    } else if (strcmp(only, "ahead") == 0) {
        while_sinew_has_work();
    } else {
        while_mpi_has_work();
        on_each_kind_of_communicator();
        *circumstances = '\0';
        with_many_communicators();
        from_several_threads();
        from_the_bottom();
        with_empty_buffers_at_address_one();
        with_large_counts_on_some_ranks();
        with_mistakes();
        from_callbacks();
    }
    MPI_Finalize();

#define NAME_CALL(name, ...) #name,
    static const char *const names[] = {COLLECTIVES(NAME_CALL)};
    for (int call = 0; rank == 0 && call < CALLS; call++)
        printf("MPI_%s taken %ld passed %ld\n", names[call], expected_counts[call][true],
               expected_counts[call][false]);
    return 0;
}
