/* Frames to and from one peer, intact and in order, over datagrams that may be lost, repeated or
 * reordered.
 *
 * A frame is cut into numbered segments. Each acknowledges what has come the other way, and a bare
 * acknowledgement also tells which later segments have come. A segment is sent again once one that
 * was sent well after it has arrived, or after a timeout. The window halves at each loss, and
 * otherwise grows by a segment per round trip. */
#pragma once

#include "transport/verbs/session.h"

struct segment_header {
    uint64_t token; /* the receiver's serial, which only a holder of the secret has learned */
    uint32_t slot;  /* the receiver's handle */
    uint32_t flags;
    uint32_t number;
    uint32_t expected; /* all segments before this have arrived */
};

/* An endpoint's flows. */
struct flows {
    struct sessions sessions;
    struct list timed;  /* those that may owe an acknowledgement, or wait for one */
    struct list urgent; /* those that owe one by the end of this `progress` */
    struct pool frames;
    size_t early_count;
};

struct flow {
    struct session session;
    struct flows *flows;
    size_t segment_bytes; /* of a frame, in one datagram */

    uint32_t next, oldest;       /* the segments in between are unacknowledged, */
    struct buffer *first, *last; /* and kept here */
    uint32_t window;
    uint32_t growth;         /* segments acknowledged since the window last grew */
    uint32_t recovered_at;   /* losses before this segment have shrunk the window already */
    uint32_t asked_at;       /* the last segment that asked for an acknowledgement */
    uint32_t clock;          /* counts transmissions */
    uint32_t latest_arrival; /* the last transmission that is known to have arrived */
    int64_t stalled_since;   /* 0 if `oldest` has moved since the last tick */
    int64_t deadline;

    uint32_t expected;
    bool owes_acknowledgement;
    struct early *early; /* segments beyond `expected`, in order */
    char *frame;         /* being put together; or NULL */
    size_t frame_bytes;

    struct list timed, urgent;
};

void flows_init(struct flows *flows);
void flows_tick(struct flows *flows, int64_t now);
void flows_acknowledge(struct flows *flows);

/* Of a zeroed flow. It can receive once it has `segment_bytes`, and send once it stands. */
void flow_init(struct flow *flow, struct flows *flows);
void flow_destroy(struct flow *flow);

/* Returns TRANSPORT_DONE or TRANSPORT_RETRY. */
int flow_send(struct flow *flow, const struct record *first, const void *rest, size_t bytes);

/* `bytes` follow the header. */
void flow_receive(struct flow *flow, const struct segment_header *header, size_t bytes);
