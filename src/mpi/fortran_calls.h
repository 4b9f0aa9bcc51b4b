/* The same calls in Fortran, as CALL(name, C's name, kinds of the arguments...). Each argument
 * comes by reference, and is followed by one for the code. */
#pragma once

// clang-format off
/* Those whose arguments can be converted one by one. */
#define PLAIN_FORTRAN_CALLS(CALL) \
    CALL(alltoallv, Alltoallv, BUFFER, ARRAY, ARRAY, TYPE, BUFFER, ARRAY, ARRAY, TYPE, COMM) \
    CALL(alltoall, Alltoall, BUFFER, INT, TYPE, BUFFER, INT, TYPE, COMM) \
    CALL(bcast, Bcast, BUFFER, INT, TYPE, INT, COMM) \
    CALL(allgather, Allgather, BUFFER, INT, TYPE, BUFFER, INT, TYPE, COMM) \
    CALL(allgatherv, Allgatherv, BUFFER, INT, TYPE, BUFFER, ARRAY, ARRAY, TYPE, COMM) \
    CALL(gather, Gather, BUFFER, INT, TYPE, BUFFER, INT, TYPE, INT, COMM) \
    CALL(gatherv, Gatherv, BUFFER, INT, TYPE, BUFFER, ARRAY, ARRAY, TYPE, INT, COMM) \
    CALL(scatter, Scatter, BUFFER, INT, TYPE, BUFFER, INT, TYPE, INT, COMM) \
    CALL(scatterv, Scatterv, BUFFER, ARRAY, ARRAY, TYPE, BUFFER, INT, TYPE, INT, COMM) \
    CALL(allreduce, Allreduce, BUFFER, BUFFER, INT, TYPE, OP, COMM) \
    CALL(reduce, Reduce, BUFFER, BUFFER, INT, TYPE, OP, INT, COMM) \
    CALL(reduce_scatter, Reduce_scatter, BUFFER, BUFFER, ARRAY, TYPE, OP, COMM) \
    CALL(reduce_scatter_block, Reduce_scatter_block, BUFFER, BUFFER, INT, TYPE, OP, COMM) \
    CALL(scan, Scan, BUFFER, BUFFER, INT, TYPE, OP, COMM) \
    CALL(exscan, Exscan, BUFFER, BUFFER, INT, TYPE, OP, COMM) \
    CALL(barrier, Barrier, COMM)

#define FORTRAN_CALLS(CALL) \
    PLAIN_FORTRAN_CALLS(CALL) \
    CALL(alltoallw, Alltoallw, BUFFER, ARRAY, ARRAY, ARRAY, BUFFER, ARRAY, ARRAY, ARRAY, COMM) \
    CALL(init, Init) \
    CALL(init_thread, Init_thread, INT, ARRAY) \
    CALL(comm_free, Comm_free, ARRAY) \
    CALL(comm_disconnect, Comm_disconnect, ARRAY)

/* EACH(F, kinds...) is F(kind, a name) for each of up to nine kinds. */
#define EACH(F, ...) \
    TENTH(__VA_ARGS__ __VA_OPT__(,) EACH9, EACH8, EACH7, EACH6, EACH5, EACH4, EACH3, EACH2, EACH1, \
          EACH0, )(F, __VA_ARGS__)
#define TENTH(a, b, c, d, e, f, g, h, i, tenth, ...) tenth
#define EACH0(F, ...)
#define EACH1(F, kind) F(kind, a1)
#define EACH2(F, kind, ...) F(kind, a2) EACH1(F, __VA_ARGS__)
#define EACH3(F, kind, ...) F(kind, a3) EACH2(F, __VA_ARGS__)
#define EACH4(F, kind, ...) F(kind, a4) EACH3(F, __VA_ARGS__)
#define EACH5(F, kind, ...) F(kind, a5) EACH4(F, __VA_ARGS__)
#define EACH6(F, kind, ...) F(kind, a6) EACH5(F, __VA_ARGS__)
#define EACH7(F, kind, ...) F(kind, a7) EACH6(F, __VA_ARGS__)
#define EACH8(F, kind, ...) F(kind, a8) EACH7(F, __VA_ARGS__)
#define EACH9(F, kind, ...) F(kind, a9) EACH8(F, __VA_ARGS__)

#define REFERENCE(kind, name) void *(name),
#define FORTRAN_PARAMETERS(...) (EACH(REFERENCE, __VA_ARGS__) int *code)
// clang-format on
