/* Copies among the ranks of a host, through the bulletin or else in messages. All the host's ranks
 * make the same call. A root is a place, and `index` has each place's block, or is NULL if the
 * blocks go by place. */
#pragma once

#include "coll/blocks.h"
#include "coll/host/bulletin.h"

struct run;

/* Each rank posts a stream of bytes, or none, and takes its extracts from those of others. */
struct trade {
    struct buffer stream;
    char *keep; /* NULL, or where this rank wants a copy of its stream, posted or not */
    int reader; /* a place, or EVERYONE */
    uint32_t posted;
    uint32_t posts;
    uint32_t step; /* that is being read */
    uint32_t end;
    int taken; /* in that step */
    int extracts;

    /* For a relay. */
    bool (*feed)(struct run *run); /* NULL, or the movement that is still bringing the stream */
    size_t origin;                 /* where in the stream that begins, to wrap round at its end */
    uint32_t turn;                 /* the piece of the first step; 0 if the steps go in order */
};

void host_broadcast(struct run *run, int root, void *data, size_t bytes);

/* The same, but the root passes the data on as it comes: its stage has just begun the movement
 * that brings it, from `origin` on and round the end. Needs a bulletin. */
void host_relay(struct run *run, int root, void *data, size_t bytes, size_t origin);

/* Only the root needs the blocks. */
void host_gather(struct run *run, int root, struct iovec own, const struct blocks *blocks,
                 const int *index);

/* If the blocks may differ in size, host_announce() is the stage before, and else `sizes_differ`
 * is false. The root's own block is left to the caller. */
void host_announce(struct run *run, int root, const struct blocks *blocks, const int *index);
void host_scatter(struct run *run, int root, struct iovec own, const struct blocks *blocks,
                  const int *index, bool sizes_differ);

/* For a host that has all the ranks, and a bulletin. */
void host_allgather(struct run *run, const void *own, const struct blocks *blocks);
