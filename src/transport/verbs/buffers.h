/* Registered memory for packets on their way out and in. */
#pragma once

#include "transport/verbs/rail.h"

struct slab {
    char *memory;
    size_t bytes;
    struct ibv_mr *mr;
};

/* Whole zeroed pages. `slab_close` follows, even after a failure. */
int slab_open(struct slab *slab, struct rail *rail, size_t bytes, unsigned access);
void slab_close(struct slab *slab);

/* ---- Out ------------------------------------------------------------------------------------- */

struct buffer {
    struct buffer *next; /* the holder's to use */
    char *data;
    uint32_t holders;
    uint32_t bytes; /* this and the rest are ud's, for retransmission */
    uint32_t sent_at;
    bool has_arrived;
};

enum { FAIR_SHARE = 4 /* requests in flight to one peer, while buffers are scarce */ };

struct send_buffers {
    struct buffer *free;
    uint32_t free_count;
    uint32_t reserve; /* below this they are scarce */
    uint32_t key;
    struct buffer *all;
    struct slab slab;
};

int send_buffers_open(struct send_buffers *buffers, struct rail *rail, size_t count, size_t bytes);
void send_buffers_close(struct send_buffers *buffers);

static inline bool buffers_are_scarce(const struct send_buffers *buffers)
{
    return buffers->free_count < buffers->reserve;
}

/* There must be one. */
static inline struct buffer *buffer_take(struct send_buffers *buffers)
{
    struct buffer *buffer = buffers->free;
    buffers->free = buffer->next;
    buffers->free_count--;
    buffer->holders = 1;
    return buffer;
}

static inline void buffer_release(struct send_buffers *buffers, struct buffer *buffer)
{
    if (--buffer->holders) return;
    buffer->next = buffers->free;
    buffers->free = buffer;
    buffers->free_count++;
}

/* ---- In -------------------------------------------------------------------------------------- */

/* Set in the wr_id of receives, which otherwise holds the address of their `struct receive`. */
enum { RECEIVE_BIT = 1 };

struct receive {
    struct ibv_recv_wr request;
    struct ibv_sge piece;
};

struct receives {
    struct ibv_recv_wr *spent; /* to be posted together */
    uint32_t spent_count;
    uint32_t batch;
    struct ibv_srq *srq; /* where they are posted: here if not NULL, */
    struct ibv_qp *qp;   /* else here if not NULL */
    size_t count;
    struct receive *all;
    struct slab slab;
};

/* All start out spent. */
int receives_open(struct receives *receives, struct rail *rail, size_t count, size_t bytes);
void receives_close(struct receives *receives);

/* Puts them on a new shared receive queue. */
int receives_share(struct receives *receives, struct rail *rail);

/* Returns an errno value. What was refused stays spent. */
int receives_post(struct receives *receives);

static inline void receive_spend(struct receives *receives, struct receive *receive)
{
    receive->request.next = receives->spent;
    receives->spent = &receive->request;
    if (unlikely(++receives->spent_count >= receives->batch)) receives_post(receives);
}
