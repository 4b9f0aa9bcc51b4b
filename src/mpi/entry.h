/* What makes a module's entry for a collective out of its take_NAME(own, wide, arguments...). That
 * returns an MPI code, or PASS to leave the call to MPI, which all ranks must do alike. `wide` says
 * that arrays hold MPI_Count and MPI_Aint instead of int. */
#pragma once

#include "mpi/comms.h"
#include "mpi/report.h"

enum { PASS = -1 };

#define UNUSED __attribute__((unused))
#define SPREAD(...) __VA_ARGS__

/* The large-count forms are weak: the library may be older than the header, or the header lack
 * them. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define ENTRY(name, form, parameters, arguments)                                                   \
    extern int library_##name##form parameters __asm__("PMPI_" #name #form) __attribute__((weak)); \
    EXPORTED int sinew_bridge_##name##form parameters;                                             \
    int sinew_bridge_##name##form parameters                                                       \
    {                                                                                              \
        struct comm *own = comm_find(comm);                                                        \
        int code = likely(own) ? take_##name(own, sizeof #form > 1, SPREAD arguments) : PASS;      \
        report_count(CALL_##name, code != PASS);                                                   \
        if (likely(code == MPI_SUCCESS)) return code;                                              \
        if (code != PASS) return code_raise(comm, code);                                           \
        return library_##name##form ? library_##name##form arguments                               \
                                    : code_raise(comm, MPI_ERR_UNSUPPORTED_OPERATION);             \
    }
// NOLINTEND(bugprone-macro-parentheses)
