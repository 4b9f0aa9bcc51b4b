#include "stream/streams.h"

#include "stream/courier.h"
#include "stream/inlet.h"
#include "stream/listener.h"
#include "stream/message.h"
#include "stream/put.h"

#include <stdlib.h>

static void dispatch(struct peer *peer, const struct header *header, const void *payload,
                     size_t bytes)
{
    struct streams *streams = peer->context->streams;
    streams->handlers[route_kind(header->route)](streams, peer, header, payload, bytes);
}

static void on_peer_changed(struct peer_watcher *watcher, struct peer *peer)
{
    struct streams *streams = container_of(watcher, struct streams, watcher);
    outlets_review_peer(streams, peer);
    inlets_review_peer(streams, peer);
    list_for_each (item, &peer->context->comms)
        listeners_review_peer(container_of(item, sinew_comm, link), peer);
}

static void on_aborted(sinew_comm *comm)
{
    outlets_review_abort(comm->context->streams, comm);
    inlets_review_abort(comm->context->streams, comm);
    for (int space = 0; space < SPACE_COUNT; space++)
        listeners_fail(comm, space, SINEW_ANY_TAG, fail_breach(&comm->breach));
}

int streams_open(struct context *context)
{
    static pipe_handler *const handlers[PACKET_KINDS] = {
        [PACKET_PIPE_OPEN] = listener_on_open,    [PACKET_PIPE_ADOPT] = streamed_on_adopt,
        [PACKET_PIPE_ADOPTED] = inlet_on_adopted, [PACKET_PIPE_GRANT] = outlet_on_grant,
        [PACKET_PIPE_PIECE] = inlet_on_piece,     [PACKET_PIPE_LOAN] = inlet_on_loan,
        [PACKET_PIPE_END] = inlet_on_end,         [PACKET_PIPE_VERDICT] = outlet_on_verdict,
    };
    struct streams *streams = context->streams = calloc(1, sizeof *streams);
    if (!streams) return fail_memory("a context");
    streams->context = context;
    streams->handlers = handlers;
    list_init(&streams->allocations);
    list_init(&streams->all);
    pool_init(&streams->parcels, sizeof(struct parcel));
    pool_init(&streams->errands, sizeof(struct errand));
    streams->watcher.changed = on_peer_changed;
    streams->watcher.aborted = on_aborted;
    list_append(&context->watchers, &streams->watcher.link);
    for (int kind = 0; kind < PACKET_KINDS; kind++)
        if (handlers[kind]) context->handlers[kind] = dispatch;
    context->p2p->receive_streamed = streamed_receive_offer;
    return SINEW_OK;
}

void streams_wind_down(struct context *context)
{
    context->streams->is_winding_down = true;
}

bool streams_have_delivered(const struct context *context)
{
    return outlets_have_delivered(context->streams);
}

void streams_forget(sinew_comm *comm)
{
    struct directory *directory = comm->directory;
    outlets_forget(comm->context->streams, comm);
    if (!directory) return;
    int result = fail(SINEW_ERR_PEER, "the communicator was freed before the stream's end");
    for (int space = 0; space < SPACE_COUNT; space++) {
        listeners_fail(comm, space, SINEW_ANY_TAG, result);
        match_destroy(&directory->listeners[space]);
    }
    putters_fail(comm, result);
    match_destroy(&directory->putters);
    streams_free(directory);
    comm->directory = NULL;
}

void streams_close(struct context *context)
{
    struct streams *streams = context->streams;
    if (!streams) return;
    inlets_close(streams);
    list_for_each (item, &streams->all)
        ring_unmap(&container_of(item, sinew_stream, link)->ring, NULL);
    streams_free_all(streams);
    list_remove(&streams->watcher.link);
    handles_destroy(&streams->outlets);
    handles_destroy(&streams->inlets);
    pool_destroy(&streams->parcels);
    pool_destroy(&streams->errands);
    free(streams);
}
