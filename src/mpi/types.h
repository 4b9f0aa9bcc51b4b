/* What MPI's datatypes are, in Sinew's terms. */
#pragma once

#include "mpi/comms.h"

/* The operations that MPI allows on a type, of those that Sinew has. */
enum { SUMS = 1, PRODUCTS = 2, EXTREMES = 4, BITS = 8, TRUTHS = 16, LOCATIONS = 32 };

/* A predefined type without padding. */
struct basic_type {
    MPI_Datatype handle;
    uint8_t size; /* 0 in a vacant slot */
    uint8_t operations;
    uint8_t element; /* a sinew_type */
    uint8_t elements;
};

/* Open addressing, and constant once the session has started. */
extern struct basic_type basic_types[HANDLE_SLOTS] __attribute__((visibility("hidden")));

/* For any other type, a vacant slot. */
static inline struct basic_type *basic_type_of(MPI_Datatype type)
{
    struct basic_type *basic = &basic_types[slot_of((uintptr_t)type)];
    while (unlikely(basic->handle != type) && basic->size)
        basic = &basic_types[(basic - basic_types + 1) % HANDLE_SLOTS];
    return basic;
}

struct shape {
    MPI_Count size;
    MPI_Count extent;
    MPI_Count start; /* of an element's data, from its address */
    bool is_run;     /* an element's data has no gap, and lies in the order of its type map */
};

/* These return MPI codes. */
int types_open(void);
int shape_of(MPI_Datatype type, struct shape *shape);
void types_close(void);

/* Whether `count` elements lie in memory just as they would be packed. */
static inline bool shape_is_packed(const struct shape *shape, MPI_Count count)
{
    return shape->is_run && (count <= 1 || shape->extent == shape->size);
}
