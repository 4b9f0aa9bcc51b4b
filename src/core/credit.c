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

void credit_grant(struct peer *peer, enum traffic_class traffic, size_t extra)
{
    struct credit *credit = &peer->credit[traffic];
    struct header header = {.route = route_make(PACKET_CREDIT, traffic),
                            .tag = credit->owed + extra};
    credit->owed = 0;
    credit->window += extra;
    header.value = credit->window;
    outbox_notify(peer, header, NULL, 0);
}

static void on_credit(struct peer *peer, const struct header *header, const void *payload,
                      size_t bytes)
{
    (void)payload, (void)bytes;
    struct credit *credit = &peer->credit[route_class(header->route)];
    credit->available += header->tag;
    credit->allowed = header->value;
    credit->refused = header->tag == 0;
    credit->asked = false;
}

static void on_hungry(struct peer *peer, const struct header *header, const void *payload,
                      size_t bytes)
{
    (void)payload, (void)bytes;
    struct context *context = peer->context;
    enum traffic_class traffic = route_class(header->route);
    size_t extra = min_size(peer->credit[traffic].window, context->spare_credit / 2);
    if (extra < FIRST_CREDIT_MIN) extra = 0;
    context->spare_credit -= extra;
    credit_grant(peer, traffic, extra);
}

void credits_open(struct context *context, size_t budget)
{
    size_t windows = CLASS_COUNT * max_size(context->peer_count - 1, 1);
    context->first_credit =
        max_size(FIRST_CREDIT_MIN, min_size(FIRST_CREDIT_MAX, budget / 2 / windows));
    context->spare_credit = budget - min_size(budget, windows * context->first_credit);
    context->handlers[PACKET_CREDIT] = on_credit;
    context->handlers[PACKET_HUNGRY] = on_hungry;
}
