#include "p2p/active.h"

#include "core/callback.h"
#include "core/credit.h"
#include "core/progress.h"
#include "p2p/arrival.h"

#include <stdlib.h>

enum { ALIGNMENT = _Alignof(max_align_t), POOLED_BYTES = 160 };

struct handler {
    sinew_handler *run;
    void *user;
};

struct letter {
    struct list link;
    sinew_comm *comm; /* NULL once it has been freed */
    struct letter *next_blocker;
    int source;
    uint32_t id;
    size_t header_bytes;
    size_t payload_bytes;
    size_t cost; /* in credit */
    char *data;  /* the header and then the aligned payload; NULL while they are only offered */
    bool is_pooled;
    _Alignas(ALIGNMENT) char room[]; /* for the data, or the offer */
};

/* One sender's letters, in order. Only the first is fetched, which bounds the memory. */
struct mailbox {
    struct callback callback;
    struct range sender;
    struct context *context;
    struct peer *peer; /* NULL for this rank itself */
    struct list letters;
    struct list parked;      /* those that lack a handler, and their communicators' later ones */
    struct letter *blockers; /* the first of each communicator among them */
    bool should_unpark;
    bool is_fetching;
    struct iovec sink[2];
    struct receive receive;
};

struct active {
    struct ranges mailboxes;
    struct pool letters;
    uint64_t handled;
};

static struct active *active_of(struct context *context)
{
    struct p2p *p2p = context->p2p;
    if (unlikely(!p2p->active) && (p2p->active = calloc(1, sizeof *p2p->active)))
        pool_init(&p2p->active->letters, sizeof(struct letter) + POOLED_BYTES);
    return p2p->active;
}

static struct mailbox *mailbox_at(const struct active *active, size_t index)
{
    return container_of(active->mailboxes.items[index], struct mailbox, sender);
}

static size_t data_bytes(size_t header_bytes, size_t payload_bytes)
{
    return round_up(header_bytes, ALIGNMENT) + payload_bytes;
}

static char *payload_of(const struct letter *letter)
{
    return letter->data + round_up(letter->header_bytes, ALIGNMENT);
}

static void discard(struct active *active, struct letter *letter)
{
    list_remove(&letter->link);
    if (letter->data != letter->room) free(letter->data);
    if (letter->is_pooled)
        pool_put(&active->letters, letter);
    else
        free(letter);
}

static void finish_first(struct mailbox *mailbox)
{
    struct letter *letter = list_first(&mailbox->letters, struct letter, link);
    if (mailbox->peer) credit_return(mailbox->peer, CLASS_ACTIVE, letter->cost);
    discard(mailbox->context->p2p->active, letter);
    if (!list_empty(&mailbox->letters) || mailbox->should_unpark)
        callback_schedule(mailbox->context, &mailbox->callback);
}

/* Its later letters go too, so that handlers never see a gap. */
static COLD void lose_sender(struct mailbox *mailbox)
{
    peer_lose(mailbox->peer, "there was no memory to keep its active message");
    list_for_each (item, &mailbox->letters) container_of(item, struct letter, link)->comm = NULL;
}

static void on_fetched(sinew_request *request)
{
    struct mailbox *mailbox = container_of(request, struct mailbox, receive.request);
    mailbox->is_fetching = false;
    int result = request_reap(request);
    if (mailbox->context->state != PEER_OPEN) return;
    if (result == SINEW_OK) {
        callback_schedule(mailbox->context, &mailbox->callback);
        return;
    }
    if (result != SINEW_ERR_PEER && result != SINEW_ERR_ABORTED) lose_sender(mailbox);
    finish_first(mailbox);
}

static void fetch(struct mailbox *mailbox, struct letter *letter)
{
    struct buffer sink = buffer_of(NULL, 0);
    if ((letter->data = malloc(data_bytes(letter->header_bytes, letter->payload_bytes)))) {
        mailbox->sink[0] = (struct iovec){letter->data, letter->header_bytes};
        mailbox->sink[1] = (struct iovec){payload_of(letter), letter->payload_bytes};
        bool skip = letter->header_bytes == 0;
        buffer_of_pieces(mailbox->sink + skip, 2 - skip, false, &sink);
    }
    struct offer offer;
    memcpy(&offer, letter->room, sizeof offer);
    struct receive *receive = &mailbox->receive;
    request_init(&receive->request, mailbox->context, NULL);
    receive->request.on_done = on_fetched;
    receive_init(receive, sink, NULL, NULL);
    receive_note_match(receive, &(struct envelope){.rank = letter->source}, offer.bytes);
    mailbox->is_fetching = true;
    receive_offer(receive, mailbox->peer, &offer);
}

/* Sets the letter aside if it cannot run yet, so that other communicators' can. */
static bool park(struct mailbox *mailbox, struct letter *letter)
{
    const sinew_comm *comm = letter->comm;
    const struct letter *blocker = mailbox->blockers;
    while (blocker && blocker->comm != comm) blocker = blocker->next_blocker;
    if (!blocker) {
        if (likely(letter->id < comm->handler_count && comm->handlers[letter->id].run))
            return false;
        letter->next_blocker = mailbox->blockers;
        mailbox->blockers = letter;
    }
    list_remove(&letter->link);
    list_append(&mailbox->parked, &letter->link);
    callback_schedule(mailbox->context, &mailbox->callback);
    return true;
}

static void unpark(struct mailbox *mailbox)
{
    struct list *first = mailbox->letters.next;
    list_for_each (item, &mailbox->parked) list_append(first, item);
    list_init(&mailbox->parked);
    mailbox->blockers = NULL;
    mailbox->should_unpark = false;
}

/* Not at once, because the first letter may be in use. */
static void unpark_soon(struct mailbox *mailbox)
{
    mailbox->should_unpark = true;
    callback_schedule(mailbox->context, &mailbox->callback);
}

static void open_first(struct callback *callback)
{
    struct mailbox *mailbox = container_of(callback, struct mailbox, callback);
    if (unlikely(mailbox->should_unpark) && !mailbox->is_fetching) unpark(mailbox);
    if (list_empty(&mailbox->letters) || mailbox->is_fetching) return;
    struct letter *letter = list_first(&mailbox->letters, struct letter, link);
    sinew_comm *comm = letter->comm;
    if (unlikely(!comm)) {
        if (!letter->data) receive_close_offer(mailbox->peer, (struct offer *)letter->room);
        finish_first(mailbox);
        return;
    }
    if (park(mailbox, letter)) return;
    if (!letter->data) {
        fetch(mailbox, letter);
        return;
    }
    struct handler handler = comm->handlers[letter->id];
    sinew_active_message message = {.comm = comm,
                                    .source = letter->source,
                                    .id = letter->id,
                                    .header = letter->data,
                                    .header_bytes = letter->header_bytes,
                                    .payload = payload_of(letter),
                                    .payload_bytes = letter->payload_bytes};
    context_leave(comm->context);
    handler.run(&message, handler.user);
    context_enter(mailbox->context);
    mailbox->context->p2p->active->handled++;
    finish_first(mailbox);
}

static struct mailbox *mailbox_of(struct context *context, struct peer *peer)
{
    struct active *active = active_of(context);
    if (!active) return NULL;
    struct range sender = range_at(peer ? peer->id : context->self);
    struct range *found = ranges_find(&active->mailboxes, sender);
    if (likely(found)) return container_of(found, struct mailbox, sender);
    struct mailbox *mailbox = malloc(sizeof *mailbox);
    if (!mailbox) return NULL;
    *mailbox = (struct mailbox){.sender = sender, .context = context, .peer = peer};
    callback_init(&mailbox->callback, open_first);
    list_init(&mailbox->letters);
    list_init(&mailbox->parked);
    if (ranges_insert(&active->mailboxes, &mailbox->sender) == SINEW_OK) return mailbox;
    free(mailbox);
    return NULL;
}

/* Takes either the message's `content` or its `offer`. */
static int post(const struct envelope *envelope, struct peer *peer, struct buffer *content,
                const struct offer *offer)
{
    struct context *context = envelope->comm->context;
    size_t bytes = offer ? offer->bytes : content->bytes;
    size_t header_bytes = envelope->signature;
    size_t room = offer ? sizeof *offer : data_bytes(header_bytes, bytes - header_bytes);
    struct mailbox *mailbox = mailbox_of(context, peer);
    struct letter *letter = NULL;
    if (mailbox)
        letter = room <= POOLED_BYTES ? pool_get(&context->p2p->active->letters)
                                      : malloc(sizeof *letter + room);
    if (!letter) return fail_memory("an active message");
    *letter = (struct letter){.comm = envelope->comm,
                              .source = envelope->rank,
                              .id = envelope->tag,
                              .header_bytes = header_bytes,
                              .payload_bytes = bytes - header_bytes,
                              .cost = credit_cost(offer ? 0 : bytes),
                              .is_pooled = room <= POOLED_BYTES};
    if (offer) {
        memcpy(letter->room, offer, sizeof *offer);
    } else {
        letter->data = letter->room;
        buffer_gather(content, 0, letter->data, header_bytes);
        buffer_gather(content, header_bytes, payload_of(letter), letter->payload_bytes);
    }
    if (list_empty(&mailbox->letters)) callback_schedule(context, &mailbox->callback);
    list_append(&mailbox->letters, &letter->link);
    return SINEW_OK;
}

int active_post_own(const struct envelope *envelope, struct buffer *content)
{
    return post(envelope, NULL, content, NULL);
}

static void arrive(struct peer *peer, const struct header *header, struct buffer *content,
                   const struct offer *offer)
{
    if (peer->context->state != PEER_OPEN) return;
    struct envelope envelope = {comm_of_route(peer, header->route), CLASS_ACTIVE,
                                (int)route_source(header->route), header->tag, header->value};
    size_t bytes = offer ? offer->bytes : content->bytes;
    if (!envelope.comm || breach_is_abort(&envelope.comm->breach))
        arrival_refuse(peer, CLASS_ACTIVE, offer != NULL, offer, bytes);
    else if (envelope.tag >= SINEW_HANDLER_IDS || envelope.signature > bytes || bytes > PTRDIFF_MAX)
        peer_lose(peer, "it sent a malformed active message");
    else if (post(&envelope, peer, content, offer) != SINEW_OK)
        peer_lose(peer, sinew_last_error());
}

void active_on_eager(struct peer *peer, const struct header *header, const void *payload,
                     size_t bytes)
{
    struct buffer content = buffer_of(payload, bytes);
    arrive(peer, header, &content, NULL);
}

void active_on_offer(struct peer *peer, const struct header *header, const void *payload,
                     size_t bytes)
{
    struct offer offer;
    if (offer_parse(peer, &offer, payload, bytes)) arrive(peer, header, NULL, &offer);
}

static void disown(struct list *letters, const sinew_comm *comm)
{
    list_for_each (item, letters) {
        struct letter *letter = container_of(item, struct letter, link);
        if (letter->comm == comm) letter->comm = NULL;
    }
}

void active_forget(const sinew_comm *comm)
{
    const struct active *active = comm->context->p2p->active;
    for (size_t i = 0; active && i < active->mailboxes.count; i++) {
        struct mailbox *mailbox = mailbox_at(active, i);
        disown(&mailbox->letters, comm);
        disown(&mailbox->parked, comm);
        unpark_soon(mailbox);
    }
}

void active_close(struct context *context)
{
    struct active *active = context->p2p->active;
    if (!active) return;
    for (size_t i = 0; i < active->mailboxes.count; i++) {
        struct mailbox *mailbox = mailbox_at(active, i);
        unpark(mailbox);
        list_for_each (item, &mailbox->letters)
            discard(active, container_of(item, struct letter, link));
        free(mailbox);
    }
    ranges_destroy(&active->mailboxes);
    pool_destroy(&active->letters);
    free(active);
}

int active_check_id(const sinew_comm *comm, uint32_t id)
{
    if (!comm) return fail_no_comm();
    if (id < SINEW_HANDLER_IDS) return SINEW_OK;
    return fail(SINEW_ERR_ARGUMENT, "a handler's id cannot be %u: the ids are 0 to %d", id,
                SINEW_HANDLER_IDS - 1);
}

static int set_handler(sinew_comm *comm, uint32_t id, struct handler handler)
{
    if (id >= comm->handler_count) {
        struct handler *handlers = reallocarray(comm->handlers, id + 1, sizeof *handlers);
        if (!handlers) return fail_memory("a handler");
        comm->handlers = handlers;
        while (comm->handler_count <= id) handlers[comm->handler_count++] = (struct handler){0};
    }
    comm->handlers[id] = handler;
    const struct active *active = comm->context->p2p->active;
    for (size_t i = 0; active && i < active->mailboxes.count; i++)
        unpark_soon(mailbox_at(active, i));
    return SINEW_OK;
}

int sinew_handler_set(sinew_comm *comm, uint32_t id, sinew_handler *handler, void *user)
{
    int result = active_check_id(comm, id);
    if (result != SINEW_OK) return result;
    context_enter(comm->context);
    result = set_handler(comm, id, (struct handler){handler, user});
    context_leave(comm->context);
    return result;
}

struct news_wait {
    struct context *context;
    const sinew_comm *comm;
    const struct active *active;
    uint64_t handled;
};

static bool has_news(void *subject)
{
    const struct news_wait *wait = subject;
    return wait->active->handled != wait->handled || breach_is_abort(&wait->comm->breach) ||
           wait->context->lost_count != wait->context->p2p->losses_reported;
}

static int report_loss(struct context *context)
{
    for (peer_id id = 0; id < context->peer_count; id++) {
        struct peer *peer = context->peers[id];
        if (!peer || peer->state != PEER_LOST || peer->is_loss_reported) continue;
        peer->is_loss_reported = true;
        context->p2p->losses_reported++;
        return fail_peer(peer);
    }
    return SINEW_OK;
}

int sinew_progress(sinew_comm *comm, int timeout_ms)
{
    int result = comm ? progress_check_timeout(timeout_ms) : fail_no_comm();
    if (result != SINEW_OK) return result;
    struct context *context = comm->context;
    context_enter(context);
    const struct active *active = active_of(context);
    struct news_wait wait = {context, comm, active, active ? active->handled : 0};
    if (!active)
        result = fail_memory("active messages");
    else if (!progress_until(context, has_news, &wait, timeout_ms))
        result = fail(SINEW_ERR_TIMEOUT, "no handler has run yet");
    else if (active->handled == wait.handled)
        result = breach_is_abort(&comm->breach) ? fail_breach(&comm->breach) : report_loss(context);
    context_leave(context);
    return result;
}
