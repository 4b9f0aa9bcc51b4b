/* The receiving end of a message, from its match to its last byte. */
#pragma once

#include "core/buffer.h"
#include "core/outbox.h"
#include "core/request.h"
#include "p2p/match.h"
#include "p2p/message.h"

struct receive {
    sinew_request request;
    struct buffer sink;
    sinew_status *status; /* may be NULL */
    void **allocation;    /* unless NULL, the sink is allocated to fit and stored here */
    bool is_streamed;     /* an offer goes to `receive_streamed` instead */

    /* What was matched. */
    int source;
    uint64_t tag;
    uint64_t signature;
    size_t bytes;

    sinew_comm *comm; /* while it is in that one's matcher, and else NULL */
    struct match_entry entry;

    /* A rendezvous. These come last, so that a short message touches few cache lines. */
    struct peer *peer;
    struct offer offer;
    uint64_t handle;
    size_t received;
    size_t in_direct_transfer;
    bool has_invited; /* the sender to write to the sink */
    struct completion completion;
    struct pin *pin; /* during a direct transfer or get */
    struct outgoing get;
};

/* `receive->request` is initialised. */
static inline void receive_init_without_sink(struct receive *receive, sinew_status *status,
                                             void **allocation)
{
    receive->comm = NULL;
    receive->status = status;
    receive->allocation = allocation;
    receive->is_streamed = false;
}

/* Takes over `sink`. */
static inline void receive_init(struct receive *receive, struct buffer sink, sinew_status *status,
                                void **allocation)
{
    receive_init_without_sink(receive, status, allocation);
    receive->sink = sink;
}

static inline void receive_note_match(struct receive *receive, const struct envelope *envelope,
                                      size_t bytes)
{
    receive->source = envelope->rank;
    receive->tag = envelope->tag;
    receive->signature = envelope->signature;
    receive->bytes = bytes;
    if (receive->status)
        *receive->status =
            (sinew_status){.source = envelope->rank, .tag = envelope->tag, .bytes = bytes};
}

void receive_whole_in_any_sink(struct receive *receive, const void *payload);

/* After receive_note_match(), one of these two finishes the receive, now or later. */
static ALWAYS_INLINE void receive_whole(struct receive *receive, const void *payload)
{
    size_t bytes = receive->bytes;
    if (unlikely(receive->sink.pieces || bytes > receive->sink.bytes || receive->allocation)) {
        receive_whole_in_any_sink(receive, payload);
        return;
    }
    copy_bytes(receive->sink.data, payload, bytes);
    request_complete(&receive->request, SINEW_OK);
}

void receive_offer(struct receive *receive, struct peer *peer, const struct offer *offer);

/* For one whose data has all come by other means. */
void receive_finish(struct receive *receive);

/* For one that is in no queue and no rendezvous. */
COLD void receive_fail(struct receive *receive, int result);

/* Tells the sender that nothing more is wanted of its offer. */
void receive_close_offer(struct peer *peer, const struct offer *offer);

packet_handler receive_on_data;
packet_handler receive_on_advance;
packet_handler receive_on_copied;
packet_handler receive_on_void;

/* Fails the rendezvous that `peer` will now never finish. */
void receives_abandon(struct peer *peer);

/* Fails every rendezvous, once the transports have closed. */
void receives_close(struct p2p *p2p);
