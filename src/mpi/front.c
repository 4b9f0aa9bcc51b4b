/* libsinew-mpi.so. Open MPI and MPICH differ in every handle and constant, so this knows neither:
 * each function finds its place in the right module when first called, and then jumps there. */
#include "mpi/calls.h"
#include "mpi/fortran_calls.h"
#include "mpi/loader.h"
#include "util/compiler.h"

#include <stdbool.h>
#include <stdint.h>

/* A handle is a pointer or an int, and either is passed in one word. */
typedef uintptr_t MPI_Comm, MPI_Datatype, MPI_Op;
typedef intptr_t MPI_Aint;
typedef int64_t MPI_Count;

static void *find_for_c(const char *in_module, const char *in_mpi)
{
    void *function = loader_find_in_module(in_module);
    return function ? function : loader_find_in_mpi(in_mpi);
}

/* MPICH's own bindings come back here, by the names for C. */
static void *find_for_fortran(const char *in_module, const char *in_mpi)
{
    const bool *is_taken = loader_find_in_module("sinew_bridge_takes_fortran");
    return is_taken && *is_taken ? loader_find_in_module(in_module) : loader_find_in_mpi(in_mpi);
}

/* `give` is what comes before a call whose result is the function's own. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FORWARD(Result, give, symbol, parameters, arguments, finding)                              \
    EXPORTED Result symbol parameters;                                                             \
    static Result first_##symbol parameters;                                                       \
    static Result(*_Atomic target_##symbol) parameters = first_##symbol;                           \
    static Result first_##symbol parameters                                                        \
    {                                                                                              \
        target_##symbol = finding;                                                                 \
        give target_##symbol arguments;                                                            \
    }                                                                                              \
    Result symbol parameters                                                                       \
    {                                                                                              \
        give target_##symbol arguments;                                                            \
    }

#define FORWARD_C(name, form, parameters, arguments)                                               \
    FORWARD(int, return, MPI_##name##form, parameters, arguments,                                  \
            find_for_c("sinew_bridge_" #name #form, "PMPI_" #name #form))
ALL_CALLS(FORWARD_C)

#define NAME(kind, name) name,
#define FORWARD_FORTRAN_AS(symbol, name, ...)                                                      \
    FORWARD(void, , symbol, FORTRAN_PARAMETERS(__VA_ARGS__), (EACH(NAME, __VA_ARGS__) code),       \
            find_for_fortran("sinew_fortran_" #name, #symbol))
#define FORWARD_FORTRAN(name, c_name, ...)                                                         \
    FORWARD_FORTRAN_AS(mpi_##name##_, name, __VA_ARGS__)                                           \
    FORWARD_FORTRAN_AS(mpi_##name##_f08_, name, __VA_ARGS__)
FORTRAN_CALLS(FORWARD_FORTRAN)
// NOLINTEND(bugprone-macro-parentheses)
