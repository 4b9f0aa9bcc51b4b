/* What lies in shared memory. Each process owns one segment, which its peers map whole. */
#pragma once

#include "transport/transport.h"
#include "util/compiler.h"

#include <stdatomic.h>

/* Processors fetch lines in pairs, so words that different cores write lie this far apart. */
#define APART _Alignas(2 * CACHE_LINE)

enum { RING_CELLS = 128, CELL_INLINE = 32 };

/* At the start of a segment. */
struct door {
    APART atomic_uint summoned;    /* a ring that the owner does not watch has a packet */
    atomic_uint has_sleeping_peer; /* spares writer_wake_all() a look at every peer's door */
    atomic_uint has_dozing_peer;   /* likewise for dozers, and never cleared */
    APART atomic_uint asleep;      /* the ways in which the owner wants to be woken */
};

enum { BY_SOCKET = 1, BY_FUTEX = 2 };

/* The most that one packet carries. A longer payload goes in pieces, so that the reader copies out
 * while the writer copies in. */
#define PIECE (16 * KIB)

/* What holds a payload that is too large for its cell, and in whose segment that lies. */
enum vessel { VESSEL_SPOOL, VESSEL_WRITERS_SHUTTLE, VESSEL_READERS_SHUTTLE };

/* One packet. The reader polls the stamp, so a small packet costs a single cache miss. */
struct cell {
    _Alignas(CACHE_LINE) atomic_uint stamp; /* the packet's number, from 1; stored last */
    uint32_t bytes;
    struct header header;
    union {
        char payload[CELL_INLINE];
        struct {
            uint32_t vessel;
            uint32_t
                position;    /* in a spool: where it ends in the writer's count, for the receipt */
            uint64_t offset; /* in the segment */
        };
    };
};

/* The packets for one peer, in the writer's segment. */
struct ring {
    APART atomic_uint unwatched; /* the reader has stopped polling, and must be summoned */
    APART atomic_uint cells_read;
    atomic_uint position_read;
    APART struct cell cells[RING_CELLS];
};

_Static_assert(sizeof(struct cell) == CACHE_LINE, "a cell is one cache line");
