#include "stream/listener.h"

#include "stream/inlet.h"

#include <inttypes.h>

struct listener {
    struct writer writer;
    struct match_entry entry;
    struct match_queue *queue;
    sinew_stream *stream;
    enum listener_role role;
    int origin;
};

static void stop(struct writer *writer, int result)
{
    struct listener *listener = container_of(writer, struct listener, writer);
    stream_fail(listener->stream, result);
    match_remove(listener->queue, &listener->entry);
    stream_detach_writer(listener->stream, writer);
    streams_free(listener);
}

/* As for a receive, only a death ends the wait of a wildcard. */
static bool is_hopeless(int from, uint64_t tag, int rank, const struct peer *peer)
{
    if (from == rank && tag != SINEW_ANY_TAG) return peer->state >= PEER_LEFT;
    return (from == rank || from == SINEW_ANY_RANK) && peer->state == PEER_LOST;
}

static int check_sources(sinew_comm *comm, int from, uint64_t tag)
{
    struct context *context = comm->context;
    if (breach_is_abort(&comm->breach)) return fail_breach(&comm->breach);
    if (from != SINEW_ANY_RANK) {
        struct peer *peer = NULL;
        int result = pipe_find_peer(comm, from, &peer);
        return peer && is_hopeless(from, tag, from, peer) ? fail_peer(peer) : result;
    }
    for (int rank = 0; context->lost_count && rank < comm->size; rank++) {
        const struct peer *peer = context->peers[comm_member(comm, rank)];
        if (peer && is_hopeless(from, tag, rank, peer)) return fail_peer(peer);
    }
    return SINEW_OK;
}

int listener_create(sinew_comm *comm, enum listener_role role, int from, uint64_t tag, int origin,
                    sinew_stream *stream)
{
    struct streams *streams = comm->context->streams;
    int result = check_sources(comm, from, tag);
    if (result == SINEW_OK) result = stream_prepare_marks(stream);
    if (result != SINEW_OK) return result;
    struct directory *directory = directory_of(comm);
    struct listener *listener = directory ? streams_allocate(streams, sizeof *listener, 0) : NULL;
    if (!listener) return SINEW_ERR_MEMORY;
    listener->queue = &directory->listeners[role == LISTEN_FOR_PUTS ? SPACE_PUTS : SPACE_FLOWS];
    listener->stream = stream;
    listener->role = role;
    listener->origin = origin;
    listener->writer.stop = stop;
    listener->writer.lasts_until_end = from == SINEW_ANY_RANK || tag == SINEW_ANY_TAG;
    match_append(listener->queue, &listener->entry, from, tag);
    stream_attach_writer(stream, &listener->writer, role == LISTEN_FOR_CIRCUIT);
    streams_need_service(streams);
    return SINEW_OK;
}

static struct listener *find(sinew_comm *comm, uint32_t space, int source, uint64_t tag)
{
    if (!comm || !comm->directory || space >= SPACE_COUNT || tag == SINEW_ANY_TAG) return NULL;
    struct match_entry *entry = match_find(&comm->directory->listeners[space], source, tag);
    return entry ? container_of(entry, struct listener, entry) : NULL;
}

static sinew_comm *own_comm(const struct context *context, uint64_t route)
{
    return context->comm_table.slots[route_comm(route) & context->comm_table.mask];
}

void listener_on_open(struct streams *streams, struct peer *peer, const struct header *header,
                      const void *payload, size_t bytes)
{
    struct opening opening;
    if (streams->context->state != PEER_OPEN ||
        !message_parse(peer, &opening, sizeof opening, payload, bytes))
        return;
    uint64_t route = header->route;
    sinew_comm *comm = peer ? comm_of_route(peer, route) : own_comm(streams->context, route);
    int source = (int)route_source(route);
    struct listener *listener = find(comm, opening.space, source, header->tag);
    struct inlet *inlet = NULL;
    int result = SINEW_OK;
    if (listener)
        result = inlet_create(
            streams, peer, listener->origin == SINEW_ANY_RANK ? source : listener->origin, &inlet);
    else if (opening.space == SPACE_PUTS)
        result = fail(SINEW_ERR_ARGUMENT,
                      "no stream listens for tag %" PRIu64 " from rank %d: see sinew_stream_listen",
                      header->tag, source);
    else
        result = fail(SINEW_ERR_PEER, "the flow's stream has failed or been freed");
    if (!inlet) {
        pipe_send_verdict(streams, peer, header->value, result);
        return;
    }
    inlet->stream = listener->stream;
    inlet->comm = comm->id;
    inlet->is_single = inlet->is_sole = listener->role == LISTEN_FOR_CIRCUIT;
    inlet_attach(inlet);
    if (!listener->writer.lasts_until_end) stop(&listener->writer, SINEW_OK);
    inlet_accept(inlet, header->value, opening.type);
}

void listeners_fail(sinew_comm *comm, enum address_space space, uint64_t tag, int result)
{
    if (!comm->directory) return;
    list_for_each (item, &comm->directory->listeners[space].entries) {
        struct listener *listener = container_of(item, struct listener, entry.link);
        if (tag == SINEW_ANY_TAG || tag == listener->entry.tag) stop(&listener->writer, result);
    }
}

void listeners_review_peer(sinew_comm *comm, const struct peer *peer)
{
    int rank = comm->directory && peer->state >= PEER_LEFT ? comm_rank_of(comm, peer->id) : -1;
    for (int space = 0; rank >= 0 && space < SPACE_COUNT; space++)
        list_for_each (item, &comm->directory->listeners[space].entries) {
            struct listener *listener = container_of(item, struct listener, entry.link);
            if (is_hopeless(listener->entry.source, listener->entry.tag, rank, peer))
                stop(&listener->writer, fail_peer(peer));
        }
}
