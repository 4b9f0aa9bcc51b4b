/* Stand-ins for the libfabric providers efa, cxi and opx, which libfabric loads from
 * FI_PROVIDER_PATH. Each carries real traffic over Unix sockets and enforces a contract.
 *
 * What the real provider rejects is rejected with the same code. What would make it corrupt data or
 * abort ends the process, with a line on standard error. Whatever it may reorder is reordered. */
#pragma once

#include "util/list.h"

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>

/* One of a provider's fabrics. */
struct offer {
    const char *fabric;
    uint64_t caps;
    uint64_t mode;        /* required */
    int mr_mode;          /* required */
    int optional_mr_mode; /* required of those who offer it */
    size_t max_message;
    size_t iov_limit;
};

struct contract {
    const char *name;
    struct offer offers[2];
    const char *devices[4];
    const char *domain_suffix;
    int tag_bits;
    size_t eager_max; /* a larger send completes only once it is matched */
    bool can_wait;
    bool has_only_maps;         /* as address vectors */
    bool aborts_without_events; /* when a peer uses a bad key */
    /* Gives the number that peers must share, or fails as fi_domain would. May be NULL. */
    int (*admit)(const struct fi_info *info, uint64_t *network);
    /* A variable that must be "0" for there to be a descriptor to wait on, or NULL. */
    const char *wait_switch;
};

/* FI_AV_MAP, which 2.x deprecates. */
#define MAP_OF_ADDRESSES ((enum fi_av_type)1)

/* Each stand-in defines this. */
extern const struct contract contract;

enum { SEND_QUEUE = 48, RECEIVE_QUEUE = 80, IOV_MAX_COUNT = 4 };

/* An endpoint's name, which also tells tests how it was opened. */
struct strict_name {
    uint64_t socket;
    uint64_t network;
    uint32_t device;
    uint32_t traffic_class;
};

struct domain {
    struct fid_domain fid;
    struct fi_info *info;
    uint64_t network;
    struct list regions;
    int children;
};

struct memory {
    struct fid_mr fid;
    struct domain *domain;
    struct list item;
    char *base;
    size_t bytes;
    uint64_t access;
    uint64_t key;
    struct endpoint *endpoint;
    bool enabled;
    int uses; /* by operations in flight */
};

struct vector {
    struct fid_av fid;
    struct domain *domain;
    struct strict_name *names;
    size_t count;
};

struct queue {
    struct fid_cq fid;
    struct domain *domain;
    struct endpoint *endpoint;
    struct list finished;
    size_t count;
    size_t capacity;
    int poller; /* an epoll descriptor */
    bool waitable;
};

struct events {
    struct fid_eq fid;
    int errors;
};

struct endpoint {
    struct fid_ep fid;
    struct domain *domain;
    struct vector *vector;
    struct queue *queue;
    struct events *events;
    struct strict_name name;
    bool enabled;
    int regions;
    size_t sends;
    size_t receives;
    uint64_t random;

    int listener;
    struct list channels;
    struct list posted;     /* receives */
    struct list arrived;    /* messages that have yet to take effect */
    struct list unexpected; /* sends that have found no receive */
};

enum kind { KIND_SEND, KIND_TAGGED, KIND_WRITE, KIND_READ, KIND_ATOMIC, KIND_REPLY };

/* Crosses a socket, followed by `bytes` of data. */
struct envelope {
    enum kind kind;
    int error;
    uint64_t request;
    uint64_t network;
    uint64_t flags;
    uint64_t tag;
    struct fi_rma_iov remote;
    enum fi_datatype datatype;
    enum fi_op op;
    size_t bytes;
};

/* A posted operation. */
struct request {
    struct list item;
    struct envelope envelope;
    bool is_receive;
    void *context;
    uint64_t ignore;
    struct iovec source[IOV_MAX_COUNT];
    size_t source_count;
    const struct iovec *callers_iov; /* which FI_ASYNC_IOV obliges it to keep */
    struct iovec target;
    struct memory *memories[IOV_MAX_COUNT + 1];
    uint64_t checksum; /* of the source, which must not change in flight */
    int error;
    size_t length;
};

_Noreturn void violation(const char *rule);

static inline void *zeroed(size_t bytes)
{
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory) violation("a test needs more memory");
    return memory;
}

static inline bool one_in(struct endpoint *endpoint, unsigned count)
{
    endpoint->random = endpoint->random * UINT64_C(6364136223846793005) + 1;
    return (endpoint->random >> 33) % count == 0;
}

/* offers.c */
int open_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context);
int device_index(const struct fi_info *info);

/* memory.c */
extern struct fi_ops_mr memory_ops;
/* Checks the descriptor of a local buffer. Gives its region, or NULL if it needs none. */
int memory_check_local(struct endpoint *endpoint, const struct iovec *buffer, void *descriptor,
                       uint64_t access, struct memory **memory);
/* The memory that a peer's request names, or NULL if it may not have it. */
char *memory_find_remote(struct endpoint *endpoint, const struct fi_rma_iov *place,
                         uint64_t access);

/* calls.c */
void calls_install(struct fid_ep *endpoint);
ssize_t calls_cancel(fid_t fid, void *context);
void request_finish(struct endpoint *endpoint, struct request *request, int error, size_t length);
/* Checks that the caller kept what it had to, and frees the request. */
void request_retire(struct endpoint *endpoint, struct request *request);
void request_free(struct request *request);

/* arithmetic.c */
size_t atomic_width(enum fi_datatype datatype, enum fi_op op); /* 0: not supported */
/* `operands` holds the operand and then the value to compare with. */
void atomic_apply(void *word, const char *operands, enum fi_datatype datatype, enum fi_op op);

/* traffic.c */
int traffic_open(struct endpoint *endpoint);
void traffic_close(struct endpoint *endpoint);
void traffic_send(struct endpoint *endpoint, const struct strict_name *to, struct request *request);
void traffic_post(struct endpoint *endpoint, struct request *receive);
void traffic_progress(struct endpoint *endpoint);
