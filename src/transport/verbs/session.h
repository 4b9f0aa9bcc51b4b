/* How two endpoints meet over datagrams, when either knows only the other's published address.
 *
 * Both sides of a session are alike, so it does not matter who begins, or if both do. Each picks a
 * random serial, and the session stands once the peer has echoed it. */
#pragma once

#include "transport/verbs/queue.h"

enum { GRH_BYTES = 40 /* precede every datagram that is received */ };

struct session {
    peer_id peer; /* these two are its key */
    uint32_t rail;
    peer_id alias;
    uint32_t handle, remote_handle; /* the owner's: a queue pair's number, or a slot */
    uint64_t serial, remote_serial; /* the second is 0 until paired */
    struct ibv_ah *route;
    uint32_t remote_qp_number;
    bool stands;
    bool is_closed;
    int64_t waiting_since, next_call;
    struct list item;    /* among all */
    struct list calling; /* among those that repeat their greeting */
};

struct sessions;

struct session_ops {
    /* Gives a session that is zeroed but for its handle. */
    int (*create)(struct sessions *sessions, uint32_t rail, struct session **session);
    /* The peer's handle is known. From now on this side must be able to receive. */
    int (*pair)(struct session *session, const struct port_address *remote);
    /* So can the peer. */
    void (*stand)(struct session *session);
    /* The session has been closed, for a reason given in static text. */
    void (*closed)(struct session *session, const char *why);
};

struct sessions {
    struct queue queue; /* the datagram queue pair */
    const struct session_ops *ops;
    uint32_t key;
    uint64_t last_serial;
    void *tree;
    struct list all;
    struct list calling;
    bool has_warned;
};

int sessions_open(struct sessions *sessions, const struct session_ops *ops,
                  struct endpoint *endpoint, uint32_t depth);
/* Closes every session, and abandons all halted queues. Also takes a zeroed struct. */
void sessions_close(struct sessions *sessions);

/* Finds or creates the session for a link, and greets the peer until it stands. */
int session_begin(struct sessions *sessions, const struct endpoint_link *link, uint32_t rail,
                  const struct rail_address *remote, struct session **begun);

/* Tells the peer, if that datagram gets through. Does nothing the second time. */
void session_close(struct sessions *sessions, struct session *session, const char *why);

/* Makes a peer that has forgotten the session say so. */
void session_greet(struct sessions *sessions, struct session *session);

/* Warns once if the peer has been silent for long. It may only be slow, so nothing fails. */
void session_note_silence(struct sessions *sessions, const struct session *session,
                          int64_t duration);

/* Takes a datagram after its GRH, and ignores it unless it is a greeting with the secret. */
void sessions_receive(struct sessions *sessions, const struct ibv_wc *arrival, const char *data);
void sessions_tick(struct sessions *sessions, int64_t now);

static inline void session_address(const struct sessions *sessions, const struct session *session,
                                   struct ibv_send_wr *request)
{
    request->wr.ud.ah = session->route;
    request->wr.ud.remote_qpn = session->remote_qp_number;
    request->wr.ud.remote_qkey = sessions->key;
}

/* Sends two pieces, unless there is no room. */
bool session_send(struct sessions *sessions, const struct session *session, const void *first,
                  size_t first_bytes, const void *second, size_t second_bytes);
