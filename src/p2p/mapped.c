#include "p2p/mapped.h"

#include "core/outbox.h"

/* Below this, the invitation and its answer take longer than the half that they save. */
#define SHARED_COPY_MIN (32 * KIB)

_Static_assert(sizeof(struct invitation) <= NOTICE_PAYLOAD_MAX, "an invitation is a notice");

static struct view *view_of(struct peer *peer, const struct locator *locator, size_t bytes)
{
    return view_acquire(&peer->context->memory.views, peer->link, peer->id, locator, bytes);
}

static bool take_ticket(void *word, uint64_t ticket)
{
    return atomic_compare_exchange_strong((_Atomic uint64_t *)word, &ticket, 0);
}

static bool plan(struct receive *receive, struct range part, struct invitation *invitation)
{
    *invitation = (struct invitation){
        .pull = {.receive = receive->handle, .offset = part.start, .bytes = range_bytes(part)}};
    return !receive->sink.pieces &&
           memory_locate(&receive->peer->context->memory, receive->sink.data + part.start,
                         range_bytes(part), &invitation->sink);
}

static void invite(struct receive *receive, const struct invitation *invitation)
{
    struct header header = {.route = route_make(PACKET_INVITE, 0), .tag = receive->offer.send};
    receive->has_invited = true;
    outbox_notify(receive->peer, header, invitation, sizeof *invitation);
}

/* One word serves the whole context, because a ticket is gone before the next is issued. */
static void *issue_ticket(struct context *context, struct invitation *invitation)
{
    struct p2p *p2p = context->p2p;
    if (!p2p->claim && area_allocate(&context->memory, sizeof(uint64_t), &p2p->claim) != SINEW_OK)
        return NULL;
    void *word = area_data(p2p->claim);
    memory_locate(&context->memory, word, sizeof(uint64_t), &invitation->claim);
    invitation->ticket = ++p2p->tickets;
    atomic_store_explicit((_Atomic uint64_t *)word, invitation->ticket, memory_order_release);
    return word;
}

static void copy_part(struct receive *receive, const char *source, struct range part)
{
    buffer_write(&receive->sink, part.start, source + part.start, range_bytes(part));
    receive->received += range_bytes(part);
}

static void copy_with_help(struct receive *receive, const char *source, size_t bytes)
{
    struct context *context = receive->peer->context;
    /* The receiver will read the first half first, and the sender wrote the second half last. */
    size_t middle = bytes / 2 / CACHE_LINE * CACHE_LINE;
    struct range halves[] = {{0, middle}, {middle, bytes}};
    struct invitation invitation;
    void *claim = NULL;
    if (bytes >= SHARED_COPY_MIN && !context->idleness.crowded &&
        plan(receive, halves[1], &invitation) && (claim = issue_ticket(context, &invitation)))
        invite(receive, &invitation);
    copy_part(receive, source, halves[0]);
    if (!claim || take_ticket(claim, invitation.ticket)) copy_part(receive, source, halves[1]);
}

bool mapped_receive(struct receive *receive, size_t bytes)
{
    const struct offer *offer = &receive->offer;
    if (offer->wants_packets) return false;
    struct invitation invitation;
    bool can_invite = plan(receive, (struct range){0, bytes}, &invitation);
    struct view *view =
        offer->way == WAY_MAPPED ? view_of(receive->peer, &offer->locator, bytes) : NULL;
    if (view) {
        copy_with_help(receive, view->block + offer->locator.offset, bytes);
        view_release(view);
        receive_close_offer(receive->peer, offer);
        return true;
    }
    if (!can_invite) return false;
    invitation.pull.is_last = true;
    invite(receive, &invitation);
    return true;
}

static bool wins(struct peer *peer, const struct invitation *invitation)
{
    if (!invitation->ticket) return true;
    const struct locator *claim = &invitation->claim;
    struct view *view = claim->offset == 0 ? view_of(peer, claim, sizeof(uint64_t)) : NULL;
    if (view) view_release(view);
    return view && take_ticket(view->block, invitation->ticket);
}

bool mapped_accept(struct peer *peer, const struct invitation *invitation, struct buffer *source)
{
    const struct pull *pull = &invitation->pull;
    struct view *view = view_of(peer, &invitation->sink, pull->bytes);
    if (!view) return false;
    bool won = wins(peer, invitation);
    if (won) {
        buffer_gather(source, pull->offset, view->block + invitation->sink.offset, pull->bytes);
        struct header header = {route_make(PACKET_COPIED, 0), pull->receive, pull->bytes};
        outbox_notify(peer, header, NULL, 0);
    }
    view_release(view);
    return won;
}
