/* Every collective but the all-to-all, as a list of stages.
 *
 * A call is a collective's checked arguments, and a run is one execution of a call: on the stack,
 * in a request, or of a plan. A stage starts one movement of data, inside the host or within a
 * team, and the next begins when that has ended. A run that fails stops at once: see dispute.h. */
#pragma once

#include "coll/blocks.h"
#include "coll/host/fold.h"
#include "coll/host/pipeline.h"
#include "coll/host/scan.h"
#include "coll/host/trade.h"
#include "coll/messages.h"
#include "coll/reduce/across.h"
#include "coll/reduction.h"
#include "coll/team/butterfly.h"
#include "coll/team/prefix.h"
#include "coll/team/ring.h"
#include "coll/team/tree.h"

typedef void stage(struct run *run);
typedef bool movement(struct run *run); /* true when it has ended */

struct call {
    sinew_comm *comm;
    uint64_t signature;
    stage *const *stages; /* ends with NULL */
    const char *send;     /* never SINEW_IN_PLACE */
    char *recv;
    size_t bytes; /* of this rank's own data */
    int root;
    struct blocks blocks; /* by rank, where the collective has them */
    size_t *arrays;       /* the blocks', from malloc(); or NULL */
    size_t count;
    struct reduction reduction;
};

struct run {
    struct collective collective;
    struct call call;
    unsigned *runs; /* NULL, or a plan's count of those unfinished */

    stage *const *next;        /* NULL before the first step */
    movement *move;            /* or NULL */
    struct bulletin *bulletin; /* NULL if the host's ranks use messages */
    struct flight flight;
    bool is_called_off;

    /* What stages leave for later ones. */
    char *partial;
    char *prefix;
    struct blocks ordered;
    struct across across;

    /* A movement inside the host may go on beside one in messages. */
    union {
        struct trade trade;
        struct fold fold;
        struct pipeline pipeline;
        struct scan scan;
    };
    union {
        struct tree tree;
        struct butterfly butterfly;
        struct ring ring;
        struct prefix team_scan;
    };
    size_t arrived;       /* the bytes that a tree or a ring has brought so far */
    struct iovec operand; /* room that butterflies share */

    size_t small_used;
    _Alignas(max_align_t) char small[512];
};

/* ---- Describing a call. None of these needs the lock ------------------------------------------
 */

static inline int call_init(struct call *call, sinew_comm *comm, enum collective_kind kind,
                            stage *const *stages)
{
    call->comm = comm;
    call->signature = kind;
    call->stages = stages;
    call->arrays = NULL;
    call->reduction.element_bytes = 1;
    return likely(comm) ? SINEW_OK : fail_no_comm();
}

static inline int call_set_root(struct call *call, int root)
{
    call->root = root;
    call->signature ^= signature_of_root(root);
    return comm_has_rank(call->comm, root) ? SINEW_OK : fail_rank(call->comm, "the root", root);
}

COLD int call_explain_buffer(const char *role, const void *data, size_t bytes);

/* `role` is "send" or the like. */
static inline int call_check_buffer(const char *role, const void *data, size_t bytes)
{
    bool is_bad = (!data && bytes) || data == SINEW_IN_PLACE || bytes > BULLETIN_BYTES_MAX;
    return unlikely(is_bad) ? call_explain_buffer(role, data, bytes) : SINEW_OK;
}

/* SIZE_MAX on an overflow. */
static inline size_t call_product(size_t a, size_t b)
{
    size_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

/* Sets the reduction, its count and bytes, and the input, which in place is `recv`. */
int call_set_reduction(struct call *call, const void *send, void *recv, size_t count,
                       sinew_type type, sinew_op op);

/* Sets the blocks: equal and packed, or with a copy of their arrays. */
int call_set_equal_blocks(struct call *call, const char *role, const void *data, size_t bytes_each);
int call_set_blocks(struct call *call, const char *role, const void *data, const size_t *bytes,
                    const size_t *offsets);

/* Sets `send` and `bytes` to this rank's own block. If the rank `has_blocks`, it may be in place.
 */
int call_set_own_block(struct call *call, const char *role, const void *data, size_t bytes,
                       bool has_blocks);

/* For blocks whose sizes all ranks give. */
void call_sign_blocks(struct call *call);

/* These take over a call that was described with `result`, and end the public call. */
int run_post(struct run *run, int result, sinew_request **request);
int call_plan(struct call *call, int result, sinew_plan **plan);

/* ---- For stages and movements ---------------------------------------------------------------- */

static inline const struct placement *run_placement(const struct run *run)
{
    return &run->call.comm->collectives->placement;
}

static inline const struct model *run_model(const struct run *run)
{
    return &run->call.comm->collectives->model;
}

static inline bool run_is(const struct run *run, enum collective_kind kind)
{
    return signature_kind(run->call.signature) == kind;
}

static inline size_t run_bytes_of(const struct run *run, size_t elements)
{
    return elements * run->call.reduction.element_bytes;
}

/* An empty buffer may be NULL. */
static inline char *run_element_at(const struct run *run, const char *data, size_t element)
{
    return element ? (char *)data + run_bytes_of(run, element) : (char *)data;
}

/* The elements of one of a reduction's blocks. */
static inline struct window run_window_of_block(const struct run *run, const struct blocks *blocks,
                                                int index)
{
    size_t element = run->call.reduction.element_bytes;
    return (struct window){blocks_offset(blocks, index) / element,
                           blocks_bytes(blocks, index) / element};
}

/* Lasts as long as the run. NULL if the run has failed for lack of it. */
void *run_allocate(struct run *run, size_t bytes);

/* Whether all its messages are through, and sound. It also serves as a movement. */
bool run_has_landed(struct run *run);

static inline void run_send(struct run *run, int to, const void *data, size_t bytes)
{
    flight_send(&run->flight, CHANNEL_DATA, to, data, bytes);
}

static inline void run_receive(struct run *run, int from, void *data, size_t bytes)
{
    flight_receive(&run->flight, CHANNEL_DATA, from, data, bytes);
}

/* Does nothing where the data is in its place already. */
static inline void run_copy(void *to, const void *from, size_t bytes)
{
    if (to != from && from) copy_bytes(to, from, bytes);
}
