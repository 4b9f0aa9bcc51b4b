/* A plain MPI program that is run with the bridge. MPI's own PMPI_ calls are its oracle. */
#pragma once

#include "mpi/calls.h"
#include "util/compiler.h"

#include <mpi.h>
#include <stdbool.h>

extern int rank, ranks;

#define EXPECT(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
_Noreturn void give_up(const char *file, int line, const char *what);

/* What is being tried, for give_up(). */
extern char circumstances[200];

/* Makes a call, and notes what the bridge's report should say of it. */
#define NUMBER_CALL(name, ...) CALL_##name,
enum call { COLLECTIVES(NUMBER_CALL) CALLS };
extern _Atomic long expected_counts[CALLS][2];
#define BRIDGED(taken, name, ...)                                                                  \
    ((void)expected_counts[CALL_##name][taken]++, MPI_##name(__VA_ARGS__))
#define TAKEN(name, ...) EXPECT(BRIDGED(true, name, __VA_ARGS__) == MPI_SUCCESS)
#define PASSED(name, ...) EXPECT(BRIDGED(false, name, __VA_ARGS__) == MPI_SUCCESS)

/* A number below `limit` that depends on nothing else. */
int draw(int limit, int a, int b, int c);

void check_moving(MPI_Comm comm, int first_round, int rounds);
void check_reducing(MPI_Comm comm);
