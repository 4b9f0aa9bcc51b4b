#include "core/credit.h"

#include "core/outbox.h"

#define FIRST_CREDIT_MIN (4 * KIB)
#define FIRST_CREDIT_MAX (4 * MIB)

void credit_ask(struct peer *peer, enum traffic_class traffic)
{
    if (peer->credit[traffic].asked || peer->credit[traffic].refused) return;
    peer->credit[traffic].asked = true;
    outbox_notify(peer, (struct header){.route = route_make(PACKET_HUNGRY, traffic)}, NULL, 0);
}

static void grant(struct peer *peer, enum traffic_class traffic, size_t extra)
{
    struct credit *credit = &peer->credit[traffic];
    struct header header = {.route = route_make(PACKET_CREDIT, traffic),
                            .tag = credit->owed + extra};
    credit->owed = 0;
    credit->granted += header.tag;
    credit->window += extra;
    peer->context->spare_credit -= extra;
    peer->context->starved += (header.tag == 0) - credit->starved;
    credit->starved = header.tag == 0;
    header.value = credit->window;
    outbox_notify(peer, header, NULL, 0);
}

static size_t widening(const struct peer *peer, enum traffic_class traffic)
{
    size_t extra = min_size(peer->credit[traffic].window, peer->context->spare_credit / 2);
    return extra < FIRST_CREDIT_MIN ? 0 : extra;
}

static void for_each_window(struct context *context,
                            void (*visit)(struct peer *peer, enum traffic_class traffic))
{
    for (peer_id id = 0; id < context->peer_count; id++)
        for (int traffic = 0; context->peers[id] && traffic < CLASS_COUNT; traffic++)
            visit(context->peers[id], traffic);
}

static void feed_if_starved(struct peer *peer, enum traffic_class traffic)
{
    if (peer->credit[traffic].starved && widening(peer, traffic))
        grant(peer, traffic, widening(peer, traffic));
}

/* Returns how much of `bytes` the window could do without. */
static size_t narrow(struct peer *peer, enum traffic_class traffic, size_t bytes)
{
    struct context *context = peer->context;
    bytes = min_size(bytes, peer->credit[traffic].window - context->first_credit);
    peer->credit[traffic].window -= bytes;
    context->spare_credit += bytes;
    if (bytes && context->starved) for_each_window(context, feed_if_starved);
    return bytes;
}

void credit_repay(struct peer *peer, enum traffic_class traffic)
{
    struct credit *credit = &peer->credit[traffic];
    if (credit->is_closed || (peer->context->starved && !credit->starved))
        credit->owed -= narrow(peer, traffic, credit->owed);
    if (credit->owed && !credit->is_closed) grant(peer, traffic, 0);
}

/* The rest of the window comes back as its waiting messages are received. */
static void close_window(struct peer *peer, enum traffic_class traffic, size_t unused)
{
    struct credit *credit = &peer->credit[traffic];
    peer->context->starved -= credit->starved;
    credit->starved = false;
    credit->is_closed = true;
    credit->owed += unused;
    credit_repay(peer, traffic);
}

void credits_give_up(struct peer *peer)
{
    for (int traffic = 0; traffic < CLASS_COUNT; traffic++) {
        struct credit *credit = &peer->credit[traffic];
        struct header header = {route_make(PACKET_SURRENDER, traffic), credit->available, 0};
        if (credit->asked || credit->refused || credit->received)
            outbox_notify(peer, header, &credit->received, sizeof credit->received);
        credit->available = 0;
    }
}

void credits_write_off(struct peer *peer)
{
    for (int traffic = 0; traffic < CLASS_COUNT; traffic++)
        close_window(peer, traffic, peer->credit[traffic].window);
}

static void recall_if_widened(struct peer *peer, enum traffic_class traffic)
{
    struct credit *credit = &peer->credit[traffic];
    if (credit->window == peer->context->first_credit || credit->starved || credit->recalled)
        return;
    credit->recalled = true;
    outbox_notify(peer, (struct header){.route = route_make(PACKET_RECALL, traffic)}, NULL, 0);
}

static void on_recall(struct peer *peer, const struct header *header, const void *payload,
                      size_t bytes)
{
    (void)payload, (void)bytes;
    struct credit *credit = &peer->credit[route_class(header->route)];
    size_t unused = credit->available - min_size(credit->available, peer->context->first_credit);
    credit->available -= unused;
    credit->allowed -= min_size(unused, credit->allowed);
    struct header answer = {route_make(PACKET_SURRENDER, route_class(header->route)), unused, 0};
    outbox_notify(peer, answer, NULL, 0);
}

/* A peer's last one has a payload: all that it has been granted, as far as it knows. */
static void on_surrender(struct peer *peer, const struct header *header, const void *payload,
                         size_t bytes)
{
    struct credit *credit = &peer->credit[route_class(header->route)];
    size_t received = 0;
    if (credit->is_closed) return;
    if (bytes == sizeof received) {
        memcpy(&received, payload, bytes);
        close_window(peer, route_class(header->route), header->tag + credit->granted - received);
        return;
    }
    credit->recalled = false;
    /* What the window needs, because it has narrowed meanwhile, goes back. */
    size_t needed = header->tag - narrow(peer, route_class(header->route), header->tag);
    if (needed) credit_return(peer, route_class(header->route), needed);
}

static void on_credit(struct peer *peer, const struct header *header, const void *payload,
                      size_t bytes)
{
    (void)payload, (void)bytes;
    struct credit *credit = &peer->credit[route_class(header->route)];
    credit->available += header->tag;
    credit->received += header->tag;
    credit->allowed = header->value;
    credit->refused = header->tag == 0;
    credit->asked = false;
}

static void on_hungry(struct peer *peer, const struct header *header, const void *payload,
                      size_t bytes)
{
    (void)payload, (void)bytes;
    enum traffic_class traffic = route_class(header->route);
    bool was_starved = peer->credit[traffic].starved;
    grant(peer, traffic, widening(peer, traffic));
    if (peer->credit[traffic].starved && !was_starved)
        for_each_window(peer->context, recall_if_widened);
}

void credits_open(struct context *context, size_t budget)
{
    size_t windows = CLASS_COUNT * max_size(context->peer_count - 1, 1);
    context->first_credit =
        max_size(FIRST_CREDIT_MIN, min_size(FIRST_CREDIT_MAX, budget / 2 / windows));
    context->spare_credit = budget - min_size(budget, windows * context->first_credit);
    context->handlers[PACKET_CREDIT] = on_credit;
    context->handlers[PACKET_HUNGRY] = on_hungry;
    context->handlers[PACKET_RECALL] = on_recall;
    context->handlers[PACKET_SURRENDER] = on_surrender;
}
