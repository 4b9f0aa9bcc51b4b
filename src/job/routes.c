#include "job/routes.h"

#include "core/peer.h"
#include "core/progress.h"
#include "job/agree.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { SHM_ADDRESS_BYTES = 8, PATIENCE_MS = 1000 };

_Static_assert((int)TRANSPORT_ADDRESS_MAX < BOOT_BYTES_MAX, "addresses are agreed on");

struct opener {
    struct context *context;
    const struct transport_choices *choices;
    struct transport_params params;
    int network; /* the choice that is open */
};

struct offer_of_routes {
    char shm_address[SHM_ADDRESS_BYTES];
    int32_t network;
    uint32_t network_address_bytes;
};

static int open_named(struct opener *opener, const char *name, struct transport **transport)
{
    opener->params.name = name;
    return catalog_open(&opener->params, transport);
}

static int check_presence(struct opener *opener, const char *name)
{
    struct transport *transport = NULL;
    int result = open_named(opener, name, &transport);
    if (result == SINEW_OK) transport->ops->close(transport);
    if (result != SINEW_ERR_UNSUPPORTED) return result;
    return fail(SINEW_ERR_TRANSPORT, "SINEW_TRANSPORTS asks for %s, which is absent: %s", name,
                sinew_last_error());
}

/* Opens the best that this rank has, from the choice `first` on. */
static int open_network(struct opener *opener, int first)
{
    struct route *route = &opener->context->network;
    if (route->transport && opener->network >= first) return SINEW_OK;
    if (route->transport) route->transport->ops->close(route->transport);
    route->transport = NULL;

    const struct transport_choices *choices = opener->choices;
    int result = fail(SINEW_ERR_UNSUPPORTED, "SINEW_TRANSPORTS allows none");
    for (opener->network = first; opener->network < choices->network_count; opener->network++) {
        struct transport *transport = NULL;
        result = open_named(opener, choices->network[opener->network], &transport);
        if (result == SINEW_OK) route->transport = transport;
        memcpy(route->name, choices->network[opener->network], sizeof route->name);
        if (result != SINEW_ERR_UNSUPPORTED) return result;
        if (choices->demanded) return check_presence(opener, choices->network[opener->network]);
    }
    return fail(SINEW_ERR_TRANSPORT,
                "not all ranks share memory, and there is no network transport between them: %s",
                sinew_last_error());
}

static int open_local_routes(struct opener *opener, bool needs_network)
{
    struct context *context = opener->context;
    const struct transport_choices *choices = opener->choices;
    int result = SINEW_OK;
    if (choices->shm && opener->params.host_size > 1)
        result = open_named(opener, "shm", &context->shm.transport);
    if (result == SINEW_OK && needs_network) result = open_network(opener, 0);
    for (int i = needs_network; choices->demanded && i < choices->network_count; i++)
        if (result == SINEW_OK) result = check_presence(opener, choices->network[i]);
    return result;
}

static int keep_shm_addresses(struct context *context, const struct offer_of_routes *offers)
{
    struct route *route = &context->shm;
    if (!route->transport || route->addresses) return SINEW_OK;
    route->address_bytes = SHM_ADDRESS_BYTES;
    route->addresses = calloc(context->peer_count, SHM_ADDRESS_BYTES);
    if (!route->addresses) return fail_memory("the table of ranks");
    for (size_t id = 0; id < context->peer_count; id++)
        memcpy(route->addresses + id * SHM_ADDRESS_BYTES, offers[id].shm_address,
               SHM_ADDRESS_BYTES);
    return SINEW_OK;
}

/* Ranks that opened a better network than some other rank has step down, until all agree. */
static int settle_on_routes(struct opener *opener, int result)
{
    struct context *context = opener->context;
    struct route *network = &context->network;
    for (bool settled = false; !settled;) {
        struct offer_of_routes own = {.network = opener->network};
        if (context->shm.transport)
            memcpy(own.shm_address, context->shm.transport->address, SHM_ADDRESS_BYTES);
        if (network->transport) own.network_address_bytes = network->transport->address_bytes;
        struct offer_of_routes *offers = NULL;
        result = agree(context->boot, result, &own, sizeof own, (void **)&offers);
        if (result != SINEW_OK) return result;

        result = keep_shm_addresses(context, offers);
        int worst = 0;
        settled = true;
        network->address_bytes = 0;
        for (peer_id id = 0; id < context->peer_count; id++) {
            settled &= offers[id].network == own.network;
            worst = (int)max_size(worst, offers[id].network);
            network->address_bytes =
                max_size(network->address_bytes, offers[id].network_address_bytes);
        }
        free(offers);
        if (result == SINEW_OK && !settled) result = open_network(opener, worst);
    }
    if (!network->transport) return result;

    unsigned char address[TRANSPORT_ADDRESS_MAX] = {0};
    memcpy(address, network->transport->address, network->transport->address_bytes);
    return agree(context->boot, result, address, min_size(network->address_bytes, sizeof address),
                 (void **)&network->addresses);
}

int routes_open(struct context *context, const struct transport_choices *choices,
                const struct roll *roll)
{
    struct opener opener = {.context = context,
                            .choices = choices,
                            .params = {.settings = &context->settings,
                                       .up = peer_upcalls,
                                       .owner = context,
                                       .secret = roll->secret,
                                       .job_size = (int)context->peer_count,
                                       .host_size = roll->host_size,
                                       .host_rank = roll->host_rank}};
    bool needs_network = (choices->shm ? roll->host_size : 1) < opener.params.job_size;
    int result = settle_on_routes(&opener, open_local_routes(&opener, needs_network));
    memory_attach(&context->memory, context->shm.transport, context->network.transport,
                  context->settings.registration_limit, roll->host_size);
    return result;
}

static bool is_neighbour(const struct context *context, peer_id id)
{
    return id != context->self && peer_shares_memory(context, id);
}

static bool has_met_neighbours(void *subject)
{
    struct context *context = subject;
    for (peer_id id = 0; id < context->peer_count; id++) {
        const struct peer *peer = context->peers[id];
        if (is_neighbour(context, id) && (!peer || !list_empty(&peer->queues[QUEUE_CONTROL])))
            return false;
    }
    return true;
}

static int call_neighbours(struct context *context, peer_id first)
{
    for (peer_id id = first; id < context->peer_count; id++)
        if (is_neighbour(context, id) && !peer_get(context, id)) return fail_memory("a peer");
    return SINEW_OK;
}

int routes_connect_host(struct context *context)
{
    /* The lower rank of each pair calls. The higher calls too only to learn why it has not. */
    int result = call_neighbours(context, context->self);
    if (result == SINEW_OK && !progress_until(context, has_met_neighbours, context, PATIENCE_MS))
        result = call_neighbours(context, 0);
    if (result != SINEW_OK) return result;
    int seconds = (int)min_size(max_size(context->settings.join_timeout, 1), INT_MAX / 1000);
    if (!progress_until(context, has_met_neighbours, context, seconds * 1000))
        return fail(SINEW_ERR_PEER,
                    "a rank of this host has stood still for %d s (SINEW_JOIN_TIMEOUT)", seconds);

    /* One that was reached and has died since is a matter for the operations that need it. */
    for (peer_id id = 0; id < context->peer_count; id++) {
        const struct peer *peer = context->peers[id];
        if (is_neighbour(context, id) &&
            !(peer->link && peer->link->transport->ops->map(peer->link)))
            return fail_peer(peer);
    }
    return SINEW_OK;
}
