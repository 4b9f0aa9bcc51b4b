/* The part of Sinew's API that MPI has, made of MPI calls. Linked with sinew-perf in place of the
 * library, it gives an MPI the same work and the same checks. MPI ends the job on any error. */
#include <mpi.h>
#include <sinew.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RANKS = 4096, MAX_REQUESTS = 64 };

struct sinew_comm {
    MPI_Comm mpi;
    int rank, size;
};

struct sinew_window {
    MPI_Win mpi;
};

/* ---- Conversions ----------------------------------------------------------------------------- */

/* An MPI request is a pointer or a number other than 0, and is kept in the pointer's place. */
_Static_assert(sizeof(MPI_Request) <= sizeof(sinew_request *), "a request must fit a pointer");

static MPI_Request *slot(sinew_request **request)
{
    *request = NULL;
    return (MPI_Request *)request;
}

#define CALL(blocking, nonblocking, ...)                                                           \
    (request ? MPI_##nonblocking(__VA_ARGS__, slot(request)) : MPI_##blocking(__VA_ARGS__))

#define BYTES(data, bytes) data, (int)(bytes), MPI_BYTE

/* sinew-perf has one collective at a time in each thread. */
static _Thread_local struct blocks {
    int counts[MAX_RANKS], offsets[MAX_RANKS];
} sent, received;

#define BLOCKS(data, blocks) data, (blocks).counts, (blocks).offsets, MPI_BYTE

static void pack(const sinew_comm *comm, const size_t *sizes, struct blocks *blocks)
{
    for (int r = 0, at = 0; r < comm->size; at += (int)sizes[r++]) {
        blocks->counts[r] = (int)sizes[r];
        blocks->offsets[r] = at;
    }
}

static const void *source(const void *send)
{
    return send == SINEW_IN_PLACE ? MPI_IN_PLACE : send;
}

static MPI_Datatype type_of(sinew_type type)
{
    if (type == SINEW_FLOAT32) return MPI_FLOAT;
    return type == SINEW_FLOAT64 ? MPI_DOUBLE : MPI_UINT64_T;
}

static MPI_Op op_of(sinew_op op)
{
    if (op == SINEW_SUM) return MPI_SUM;
    return op == SINEW_MAX ? MPI_MAX : MPI_REPLACE;
}

/* ---- The job --------------------------------------------------------------------------------- */

const char *sinew_version(void)
{
    return "over MPI";
}

const char *sinew_last_error(void)
{
    return "MPI has failed";
}

int sinew_count_traffic(sinew_comm *comm, int rank, sinew_traffic *traffic)
{
    (void)comm, (void)rank;
    *traffic = (sinew_traffic){.transport = "MPI"};
    return SINEW_OK;
}

static int wrap(MPI_Comm mpi, sinew_comm **comm)
{
    if (!(*comm = malloc(sizeof **comm))) return SINEW_ERR_MEMORY;
    (*comm)->mpi = mpi;
    MPI_Comm_rank(mpi, &(*comm)->rank);
    MPI_Comm_size(mpi, &(*comm)->size);
    return (*comm)->size <= MAX_RANKS ? SINEW_OK : SINEW_ERR_UNSUPPORTED;
}

/* Threads slow an MPI down, so it allows them only if OVER_MPI_THREADS is set. */
int sinew_init(const sinew_config *config, sinew_comm **world)
{
    (void)config;
    int wanted = getenv("OVER_MPI_THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, given = 0;
    MPI_Init_thread(NULL, NULL, wanted, &given);
    return given < wanted ? SINEW_ERR_UNSUPPORTED : wrap(MPI_COMM_WORLD, world);
}

int sinew_finalize(sinew_comm *world)
{
    free(world);
    return MPI_Finalize();
}

int sinew_rank(const sinew_comm *comm)
{
    return comm->rank;
}

int sinew_size(const sinew_comm *comm)
{
    return comm->size;
}

int sinew_comm_split(sinew_comm *comm, int color, int key, sinew_comm **part)
{
    MPI_Comm made = MPI_COMM_NULL;
    MPI_Comm_split(comm->mpi, color, key, &made);
    return wrap(made, part);
}

int sinew_comm_dup(sinew_comm *comm, sinew_comm **copy)
{
    MPI_Comm made = MPI_COMM_NULL;
    MPI_Comm_dup(comm->mpi, &made);
    return wrap(made, copy);
}

int sinew_comm_free(sinew_comm *comm)
{
    MPI_Comm_free(&comm->mpi);
    free(comm);
    return SINEW_OK;
}

int sinew_wait_all(sinew_request **requests, size_t count, int *results, int timeout_ms)
{
    (void)results, (void)timeout_ms;
    MPI_Request pending[MAX_REQUESTS];
    MPI_Status statuses[MAX_REQUESTS];
    int length = 0;
    for (size_t i = 0; i < count; requests[i++] = NULL)
        if (requests[i]) memcpy(&pending[length++], &requests[i], sizeof(MPI_Request));
    /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): other calls posted them */
    return MPI_Waitall(length, pending, statuses);
}

/* ---- Messages -------------------------------------------------------------------------------- */

int sinew_send(sinew_comm *comm, int to, uint64_t tag, const void *data, size_t bytes,
               sinew_request **request)
{
    return CALL(Send, Isend, BYTES(data, bytes), to, (int)tag, comm->mpi);
}

int sinew_recv(sinew_comm *comm, int from, uint64_t tag, void *data, size_t capacity,
               sinew_status *status, sinew_request **request)
{
    (void)status;
    return request ? MPI_Irecv(BYTES(data, capacity), from, (int)tag, comm->mpi, slot(request))
                   : MPI_Recv(BYTES(data, capacity), from, (int)tag, comm->mpi, MPI_STATUS_IGNORE);
}

/* ---- Collectives, whose blocks sinew-perf always packs --------------------------------------- */

int sinew_barrier(sinew_comm *comm, sinew_request **request)
{
    return CALL(Barrier, Ibarrier, comm->mpi);
}

int sinew_bcast(sinew_comm *comm, void *data, size_t bytes, int root, sinew_request **request)
{
    return CALL(Bcast, Ibcast, BYTES(data, bytes), root, comm->mpi);
}

int sinew_alltoall(sinew_comm *comm, const void *send, void *recv, size_t bytes_each,
                   sinew_request **request)
{
    return CALL(Alltoall, Ialltoall, BYTES(send, bytes_each), BYTES(recv, bytes_each), comm->mpi);
}

int sinew_alltoallv(sinew_comm *comm, const void *send, const size_t *send_bytes,
                    const size_t *send_offsets, void *recv, const size_t *recv_bytes,
                    const size_t *recv_offsets, sinew_request **request)
{
    (void)send_offsets, (void)recv_offsets;
    pack(comm, send_bytes, &sent);
    pack(comm, recv_bytes, &received);
    return CALL(Alltoallv, Ialltoallv, BLOCKS(source(send), sent), BLOCKS(recv, received),
                comm->mpi);
}

int sinew_allgather(sinew_comm *comm, const void *send, void *recv, size_t bytes_each,
                    sinew_request **request)
{
    return CALL(Allgather, Iallgather, BYTES(send, bytes_each), BYTES(recv, bytes_each), comm->mpi);
}

int sinew_allgatherv(sinew_comm *comm, const void *send, void *recv, const size_t *recv_bytes,
                     const size_t *recv_offsets, sinew_request **request)
{
    (void)recv_offsets;
    pack(comm, recv_bytes, &received);
    return CALL(Allgatherv, Iallgatherv, BYTES(send, recv_bytes[comm->rank]),
                BLOCKS(recv, received), comm->mpi);
}

int sinew_gather(sinew_comm *comm, const void *send, void *recv, size_t bytes_each, int root,
                 sinew_request **request)
{
    return CALL(Gather, Igather, BYTES(send, bytes_each), BYTES(recv, bytes_each), root, comm->mpi);
}

int sinew_gatherv(sinew_comm *comm, const void *send, size_t send_bytes, void *recv,
                  const size_t *recv_bytes, const size_t *recv_offsets, int root,
                  sinew_request **request)
{
    (void)recv_offsets;
    if (comm->rank == root) pack(comm, recv_bytes, &received);
    return CALL(Gatherv, Igatherv, BYTES(send, send_bytes), BLOCKS(recv, received), root,
                comm->mpi);
}

int sinew_scatter(sinew_comm *comm, const void *send, void *recv, size_t bytes_each, int root,
                  sinew_request **request)
{
    return CALL(Scatter, Iscatter, BYTES(send, bytes_each), BYTES(recv, bytes_each), root,
                comm->mpi);
}

int sinew_scatterv(sinew_comm *comm, const void *send, const size_t *send_bytes,
                   const size_t *send_offsets, void *recv, size_t recv_bytes, int root,
                   sinew_request **request)
{
    (void)send_offsets;
    if (comm->rank == root) pack(comm, send_bytes, &sent);
    return CALL(Scatterv, Iscatterv, BLOCKS(send, sent), BYTES(recv, recv_bytes), root, comm->mpi);
}

#define REDUCED(count) source(send), recv, count, type_of(type), op_of(op)

int sinew_allreduce(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
                    sinew_op op, sinew_request **request)
{
    return CALL(Allreduce, Iallreduce, REDUCED((int)count), comm->mpi);
}

int sinew_reduce(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
                 sinew_op op, int root, sinew_request **request)
{
    return CALL(Reduce, Ireduce, REDUCED((int)count), root, comm->mpi);
}

int sinew_reduce_scatter(sinew_comm *comm, const void *send, void *recv, size_t count_each,
                         sinew_type type, sinew_op op, sinew_request **request)
{
    return CALL(Reduce_scatter_block, Ireduce_scatter_block, REDUCED((int)count_each), comm->mpi);
}

int sinew_reduce_scatterv(sinew_comm *comm, const void *send, void *recv, const size_t *counts,
                          sinew_type type, sinew_op op, sinew_request **request)
{
    pack(comm, counts, &received);
    return CALL(Reduce_scatter, Ireduce_scatter, REDUCED(received.counts), comm->mpi);
}

int sinew_scan(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
               sinew_op op, sinew_request **request)
{
    return CALL(Scan, Iscan, REDUCED((int)count), comm->mpi);
}

int sinew_exscan(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
                 sinew_op op, sinew_request **request)
{
    return CALL(Exscan, Iexscan, REDUCED((int)count), comm->mpi);
}

/* ---- Exchanges, as MPI programs make them: the sizes first, and then the blocks -------------- */

int sinew_exchange(sinew_comm *comm, const void *send, const size_t *send_bytes,
                   const size_t *send_offsets, sinew_inbox *inbox, sinew_request **request)
{
    static size_t sizes[MAX_RANKS];
    static int sources[MAX_RANKS];
    sinew_alltoall(comm, send_bytes, sizes, sizeof *sizes, NULL);
    inbox->bytes = 0;
    for (int r = 0; r < comm->size; r++) {
        sources[r] = r;
        inbox->bytes += sizes[r];
    }
    if (inbox->bytes > inbox->capacity) {
        free(inbox->data);
        if (!(inbox->data = malloc(inbox->capacity = inbox->bytes))) return SINEW_ERR_MEMORY;
    }
    inbox->count = comm->size;
    inbox->sources = sources;
    inbox->sizes = sizes;
    return sinew_alltoallv(comm, send, send_bytes, send_offsets, inbox->data, sizes, NULL, request);
}

void sinew_inbox_free(sinew_inbox *inbox)
{
    free(inbox->data);
}

/* ---- Windows, which stay locked for all. sinew-perf flushes after each put and add. ---------- */

int sinew_window_create(sinew_comm *comm, void *data, size_t bytes, sinew_window **window)
{
    if (!(*window = malloc(sizeof **window))) return SINEW_ERR_MEMORY;
    MPI_Win_create(data, (MPI_Aint)bytes, 1, MPI_INFO_NULL, comm->mpi, &(*window)->mpi);
    return MPI_Win_lock_all(MPI_MODE_NOCHECK, (*window)->mpi);
}

int sinew_window_free(sinew_window *window)
{
    MPI_Win_unlock_all(window->mpi);
    MPI_Win_free(&window->mpi);
    free(window);
    return SINEW_OK;
}

int sinew_flush(sinew_window *window, int rank, sinew_request **request)
{
    (void)request;
    return MPI_Win_flush(rank, window->mpi);
}

int sinew_put(sinew_window *window, int to, size_t offset, const void *data, size_t bytes,
              sinew_request **request)
{
    if (request) *request = NULL;
    return MPI_Put(BYTES(data, bytes), to, BYTES((MPI_Aint)offset, bytes), window->mpi);
}

int sinew_get(sinew_window *window, int from, size_t offset, void *data, size_t bytes,
              sinew_request **request)
{
    CALL(Get, Rget, BYTES(data, bytes), from, BYTES((MPI_Aint)offset, bytes), window->mpi);
    return request ? SINEW_OK : MPI_Win_flush_local(from, window->mpi);
}

int sinew_atomic(sinew_window *window, int rank, size_t offset, sinew_type type, sinew_op op,
                 const void *operand, void *previous, sinew_request **request)
{
    MPI_Datatype word = type_of(type);
    if (request) *request = NULL;
    if (!previous)
        return MPI_Accumulate(operand, 1, word, rank, (MPI_Aint)offset, 1, word, op_of(op),
                              window->mpi);
    MPI_Fetch_and_op(operand, previous, word, rank, (MPI_Aint)offset, op_of(op), window->mpi);
    return MPI_Win_flush_local(rank, window->mpi);
}

int sinew_compare_swap(sinew_window *window, int rank, size_t offset, sinew_type type,
                       const void *expected, const void *desired, void *previous,
                       sinew_request **request)
{
    if (request) *request = NULL;
    MPI_Compare_and_swap(desired, expected, previous, type_of(type), rank, (MPI_Aint)offset,
                         window->mpi);
    return MPI_Win_flush_local(rank, window->mpi);
}
