/* The collectives that only move data. Their types may differ between ranks, so no rank can decline
 * one: all are taken. */
#include "mpi/entry.h"
#include "mpi/views.h"

/* Makes the call if both views are good, and closes them. */
#define WITH_VIEWS(out, in, call)                                                                  \
    view_close(&(in), view_close(&(out), (out).code  ? (out).code                                  \
                                         : (in).code ? (in).code                                   \
                                                     : code_of(call)))

static const struct view in_place = {.data = (char *)SINEW_IN_PLACE};
static const struct view no_view = {0};

/* A buffer that may be MPI_IN_PLACE, in which case its count and type mean nothing. */
static ALWAYS_INLINE struct view view_or_in_place(const void *buffer, MPI_Count count,
                                                  MPI_Datatype type, int blocks, enum use use)
{
    return buffer == MPI_IN_PLACE ? in_place : view_of(buffer, count, type, blocks, use);
}

static ALWAYS_INLINE enum use use_of_recv(const void *send)
{
    return send == MPI_IN_PLACE ? READ | WRITTEN : WRITTEN;
}

/* Sinew takes one size where MPI takes two, so it would not see this mistake. */
static ALWAYS_INLINE void require_bytes(struct view *view, const struct view *other, size_t bytes)
{
    if (unlikely(view->bytes != bytes) && view->data != SINEW_IN_PLACE && !view->code &&
        !other->code)
        view->code = MPI_ERR_TRUNCATE;
}

static ALWAYS_INLINE bool is_rank(const struct comm *own, int rank)
{
    return (unsigned)rank < (unsigned)own->size;
}

static ALWAYS_INLINE int exchange(struct comm *own, const struct view *out, const struct view *in)
{
    size_t size = own->size;
    const size_t *received = own->arrays;
    const size_t *sent = out->data == SINEW_IN_PLACE ? received : received + 2 * size;
    return WITH_VIEWS(*out, *in,
                      sinew_alltoallv(own->sinew, out->data, sent, sent + size, in->data, received,
                                      received + size, NULL));
}

static ALWAYS_INLINE int take_Alltoallv(struct comm *own, bool wide, const void *send,
                                        const void *send_counts, const void *send_at,
                                        MPI_Datatype send_type, void *recv, const void *recv_counts,
                                        const void *recv_at, MPI_Datatype recv_type,
                                        UNUSED MPI_Comm comm)
{
    struct view out = send == MPI_IN_PLACE
                          ? in_place
                          : view_by_rank(own, send, send_counts, send_at, send_type, wide,
                                         own->arrays + 2L * own->size, READ);
    struct view in = view_by_rank(own, recv, recv_counts, recv_at, recv_type, wide, own->arrays,
                                  use_of_recv(send));
    return exchange(own, &out, &in);
}

static struct view view_by_type(const struct comm *own, struct layout layout, size_t *arrays,
                                enum use use)
{
    if (!layout.counts || !layout.offsets || !layout.types)
        return (struct view){.code = MPI_ERR_ARG};
    return view_of_layout(&layout, own->size, arrays, use);
}

static int take_Alltoallw(struct comm *own, bool wide, const void *send, const void *send_counts,
                          const void *send_at, const MPI_Datatype *send_types, void *recv,
                          const void *recv_counts, const void *recv_at,
                          const MPI_Datatype *recv_types, UNUSED MPI_Comm comm)
{
    struct layout sent = {send, 0, MPI_DATATYPE_NULL, send_counts, send_at, send_types, wide};
    struct layout received = {recv, 0, MPI_DATATYPE_NULL, recv_counts, recv_at, recv_types, wide};
    struct view out = send == MPI_IN_PLACE
                          ? in_place
                          : view_by_type(own, sent, own->arrays + 2L * own->size, READ);
    struct view in = view_by_type(own, received, own->arrays, use_of_recv(send));
    return exchange(own, &out, &in);
}

static ALWAYS_INLINE int take_Alltoall(struct comm *own, UNUSED bool wide, const void *send,
                                       MPI_Count send_count, MPI_Datatype send_type, void *recv,
                                       MPI_Count recv_count, MPI_Datatype recv_type,
                                       UNUSED MPI_Comm comm)
{
    struct view out = view_or_in_place(send, send_count, send_type, own->size, READ);
    struct view in = view_of(recv, recv_count, recv_type, own->size, use_of_recv(send));
    require_bytes(&out, &in, in.bytes);
    return WITH_VIEWS(out, in, sinew_alltoall(own->sinew, out.data, in.data, in.bytes, NULL));
}

static ALWAYS_INLINE int take_Bcast(struct comm *own, UNUSED bool wide, void *data, MPI_Count count,
                                    MPI_Datatype type, int root, UNUSED MPI_Comm comm)
{
    if (unlikely(!is_rank(own, root))) return MPI_ERR_ROOT;
    struct view view = view_of(data, count, type, 1, own->rank == root ? READ : WRITTEN);
    return WITH_VIEWS(no_view, view, sinew_bcast(own->sinew, view.data, view.bytes, root, NULL));
}

static ALWAYS_INLINE int take_Allgather(struct comm *own, UNUSED bool wide, const void *send,
                                        MPI_Count send_count, MPI_Datatype send_type, void *recv,
                                        MPI_Count recv_count, MPI_Datatype recv_type,
                                        UNUSED MPI_Comm comm)
{
    struct view out = view_or_in_place(send, send_count, send_type, 1, READ);
    struct view in = view_of(recv, recv_count, recv_type, own->size, use_of_recv(send));
    require_bytes(&out, &in, in.bytes);
    return WITH_VIEWS(out, in, sinew_allgather(own->sinew, out.data, in.data, in.bytes, NULL));
}

static ALWAYS_INLINE int take_Allgatherv(struct comm *own, bool wide, const void *send,
                                         MPI_Count send_count, MPI_Datatype send_type, void *recv,
                                         const void *recv_counts, const void *recv_at,
                                         MPI_Datatype recv_type, UNUSED MPI_Comm comm)
{
    size_t *sizes = own->arrays;
    struct view out = view_or_in_place(send, send_count, send_type, 1, READ);
    struct view in =
        view_by_rank(own, recv, recv_counts, recv_at, recv_type, wide, sizes, use_of_recv(send));
    if (!in.code) require_bytes(&out, &in, sizes[own->rank]);
    return WITH_VIEWS(
        out, in, sinew_allgatherv(own->sinew, out.data, in.data, sizes, sizes + own->size, NULL));
}

static ALWAYS_INLINE int take_Gather(struct comm *own, UNUSED bool wide, const void *send,
                                     MPI_Count send_count, MPI_Datatype send_type, void *recv,
                                     MPI_Count recv_count, MPI_Datatype recv_type, int root,
                                     UNUSED MPI_Comm comm)
{
    if (unlikely(!is_rank(own, root))) return MPI_ERR_ROOT;
    struct view out = view_or_in_place(send, send_count, send_type, 1, READ);
    struct view in = own->rank == root
                         ? view_of(recv, recv_count, recv_type, own->size, use_of_recv(send))
                         : (struct view){.bytes = out.bytes};
    require_bytes(&out, &in, in.bytes);
    return WITH_VIEWS(out, in, sinew_gather(own->sinew, out.data, in.data, in.bytes, root, NULL));
}

static ALWAYS_INLINE int take_Gatherv(struct comm *own, bool wide, const void *send,
                                      MPI_Count send_count, MPI_Datatype send_type, void *recv,
                                      const void *recv_counts, const void *recv_at,
                                      MPI_Datatype recv_type, int root, UNUSED MPI_Comm comm)
{
    if (unlikely(!is_rank(own, root))) return MPI_ERR_ROOT;
    size_t *sizes = own->arrays;
    struct view out = view_or_in_place(send, send_count, send_type, 1, READ);
    struct view in = own->rank == root ? view_by_rank(own, recv, recv_counts, recv_at, recv_type,
                                                      wide, sizes, use_of_recv(send))
                                       : no_view;
    return WITH_VIEWS(out, in,
                      sinew_gatherv(own->sinew, out.data, out.bytes, in.data, sizes,
                                    sizes + own->size, root, NULL));
}

static ALWAYS_INLINE int take_Scatter(struct comm *own, UNUSED bool wide, const void *send,
                                      MPI_Count send_count, MPI_Datatype send_type, void *recv,
                                      MPI_Count recv_count, MPI_Datatype recv_type, int root,
                                      UNUSED MPI_Comm comm)
{
    if (unlikely(!is_rank(own, root))) return MPI_ERR_ROOT;
    struct view in = view_or_in_place(recv, recv_count, recv_type, 1, WRITTEN);
    struct view out = own->rank == root ? view_of(send, send_count, send_type, own->size, READ)
                                        : (struct view){.bytes = in.bytes};
    require_bytes(&in, &out, out.bytes);
    return WITH_VIEWS(out, in, sinew_scatter(own->sinew, out.data, in.data, out.bytes, root, NULL));
}

static ALWAYS_INLINE int take_Scatterv(struct comm *own, bool wide, const void *send,
                                       const void *send_counts, const void *send_at,
                                       MPI_Datatype send_type, void *recv, MPI_Count recv_count,
                                       MPI_Datatype recv_type, int root, UNUSED MPI_Comm comm)
{
    if (unlikely(!is_rank(own, root))) return MPI_ERR_ROOT;
    size_t *sizes = own->arrays;
    struct view in = view_or_in_place(recv, recv_count, recv_type, 1, WRITTEN);
    struct view out = own->rank == root ? view_by_rank(own, send, send_counts, send_at, send_type,
                                                       wide, sizes, READ)
                                        : no_view;
    return WITH_VIEWS(out, in,
                      sinew_scatterv(own->sinew, out.data, sizes, sizes + own->size, in.data,
                                     in.bytes, root, NULL));
}

static ALWAYS_INLINE int take_Barrier(struct comm *own, UNUSED bool wide, UNUSED MPI_Comm comm)
{
    return code_of(sinew_barrier(own->sinew, NULL));
}

IN_BOTH_FORMS(MOVING_CALLS_IN, ENTRY)
BARRIER_CALL(ENTRY)
