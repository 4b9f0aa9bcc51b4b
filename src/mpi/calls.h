/* The MPI calls that the bridge stands in for, as CALL(name, form, (parameters), (arguments)).
 * `form` is empty, or _c for MPI-4's large counts: one rank may use either with another's other. */
#pragma once

// clang-format off
#define IN_BOTH_FORMS(LIST, CALL) LIST(CALL, , int, int) LIST(CALL, _c, MPI_Count, MPI_Aint)

#define MOVING_CALLS_IN(CALL, form, Count, Offset) \
    CALL(Alltoallv, form, \
         (const void *send, const Count *send_counts, const Offset *send_at, \
          MPI_Datatype send_type, void *recv, const Count *recv_counts, const Offset *recv_at, \
          MPI_Datatype recv_type, MPI_Comm comm), \
         (send, send_counts, send_at, send_type, recv, recv_counts, recv_at, recv_type, comm)) \
    CALL(Alltoallw, form, \
         (const void *send, const Count *send_counts, const Offset *send_at, \
          const MPI_Datatype *send_types, void *recv, const Count *recv_counts, \
          const Offset *recv_at, const MPI_Datatype *recv_types, MPI_Comm comm), \
         (send, send_counts, send_at, send_types, recv, recv_counts, recv_at, recv_types, comm)) \
    CALL(Alltoall, form, \
         (const void *send, Count send_count, MPI_Datatype send_type, void *recv, \
          Count recv_count, MPI_Datatype recv_type, MPI_Comm comm), \
         (send, send_count, send_type, recv, recv_count, recv_type, comm)) \
    CALL(Bcast, form, \
         (void *data, Count count, MPI_Datatype type, int root, MPI_Comm comm), \
         (data, count, type, root, comm)) \
    CALL(Allgather, form, \
         (const void *send, Count send_count, MPI_Datatype send_type, void *recv, \
          Count recv_count, MPI_Datatype recv_type, MPI_Comm comm), \
         (send, send_count, send_type, recv, recv_count, recv_type, comm)) \
    CALL(Allgatherv, form, \
         (const void *send, Count send_count, MPI_Datatype send_type, void *recv, \
          const Count *recv_counts, const Offset *recv_at, MPI_Datatype recv_type, MPI_Comm comm), \
         (send, send_count, send_type, recv, recv_counts, recv_at, recv_type, comm)) \
    CALL(Gather, form, \
         (const void *send, Count send_count, MPI_Datatype send_type, void *recv, \
          Count recv_count, MPI_Datatype recv_type, int root, MPI_Comm comm), \
         (send, send_count, send_type, recv, recv_count, recv_type, root, comm)) \
    CALL(Gatherv, form, \
         (const void *send, Count send_count, MPI_Datatype send_type, void *recv, \
          const Count *recv_counts, const Offset *recv_at, MPI_Datatype recv_type, int root, \
          MPI_Comm comm), \
         (send, send_count, send_type, recv, recv_counts, recv_at, recv_type, root, comm)) \
    CALL(Scatter, form, \
         (const void *send, Count send_count, MPI_Datatype send_type, void *recv, \
          Count recv_count, MPI_Datatype recv_type, int root, MPI_Comm comm), \
         (send, send_count, send_type, recv, recv_count, recv_type, root, comm)) \
    CALL(Scatterv, form, \
         (const void *send, const Count *send_counts, const Offset *send_at, \
          MPI_Datatype send_type, void *recv, Count recv_count, MPI_Datatype recv_type, int root, \
          MPI_Comm comm), \
         (send, send_counts, send_at, send_type, recv, recv_count, recv_type, root, comm))

#define REDUCTION(CALL, name, form, Count) \
    CALL(name, form, \
         (const void *send, void *recv, Count count, MPI_Datatype type, MPI_Op op, MPI_Comm comm), \
         (send, recv, count, type, op, comm))

#define REDUCING_CALLS_IN(CALL, form, Count, Offset) \
    REDUCTION(CALL, Allreduce, form, Count) \
    CALL(Reduce, form, \
         (const void *send, void *recv, Count count, MPI_Datatype type, MPI_Op op, int root, \
          MPI_Comm comm), \
         (send, recv, count, type, op, root, comm)) \
    REDUCTION(CALL, Reduce_scatter, form, const Count *) \
    REDUCTION(CALL, Reduce_scatter_block, form, Count) \
    REDUCTION(CALL, Scan, form, Count) \
    REDUCTION(CALL, Exscan, form, Count)

#define BARRIER_CALL(CALL) CALL(Barrier, , (MPI_Comm comm), (comm))

#define SESSION_CALLS(CALL) \
    CALL(Init, , (int *argc, char ***argv), (argc, argv)) \
    CALL(Init_thread, , (int *argc, char ***argv, int required, int *provided), \
         (argc, argv, required, provided)) \
    CALL(Comm_free, , (MPI_Comm *comm), (comm)) \
    CALL(Comm_disconnect, , (MPI_Comm *comm), (comm))

/* Each collective once. */
#define COLLECTIVES(CALL) \
    MOVING_CALLS_IN(CALL, , int, int) REDUCING_CALLS_IN(CALL, , int, int) BARRIER_CALL(CALL)

#define ALL_CALLS(CALL) \
    IN_BOTH_FORMS(MOVING_CALLS_IN, CALL) IN_BOTH_FORMS(REDUCING_CALLS_IN, CALL) \
    BARRIER_CALL(CALL) SESSION_CALLS(CALL)
// clang-format on
