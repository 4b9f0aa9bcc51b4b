/* What a context's streams, pipes and flows have in common. All of it needs the context's lock. */
#pragma once

#include "core/comm.h"
#include "core/request.h"
#include "p2p/match.h"
#include "util/error.h"
#include "util/handles.h"

#include <stdio.h>

struct streams;

/* As a packet_handler, but `peer` is NULL for what this rank sends itself. */
typedef void pipe_handler(struct streams *streams, struct peer *peer, const struct header *header,
                          const void *payload, size_t bytes);

struct streams {
    struct context *context;
    struct list allocations;
    struct list all; /* the streams themselves */
    struct handles outlets;
    struct handles inlets;
    struct pool parcels;
    struct pool errands;
    struct peer_watcher watcher;
    bool is_winding_down;
    pipe_handler *const *handlers; /* by kind of packet */
};

/* What a pipe's first packet looks for: the tag of a put, or the number of a flow. */
enum address_space { SPACE_PUTS, SPACE_FLOWS, SPACE_COUNT };

/* A communicator's pipes, by rank and tag. */
struct directory {
    struct match_queue listeners[SPACE_COUNT];
    struct match_queue putters;
    uint64_t flows; /* made so far */
};

/* NULL when memory is out. */
struct directory *directory_of(sinew_comm *comm);

/* Memory that goes with the context at the latest, so that finalizing need not unwind what is in
 * progress. Only the first `bytes` are zeroed. NULL when memory is out, which it describes. */
void *streams_allocate(struct streams *streams, size_t bytes, size_t more);
void streams_free(void *memory);
void streams_free_all(struct streams *streams);

/* A request that completes when all who hold it have let go. */
struct errand {
    sinew_request request;
    unsigned holds;
    void *subject; /* for its `ops` */
};

static inline void *errand_subject(const sinew_request *request)
{
    return container_of(request, struct errand, request)->subject;
}

static inline void errand_bind(struct errand *errand, const struct request_ops *ops, void *subject)
{
    errand->request.ops = ops;
    errand->subject = subject;
}

/* Has one hold. NULL when memory is out, which it describes. */
struct errand *errand_create(struct streams *streams);

static inline void errand_release(struct errand *errand, int result)
{
    if (result != SINEW_OK) request_note_failure(&errand->request, result);
    if (--errand->holds == 0) request_complete(&errand->request, SINEW_OK);
}

/* The same, as the `report` of a tap or courier. */
void errand_report(void *errand, int result);

/* For work that has no request, and must still move while the program computes. */
static inline void streams_need_service(struct streams *streams)
{
    if (streams->context->offers_thread) service_take_on_requests(streams->context);
}

/* The first failure of something that reports it later, or more than once. */
struct fault {
    int code;
    char text[ERROR_TEXT_MAX];
};

static inline void fault_keep(struct fault *fault, int result)
{
    if (fault->code != SINEW_OK || result == SINEW_OK) return;
    fault->code = result;
    snprintf(fault->text, sizeof fault->text, "%s", sinew_last_error());
}

static inline int fault_raise(const struct fault *fault)
{
    return fault->code == SINEW_OK ? SINEW_OK : fail(fault->code, "%s", fault->text);
}

/* A task's link is empty while it rests. Inside a turn only its own step may rest or free it. */
static inline void task_init(struct task *task, bool (*step)(struct task *))
{
    list_init(&task->link);
    task->step = step;
}

static inline void task_wake(struct context *context, struct task *task)
{
    if (list_empty(&task->link)) list_append(&context->tasks, &task->link);
}
