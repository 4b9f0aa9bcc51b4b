#include "transport/shm/shm.h"

#include "transport/shm/blocks.h"
#include "transport/shm/reader.h"
#include "transport/shm/segment.h"
#include "transport/shm/shuttle.h"
#include "transport/shm/sockets.h"
#include "transport/shm/spool.h"
#include "transport/shm/writer.h"
#include "util/error.h"

#include <stdlib.h>

/* Address space for peers that join later, and for what is shared besides the arena. */
#define SPARE_SEGMENT (16 * MIB)

static void shm_close(struct transport *transport)
{
    struct shm *shm = shm_of(transport);
    sockets_close(shm);
    segment_destroy(shm);
    free(shm);
}

static int shm_attend(struct transport *transport)
{
    struct shm *shm = shm_of(transport);
    int happened = sockets_attend(shm);
    reader_review(shm);
    return happened;
}

static char *shm_map(struct link *link)
{
    return channel_of(link)->peer_segment;
}

static int shm_block_file(struct transport *transport)
{
    return shm_of(transport)->memory;
}

static const struct transport_ops shm_ops = {
    .close = shm_close,
    .connect = sockets_connect,
    .disconnect = sockets_disconnect,
    .send = writer_send,
    .progress = reader_progress,
    .attend = shm_attend,
    .arm = reader_arm,
    .share = segment_share,
    .map = shm_map,
    .wake = writer_wake,
    .wake_all = writer_wake_all,
    .prepare_to_doze = reader_prepare_to_doze,
    .doze = reader_doze,
    .prefers_packets = spool_is_preferred,
    .allocate_block = blocks_allocate,
    .free_block = blocks_free,
    .map_block = blocks_map,
    .block_file = shm_block_file,
};

static int shm_open_transport(const struct transport_params *params, struct transport **transport)
{
    struct shm *shm = malloc(sizeof *shm);
    if (!shm) return fail_memory("a transport");
    *shm = (struct shm){
        .transport = {.ops = &shm_ops, .descriptor = -1, .max_payload = PIECE},
        .up = params->up,
        .owner = params->owner,
        .secret = params->secret,
        .memory = -1,
        .listener = -1,
    };
    list_init(&shm->watched);
    list_init(&shm->unwatched);
    list_init(&shm->sockets);

    size_t bytes = SPARE_SEGMENT +
                   max_size(params->settings->arena_size, params->settings->collective_memory) +
                   ALL_WIDE_SPOOLS + SHUTTLES_PER_PROCESS * PIECE +
                   params->host_size * (sizeof(struct ring) + NARROW_SPOOL);
    int result = segment_create(shm, bytes);
    if (result == SINEW_OK) result = sockets_listen(shm);
    if (result == SINEW_OK)
        *transport = &shm->transport;
    else
        shm_close(&shm->transport);
    return result;
}

static void shm_list(const char *name, const struct settings *settings, transport_visitor *visit,
                     void *user)
{
    struct transport *transport = NULL;
    struct transport_params params = {.name = name, .settings = settings, .host_size = 1};
    bool usable = shm_open_transport(&params, &transport) == SINEW_OK;
    if (usable) shm_close(transport);
    visit(&(sinew_transport_info){.name = name, .problem = usable ? NULL : sinew_last_error()},
          user);
}

const struct provider shm_provider = {.open = shm_open_transport, .list = shm_list};
