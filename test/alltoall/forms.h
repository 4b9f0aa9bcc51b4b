/* Each form of all-to-all, tried on `world`. algorithms.c runs them under each setting. */
#pragma once

#include "alltoall/matrix.h"

/* Blocks that fit in a cache line, in a packet, and in neither. */
#define SMALL ((size_t)40)
#define MEDIUM ((size_t)3000)
#define LARGE ((size_t)100000)

/* known.c */
void try_each_shape(void);
void try_in_place(void);
void try_uniform(void);
void try_several_in_flight(void);
void try_mismatches(void);

/* inbox.c */
void try_exchanges(void);
void try_exchanges_in_flight(void);
void try_own_storage(void);

/* plans.c */
void try_plans(void);
void try_transposes(void);
