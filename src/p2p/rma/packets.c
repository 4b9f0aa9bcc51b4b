#include "p2p/rma/packets.h"

#include "core/outbox.h"
#include "util/copy.h"

/* Bounds the memory that a target spends on answers which it cannot send yet. */
enum { QUESTIONS_MAX = 128 };

static struct header header_of(const struct operation *operation, enum packet_kind kind,
                               uint64_t question, size_t offset)
{
    return (struct header){route_make(kind, 0) | question << 8, operation->serial, offset};
}

static void end_question(struct flight *flight, int result)
{
    handles_remove(&flight->remote->context->rma->questions, flight->handle);
    flight->remote->questions--;
    flight_end(flight, result);
}

/* The answer is to fill `piece`. */
static int ask(struct operation *operation, enum packet_kind kind, sinew_piece piece,
               const void *payload, size_t bytes)
{
    struct remote *remote = operation->remote;
    if (remote->questions == QUESTIONS_MAX) return TRANSPORT_RETRY;
    struct flight *flight = flight_create(remote, operation, PATH_PACKETS);
    if (!flight) return fail_memory("a request");
    flight->local = piece.data;
    flight->bytes = piece.bytes;
    /* Packets are carried out in order, so any answer shows that those before it are visible. */
    flight->flushes = remote->written[PATH_PACKETS] + (kind == PACKET_ATOMIC);
    int answer = handles_add(&remote->context->rma->questions, flight, &flight->handle);
    if (answer != SINEW_OK) {
        flight_end(flight, TRANSPORT_RETRY);
        return answer;
    }
    remote->questions++;
    struct packet packet = {.header = header_of(operation, kind, flight->handle, piece.offset),
                            .payload = payload,
                            .bytes = bytes};
    answer = outbox_transmit(remote->peer, &packet);
    if (answer != TRANSPORT_DONE) end_question(flight, TRANSPORT_RETRY);
    return answer;
}

int packets_move(struct operation *operation, sinew_piece *piece)
{
    uint64_t bytes = piece->bytes;
    if (operation->order.verb == VERB_GET)
        return ask(operation, PACKET_GET, *piece, &bytes, sizeof bytes);
    struct packet packet = {.header = header_of(operation, PACKET_PUT, NO_QUESTION, piece->offset),
                            .payload = piece->data,
                            .bytes = bytes,
                            .flags = PACKET_DIVISIBLE};
    int answer = outbox_transmit(operation->remote->peer, &packet);
    piece->bytes = packet.bytes;
    return answer;
}

/* A target drops a put that it must refuse, so a confirmed put has the flush name its bytes. */
int packets_flush(struct operation *operation)
{
    const sinew_piece *put = &operation->order.pattern.first;
    uint64_t bytes = operation->order.is_confirmed ? put->bytes : 0;
    return ask(operation, PACKET_FLUSH, (sinew_piece){.offset = put->offset}, &bytes, sizeof bytes);
}

int packets_atomic(struct operation *operation)
{
    const struct order *order = &operation->order;
    const sinew_piece *word = &order->pattern.first;
    if (word->data)
        return ask(operation, PACKET_ATOMIC, *word, &order->change, sizeof order->change);
    struct packet packet = {.header =
                                header_of(operation, PACKET_ATOMIC, NO_QUESTION, word->offset),
                            .payload = &order->change,
                            .bytes = sizeof order->change};
    return outbox_transmit(operation->remote->peer, &packet);
}

/* The header's value is nonzero for a refusal. */
static void on_answer(struct peer *peer, const struct header *header, const void *payload,
                      size_t bytes)
{
    struct flight *flight = handles_find(&peer->context->rma->questions, header->tag);
    if (unlikely(!flight || flight->remote->peer != peer || bytes > flight->bytes)) {
        peer_lose(peer, "it sent an answer that was never asked for");
    } else if (unlikely(header->value)) {
        end_question(flight, fail_access(peer->id));
    } else {
        copy_bytes(flight->local, payload, bytes);
        flight->bytes -= bytes;
        if (flight->bytes)
            flight->local += bytes;
        else
            end_question(flight, SINEW_OK);
    }
}

void packets_abandon(struct peer *peer)
{
    const struct handles *questions = &peer->context->rma->questions;
    for (uint32_t i = 0; i < questions->count; i++) {
        struct flight *flight = questions->slots[i].object;
        if (flight && flight->remote->peer == peer) end_question(flight, fail_peer(peer));
    }
}

void packets_open(struct context *context)
{
    context->handlers[PACKET_ANSWER] = on_answer;
}
