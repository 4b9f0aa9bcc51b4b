#include "p2p/arrival.h"

#include "core/credit.h"
#include "p2p/breach.h"
#include "p2p/pending.h"
#include "util/error.h"

#include <stdlib.h>

static ALWAYS_INLINE struct receive *take_receive(const struct envelope *envelope)
{
    struct match_queue *receives = &matcher_of(envelope)->receives;
    struct match_entry *entry = match_find(receives, envelope->rank, envelope->tag);
    if (!entry) return NULL;
    match_remove(receives, entry);
    struct receive *receive = container_of(entry, struct receive, entry);
    receive->comm = NULL;
    return receive;
}

/* NULL for an arrival that is too large for one. */
static struct pool *pool_for(struct context *context, bool is_offer, size_t bytes)
{
    if (is_offer) return &context->p2p->offer_arrivals;
    return bytes <= TINY_PAYLOAD ? &context->p2p->tiny_arrivals : NULL;
}

void arrival_refuse(struct peer *peer, enum traffic_class traffic, bool is_offer,
                    const void *payload, size_t bytes)
{
    if (is_offer && peer) receive_close_offer(peer, payload);
    if (peer) credit_return(peer, traffic, credit_cost(is_offer ? 0 : bytes));
}

static int keep(const struct envelope *envelope, struct peer *peer, bool is_offer,
                const void *payload, size_t bytes)
{
    if (unlikely(envelope->tag < matcher_of(envelope)->first_wanted ||
                 envelope_is_ended(envelope))) {
        arrival_refuse(peer, envelope->traffic, is_offer, payload, bytes);
        return SINEW_OK;
    }
    struct pool *pool = pool_for(envelope->comm->context, is_offer, bytes);
    struct arrival *arrival = pool ? pool_get(pool) : malloc(sizeof *arrival + bytes);
    if (!arrival) return fail_memory("a message that came before its receive");
    arrival->peer = peer;
    arrival->signature = envelope->signature;
    arrival->bytes = bytes;
    arrival->is_offer = is_offer;
    copy_bytes(arrival->payload, payload, is_offer ? sizeof(struct offer) : bytes);
    match_append(&matcher_of(envelope)->arrivals, &arrival->entry, envelope->rank, envelope->tag);
    return SINEW_OK;
}

static void discard(struct context *context, struct arrival *arrival)
{
    struct pool *pool = pool_for(context, arrival->is_offer, arrival->bytes);
    if (pool)
        pool_put(pool, arrival);
    else
        free(arrival);
}

static ALWAYS_INLINE void hand_over(struct receive *receive, const struct envelope *envelope,
                                    struct peer *peer, bool is_offer, const void *payload,
                                    size_t bytes)
{
    receive_note_match(receive, envelope, bytes);
    if (is_offer)
        receive_offer(receive, peer, payload);
    else
        receive_whole(receive, payload);
    if (peer) credit_return(peer, envelope->traffic, credit_cost(is_offer ? 0 : bytes));
}

static ALWAYS_INLINE int arrive(const struct envelope *envelope, struct peer *peer, bool is_offer,
                                const void *payload, size_t bytes)
{
    struct receive *receive = take_receive(envelope);
    /* Given a copy, so that the envelope itself can stay in registers. */
    if (!receive)
        return keep(&(struct envelope){envelope->comm, envelope->traffic, envelope->rank,
                                       envelope->tag, envelope->signature},
                    peer, is_offer, payload, bytes);
    hand_over(receive, envelope, peer, is_offer, payload, bytes);
    return SINEW_OK;
}

int arrival_of_whole(const struct envelope *envelope, struct peer *peer, const void *payload,
                     size_t bytes)
{
    return arrive(envelope, peer, false, payload, bytes);
}

int arrival_of_own_offer(const struct envelope *envelope, const struct offer *offer)
{
    return arrive(envelope, NULL, true, offer, offer->bytes);
}

static ALWAYS_INLINE void arrive_from_wire(struct peer *peer, const struct header *header,
                                           bool is_offer, const void *payload, size_t bytes)
{
    if (unlikely(peer->context->state != PEER_OPEN)) return;
    struct envelope envelope = {comm_of_route(peer, header->route), route_class(header->route),
                                (int)route_source(header->route), header->tag, header->value};
    if (unlikely(!envelope.comm))
        arrival_refuse(peer, envelope.traffic, is_offer, payload, bytes);
    else if (unlikely(envelope.tag == SINEW_ANY_TAG))
        peer_lose(peer, "it sent a message with a false address");
    else if (unlikely(arrive(&envelope, peer, is_offer, payload, bytes) != SINEW_OK))
        peer_lose(peer, sinew_last_error());
}

void arrival_on_eager(struct peer *peer, const struct header *header, const void *payload,
                      size_t bytes)
{
    arrive_from_wire(peer, header, false, payload, bytes);
}

void arrival_on_offer(struct peer *peer, const struct header *header, const void *payload,
                      size_t bytes)
{
    struct offer offer;
    if (!offer_parse(peer, &offer, payload, bytes)) return;
    peer->advance = (struct advance){ADVANCE_POSSIBLE, offer.send, 0};
    arrive_from_wire(peer, header, true, &offer, offer.bytes);
}

static bool is_offer_of(const struct arrival *arrival, const struct peer *peer, uint64_t send)
{
    return arrival->is_offer && arrival->peer == peer &&
           ((const struct offer *)arrival->payload)->send == send;
}

/* From both ends, since sends tend to be cancelled in the order posted or in its reverse. */
static struct arrival *find_offer(struct list *arrivals, const struct peer *peer, uint64_t send)
{
    for (struct list *ends[] = {arrivals->next, arrivals->prev}; ends[0] != arrivals;
         ends[0] = ends[0]->next, ends[1] = ends[1]->prev)
        for (size_t i = 0; i < COUNT_OF(ends); i++) {
            struct arrival *arrival = container_of(ends[i], struct arrival, entry.link);
            if (is_offer_of(arrival, peer, send)) return arrival;
        }
    return NULL;
}

void arrival_on_retract(struct peer *peer, const struct header *header, const void *payload,
                        size_t bytes)
{
    (void)payload, (void)bytes;
    sinew_comm *comm = comm_of_route(peer, header->route);
    enum traffic_class traffic = route_class(header->route);
    struct match_queue *arrivals = comm ? &comm->matchers[traffic].arrivals : NULL;
    struct arrival *arrival = comm ? find_offer(&arrivals->entries, peer, header->tag) : NULL;
    if (!arrival) return;
    match_remove(arrivals, &arrival->entry);
    discard(peer->context, arrival);
    struct pull answer = {.is_last = true, .is_retracted = true};
    outbox_notify(peer, (struct header){route_make(PACKET_PULL, 0), header->tag, 0}, &answer,
                  sizeof answer);
    credit_return(peer, traffic, credit_cost(0));
}

/* A rank finishes its collectives before it starts to close. */
static bool has_fallen_silent(const struct peer *peer, enum traffic_class traffic)
{
    return peer->state >= (traffic == CLASS_COLLECTIVE ? PEER_CLOSING : PEER_LEFT);
}

static inline int check_for_any_sender(const struct envelope *envelope)
{
    sinew_comm *comm = envelope->comm;
    if (unlikely(comm->breach.lost)) return fail_peer(comm->breach.lost);
    struct solitude *solitude = &matcher_of(envelope)->solitude;
    if (unlikely(!solitude->comm) && envelope->traffic == CLASS_TAGGED)
        solitude_watch(solitude, comm);
    return SINEW_ERR_TIMEOUT;
}

static inline int find(const struct envelope *envelope, struct arrival **arrival)
{
    struct match_entry *entry =
        match_find(&matcher_of(envelope)->arrivals, envelope->rank, envelope->tag);
    if (entry) {
        *arrival = container_of(entry, struct arrival, entry);
        return SINEW_OK;
    }
    sinew_comm *comm = envelope->comm;
    if (unlikely(envelope_is_ended(envelope))) return fail_breach(&comm->breach);
    if (envelope->rank == SINEW_ANY_RANK) return check_for_any_sender(envelope);
    if (envelope->rank == comm->rank) return SINEW_ERR_TIMEOUT;
    struct peer *peer = peer_get(comm->context, comm_member(comm, envelope->rank));
    if (unlikely(!peer)) return fail_memory("a peer");
    return unlikely(has_fallen_silent(peer, envelope->traffic)) ? fail_peer(peer)
                                                                : SINEW_ERR_TIMEOUT;
}

int arrival_find(const struct envelope *envelope, struct arrival **arrival)
{
    int result = find(envelope, arrival);
    bool is_in_vain = result == SINEW_ERR_TIMEOUT && envelope->rank == SINEW_ANY_RANK &&
                      solitude_has_come(&matcher_of(envelope)->solitude);
    return is_in_vain ? fail_solitude() : result;
}

void arrival_expect(struct receive *receive, const struct envelope *envelope)
{
    struct matcher *matcher = matcher_of(envelope);
    struct arrival *arrival = NULL;
    int result = find(envelope, &arrival);
    if (result == SINEW_ERR_TIMEOUT) {
        arrival_await(receive, envelope);
    } else if (likely(arrival)) {
        struct envelope found = {envelope->comm, envelope->traffic, arrival->entry.source,
                                 arrival->entry.tag, arrival->signature};
        match_remove(&matcher->arrivals, &arrival->entry);
        hand_over(receive, &found, arrival->peer, arrival->is_offer, arrival->payload,
                  arrival->bytes);
        discard(envelope->comm->context, arrival);
    } else {
        receive_fail(receive, result);
    }
}

void arrival_withdraw(const struct envelope *envelope, int result)
{
    struct receive *receive = take_receive(envelope);
    if (receive) receive_fail(receive, result);
}

static void refuse_unwanted(sinew_comm *comm, enum traffic_class traffic)
{
    struct matcher *matcher = &comm->matchers[traffic];
    list_for_each (item, &matcher->arrivals.entries) {
        struct arrival *arrival = container_of(item, struct arrival, entry.link);
        uint64_t tag = arrival->entry.tag;
        if (tag >= matcher->first_wanted && !breach_ends(&comm->breach, traffic, tag)) continue;
        match_remove(&matcher->arrivals, &arrival->entry);
        arrival_refuse(arrival->peer, traffic, arrival->is_offer, arrival->payload, arrival->bytes);
        discard(comm->context, arrival);
    }
}

void arrival_refuse_earlier(const struct envelope *envelope)
{
    matcher_of(envelope)->first_wanted = envelope->tag;
    refuse_unwanted(envelope->comm, envelope->traffic);
}

void arrivals_sweep(sinew_comm *comm)
{
    for (int traffic = 0; traffic < CLASS_COUNT; traffic++) {
        if (!breach_ends(&comm->breach, traffic, UINT64_MAX)) continue;
        refuse_unwanted(comm, traffic);
        struct match_queue *receives = &comm->matchers[traffic].receives;
        list_for_each (item, &receives->entries) {
            struct receive *receive = container_of(item, struct receive, entry.link);
            if (!breach_ends(&comm->breach, traffic, receive->entry.tag)) continue;
            match_remove(receives, &receive->entry);
            receive_fail(receive, fail_breach(&comm->breach));
        }
    }
}

void arrivals_refuse_all(sinew_comm *comm)
{
    breach_flush(comm);
    for (int traffic = 0; traffic < CLASS_COUNT; traffic++) {
        arrival_refuse_earlier(&(struct envelope){comm, traffic, .tag = SINEW_ANY_TAG});
        struct match_queue *receives = &comm->matchers[traffic].receives;
        list_for_each (item, &receives->entries) {
            struct receive *receive = container_of(item, struct receive, entry.link);
            match_remove(receives, &receive->entry);
            receive_fail(receive, fail(SINEW_ERR_PEER, "the receive's communicator was freed"));
        }
    }
}

void arrivals_abandon(sinew_comm *comm, int rank, struct peer *peer)
{
    if (comm->context->state == PEER_OPEN)
        solitude_note_change(&comm->matchers[CLASS_TAGGED].solitude);
    for (int traffic = 0; traffic < CLASS_COUNT; traffic++) {
        if (!has_fallen_silent(peer, traffic)) continue;
        struct match_queue *receives = &comm->matchers[traffic].receives;
        list_for_each (item, &receives->entries) {
            struct receive *receive = container_of(item, struct receive, entry.link);
            int source = receive->entry.source;
            if (source != rank && (source != SINEW_ANY_RANK || peer->state != PEER_LOST)) continue;
            match_remove(receives, &receive->entry);
            receive_fail(receive, fail_peer(peer));
        }
    }
}

int matchers_create(sinew_comm *comm)
{
    comm->matchers = calloc(CLASS_COUNT, sizeof *comm->matchers);
    if (!comm->matchers) return fail_memory("a communicator");
    for (int traffic = 0; traffic < CLASS_COUNT; traffic++) {
        match_init(&comm->matchers[traffic].receives, true);
        match_init(&comm->matchers[traffic].arrivals, false);
    }
    breach_open(comm);
    return SINEW_OK;
}

void matchers_destroy(sinew_comm *comm)
{
    for (int traffic = 0; comm->matchers && traffic < CLASS_COUNT; traffic++) {
        struct matcher *matcher = &comm->matchers[traffic];
        list_for_each (item, &matcher->receives.entries)
            receive_fail(container_of(item, struct receive, entry.link), SINEW_ERR_PEER);
        list_for_each (item, &matcher->arrivals.entries)
            discard(comm->context, container_of(item, struct arrival, entry.link));
        match_destroy(&matcher->receives);
        match_destroy(&matcher->arrivals);
        solitude_close(&matcher->solitude);
    }
    breach_close(comm);
    free(comm->matchers);
}
