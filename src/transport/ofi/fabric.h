/* The state that the parts of the libfabric provider share. */
#pragma once

#include "transport/ofi/quirks.h"
#include "transport/ofi/unpack.h"
#include "util/error.h"
#include "util/list.h"
#include "util/pool.h"

#include <errno.h>
#include <rdma/fabric.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

/* The most operations in flight in each direction, where the provider would take more. */
enum { QUEUE_MAX = 4096 };

enum { COMPLETIONS_PER_READ = 32 };

enum direction { SENDING, RECEIVING, DIRECTIONS };

/* Anything posted to libfabric. */
struct operation {
    struct fi_context2 context; /* libfabric's, until the operation completes */
    /* `error` is 0 or an FI_E* number. `bytes` means something only for a receive. */
    void (*finish)(struct operation *operation, int error, size_t bytes);
    struct fabric *fabric;
    struct fabric_link *link; /* NULL for the buffers that receive frames */
    enum direction direction;
    struct completion *completion;
    struct list item;
    union {
        struct { /* direct receives and atomics */
            uint64_t tag;
            size_t bytes;
            struct frame *frame;
        };
        struct { /* put and get: some providers read these until the operation completes */
            struct iovec local;
            void *descriptor;
            struct fi_rma_iov remote;
        };
        int error; /* flush: that of a write before it */
    };
};

struct fabric {
    struct transport transport;
    struct transport_ops ops;
    struct transport_upcalls up;
    void *owner;
    uint64_t secret;
    uint64_t identity; /* random: tells this transport from all others */
    char name[64];     /* as in SINEW_TRANSPORTS */
    struct quirks quirks;

    struct fi_info *info;
    struct fid_fabric *handle;
    struct fid_domain *domain;
    struct fid_cq *completions;
    struct fid_eq *events;

    struct fid_wait *waits;  /* connected only */
    struct fid_av *peers;    /* unconnected only */
    struct fid_ep *endpoint; /* takes all receives; when connected, it is a shared context */

    size_t slots[DIRECTIONS]; /* how many more operations each queue may be given */
    bool refused;    /* libfabric turned something away, and no event will say when to retry */
    bool is_drained; /* no completion was there, and no call since can have made one */
    bool has_finished_any; /* an operation has finished since the last `arm` */

    struct list links;
    struct list batching; /* links with an open frame */
    struct list ended;    /* links whose end has yet to be reported */
    uint32_t next_stream;
    uint64_t next_key;

    struct pool operations;
    struct list frames;
    struct list spare_frames;
    struct list unposted_frames; /* receive buffers that libfabric has yet to take */
    struct unpacker unpacker;

    struct connections *connections; /* connected only */

    size_t completed_count; /* read ahead, and yet to be finished */
    struct fi_cq_msg_entry completed[COMPLETIONS_PER_READ];
};

static inline struct fabric *fabric_of(struct transport *transport)
{
    return container_of(transport, struct fabric, transport);
}

static inline bool fabric_has_mr_mode(const struct fabric *fabric, int mode)
{
    return fabric->info->domain_attr->mr_mode & mode;
}

/* Turns what a libfabric call returned into SINEW_OK or a described failure. */
static inline int checked(const char *call, ssize_t status)
{
    if (status >= 0) return SINEW_OK;
    if (status == -FI_EIO && errno == EMFILE) status = -FI_EMFILE; /* as tcp reports it */
    return fail(status == -FI_ENOMEM ? SINEW_ERR_MEMORY : SINEW_ERR_TRANSPORT,
                "libfabric's %s failed: %s", call, fi_strerror((int)-status));
}

/* Returns from the caller if the libfabric call fails. */
#define TRY(call, ...)                                                                             \
    do {                                                                                           \
        int tried = checked(#call, call(__VA_ARGS__));                                             \
        if (tried != SINEW_OK) return tried;                                                       \
    } while (0)

#define CLOSE(object) ((object) ? (void)fi_close(&(object)->fid) : (void)0)
