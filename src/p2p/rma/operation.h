/* One-sided operations that loads and stores cannot do, from their posting to their end. */
#pragma once

#include "p2p/rma/state.h"

/* Exposed memory, as an origin knows it. */
struct target {
    _Atomic(char *) mapped; /* NULL unless loads and stores reach it; see eviction.h */
    size_t bytes;
    uint8_t misalignment; /* of its start, from a multiple of 8 */
    bool has_key;
    bool is_vacated; /* by this rank */
    bool is_tenant;  /* it has yet to vacate this rank's memory */
    peer_id peer;
    uint64_t serial;
    struct view *view; /* these two: what maps it, if anything */
    struct iovec pages;
    struct region_key key;
};

/* The pieces of a put or a get: an array of them, or else `first` repeated at strides. */
struct pattern {
    const sinew_piece *pieces;
    size_t count;
    sinew_piece first;
    size_t local_stride;
    size_t remote_stride;
};

static inline struct pattern pattern_of(const void *data, size_t offset, size_t bytes)
{
    return (struct pattern){.count = 1, .first = {(void *)data, offset, bytes}};
}

static inline sinew_piece pattern_piece(const struct pattern *pattern, size_t index)
{
    if (pattern->pieces) return pattern->pieces[index];
    return (sinew_piece){(char *)pattern->first.data + index * pattern->local_stride,
                         pattern->first.offset + index * pattern->remote_stride,
                         pattern->first.bytes};
}

static inline size_t pattern_bytes(const struct pattern *pattern)
{
    size_t bytes = 0;
    for (size_t i = 0; i < pattern->count; i++) bytes += pattern_piece(pattern, i).bytes;
    return bytes;
}

enum verb { VERB_PUT, VERB_GET, VERB_ATOMIC, VERB_FLUSH };

/* What the user asked for. */
struct order {
    enum verb verb;
    struct pattern pattern; /* an atomic's is its word, with the place for the old value */
    struct change change;
    bool by_nic;       /* for an atomic */
    bool is_confirmed; /* a put that completes only once it is visible */
    bool notifies;
    sinew_comm *comm; /* these three for the notification */
    int rank;
    uint64_t tag;
    size_t *tally; /* unless NULL, counts the operation while it lasts */
};

struct operation {
    sinew_request request;
    struct list link;
    struct remote *remote;
    struct order order;
    uint64_t serial;
    bool has_key;
    struct region_key key;
    bool owns_pieces;
    unsigned holds; /* the queue, flights and the notification each hold it unfinished */

    size_t index;      /* of the piece to issue next, */
    size_t issued;     /* and how much of that has gone */
    unsigned to_flush; /* a bit for each path */
    struct pin *pin;   /* of the next transfer, kept while the adapter has no room */
    union word guess;  /* of a compare-swap loop, at the word's value */
};

/* Something issued whose end is awaited. */
struct flight {
    struct completion completion;
    struct remote *remote;
    struct operation *operation; /* NULL if only a flush waits for it */
    char *local;                 /* where what comes back goes, */
    size_t bytes;                /* and how much is to come */
    enum path path;
    uint64_t flushes; /* its end makes this many of the path's writes visible */
    struct pin *pin;
    char *slot;
    union word old;
    uint64_t handle;
};

void operations_open(struct rma *rma);

/* These two need the lock, and end as request_hand_over() does. */
int operation_start(struct context *context, const struct target *target, const struct order *order,
                    sinew_request **request);
int operation_flush_all(sinew_comm *comm, sinew_request **request);

/* Adds to the statistics, as operation_start() does by itself. Needs the lock. */
COLD void operation_count(struct context *context, peer_id id, enum verb verb, size_t bytes);

/* Has an operation that is out of the queue issue again, ahead of the others. */
void operation_resume(struct operation *operation);

/* NULL when memory is out. */
struct flight *flight_create(struct remote *remote, struct operation *operation, enum path path);

/* With TRANSPORT_RETRY, for one that was never issued. */
void flight_end(struct flight *flight, int result);
