/* Carries requests to their targets, where they take effect late and in a random order. */
#include "ofi/strict/strict.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* A socket. One that this endpoint connected carries its requests, and their replies. */
struct channel {
    struct list item;
    int socket;    /* -1 once broken */
    uint64_t peer; /* 0 if accepted */
    struct list outgoing;
    struct list requests;
    struct message *incoming;
    bool is_blocked;
};

struct message {
    struct list item;
    struct channel *channel;
    size_t moved; /* of the envelope and the data, which follow each other */
    struct envelope envelope;
    char data[];
};

_Static_assert(offsetof(struct message, data) == sizeof(struct message), "no padding before data");

static struct message *message_of(struct list *item)
{
    return container_of(item, struct message, item);
}

static void free_messages(struct list *messages)
{
    list_for_each (item, messages) free(message_of(item));
    list_init(messages);
}

/* ---- Sockets --------------------------------------------------------------------------------- */

static struct sockaddr_un address_of(uint64_t name)
{
    struct sockaddr_un address = {AF_UNIX, "\0strict"};
    memcpy(address.sun_path + sizeof name, &name, sizeof name);
    return address;
}

static void watch(struct endpoint *endpoint, int change, int socket, uint32_t events, void *owner)
{
    struct epoll_event event = {events, {.ptr = owner}};
    if (epoll_ctl(endpoint->queue->poller, change, socket, &event) != 0)
        violation("a test needs more descriptors");
}

static struct channel *add_channel(struct endpoint *endpoint, int socket, uint64_t peer)
{
    struct channel *channel = zeroed(sizeof *channel);
    *channel = (struct channel){.socket = socket, .peer = peer};
    list_init(&channel->outgoing);
    list_init(&channel->requests);
    list_append(&endpoint->channels, &channel->item);
    watch(endpoint, EPOLL_CTL_ADD, socket, EPOLLIN, channel);
    return channel;
}

/* As when a NIC runs out of retries. */
static void break_channel(struct endpoint *endpoint, struct channel *channel)
{
    if (channel->socket >= 0) {
        watch(endpoint, EPOLL_CTL_DEL, channel->socket, 0, NULL);
        close(channel->socket);
    }
    channel->socket = -1;
    free_messages(&channel->outgoing);
    list_for_each (item, &channel->requests)
        request_finish(endpoint, container_of(item, struct request, item), FI_EHOSTUNREACH, 0);
}

static struct channel *channel_to(struct endpoint *endpoint, uint64_t peer)
{
    list_for_each (item, &endpoint->channels)
        if (container_of(item, struct channel, item)->peer == peer)
            return container_of(item, struct channel, item);
    struct channel *channel =
        add_channel(endpoint, socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), peer);
    struct sockaddr_un address = address_of(peer);
    if (connect(channel->socket, (struct sockaddr *)&address, sizeof address) != 0)
        break_channel(endpoint, channel);
    return channel;
}

static void flush(struct endpoint *endpoint, struct channel *channel)
{
    list_for_each (item, &channel->outgoing) {
        struct message *message = message_of(item);
        size_t left = sizeof message->envelope + message->envelope.bytes - message->moved;
        ssize_t sent =
            send(channel->socket, (char *)&message->envelope + message->moved, left, MSG_NOSIGNAL);
        if (sent > 0) message->moved += (size_t)sent;
        if (sent != (ssize_t)left) break;
        list_remove(item);
        free(message);
    }
    if (channel->is_blocked == !list_empty(&channel->outgoing)) return;
    channel->is_blocked = !channel->is_blocked;
    watch(endpoint, EPOLL_CTL_MOD, channel->socket, EPOLLIN | (channel->is_blocked ? EPOLLOUT : 0),
          channel);
}

static void transmit(struct endpoint *endpoint, struct channel *channel, struct envelope envelope,
                     const struct iovec *pieces, size_t count)
{
    if (channel->socket < 0) {
        break_channel(endpoint, channel);
        return;
    }
    struct message *message = zeroed(sizeof *message + envelope.bytes);
    message->envelope = envelope;
    char *end = message->data;
    for (size_t i = 0; i < count; i++)
        if (pieces[i].iov_len) end = mempcpy(end, pieces[i].iov_base, pieces[i].iov_len);
    list_append(&channel->outgoing, &message->item);
    flush(endpoint, channel);
}

void traffic_send(struct endpoint *endpoint, const struct strict_name *to, struct request *request)
{
    struct channel *channel = channel_to(endpoint, to->socket);
    request->envelope.request = (uintptr_t)request;
    request->envelope.network = endpoint->name.network;
    list_append(&channel->requests, &request->item);
    transmit(endpoint, channel, request->envelope, request->source, request->source_count);
}

/* ---- At the target --------------------------------------------------------------------------- */

/* Replies once only. */
static void reply(struct endpoint *endpoint, struct message *message, int error, void *data,
                  size_t bytes)
{
    struct envelope envelope = {KIND_REPLY, error, message->envelope.request, .bytes = bytes};
    if (envelope.request)
        transmit(endpoint, message->channel, envelope, &(struct iovec){data, bytes}, 1);
    message->envelope.request = 0;
}

static bool try_match(struct endpoint *endpoint, struct message *message, struct request *receive)
{
    const struct envelope *envelope = &message->envelope;
    if (envelope->kind != receive->envelope.kind ||
        (envelope->tag ^ receive->envelope.tag) & ~receive->ignore)
        return false;
    size_t bytes = min_size(envelope->bytes, receive->target.iov_len);
    if (bytes) memcpy(receive->target.iov_base, message->data, bytes);
    request_finish(endpoint, receive, bytes < envelope->bytes ? FI_ETRUNC : 0, bytes);
    reply(endpoint, message, 0, NULL, 0);
    list_remove(&message->item);
    free(message);
    return true;
}

void traffic_post(struct endpoint *endpoint, struct request *receive)
{
    list_append(&endpoint->posted, &receive->item);
    list_for_each (item, &endpoint->unexpected)
        if (try_match(endpoint, message_of(item), receive)) return;
}

static char *target_of(struct endpoint *endpoint, const struct envelope *envelope)
{
    uint64_t access = (envelope->kind != KIND_WRITE ? FI_REMOTE_READ : 0) |
                      (envelope->kind != KIND_READ ? FI_REMOTE_WRITE : 0);
    return memory_find_remote(endpoint, &envelope->remote, access);
}

static void access_memory(struct endpoint *endpoint, struct message *message)
{
    const struct envelope *envelope = &message->envelope;
    char *target = target_of(endpoint, envelope);
    if (!target) {
        if (contract.aborts_without_events && !endpoint->events)
            violation("a peer used a bad key, and there is no event queue to report that in");
        if (contract.aborts_without_events) endpoint->events->errors++;
        reply(endpoint, message, FI_EACCES, NULL, 0);
    } else if (envelope->kind == KIND_WRITE) {
        memcpy(target, message->data, envelope->bytes);
        reply(endpoint, message, 0, NULL, 0);
    } else {
        reply(endpoint, message, 0, target, envelope->remote.len);
        if (envelope->kind == KIND_ATOMIC)
            atomic_apply(target, message->data, envelope->datatype, envelope->op);
    }
}

static void take_effect(struct endpoint *endpoint, struct message *message)
{
    list_remove(&message->item);
    if (message->envelope.kind > KIND_TAGGED) {
        access_memory(endpoint, message);
        free(message);
        return;
    }
    list_append(&endpoint->unexpected, &message->item);
    list_for_each (item, &endpoint->posted)
        if (try_match(endpoint, message, container_of(item, struct request, item))) return;
}

/* Unless more was asked for, a completion says only that the target's NIC has the data. */
static bool is_acknowledged_early(struct endpoint *endpoint, const struct envelope *envelope)
{
    if (envelope->flags & FI_DELIVERY_COMPLETE) return false;
    if (envelope->kind == KIND_WRITE) return target_of(endpoint, envelope);
    return envelope->kind <= KIND_TAGGED && envelope->bytes <= contract.eager_max;
}

static void arrive(struct endpoint *endpoint, struct message *message)
{
    const struct envelope *envelope = &message->envelope;
    if (envelope->kind == KIND_REPLY) {
        struct request *request = (struct request *)(uintptr_t)envelope->request;
        if (envelope->bytes) memcpy(request->target.iov_base, message->data, envelope->bytes);
        request_finish(endpoint, request, envelope->error, 0);
        free(message);
    } else if (envelope->network != endpoint->name.network) {
        reply(endpoint, message, FI_EHOSTUNREACH, NULL, 0);
        free(message);
    } else {
        if (is_acknowledged_early(endpoint, envelope)) reply(endpoint, message, 0, NULL, 0);
        list_append(&endpoint->arrived, &message->item);
    }
}

/* False once the socket has nothing more. */
static bool read_some(struct endpoint *endpoint, struct channel *channel)
{
    if (!channel->incoming) channel->incoming = zeroed(sizeof *channel->incoming);
    struct message *message = channel->incoming;
    bool has_envelope = message->moved >= sizeof message->envelope;
    size_t total = sizeof message->envelope + (has_envelope ? message->envelope.bytes : 0);
    ssize_t got = recv(channel->socket, (char *)&message->envelope + message->moved,
                       total - message->moved, 0);
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN) break_channel(endpoint, channel);
        return false;
    }
    message->moved += (size_t)got;
    if (message->moved < total) return true;
    if (!has_envelope && message->envelope.bytes) {
        channel->incoming = zeroed(sizeof *message + message->envelope.bytes);
        *channel->incoming = *message;
        free(message);
        return true;
    }
    channel->incoming = NULL;
    message->channel = channel;
    arrive(endpoint, message);
    return true;
}

void traffic_progress(struct endpoint *endpoint)
{
    bool keeps_order = endpoint->domain->info->tx_attr->msg_order & FI_ORDER_SAS;
    list_for_each (item, &endpoint->arrived) {
        struct message *message = message_of(item);
        if ((keeps_order && message->envelope.kind <= KIND_TAGGED) || one_in(endpoint, 2))
            take_effect(endpoint, message);
    }

    struct epoll_event events[32];
    int count = epoll_wait(endpoint->queue->poller, events, COUNT_OF(events), 0);
    for (int i = 0; i < count; i++) {
        struct channel *channel = events[i].data.ptr;
        if (!channel) {
            int socket = accept4(endpoint->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
            if (socket >= 0) add_channel(endpoint, socket, 0);
            continue;
        }
        flush(endpoint, channel);
        while (read_some(endpoint, channel)) continue;
    }
}

int traffic_open(struct endpoint *endpoint)
{
    list_init(&endpoint->channels);
    list_init(&endpoint->posted);
    list_init(&endpoint->arrived);
    list_init(&endpoint->unexpected);
    if (getentropy(&endpoint->name.socket, sizeof endpoint->name.socket) != 0) return -errno;
    struct sockaddr_un address = address_of(endpoint->name.socket);
    endpoint->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (bind(endpoint->listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(endpoint->listener, SOMAXCONN) != 0)
        violation("a test needs more descriptors");
    watch(endpoint, EPOLL_CTL_ADD, endpoint->listener, EPOLLIN, NULL);
    return 0;
}

static void free_requests(struct list *requests)
{
    list_for_each (item, requests) request_free(container_of(item, struct request, item));
}

void traffic_close(struct endpoint *endpoint)
{
    list_for_each (item, &endpoint->channels) {
        struct channel *channel = container_of(item, struct channel, item);
        if (channel->socket >= 0) close(channel->socket);
        free_messages(&channel->outgoing);
        free_requests(&channel->requests);
        free(channel->incoming);
        free(channel);
    }
    free_requests(&endpoint->posted);
    free_messages(&endpoint->arrived);
    free_messages(&endpoint->unexpected);
    close(endpoint->listener);
}
