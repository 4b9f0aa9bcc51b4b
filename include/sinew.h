/* Sinew: moves data between the processes of a job.  SPDX-License-Identifier: BSD-3-Clause
 *
 * Conventions
 * - A call returns SINEW_OK, or the number that it is asked for. It fails with a negative code, and
 *   sinew_last_error() then names the cause.
 * - Calls on an object are named after it, as sinew_queue_add() and sinew_stream_put() are.
 *   Messages, collectives and one-sided operations are named by their verb, and take the
 *   communicator or window first.
 * - Sizes and offsets are in bytes, and timeouts in milliseconds. Reductions count elements.
 * - A buffer of no bytes may be NULL, and freeing NULL does nothing.
 * - With a NULL `request` an operation blocks. Otherwise it returns at once, and `*request` is
 *   NULL if it has already finished or failed.
 * - Buffers and `status` are borrowed until the operation completes. Arrays of sizes, offsets and
 *   iovecs are not needed after the call returns.
 * - The `reserved` fields of a struct that the caller fills must be zero.
 * - A call that fails with SINEW_ERR_ARGUMENT has had no effect.
 * - Any thread may make any call at any time, except during and after sinew_finalize().
 */
#ifndef SINEW_H
#define SINEW_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct sinew_config sinew_config;
typedef struct sinew_comm sinew_comm;
typedef struct sinew_request sinew_request;
typedef struct sinew_queue sinew_queue;
typedef struct sinew_listener sinew_listener;
typedef struct sinew_window sinew_window;
typedef struct sinew_plan sinew_plan;
typedef struct sinew_stream sinew_stream;
typedef struct sinew_flow sinew_flow;

/* ---- Errors ---------------------------------------------------------------------------------- */

enum {
    SINEW_OK = 0,
    SINEW_ERR_ARGUMENT = -1,     /* a bad rank, tag, pointer, type or the like */
    SINEW_ERR_SETTING = -2,      /* a bad setting */
    SINEW_ERR_MEMORY = -3,       /* out of memory */
    SINEW_ERR_SYSTEM = -4,       /* the operating system refused something */
    SINEW_ERR_LAUNCHER = -5,     /* the job could not be joined */
    SINEW_ERR_TRANSPORT = -6,    /* a transport is absent or has failed */
    SINEW_ERR_PEER = -7,         /* a rank that the operation needs has failed or left */
    SINEW_ERR_TIMEOUT = -8,      /* not finished yet; the operation goes on */
    SINEW_ERR_TRUNCATED = -9,    /* a message was larger than its receive buffer */
    SINEW_ERR_MISMATCH = -10,    /* ranks disagree on the arguments of a collective */
    SINEW_ERR_UNSUPPORTED = -11, /* not available in this build or on this machine */
    SINEW_ERR_ACCESS = -12,      /* a grant does not allow this, or has been revoked */
    SINEW_ERR_CANCELLED = -13,   /* the operation was cancelled, and had no effect */
    SINEW_ERR_ABORTED = -14      /* a rank has aborted the communicator */
};

/* A few words on a code. */
const char *sinew_strerror(int code);

/* This thread's last failure: cause, rank and remedy. Valid until the thread's next call. */
const char *sinew_last_error(void);

/* The version of the loaded library, as "major.minor.patch". */
const char *sinew_version(void);

/* ---- Settings -------------------------------------------------------------------------------- */

/* A config overrides the SINEW_* variables. Names are in lower case, without the prefix. A call
 * that takes a config does not need it after returning. */
int sinew_config_create(sinew_config **config);
int sinew_config_set(sinew_config *config, const char *name, const char *value);
void sinew_config_free(sinew_config *config);

/* Fills `all` with every rank's `bytes`, in rank order, and returns 0. */
typedef int sinew_allgather_function(const void *mine, void *all, size_t bytes, void *user);

/* Joins through the caller's own function instead of a launcher. sinew_init() and sinew_finalize()
 * call it on their own thread, a few times and alike on all ranks. */
int sinew_config_set_allgather(sinew_config *config, int rank, int size,
                               sinew_allgather_function *allgather, void *user);

/* The same through `comm`, whose ranks then get a context with settings of its own, such as a
 * service level or a traffic class. Its sinew_init() and sinew_finalize() are collectives on
 * `comm`. */
int sinew_config_set_comm(sinew_config *config, sinew_comm *comm);

/* Keeps another library moving: a thread whose wait in Sinew drags on calls `idle` again and again
 * instead of sleeping. It runs without Sinew's locks, and must not block. */
int sinew_config_set_idle(sinew_config *config, void (*idle)(void *user), void *user);

typedef struct {
    const char *name;
    const char *value; /* from the config, the environment or the settings file; else the default */
    const char *default_value;
    const char *help;
    uint64_t reserved[4];
} sinew_setting_info;

typedef struct {
    const char *name;
    const char *device;  /* NULL where there is none */
    const char *problem; /* why it cannot be used, or NULL */
    uint64_t reserved[4];
} sinew_transport_info;

/* Call `visit` for each setting, or for each transport and device of this machine. `config` may be
 * NULL, and `info` lasts only for the visit. Both fail on a bad setting. */
int sinew_list_settings(const sinew_config *config,
                        void (*visit)(const sinew_setting_info *info, void *user), void *user);
int sinew_list_transports(const sinew_config *config,
                          void (*visit)(const sinew_transport_info *info, void *user), void *user);

/* ---- The job --------------------------------------------------------------------------------- */

/* Joins the job that the launcher started, or makes a job of one rank. `config` may be NULL. Each
 * call opens an independent context; all ranks open and finalize theirs in the same order. */
int sinew_init(const sinew_config *config, sinew_comm **world);

/* Delivers what was sent, drops what was not received, and frees the context with its requests.
 * It may wait for the other ranks to finalize. */
int sinew_finalize(sinew_comm *world);

/* This process's number in the communicator, from 0, and how many there are. */
int sinew_rank(const sinew_comm *comm);
int sinew_size(const sinew_comm *comm);

/* ---- Communicators --------------------------------------------------------------------------- */

#define SINEW_NO_COLOR (-1)

/* Collective. The ranks with one `color`, 0 or more, get a communicator in the order of their keys
 * and then of their ranks. With SINEW_NO_COLOR, `*part` is NULL. */
int sinew_comm_split(sinew_comm *comm, int color, int key, sinew_comm **part);

/* Collective. The same ranks, with messages and collectives of their own. */
int sinew_comm_dup(sinew_comm *comm, sinew_comm **copy);

/* Only the `ranks` call it, all with the same list, which gives the new order. The others may even
 * be dead. Groups of one communicator that may be in the making together need different tags. */
int sinew_comm_create_group(sinew_comm *comm, const int *ranks, int count, uint64_t tag,
                            sinew_comm **group);

/* Waits for its collectives, but not for the other ranks to free it. Its sends go on, its unmatched
 * receives fail, messages for it are dropped, and its plans are freed. It fails on the world, and
 * while the communicator has a window. */
int sinew_comm_free(sinew_comm *comm);

/* ---- Failures -------------------------------------------------------------------------------- */

/* SINEW_ERR_PEER if the rank is known to be lost or to have finalized. Never waits. */
int sinew_check_rank(sinew_comm *comm, int rank);

/* One rank calls it. On every rank, the communicator's unmatched messages are dropped, and its
 * messages and collectives fail with SINEW_ERR_ABORTED from then on. Their error quotes the first
 * 127 bytes of `reason`, which may be NULL. */
int sinew_comm_abort(sinew_comm *comm, const char *reason);

/* All survivors call it, on any communicator, and get one of the same ranks in their old order. It
 * succeeds even if more are lost meanwhile. A rank that the others have lost may get
 * SINEW_ERR_PEER, or a communicator without them. */
int sinew_comm_shrink(sinew_comm *comm, sinew_comm **survivors);

/* ---- Requests -------------------------------------------------------------------------------- */

#define SINEW_FOREVER (-1) /* as a timeout */

/* Returns the operation's result, frees the request and sets it to NULL. After SINEW_ERR_TIMEOUT it
 * is still alive; a timeout of 0 only tests. A NULL `*request` counts as finished. */
int sinew_wait(sinew_request **request, int timeout_ms);

/* Waits for each of `requests`. Returns SINEW_ERR_TIMEOUT while any is unfinished, unless one has
 * failed: then it returns the first failure. `results`, which may be NULL, gets each one's code. */
int sinew_wait_all(sinew_request **requests, size_t count, int *results, int timeout_ms);

/* Waits for one of `requests`, and treats it as sinew_wait() does. `*index` is its place, or
 * `count` after a timeout and when all are NULL. The first of those that have finished is taken. */
int sinew_wait_any(sinew_request **requests, size_t count, size_t *index, int timeout_ms);

/* Asks a send or receive to end early, and never waits. The request must still be waited for: it
 * gives SINEW_ERR_CANCELLED if its message was never matched, and otherwise finishes as usual, as
 * all other operations do. `request` may be NULL. */
int sinew_cancel(sinew_request *request);

/* Which ranks, or which exhausted limit, it is waiting for. Valid until the thread's next call. */
const char *sinew_explain(const sinew_request *request);

/* ---- Completion queues ----------------------------------------------------------------------- */

/* A queue takes requests from any communicators and contexts, and gives one event for each. */
int sinew_queue_create(sinew_queue **queue);

/* Fails while an operation is unfinished. Events that were not taken are dropped. */
int sinew_queue_free(sinew_queue *queue);

typedef struct {
    uint64_t value;
    int result; /* SINEW_ERR_CANCELLED also if its context ended first */
    uint64_t reserved[2];
} sinew_event;

/* Takes over the request and sets it to NULL. One that is NULL already counts as finished. */
int sinew_queue_add(sinew_queue *queue, sinew_request **request, uint64_t value);

/* The same, but sinew_queue_wait() passes the event to `callback`, with no lock held. A callback
 * may post operations, but must not wait. */
typedef void sinew_callback(const sinew_event *event, void *user);
int sinew_queue_add_callback(sinew_queue *queue, sinew_request **request, uint64_t value,
                             sinew_callback *callback, void *user);

/* Has the queue advance the communicator's context and run its handlers, as a request does. */
int sinew_queue_attach(sinew_queue *queue, sinew_comm *comm);

/* Takes events in the order of finishing. `*count` may be 0 where callbacks or handlers are used. A
 * failed event comes alone, and sinew_last_error() then names its cause. */
int sinew_queue_wait(sinew_queue *queue, sinew_event *events, size_t capacity, size_t *count,
                     int timeout_ms);

/* Cancels, as sinew_cancel() does, each unfinished operation with this value. There may be none. */
int sinew_queue_cancel(sinew_queue *queue, uint64_t value);

/* Gives a descriptor, for epoll or poll, that is readable whenever sinew_queue_wait() should be
 * called with a timeout of 0. It stays the queue's: do not read or close it. */
int sinew_queue_descriptor(sinew_queue *queue);

/* ---- Services -------------------------------------------------------------------------------- */

/* Processes that started separately, and know the same setting `secret`, get a communicator in
 * which the service is rank 0 and the client rank 1. Each is a context of its own. */

/* `address` is HOST:PORT. With port 0 the kernel chooses one, which sinew_listener_port() gives. */
int sinew_listen(const sinew_config *config, const char *address, sinew_listener **listener);
int sinew_listener_port(const sinew_listener *listener);

/* Cancels its accepts and frees their requests. Communicators that were accepted go on. */
void sinew_listener_free(sinew_listener *listener);

/* Gives the next client's communicator, so `comm` is borrowed until then. It can be cancelled. */
int sinew_accept(sinew_listener *listener, sinew_comm **comm, sinew_request **request);

/* Tries again and again until a service answers, or the time is up. */
int sinew_connect(const sinew_config *config, const char *address, int timeout_ms,
                  sinew_comm **comm);

/* sinew_finalize() for either end, with a limit on the wait for the other to take what was sent.
 * The communicator is freed even after SINEW_ERR_TIMEOUT. */
int sinew_disconnect(sinew_comm *comm, int timeout_ms);

/* ---- Tagged messages ------------------------------------------------------------------------- */

#define SINEW_ANY_RANK (-1)
#define SINEW_ANY_TAG UINT64_MAX /* the one tag that cannot be sent */

typedef struct {
    int source;
    uint64_t tag;
    size_t bytes; /* as sent, even if truncated */
    uint64_t reserved[3];
} sinew_status;

/* A send is complete when its buffer is free again, which may take until it is received. Messages
 * from one rank match in the order sent, and receives in the order posted. The second form, here
 * and below, has the message in `count` pieces. */
int sinew_send(sinew_comm *comm, int to, uint64_t tag, const void *data, size_t bytes,
               sinew_request **request);
int sinew_sendv(sinew_comm *comm, int to, uint64_t tag, const struct iovec *pieces, size_t count,
                sinew_request **request);

/* `status` may be NULL. A message that does not fit fills the buffer, is consumed, and gives
 * SINEW_ERR_TRUNCATED. */
int sinew_recv(sinew_comm *comm, int from, uint64_t tag, void *data, size_t capacity,
               sinew_status *status, sinew_request **request);
int sinew_recvv(sinew_comm *comm, int from, uint64_t tag, const struct iovec *pieces, size_t count,
                sinew_status *status, sinew_request **request);

/* Receives a message of any size into new memory, which the caller passes to free(). `*data` is
 * NULL for an empty message and after a failure. */
int sinew_recv_alloc(sinew_comm *comm, int from, uint64_t tag, void **data, sinew_status *status,
                     sinew_request **request);

/* Waits for a message that a receive would match, and describes it without consuming it. */
int sinew_probe(sinew_comm *comm, int from, uint64_t tag, sinew_status *status, int timeout_ms);

/* ---- Active messages ------------------------------------------------------------------------- */

#define SINEW_HANDLER_IDS 4096 /* a handler's id is below this */

/* The message and its bytes, which are aligned for any type, last until the handler returns. */
typedef struct {
    sinew_comm *comm;
    int source;
    uint32_t id;
    const void *header;
    size_t header_bytes;
    const void *payload;
    size_t payload_bytes;
    uint64_t reserved[2];
} sinew_active_message;

/* Handlers run one at a time, in a thread of the program that is waiting in Sinew, and in the order
 * that each rank sent their messages. A handler may post operations, but must not wait. */
typedef void sinew_handler(const sinew_active_message *message, void *user);

/* A NULL `handler` removes it. A message waits for its handler, as do its sender's later ones. */
int sinew_handler_set(sinew_comm *comm, uint32_t id, sinew_handler *handler, void *user);

/* Header and payload may have any size. Inside a handler, a NULL `request` copies what cannot go at
 * once instead of blocking: that is how to reply. */
int sinew_send_active(sinew_comm *comm, int to, uint32_t id, const void *header,
                      size_t header_bytes, const void *payload, size_t payload_bytes,
                      sinew_request **request);

/* Waits until a handler has run. It reports each rank that is lost once, with SINEW_ERR_PEER. */
int sinew_progress(sinew_comm *comm, int timeout_ms);

/* ---- Memory ---------------------------------------------------------------------------------- */

/* Any host memory works in any call. These only make transfers cheaper. What they give belongs to
 * the communicator's context, and ends with it at the latest. */

/* Gives zeroed, page-aligned memory that the ranks of this host can map and that is registered with
 * the network, so that a transfer takes one copy or none. For no bytes it gives NULL. Freeing
 * fails while a window, grant or transfer uses it. */
int sinew_alloc(sinew_comm *comm, size_t bytes, void **data);
int sinew_free(sinew_comm *comm, void *data);

typedef uint32_t sinew_memory_kind;
enum { SINEW_HOST_MEMORY = 0 };

/* Registers memory now rather than at its first transfer. It must stay mapped until deregistered,
 * and must not overlap other memory from this call or from sinew_alloc(). */
int sinew_register(sinew_comm *comm, void *data, size_t bytes, sinew_memory_kind kind);
int sinew_deregister(sinew_comm *comm, void *data);

typedef struct {
    uint64_t hits;
    uint64_t misses;
    uint64_t evictions;     /* entries dropped for room */
    uint64_t invalidations; /* entries dropped because their memory was unmapped or discarded */
    uint64_t entries;       /* at present, */
    uint64_t bytes;         /* and what they hold */
    uint64_t reserved[4];
} sinew_registration_counts;

/* Describes the cache that registers all other memory. It is idle where no transport needs it. */
int sinew_count_registrations(sinew_comm *comm, sinew_registration_counts *counts);

/* ---- Types and operations, for reductions, atomics and streams ------------------------------- */

typedef uint32_t sinew_type;
enum {
    SINEW_INT8 = 1,
    SINEW_INT16 = 2,
    SINEW_INT32 = 3,
    SINEW_INT64 = 4,
    SINEW_UINT8 = 5,
    SINEW_UINT16 = 6,
    SINEW_UINT32 = 7,
    SINEW_UINT64 = 8,
    SINEW_FLOAT32 = 9,
    SINEW_FLOAT64 = 10,
    SINEW_FLOAT16 = 11,
    SINEW_BFLOAT16 = 12,
    /* For the operations with a location: a struct of the value and then an int32_t. */
    SINEW_INT16_AT = 13,
    SINEW_INT32_AT = 14,
    SINEW_INT64_AT = 15,
    SINEW_FLOAT32_AT = 16,
    SINEW_FLOAT64_AT = 17
};

/* Elements of that many bytes, from 1 to 2^30, for operations from sinew_op_create(). */
#define SINEW_OPAQUE(bytes) ((sinew_type)(0x80000000U | (bytes)))

typedef uint32_t sinew_op;
enum {
    SINEW_SUM = 1, /* integer sums and products wrap around */
    SINEW_PRODUCT = 2,
    SINEW_MIN = 3,
    SINEW_MAX = 4,
    SINEW_BIT_AND = 5, /* the bitwise and logical operations take integers only */
    SINEW_BIT_OR = 6,
    SINEW_BIT_XOR = 7,
    SINEW_LOGICAL_AND = 8, /* of two or more ranks, these give 0 or 1 */
    SINEW_LOGICAL_OR = 9,
    SINEW_LOGICAL_XOR = 10,
    SINEW_MIN_AT = 11, /* of equal values, the one with the lower location */
    SINEW_MAX_AT = 12,
    SINEW_REPLACE = 64 /* no reduction: for atomics and replies */
};

/* right[i] = left[i] op right[i], where `left` is from lower ranks unless the operation commutes.
 * It may run in any thread, on any part of the elements, and must not call Sinew. */
typedef void sinew_combiner(const void *left, void *right, size_t count, sinew_type type,
                            void *user);

enum { SINEW_COMMUTES = 1 };

/* An associative operation for the reductions and scans of all the context's communicators. It
 * involves no other rank. Collectives and plans that have it are not harmed by its freeing. */
int sinew_op_create(sinew_comm *comm, sinew_combiner *combine, void *user, uint32_t flags,
                    sinew_op *op);
int sinew_op_free(sinew_comm *comm, sinew_op op);

/* ---- Collectives ----------------------------------------------------------------------------- */

/* All ranks post a communicator's collectives in the same order, and they complete in that order.
 * If they disagree on the call, a size, the type, the operation or the root, those that cannot have
 * a right result get SINEW_ERR_MISMATCH, which names two of them. What only the root needs is
 * ignored elsewhere, and NULL offsets mean packed in rank order. */

/* As `send`: the input is in `recv`. An all-to-all is in place on all ranks or on none. */
#define SINEW_IN_PLACE ((const void *)1)

/* Sends rank r the `send_bytes[r]` at `send + send_offsets[r]`, and receives from it likewise. NULL
 * offsets mean packed in rank order. In place, the send arrays describe `recv` before the call. */
int sinew_alltoallv(sinew_comm *comm, const void *send, const size_t *send_bytes,
                    const size_t *send_offsets, void *recv, const size_t *recv_bytes,
                    const size_t *recv_offsets, sinew_request **request);

/* The same with `bytes_each` for every rank, packed. */
int sinew_alltoall(sinew_comm *comm, const void *send, void *recv, size_t bytes_each,
                   sinew_request **request);

/* Completes on no rank before all have posted it. */
int sinew_barrier(sinew_comm *comm, sinew_request **request);

/* Gives every rank the root's `data`. */
int sinew_bcast(sinew_comm *comm, void *data, size_t bytes, int root, sinew_request **request);

/* Gives every rank a block from each. In place, a rank's input is at its own position in `recv`. In
 * the second form, rank r sends `recv_bytes[r]`. */
int sinew_allgather(sinew_comm *comm, const void *send, void *recv, size_t bytes_each,
                    sinew_request **request);
int sinew_allgatherv(sinew_comm *comm, const void *send, void *recv, const size_t *recv_bytes,
                     const size_t *recv_offsets, sinew_request **request);

/* Move a block from each rank to the root, or back. The root's own stays where it is if the root
 * gives SINEW_IN_PLACE: as a gather's `send`, or cast to a scatter's `recv`. */
int sinew_gather(sinew_comm *comm, const void *send, void *recv, size_t bytes_each, int root,
                 sinew_request **request);
int sinew_gatherv(sinew_comm *comm, const void *send, size_t send_bytes, void *recv,
                  const size_t *recv_bytes, const size_t *recv_offsets, int root,
                  sinew_request **request);
int sinew_scatter(sinew_comm *comm, const void *send, void *recv, size_t bytes_each, int root,
                  sinew_request **request);
int sinew_scatterv(sinew_comm *comm, const void *send, const size_t *send_bytes,
                   const size_t *send_offsets, void *recv, size_t recv_bytes, int root,
                   sinew_request **request);

/* Combine all ranks' `count` elements, for every rank or for the root. Every rank gets the same
 * bits, and so does every run that has the same ranks sharing hosts. */
int sinew_allreduce(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
                    sinew_op op, sinew_request **request);
int sinew_reduce(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
                 sinew_op op, int root, sinew_request **request);

/* Reduces a block for each rank, and leaves that rank's at the start of its `recv`. */
int sinew_reduce_scatter(sinew_comm *comm, const void *send, void *recv, size_t count_each,
                         sinew_type type, sinew_op op, sinew_request **request);
int sinew_reduce_scatterv(sinew_comm *comm, const void *send, void *recv, const size_t *counts,
                          sinew_type type, sinew_op op, sinew_request **request);

/* Rank r gets the reduction of ranks 0 to r. An exscan stops at r - 1, and gives rank 0 nothing. */
int sinew_scan(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
               sinew_op op, sinew_request **request);
int sinew_exscan(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
                 sinew_op op, sinew_request **request);

/* ---- Exchanges: all-to-alls in which only the senders know the sizes ------------------------- */

/* Where an exchange delivers. Start it zeroed, use it again for later exchanges, which keeps its
 * memory, and end with sinew_inbox_free(). The results last until its next exchange begins. */
typedef struct {
    void *storage; /* the caller's own, if any; the library's serves for data that does not fit */
    size_t capacity;

    void *data;   /* the blocks, packed in the order of their sources */
    size_t bytes; /* in all */
    size_t count; /* of blocks, and the length of these arrays: */
    const int *sources;
    const size_t *sizes;
    const size_t *offsets;

    uint64_t reserved[8];
} sinew_inbox;

/* Frees the library's memory. The inbox can then be used again. */
void sinew_inbox_free(sinew_inbox *inbox);

/* Sends as sinew_alltoallv() does. The inbox gets one block from each rank, empty or not. */
int sinew_exchange(sinew_comm *comm, const void *send, const size_t *send_bytes,
                   const size_t *send_offsets, sinew_inbox *inbox, sinew_request **request);

/* Sends `count` blocks, block i to rank `to[i]`, at a cost that follows `count` and not the size of
 * the job. Ranks may repeat and blocks may overlap. A source's blocks keep their order. */
int sinew_exchange_sparse(sinew_comm *comm, size_t count, const int *to, const void *send,
                          const size_t *send_bytes, const size_t *send_offsets, sinew_inbox *inbox,
                          sinew_request **request);

/* Answers each block of a finished exchange with one of the same size. `replies` is laid out like
 * the inbox's data, and may be that data. In `recv`, laid out like the exchange's `send`, each
 * answer lands where its block came from: with SINEW_REPLACE in place of what is there, whatever
 * `type`, and otherwise combined with it, in the order of the answering ranks. */
int sinew_reply(sinew_comm *comm, const sinew_inbox *inbox, const void *replies, void *recv,
                sinew_type type, sinew_op op, sinew_request **request);

/* ---- Plans: collectives that are checked and set up once, and run many times ----------------- */

/* One side of an all-to-all, with arrays by rank. Rank r's block begins at `data + offsets[r]`. If
 * there are `row_bytes`, it is made of rows of `row_bytes[r]` that begin `stride` apart. */
typedef struct {
    void *data;
    const size_t *bytes;
    const size_t *offsets; /* NULL: packed, or with rows side by side in rank order */
    const size_t *row_bytes;
    size_t stride;
    uint64_t reserved[3];
} sinew_layout;

/* Involves no other rank. The buffers stay mapped until the plan is freed, and must not overlap. */
int sinew_plan_alltoallv(sinew_comm *comm, const sinew_layout *send, const sinew_layout *recv,
                         sinew_plan **plan);

/* Likewise, each with the arguments of the call that it is named after. */
int sinew_plan_barrier(sinew_comm *comm, sinew_plan **plan);
int sinew_plan_bcast(sinew_comm *comm, void *data, size_t bytes, int root, sinew_plan **plan);
int sinew_plan_allgather(sinew_comm *comm, const void *send, void *recv, size_t bytes_each,
                         sinew_plan **plan);
int sinew_plan_allgatherv(sinew_comm *comm, const void *send, void *recv, const size_t *recv_bytes,
                          const size_t *recv_offsets, sinew_plan **plan);
int sinew_plan_gather(sinew_comm *comm, const void *send, void *recv, size_t bytes_each, int root,
                      sinew_plan **plan);
int sinew_plan_gatherv(sinew_comm *comm, const void *send, size_t send_bytes, void *recv,
                       const size_t *recv_bytes, const size_t *recv_offsets, int root,
                       sinew_plan **plan);
int sinew_plan_scatter(sinew_comm *comm, const void *send, void *recv, size_t bytes_each, int root,
                       sinew_plan **plan);
int sinew_plan_scatterv(sinew_comm *comm, const void *send, const size_t *send_bytes,
                        const size_t *send_offsets, void *recv, size_t recv_bytes, int root,
                        sinew_plan **plan);
int sinew_plan_allreduce(sinew_comm *comm, const void *send, void *recv, size_t count,
                         sinew_type type, sinew_op op, sinew_plan **plan);
int sinew_plan_reduce(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
                      sinew_op op, int root, sinew_plan **plan);
int sinew_plan_reduce_scatter(sinew_comm *comm, const void *send, void *recv, size_t count_each,
                              sinew_type type, sinew_op op, sinew_plan **plan);
int sinew_plan_reduce_scatterv(sinew_comm *comm, const void *send, void *recv, const size_t *counts,
                               sinew_type type, sinew_op op, sinew_plan **plan);
int sinew_plan_scan(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
                    sinew_op op, sinew_plan **plan);
int sinew_plan_exscan(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
                      sinew_op op, sinew_plan **plan);

/* Posts the plan's collective, which the other ranks may post with or without a plan. */
int sinew_plan_run(sinew_plan *plan, sinew_request **request);

/* Fails while a run is unfinished. sinew_finalize() frees the plans that remain. */
int sinew_plan_free(sinew_plan *plan);

/* ---- Windows --------------------------------------------------------------------------------- */

/* A window is memory on each rank that all ranks can read and write, by offset and with no call at
 * the target. These three are collective. Sizes may differ between ranks, and may be 0. Memory from
 * sinew_alloc() or sinew_window_alloc(), which is zeroed, is the fastest inside a host. */
int sinew_window_create(sinew_comm *comm, void *data, size_t bytes, sinew_window **window);
int sinew_window_alloc(sinew_comm *comm, size_t bytes, void **data, sinew_window **window);

/* Finishes and flushes every rank's operations first. It frees the window even when it fails. */
int sinew_window_free(sinew_window *window);

/* A put is complete when its buffer is free again, and a get when its data has come. Operations are
 * in no order until a flush. */
int sinew_put(sinew_window *window, int to, size_t offset, const void *data, size_t bytes,
              sinew_request **request);
int sinew_get(sinew_window *window, int from, size_t offset, void *data, size_t bytes,
              sinew_request **request);

/* Once the data is visible, the target gets an empty message with `tag`, on the window's
 * communicator. */
int sinew_put_notify(sinew_window *window, int to, size_t offset, const void *data, size_t bytes,
                     uint64_t tag, sinew_request **request);

typedef struct {
    size_t count;        /* of blocks */
    size_t bytes;        /* in each */
    size_t local_stride; /* from the start of one to the start of the next */
    size_t remote_stride;
} sinew_strides;

/* Move blocks that lie at even distances. */
int sinew_put_strided(sinew_window *window, int to, size_t offset, const void *data,
                      const sinew_strides *strides, sinew_request **request);
int sinew_get_strided(sinew_window *window, int from, size_t offset, void *data,
                      const sinew_strides *strides, sinew_request **request);

typedef struct {
    void *data;
    size_t offset; /* in the window */
    size_t bytes;
} sinew_piece;

/* Move pieces that lie anywhere. */
int sinew_putv(sinew_window *window, int to, const sinew_piece *pieces, size_t count,
               sinew_request **request);
int sinew_getv(sinew_window *window, int from, const sinew_piece *pieces, size_t count,
               sinew_request **request);

#define SINEW_ALL_RANKS (-1)

/* Completes once the puts and atomics posted before it are visible at `rank`, or at all ranks. */
int sinew_flush(sinew_window *window, int rank, sinew_request **request);

/* Change one aligned word of 32 or 64 bits, atomically against all others of that width through the
 * window. `op` is a sum, min, max, bitwise one or SINEW_REPLACE. `previous`, unless NULL, has the
 * old value on completion; the other values are not needed after the call returns. Compare-swap
 * compares bits. */
int sinew_atomic(sinew_window *window, int rank, size_t offset, sinew_type type, sinew_op op,
                 const void *operand, void *previous, sinew_request **request);
int sinew_compare_swap(sinew_window *window, int rank, size_t offset, sinew_type type,
                       const void *expected, const void *desired, void *previous,
                       sinew_request **request);

/* ---- Grants ---------------------------------------------------------------------------------- */

enum { SINEW_READ = 1, SINEW_WRITE = 2 };

/* Plain bytes, to be sent in any message. */
typedef struct {
    uint64_t opaque[6];
} sinew_key;

/* Opens exactly these bytes to one rank, with SINEW_READ, SINEW_WRITE or both. */
int sinew_grant(sinew_comm *comm, int to, void *data, size_t bytes, uint32_t access,
                sinew_key *key);

/* Ends a grant. It never waits, and nothing touches the buffer once it returns. */
int sinew_revoke(sinew_comm *comm, const sinew_key *key);

/* For the grantee, by offset into the grant. This put is complete only when its data is visible. */
int sinew_put_granted(sinew_comm *comm, const sinew_key *key, size_t offset, const void *data,
                      size_t bytes, sinew_request **request);
int sinew_get_granted(sinew_comm *comm, const sinew_key *key, size_t offset, void *data,
                      size_t bytes, sinew_request **request);

/* ---- Statistics ------------------------------------------------------------------------------ */

typedef struct {
    uint64_t messages; /* tagged, active, and the parts of collectives and streams */
    uint64_t bytes;    /* in those */
    uint64_t packets;  /* of any kind, through the transport */
} sinew_message_counts;

typedef struct {
    const char *transport; /* "self" for this rank; NULL for a transport that the job lacks */
    const char *device;    /* NULL where there is none */
    sinew_message_counts sent;
    sinew_message_counts received;
    uint64_t bytes_put; /* by this rank, as are the next two */
    uint64_t bytes_got;
    uint64_t atomics;
    uint64_t retries; /* how often the transport had no room for a packet */
    uint64_t reserved[8];
} sinew_traffic;

#define SINEW_HOST_RANKS (-2)
#define SINEW_NETWORK_RANKS (-3)

/* Names the transport to `rank`, and counts the traffic with it on all the context's communicators.
 * The two constants give the totals of shared memory and of the network. The counts stay 0 while
 * the setting `statistics` is off. The names last as long as the context. */
int sinew_count_traffic(sinew_comm *comm, int rank, sinew_traffic *traffic);

/* ---- Streams --------------------------------------------------------------------------------- */

/* A stream is a bounded FIFO of items inside one process. The program or an operation writes it,
 * and the program or one operation reads it. Each end is for one thread at a time. */

/* `capacity` is in bytes, up to 1 GiB. It is rounded up to a power of two, and 0 gives 1 MiB.
 * SINEW_UINT8 suits any data. The stream serves all communicators of the context, and ends with it
 * at the latest. */
int sinew_stream_create(sinew_comm *comm, sinew_type type, size_t capacity, sinew_stream **stream);

/* Never waits. Operations on the stream fail if that leaves them without a reader, or without the
 * rest of their input. */
int sinew_stream_free(sinew_stream *stream);

/* Contiguous bytes in a stream's own memory. What is read lies within one message. */
typedef struct {
    void *data;
    size_t bytes;
    uint64_t tag;    /* the message's tag or packet's id; SINEW_ANY_TAG outside a message */
    int source;      /* likewise, or SINEW_ANY_RANK */
    uint8_t is_last; /* it ends its message, and may then be empty */
    uint8_t is_end;  /* it is empty, and the stream has ended */
    uint64_t reserved[2];
} sinew_span;

/* Waits for room for `least` bytes, and perhaps gives more. Commit any whole items of it, at once
 * or in parts. Small commits are gathered; a commit of 0 bytes sends them on. */
int sinew_stream_reserve(sinew_stream *stream, size_t least, sinew_span *span, int timeout_ms);
int sinew_stream_commit(sinew_stream *stream, size_t bytes);

/* Waits for `least` bytes, a full stream, or the end of a message or of the stream. So SIZE_MAX
 * gives whole messages. Release any whole items of it. */
int sinew_stream_peek(sinew_stream *stream, size_t least, sinew_span *span, int timeout_ms);
int sinew_stream_release(sinew_stream *stream, size_t bytes);

/* Admits no more writers. The reader sees the end after those that are posted have finished. */
int sinew_stream_end(sinew_stream *stream);

/* Lowers each span's `bytes` to what it has taken or given, and returns SINEW_OK or a failure. It
 * ends its output by setting `out->is_end`, which is set already at the end of its input. */
typedef int sinew_kernel(sinew_span *in, sinew_span *out, void *user);

/* Calls `kernel`, as a handler is called, whenever `in` has data and `out` has room. Either may be
 * NULL. It passes on the end and any failure. */
int sinew_kernel_run(sinew_stream *in, sinew_stream *out, sinew_kernel *kernel, void *user,
                     sinew_request **request);

#define SINEW_UNTIL_END SIZE_MAX

/* One tagged message, which matches as any other: the other end may be a plain send or receive.
 * `bytes` may be SINEW_UNTIL_END, and a probe then reports just that. */
int sinew_send_stream(sinew_comm *comm, int to, uint64_t tag, sinew_stream *stream, size_t bytes,
                      sinew_request **request);
int sinew_recv_stream(sinew_comm *comm, int from, uint64_t tag, sinew_stream *stream,
                      sinew_status *status, sinew_request **request);

/* Routes the puts of `from` with `tag` into the stream, until that rank ends them. With a wildcard,
 * it admits new ranks and tags until sinew_stream_end(). */
int sinew_stream_listen(sinew_comm *comm, int from, uint64_t tag, sinew_stream *stream);

/* Puts one message into the stream that listens at `to`, and fails if none does. The second call
 * ends the puts with that tag, and is complete once all of them are in that stream. */
int sinew_stream_put(sinew_comm *comm, int to, uint64_t tag, const void *data, size_t bytes,
                     sinew_request **request);
int sinew_stream_put_end(sinew_comm *comm, int to, uint64_t tag, sinew_request **request);

typedef uint32_t sinew_collective_kind;
enum {
    /* A call's `count` is in bytes for this, */
    SINEW_BCAST = 1,
    /* in rounds for these, where a round is one ordinary call with packed blocks, */
    SINEW_GATHER = 2,
    SINEW_SCATTER = 3,
    SINEW_ALLGATHER = 4,
    SINEW_ALLTOALL = 5,
    SINEW_REDUCE_SCATTER = 6,
    /* and in elements for these. */
    SINEW_ALLREDUCE = 7,
    SINEW_REDUCE = 8,
    SINEW_SCAN = 9,
    SINEW_EXSCAN = 10,
    SINEW_COMBINE = 11 /* the input with `operand`, on this rank alone */
};

/* Start it zeroed. What the kind does not need on this rank is ignored. */
typedef struct {
    sinew_collective_kind kind;
    int root;
    sinew_type type;
    sinew_op op;
    size_t count; /* or SINEW_UNTIL_END: as long as the inputs last, and then `out` ends too */
    size_t block_bytes;        /* of a round's blocks; for other kinds, unless 0, of a chunk */
    const size_t *blocks;      /* unless NULL, the bytes of a round's blocks by rank instead; */
    const size_t *recv_blocks; /* and those that an all-to-all receives */
    sinew_stream *in;          /* each end is a stream, or else a buffer with the same bytes */
    const void *send;
    sinew_stream *out;
    void *recv;
    const void *operand;
    uint64_t reserved[3];
} sinew_streamed_call;

/* Runs a collective chunk by chunk, between streams. It takes one place in the order of the
 * communicator's collectives, and fails on all ranks if any rank's stream does. `call` is not
 * needed after it returns. */
int sinew_stream_collective(sinew_comm *comm, const sinew_streamed_call *call,
                            sinew_request **request);

/* ---- Flows ----------------------------------------------------------------------------------- */

/* Making a flow is collective, and all ranks give the same description. Only destinations need an
 * `out`, which ends with the flow. */

/* Carries the source's `in`, up to its end, to each destination, at the pace of the slowest. */
int sinew_flow_create_circuit(sinew_comm *comm, int source, const int *destinations, size_t count,
                              sinew_stream *in, sinew_stream *out, sinew_flow **flow);

/* A packet with this id from this source, which may be SINEW_ANY_RANK, goes to this destination. */
typedef struct {
    uint64_t id;
    int source;
    int destination;
} sinew_route;

/* Delivers each packet whole, and those of one source and id in order. */
int sinew_flow_create_packet(sinew_comm *comm, const sinew_route *routes, size_t count,
                             sinew_stream *out, sinew_flow **flow);

/* Sends a packet to each destination of its id. It fails if there is none. */
int sinew_flow_send(sinew_flow *flow, uint64_t id, const void *data, size_t bytes,
                    sinew_request **request);

/* Ends this rank's packets and frees the flow, even when it fails. It is complete once all that
 * this rank sends or relays is in the destinations' streams. Its own `out` goes on. */
int sinew_flow_close(sinew_flow *flow, sinew_request **request);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
