#include "sim/provider.h"

#include "sim/memory.h"
#include "sim/wire.h"
#include "support/testing.h"

#include <stdlib.h>

#define SHM_PAYLOAD (8 * KIB)
#define SHM_PIECE (16 * KIB)
#define SHM_INLINE 32 /* a larger payload is not in the line that announces it */
#define SHM_SPARE (16 * MIB)
#define SHM_SEND 30.0
#define SHM_RECEIVE 50.0

/* Lives until the job ends, as do its links, since parcels may be under way when it closes. */
struct endpoint {
    struct transport transport;
    struct transport_upcalls up;
    void *owner;
    struct rank *rank;
    bool is_shm;
    bool is_open;
    struct list inbox;    /* of items */
    struct list expected; /* direct receives */
    struct sim_link *links;
    size_t segment_used;
};

struct sim_link {
    struct link link;
    struct wire wire;
    struct sim_link *next;
};

/* A packet, a direct transfer or a completion. */
struct item {
    struct parcel parcel;
    struct endpoint *endpoint; /* whose inbox it is bound for */
    bool is_packet;
    peer_id from;
    struct header header; /* of a direct transfer, `tag` is its match */
    size_t bytes;
    void *lent; /* the user's buffer, which is touched as late as possible */
    struct completion *completion;
    char payload[];
};

static struct endpoint *endpoints; /* two for each rank */
static int endpoint_count;

static struct endpoint *endpoint_of(struct transport *transport)
{
    return container_of(transport, struct endpoint, transport);
}

static struct wire *wire_of(struct link *link)
{
    return &container_of(link, struct sim_link, link)->wire;
}

static struct endpoint *endpoint_at(const struct rank *rank, bool is_shm)
{
    return &endpoints[2 * rank->number + is_shm];
}

static struct endpoint *far_end(struct link *link)
{
    return endpoint_at(wire_of(link)->to, endpoint_of(link->transport)->is_shm);
}

static struct item *item_new(struct item fields, size_t room)
{
    struct item *item = malloc(sizeof *item + room);
    EXPECT(item);
    *item = fields;
    return item;
}

static struct item *item_at(struct list *link)
{
    return container_of(link, struct item, parcel.link);
}

static void put_in_inbox(void *subject)
{
    struct item *item = subject;
    list_append(&item->endpoint->inbox, &item->parcel.link);
    rank_wake(item->endpoint->rank);
}

/* Copies out of the sender's buffer, and tells it so. */
static void fetch(struct item *item, void *to)
{
    struct endpoint *sender = endpoint_at(item->parcel.wire->from, false);
    EXPECT_THAT(sender->is_open, "rank %u has ended with a send under way", item->from);
    if (item->bytes) memcpy(to, item->lent, item->bytes);
    event_at(events_now() + sim.machine->latency + disorder_delay(), put_in_inbox,
             item_new((struct item){.endpoint = sender, .completion = item->completion}, 0));
}

static void packet_arrives(void *subject)
{
    struct item *item = subject;
    if (item->completion) fetch(item, item->payload);
    put_in_inbox(item);
}

static void transfer_arrives(void *subject)
{
    struct item *item = subject;
    list_for_each (link, &item->endpoint->expected) {
        struct item *receive = item_at(link);
        if (receive->from != item->from || receive->header.tag != item->header.tag) continue;
        EXPECT_EQUAL(item->bytes, receive->bytes);
        fetch(item, receive->lent);
        free(item);
        list_remove(link);
        event_at(events_now() + disorder_delay(), put_in_inbox, receive);
        return;
    }
    EXPECT_THAT(false, "no receive awaits a direct transfer from rank %u", item->from);
}

static void spend_on_message(double per_packet, const struct item *item)
{
    const struct machine *machine = sim.machine;
    size_t packets = machine->packet && item->is_packet ? 1 + item->bytes / machine->packet : 1;
    rank_spend(per_packet * (double)packets + machine->kernel_byte * (double)item->bytes);
}

static void transmit(struct link *link, struct item *item)
{
    size_t bytes = sizeof item->header + item->bytes;
    spend_on_message(sim.machine->send, item);
    job_usage()->messages++;
    job_usage()->bytes += bytes;
    wire_send_over_network(wire_of(link), &item->parcel, bytes);
}

static bool refuses(void)
{
    if (!disorder_strikes(32)) return false;
    rank_set_alarm(job_time() + disorder_delay());
    return true;
}

static struct item outgoing(struct link *link, event_handler *on_arrival, size_t bytes)
{
    return (struct item){.parcel.on_arrival = on_arrival,
                         .endpoint = far_end(link),
                         .from = sim.running->number,
                         .bytes = bytes};
}

static int send_packet(struct link *link, struct packet *packet)
{
    if (refuses()) return TRANSPORT_RETRY;
    bool is_shm = endpoint_of(link->transport)->is_shm;
    size_t most = link->transport->max_payload;
    if (packet->flags & PACKET_DIVISIBLE)
        packet->bytes = min_size(packet->bytes, is_shm ? SHM_PIECE : most);
    else
        EXPECT(packet->bytes <= most);

    struct item *item = item_new(outgoing(link, packet_arrives, packet->bytes), packet->bytes);
    item->is_packet = true;
    item->header = packet->header;
    bool lends = !is_shm && packet->completion &&
                 (item->bytes > sim.machine->copy_max || disorder_strikes(2));
    if (lends) {
        item->lent = (void *)packet->payload;
        item->completion = packet->completion;
    } else {
        sim_copy(item->payload, packet->payload, item->bytes);
    }
    if (is_shm) {
        rank_spend(SHM_SEND);
        wire_send_in_host(wire_of(link), &item->parcel);
    } else {
        transmit(link, item);
    }
    return lends ? TRANSPORT_POSTED : TRANSPORT_DONE;
}

static struct item *direct_item(struct item fields, const struct transfer *transfer)
{
    fields.header.tag = transfer->match;
    fields.lent = transfer->local;
    fields.completion = transfer->completion;
    return item_new(fields, 0);
}

static int send_direct(struct link *link, const struct transfer *transfer)
{
    if (refuses()) return TRANSPORT_RETRY;
    transmit(link, direct_item(outgoing(link, transfer_arrives, transfer->bytes), transfer));
    return TRANSPORT_POSTED;
}

static int receive_direct(struct link *link, const struct transfer *transfer)
{
    if (refuses()) return TRANSPORT_RETRY;
    struct item fields = {.endpoint = endpoint_of(link->transport),
                          .from = wire_of(link)->to->number,
                          .bytes = transfer->bytes};
    list_append(&fields.endpoint->expected, &direct_item(fields, transfer)->parcel.link);
    return TRANSPORT_POSTED;
}

/* False if the library asks for a pause. */
static bool hand_up(struct endpoint *endpoint, const struct item *item)
{
    const struct machine *machine = sim.machine;
    if (endpoint->is_shm)
        rank_spend(SHM_RECEIVE + machine->hop * (item->bytes > SHM_INLINE ? 2 : 1));
    else if (item->is_packet || item->bytes)
        spend_on_message(machine->receive, item);
    if (item->is_packet)
        return endpoint->up.deliver(endpoint->owner, item->from, &item->header, item->payload,
                                    item->bytes);
    item->completion->done(item->completion, SINEW_OK);
    return true;
}

static int progress(struct transport *transport)
{
    struct endpoint *endpoint = endpoint_of(transport);
    rank_let_others_catch_up();
    if (!endpoint->is_shm) rank_spend(sim.machine->poll);
    int happened = 0;
    list_for_each (link, &endpoint->inbox) {
        struct item *item = item_at(link);
        list_remove(link);
        bool goes_on = hand_up(endpoint, item);
        free(item);
        happened++;
        if (!goes_on) break;
    }
    return happened;
}

bool providers_have_mail(void)
{
    return !list_empty(&endpoint_at(sim.running, false)->inbox) ||
           !list_empty(&endpoint_at(sim.running, true)->inbox);
}

static int connect_link(struct transport *transport, const struct link_params *params,
                        struct link **connected)
{
    struct endpoint *endpoint = endpoint_of(transport);
    struct sim_link *link = allocate(sizeof *link);
    *link = (struct sim_link){.link.transport = transport, .next = endpoint->links};
    wire_init(&link->wire, endpoint->rank, &sim.ranks[params->peer]);
    EXPECT(!endpoint->is_shm || link->wire.to->host == endpoint->rank->host);
    endpoint->links = link;
    *connected = &link->link;
    return SINEW_OK;
}

static void ignore_link(struct link *link)
{
    (void)link;
}

static void close_endpoint(struct transport *transport)
{
    endpoint_of(transport)->is_open = false;
}

/* ---- Shared memory --------------------------------------------------------------------------- */

static int share(struct transport *transport, size_t bytes, size_t *offset)
{
    struct endpoint *endpoint = endpoint_of(transport);
    if (bytes > transport->segment_bytes - endpoint->segment_used) return SINEW_ERR_MEMORY;
    *offset = endpoint->segment_used;
    endpoint->segment_used += round_up(bytes, 2 * (size_t)CACHE_LINE);
    memory_count((int64_t)bytes);
    return SINEW_OK;
}

static char *map(struct link *link)
{
    return far_end(link)->transport.segment;
}

/* A store wakes the ranks that poll its line, so neither this nor `wake` has anything to do. */
static void wake_all(struct transport *transport)
{
    (void)transport;
}

static int allocate_block(struct transport *transport, size_t bytes, uint64_t *place, void **data)
{
    (void)transport;
    *data = shared_reserve(bytes);
    *place = (uintptr_t)*data;
    memory_count((int64_t)bytes);
    return SINEW_OK;
}

static void free_block(struct transport *transport, uint64_t place, size_t bytes)
{
    (void)transport;
    shared_discard((void *)place, bytes);
    memory_count(-(int64_t)bytes);
}

static int map_block(struct link *link, uint64_t place, size_t bytes, void **data)
{
    (void)link, (void)bytes;
    *data = (void *)place;
    return SINEW_OK;
}

/* ---- Opening --------------------------------------------------------------------------------- */

#define COMMON_OPS                                                                                 \
    .close = close_endpoint, .connect = connect_link, .disconnect = ignore_link,                   \
    .send = send_packet, .progress = progress

static const struct transport_ops network_ops = {COMMON_OPS, .send_direct = send_direct,
                                                 .receive_direct = receive_direct};

static const struct transport_ops shm_ops = {
    COMMON_OPS,
    .share = share,
    .map = map,
    .wake = ignore_link,
    .wake_all = wake_all,
    .allocate_block = allocate_block,
    .free_block = free_block,
    .map_block = map_block,
};

int provider_open(const struct transport_params *params, struct transport **opened)
{
    bool is_shm = strcmp(params->name, "shm") == 0;
    struct endpoint *endpoint = endpoint_at(sim.running, is_shm);
    struct transport *transport = *opened = &endpoint->transport;
    endpoint->up = params->up;
    endpoint->owner = params->owner;
    endpoint->rank = sim.running;
    endpoint->is_shm = is_shm;
    endpoint->is_open = true;
    *transport = (struct transport){.ops = is_shm ? &shm_ops : &network_ops,
                                    .descriptor = -1,
                                    .max_payload = is_shm ? SHM_PAYLOAD : sim.machine->max_payload,
                                    .max_transfer = KIB * MIB,
                                    .address_bytes = sizeof(uint64_t)};
    if (!is_shm) return SINEW_OK;
    transport->segment_bytes = round_up(SHM_SPARE + params->settings->arena_size, KIB);
    transport->segment = shared_reserve(transport->segment_bytes);
    return share(transport, 1, &(size_t){0}); /* the library takes offset 0 to mean none */
}

void providers_begin_job(int size)
{
    endpoint_count = 2 * size;
    endpoints = allocate(endpoint_count * sizeof *endpoints);
    for (int i = 0; i < endpoint_count; i++) {
        list_init(&endpoints[i].inbox);
        list_init(&endpoints[i].expected);
    }
}

void providers_end_job(void)
{
    for (struct endpoint *endpoint = endpoints; endpoint < endpoints + endpoint_count; endpoint++) {
        EXPECT(list_empty(&endpoint->expected));
        list_for_each (link, &endpoint->inbox) free(item_at(link));
        while (endpoint->links) {
            struct sim_link *link = endpoint->links;
            endpoint->links = link->next;
            free(link);
        }
    }
    free(endpoints);
}
