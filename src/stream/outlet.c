#include "stream/outlet.h"

#include "p2p/message.h"

/* Below this, two copies take less time than a loan's answer. */
#define LOAN_MIN (32 * KIB)

/* A thread may refill the supply as fast as it goes, and others want their turn. */
enum { PIECES_PER_PUSH = 64 };

enum { NO_CREDIT = TRANSPORT_RETRY + 1 };

static int transmit(struct outlet *outlet, struct packet *packet)
{
    if (outlet->peer) return outbox_transmit(outlet->peer, packet);
    pipe_notify(outlet->streams, NULL, packet->header, packet->payload, packet->bytes);
    return TRANSPORT_DONE;
}

static int send_end(struct outlet *outlet, int result)
{
    fault_keep(&outlet->fault, result);
    const char *text = outlet->fault.text;
    struct packet packet = {
        .header = {route_make(PACKET_PIPE_END, 0), -(int64_t)result, outlet->inlet},
        .payload = text,
        .bytes = strlen(text)};
    int answer = transmit(outlet, &packet);
    if (answer != TRANSPORT_DONE) return answer;
    outlet->has_ended = true;
    outlet->kind->advance(outlet, result == SINEW_OK);
    return TRANSPORT_DONE;
}

static bool can_lend(const struct outlet *outlet, const void *data, size_t bytes,
                     struct locator *locator)
{
    const struct context *context = outlet->streams->context;
    return bytes >= LOAN_MIN && outlet->peer && peer_shares_memory(context, outlet->peer->id) &&
           memory_locate(&context->memory, data, bytes, locator) &&
           !peer_prefers_packets(outlet->peer, bytes);
}

static int send_piece(struct outlet *outlet, const struct piece *piece)
{
    uint64_t credit = outlet->grant.limit - outlet->spent;
    if (credit <= RECORD_COST) return NO_CREDIT;
    size_t bytes = min_size(piece->bytes, PIECE_MAX);
    struct locator locator;
    bool lends = can_lend(outlet, piece->data, bytes, &locator);
    if (!lends) bytes = min_size(bytes, credit - RECORD_COST);
    uint64_t route = piece_route(lends ? PACKET_PIPE_LOAN : PACKET_PIPE_PIECE, bytes,
                                 piece->is_last && bytes == piece->bytes);
    struct packet packet = {.header = {route, piece->tag, outlet->inlet},
                            .payload = lends ? (const void *)&locator : piece->data,
                            .bytes = lends ? sizeof locator : bytes};
    if (packet.bytes > TRANSPORT_PAYLOAD_MIN) packet.flags = PACKET_DIVISIBLE;
    int answer = transmit(outlet, &packet);
    if (answer != TRANSPORT_DONE) return answer;

    if (!lends) bytes = packet.bytes;
    outlet->spent += RECORD_COST + (lends ? 0 : bytes);
    if (lends) outlet->lent_from = outlet_freed(outlet);
    outlet->sent += bytes;
    if (lends) outlet->lent_until = outlet->sent;
    bool ends = piece->is_last && bytes == piece->bytes;
    outlet->has_ended = ends && outlet->kind->is_single;
    outlet->kind->advance(outlet, ends);
    return TRANSPORT_DONE;
}

static bool is_aborted(const struct outlet *outlet)
{
    return outlet->comm && breach_is_abort(&outlet->comm->breach);
}

static int push(struct outgoing *outgoing, struct peer *peer)
{
    (void)peer;
    struct outlet *outlet = container_of(outgoing, struct outlet, outgoing);
    for (int i = 0; !outlet->has_ended && !outlet->is_over; i++) {
        if (i == PIECES_PER_PUSH) {
            outlet_wake(outlet);
            break;
        }
        struct piece piece;
        int supply = is_aborted(outlet) ? fail_breach(&outlet->comm->breach)
                                        : outlet->kind->supply(outlet, &piece);
        if (supply == SUPPLY_LATER) break;
        int answer = supply == SUPPLY_PIECE ? send_piece(outlet, &piece) : send_end(outlet, supply);
        if (answer == NO_CREDIT) break;
        if (answer != TRANSPORT_DONE) return answer;
        outlet->has_moved = outlet->streams->context->stirred = true;
    }
    return TRANSPORT_DONE;
}

static void settle(struct outgoing *outgoing, int answer)
{
    struct outlet *outlet = container_of(outgoing, struct outlet, outgoing);
    outlet->is_queued = false;
    if (answer < 0 && !outlet->has_ended) outlet_close(outlet, answer);
    if (outlet->is_over) outlet_wake(outlet);
}

void outlet_push(struct outlet *outlet)
{
    if (!outlet->is_accepted || outlet->is_queued || outlet->has_ended || outlet->is_over) return;
    outlet->is_queued = true;
    outlet->outgoing.push = push;
    outlet->outgoing.settle = settle;
    if (outlet->peer)
        outbox_submit(outlet->peer, QUEUE_BULK, &outlet->outgoing);
    else
        settle(&outlet->outgoing, push(&outlet->outgoing, NULL));
}

static bool step(struct task *task)
{
    struct outlet *outlet = container_of(task, struct outlet, task);
    outlet->kind->advance(outlet, false);
    if (outlet->is_over && !outlet->is_queued) {
        list_remove(&task->link);
        handles_remove(&outlet->streams->outlets, outlet->handle);
        outlet->kind->finish(outlet, fault_raise(&outlet->fault));
        return true;
    }
    outlet_push(outlet);
    bool moved = outlet->has_moved;
    outlet->has_moved = false;
    if (!moved && !outlet->is_over && !outlet->kind->is_polled) list_leave(&task->link);
    return moved;
}

void outlet_close(struct outlet *outlet, int result)
{
    if (outlet->is_over) return;
    if (result != SINEW_OK && is_aborted(outlet)) result = fail_breach(&outlet->comm->breach);
    fault_keep(&outlet->fault, result);
    outlet->is_over = true;
    outlet_wake(outlet);
}

int outlet_init(struct outlet *outlet, const struct outlet_kind *kind, struct streams *streams,
                struct peer *peer, int rank)
{
    if (peer && peer->state != PEER_OPEN) return fail_peer(peer);
    int result = handles_add(&streams->outlets, outlet, &outlet->handle);
    if (result != SINEW_OK) return result;
    outlet->kind = kind;
    outlet->streams = streams;
    outlet->peer = peer;
    outlet->rank = rank;
    task_init(&outlet->task, step);
    outlet_wake(outlet);
    return SINEW_OK;
}

int outlet_init_to(struct outlet *outlet, const struct outlet_kind *kind, sinew_comm *comm, int to)
{
    if (breach_is_abort(&comm->breach)) return fail_breach(&comm->breach);
    struct peer *peer = NULL;
    int result = pipe_find_peer(comm, to, &peer);
    outlet->comm = comm;
    return result == SINEW_OK ? outlet_init(outlet, kind, comm->context->streams, peer, to)
                              : result;
}

void outlet_open(struct outlet *outlet, enum address_space space, uint64_t tag, sinew_type type)
{
    uint64_t route = route_make(PACKET_PIPE_OPEN, 0) | comm_origin(outlet->comm, outlet->rank);
    pipe_notify(outlet->streams, outlet->peer, (struct header){route, tag, outlet->handle},
                &(struct opening){space, type}, sizeof(struct opening));
}

void outlet_explain(struct outlet *outlet, const char *operation)
{
    peer_id other = outlet->peer ? outlet->peer->id : outlet->streams->context->self;
    if (!outlet->is_accepted)
        sinew_private_describe("%s waits for rank %u to accept it", operation, other);
    else if (!outlet->has_ended && outlet_freed(outlet) == outlet->sent &&
             outlet->kind->supply(outlet, &(struct piece){0}) == SUPPLY_LATER)
        sinew_private_describe("%s waits for data in its stream, or for that to end", operation);
    else
        sinew_private_describe("%s waits for rank %u to take the data: its stream may be full",
                               operation, other);
}

static struct outlet *find(struct streams *streams, const struct peer *peer, uint64_t handle)
{
    struct outlet *outlet = handles_find(&streams->outlets, handle);
    return outlet && outlet->peer == peer && !outlet->is_over ? outlet : NULL;
}

void outlet_on_grant(struct streams *streams, struct peer *peer, const struct header *header,
                     const void *payload, size_t bytes)
{
    struct grant grant;
    struct outlet *outlet = find(streams, peer, header->tag);
    if (!outlet || !message_parse(peer, &grant, sizeof grant, payload, bytes)) return;
    if (peer && (grant.limit < outlet->grant.limit || grant.taken < outlet->grant.taken ||
                 grant.taken > outlet->sent)) {
        peer_lose(peer, "it granted a stream false credit");
        return;
    }
    outlet->grant = grant;
    outlet->inlet = header->value;
    outlet->is_accepted = outlet->has_moved = true;
    outlet_wake(outlet);
}

void outlet_on_verdict(struct streams *streams, struct peer *peer, const struct header *header,
                       const void *payload, size_t bytes)
{
    struct outlet *outlet = find(streams, peer, header->tag);
    if (!outlet) return;
    int result = SINEW_OK;
    if (header->value)
        result = pipe_failure(outlet->rank, header->value, payload, bytes);
    else if (!outlet->is_accepted)
        result = fail(SINEW_ERR_PEER, "rank %d dropped the streamed message", outlet->rank);
    else
        outlet->grant.taken = outlet->lent_until;
    outlet_close(outlet, result);
}

void outlets_review_peer(struct streams *streams, const struct peer *peer)
{
    for (uint32_t i = 0; i < streams->outlets.count; i++) {
        struct outlet *outlet = streams->outlets.slots[i].object;
        if (outlet && outlet->peer == peer) outlet_close(outlet, fail_peer(peer));
    }
}

/* An accepted one ends its inlet at its next push. Another is refused, unless it is to this rank.
 */
void outlets_review_abort(struct streams *streams, const sinew_comm *comm)
{
    for (uint32_t i = 0; i < streams->outlets.count; i++) {
        struct outlet *outlet = streams->outlets.slots[i].object;
        if (!outlet || outlet->comm != comm) continue;
        if (!outlet->peer && !outlet->is_accepted) outlet_close(outlet, SINEW_ERR_ABORTED);
        outlet_wake(outlet);
    }
}

void outlets_forget(struct streams *streams, const sinew_comm *comm)
{
    for (uint32_t i = 0; i < streams->outlets.count; i++) {
        struct outlet *outlet = streams->outlets.slots[i].object;
        if (!outlet || outlet->comm != comm) continue;
        outlet->comm = NULL;
        if (!outlet->peer && !outlet->is_accepted)
            outlet_close(outlet, fail(SINEW_ERR_PEER, "the send's communicator was freed"));
    }
}

bool outlets_have_delivered(const struct streams *streams)
{
    for (uint32_t i = 0; i < streams->outlets.count; i++) {
        struct outlet *outlet = streams->outlets.slots[i].object;
        if (!outlet || !outlet->peer || outlet->is_over) continue;
        if (outlet_freed(outlet) != outlet->sent) return false;
        if (outlet->has_ended) continue;
        int supply = outlet->kind->supply(outlet, &(struct piece){0});
        if (supply == SUPPLY_PIECE || supply == SUPPLY_END) return false;
    }
    return true;
}
