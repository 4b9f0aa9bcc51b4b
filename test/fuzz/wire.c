/* Packets. The input is a script for the two ends of a real connection: they post operations, and
 * the packets between them are altered, dropped, repeated or made up. Nothing may crash, hang or
 * leak, and no byte may change outside the memory that operations were given. */
#include "core/comm.h"
#include "fuzz/script.h"
#include "fuzz/targets.h"
#include "job/connection.h"

#include <unistd.h>

enum { BUFFER_BYTES = 20000, BUFFERS = 24, STEPS_MAX = 100, GUARD_BYTES = 64, UNTOUCHED = 0xa5 };

const char *const wire_words[] = {NULL};

struct buffer_slot {
    uint8_t *memory;
    size_t bytes;
    sinew_inbox inbox;
    sinew_stream *stream;
};

struct end {
    struct settings settings;
    struct meeting meeting;
    int fd;
    sinew_comm *comm;
    sinew_window *window;
    sinew_key key;
    sinew_request *latest;
    struct buffer_slot slots[BUFFERS];
    size_t used;
};

static struct end ends[2];

static size_t take_size(void)
{
    static const size_t sizes[] = {0, 8, 40, 200, 3000, BUFFER_BYTES / 2};
    return TAKE_ONE_OF(sizes);
}

/* ---- Faults ---------------------------------------------------------------------------------- */

static const struct transport_ops *true_ops;
static struct transport_ops faulty_ops;
static unsigned packets_until_fault; /* 0 for never */

static int send_with_faults(struct link *link, struct packet *packet)
{
    if (!packets_until_fault || --packets_until_fault) return true_ops->send(link, packet);
    static char payload[BUFFER_BYTES];
    struct packet forged = {packet->header, payload, min_size(packet->bytes, TRANSPORT_PAYLOAD_MIN),
                            0, NULL};
    if (forged.bytes) memcpy(payload, packet->payload, forged.bytes);
    switch (take_byte() % 8) {
    case 0:
        return TRANSPORT_DONE;
    case 1:
        true_ops->send(link, &forged);
        break;
    case 2:
        forged.bytes = take_byte();
        break;
    case 3:
    case 4:
        alter(&forged.header, sizeof forged.header);
        break;
    default:
        alter(payload, forged.bytes);
    }
    return true_ops->send(link, &forged);
}

static void make_up_packet(struct end *end)
{
    uint64_t words[16];
    struct context *context = end->comm->context;
    struct packet packet = {.header.route = take_byte(), .payload = words};
    packet.header.route = route_make(packet.header.route % (PACKET_KINDS + 1), take_byte() % 4) |
                          route_origin(0, end->comm->rank);
    packet.header.tag = take_word();
    packet.header.value = take_word();
    size_t count = take_byte() % COUNT_OF(words);
    for (size_t i = 0; i < count; i++) words[i] = take_word();
    packet.bytes = count * sizeof *words;
    context_enter(context);
    struct link *link = context->peers[1 - context->self]->link;
    if (link) true_ops->send(link, &packet);
    context_leave(context);
}

/* ---- Operations ------------------------------------------------------------------------------ */

static struct buffer_slot *new_slot(struct end *end, size_t bytes)
{
    struct buffer_slot *slot = &end->slots[end->used++];
    *slot = (struct buffer_slot){.memory = malloc(bytes + GUARD_BYTES), .bytes = bytes};
    PROMISE(slot->memory);
    memset(slot->memory, UNTOUCHED, bytes + GUARD_BYTES);
    return slot;
}

static void post(struct end *end, unsigned kind, size_t bytes)
{
    static const uint8_t source[BUFFER_BYTES];
    if (end->used == BUFFERS) return;
    sinew_comm *comm = end->comm;
    sinew_request **request = &end->latest;
    int other = 1 - comm->rank;
    const struct end *far = &ends[other];
    struct buffer_slot *slot = new_slot(end, 2 * bytes);
    void *sink = slot->memory;
    size_t sizes[] = {bytes, bytes};
    switch (kind) {
    case 0:
        sinew_send(comm, other, 0, source, bytes, request);
        break;
    case 1:
        sinew_recv(comm, other, SINEW_ANY_TAG, sink, 2 * bytes, NULL, request);
        break;
    case 2:
        sinew_send_active(comm, other, 0, source, 8, source, bytes, request);
        break;
    case 3:
        sinew_put(end->window, other, 0, source, bytes, request);
        break;
    case 4:
        sinew_get(end->window, other, 8, sink, 2 * bytes, request);
        break;
    case 5:
        sinew_atomic(end->window, other, 0, SINEW_INT64, SINEW_SUM, source, NULL, request);
        break;
    case 6:
        sinew_flush(end->window, other, request);
        break;
    case 7:
        sinew_put_granted(comm, &far->key, 0, source, bytes, request);
        break;
    case 8:
        if (sinew_stream_create(comm, SINEW_UINT8, 4096, &slot->stream) == SINEW_OK)
            sinew_recv_stream(comm, other, 0, slot->stream, NULL, request);
        break;
    case 9:
        sinew_stream_put(comm, other, 1, source, bytes, request);
        break;
    case 10:
        sinew_alltoall(comm, source, sink, bytes, request);
        break;
    case 11:
        sinew_exchange(comm, source, sizes, NULL, &slot->inbox, request);
        break;
    case 12:
        sinew_exchange_sparse(comm, 1, &other, source, sizes, NULL, &slot->inbox, request);
        break;
    case 13:
        sinew_allreduce(comm, source, sink, bytes / 2, SINEW_INT32, SINEW_SUM, request);
        break;
    case 14:
        sinew_allgather(comm, source, sink, bytes, request);
        break;
    default:
        sinew_bcast(comm, sink, 2 * bytes, 0, request);
    }
}

enum { FIRST_COLLECTIVE = 10, OPERATION_KINDS = 16 };

static void take_turns(int count)
{
    for (int i = 0; i < 2 * count; i++) sinew_progress(ends[i % 2].comm, 0);
}

static void take_step(void)
{
    unsigned step = take_byte();
    struct end *end = &ends[step % 2];
    switch (step / 2 % 8) {
    case 0:
        make_up_packet(end);
        break;
    case 1:
        sinew_cancel(end->latest);
        break;
    case 2:
    case 3:
        packets_until_fault = 1 + step / 16 % 4;
        break;
    default: {
        unsigned kind = take_byte() % OPERATION_KINDS;
        size_t bytes = take_size();
        post(end, kind, bytes);
        if (kind >= FIRST_COLLECTIVE) post(&ends[1 - step % 2], kind, bytes);
    }
    }
    take_turns((int)step / 64);
}

/* ---- The connection -------------------------------------------------------------------------- */

static void read_message(const sinew_active_message *message, void *user)
{
    static volatile char last;
    (void)user, (void)last;
    if (message->header_bytes) last = ((const char *)message->header)[message->header_bytes - 1];
    if (message->payload_bytes) last = ((const char *)message->payload)[message->payload_bytes - 1];
}

static void *open_end(void *subject)
{
    struct end *end = subject;
    PROMISE(connection_open(&end->settings, &end->meeting, end->fd, &end->comm) == SINEW_OK);
    close(end->fd);
    sinew_comm *comm = end->comm;
    int other = 1 - comm->rank;
    struct buffer_slot *window = new_slot(end, BUFFER_BYTES), *granted = new_slot(end, 3000);
    PROMISE(sinew_window_create(comm, window->memory, window->bytes, &end->window) == SINEW_OK);
    PROMISE(sinew_grant(comm, other, granted->memory, granted->bytes, SINEW_WRITE, &end->key) == 0);
    PROMISE(sinew_handler_set(comm, 0, read_message, NULL) == SINEW_OK);
    PROMISE(sinew_stream_create(comm, SINEW_UINT8, 4096, &window->stream) == SINEW_OK);
    PROMISE(sinew_stream_listen(comm, other, 1, window->stream) == SINEW_OK);
    return NULL;
}

/* With no arena, collectives use packets too. */
static void connect_ends(void)
{
    static const char *const algorithms[] = {"auto", "linear", "parlogna", "parlinna", "async"};
    const char *algorithm = TAKE_ONE_OF(algorithms);
    int fds[2];
    PROMISE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds) == 0);
    for (int rank = 0; rank < 2; rank++) {
        struct end *end = &ends[rank];
        *end = (struct end){.meeting = {.rank = rank, .size = 2, .seconds = 60}, .fd = fds[rank]};
        PROMISE(settings_load(NULL, &end->settings) == SINEW_OK);
        snprintf(end->settings.transports, SETTING_TEXT_MAX, "shm");
        snprintf(end->settings.alltoallv, SETTING_TEXT_MAX, "%s", algorithm);
        end->settings.arena_size = 0;
        end->settings.receive_budget = 64 * KIB;
        end->settings.progress_thread = false;
    }
    pthread_t thread;
    PROMISE(pthread_create(&thread, NULL, open_end, &ends[1]) == 0);
    open_end(&ends[0]);
    pthread_join(thread, NULL);

    true_ops = ends[0].comm->context->shm.transport->ops;
    faulty_ops = *true_ops;
    faulty_ops.send = send_with_faults;
    for (int rank = 0; rank < 2; rank++) ends[rank].comm->context->shm.transport->ops = &faulty_ops;
}

static void close_end(struct end *end)
{
    sinew_disconnect(end->comm, 0);
    for (struct buffer_slot *slot = end->slots; slot < end->slots + end->used; slot++) {
        for (size_t i = 0; i < GUARD_BYTES; i++)
            PROMISE(slot->memory[slot->bytes + i] == UNTOUCHED);
        sinew_inbox_free(&slot->inbox);
        free(slot->memory);
    }
    *end = (struct end){0};
}

void fuzz_wire(const uint8_t *data, size_t bytes)
{
    script = (struct script){data, bytes};
    packets_until_fault = 0;
    connect_ends();
    for (int step = 0; step < STEPS_MAX && script.left; step++) take_step();
    take_turns(8);
    close_end(&ends[0]);
    close_end(&ends[1]);
}
