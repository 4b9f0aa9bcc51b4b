#include "transport/shm/sockets.h"

#include "transport/shm/reader.h"
#include "transport/shm/segment.h"
#include "transport/shm/spool.h"
#include "util/descriptors.h"
#include "util/error.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* The kernel names a socket with a NUL and five hexadecimal digits. */
enum { NAME_BYTES = 6, ADDRESS_BYTES = offsetof(struct sockaddr_un, sun_path) + NAME_BYTES };
enum { SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC };

/* A channel has two if both sides connect at once. */
struct peer_socket {
    struct list link;
    int fd;
    struct channel *channel; /* NULL until an accepted socket has greeted */
    bool owes_greeting;
};

/* Comes with the descriptor of the sender's segment. */
struct greeting {
    uint64_t secret;
    uint64_t segment_bytes;
    uint64_t ring;
    uint64_t alias;
};

/* A greeting, with what sendmsg() and recvmsg() need around it. */
struct datagram {
    struct greeting greeting;
    struct iovec piece;
    struct msghdr message;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static void datagram_init(struct datagram *datagram)
{
    *datagram = (struct datagram){
        .piece = {&datagram->greeting, sizeof datagram->greeting},
        .message = {.msg_iov = &datagram->piece,
                    .msg_iovlen = 1,
                    .msg_control = datagram->control,
                    .msg_controllen = sizeof datagram->control},
    };
}

static int fail_socket(const char *action)
{
    return fail(SINEW_ERR_SYSTEM, "cannot %s a Unix socket: %m%s", action,
                errno == EMFILE ? " (each rank of the host takes two; raise ulimit -n)" : "");
}

static int watch_descriptor(struct shm *shm, int fd, struct peer_socket *socket)
{
    return epoll_ctl(shm->transport.descriptor, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN, .data.ptr = socket});
}

static bool belongs_to_this_user(int fd)
{
    struct ucred peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid();
}

/* Takes over `fd`, also when it fails. */
static int add_socket(struct shm *shm, int fd, struct peer_socket **added)
{
    struct peer_socket *socket = malloc(sizeof *socket);
    int result = SINEW_OK;
    if (!socket)
        result = fail_memory("a peer");
    else if (!belongs_to_this_user(fd))
        result = fail(SINEW_ERR_TRANSPORT, "the process at its address is another user's");
    else if (watch_descriptor(shm, fd, socket) != 0)
        result = fail_socket("watch");
    if (result != SINEW_OK) {
        free(socket);
        close(fd);
        return result;
    }
    *socket = (struct peer_socket){.fd = descriptor_withhold(fd)};
    list_append(&shm->sockets, &socket->link);
    *added = socket;
    return SINEW_OK;
}

static void remove_socket(struct shm *shm, struct peer_socket *socket)
{
    if (socket->channel && socket->channel->doorbell == socket->fd) socket->channel->doorbell = -1;
    /* Closing is not enough for epoll while a forked child holds a copy. */
    epoll_ctl(shm->transport.descriptor, EPOLL_CTL_DEL, socket->fd, NULL);
    descriptor_close(socket->fd);
    list_remove(&socket->link);
    free(socket);
}

static struct channel *find_channel(struct shm *shm, peer_id peer)
{
    struct list *lists[] = {&shm->watched, &shm->unwatched};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_for_each (item, lists[i]) {
            struct channel *channel = container_of(item, struct channel, watch);
            if (channel->peer == peer) return channel;
        }
    return NULL;
}

static int add_channel(struct shm *shm, peer_id peer, struct channel **added)
{
    size_t offset = 0;
    int result = segment_share(&shm->transport, sizeof(struct ring), &offset);
    if (result != SINEW_OK) return result;
    struct channel *channel = malloc(sizeof *channel);
    if (!channel) return fail_memory("a peer");
    *channel = (struct channel){.link.transport = &shm->transport,
                                .out = (struct ring *)(shm->transport.segment + offset),
                                .next_stamp = 1,
                                .peer = peer,
                                .doorbell = -1};
    channel->out->unwatched = 1;
    list_append(&shm->unwatched, &channel->watch);
    *added = channel;
    return SINEW_OK;
}

static void greet(struct shm *shm, struct peer_socket *socket)
{
    struct datagram datagram;
    datagram_init(&datagram);
    datagram.greeting = (struct greeting){
        .secret = shm->secret,
        .segment_bytes = shm->transport.segment_bytes,
        .ring = (char *)socket->channel->out - shm->transport.segment,
        .alias = socket->channel->alias,
    };
    struct cmsghdr *rights = (struct cmsghdr *)datagram.control;
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &shm->memory, sizeof(int));
    /* A user may have only so many descriptors in flight, and a large job reaches that limit. */
    socket->owes_greeting = sendmsg(socket->fd, &datagram.message, MSG_NOSIGNAL) < 0;
    shm->greetings_owed |= socket->owes_greeting;
}

/* Sets `*memory` to -1 if it keeps the descriptor. */
static int accept_greeting(struct shm *shm, struct peer_socket *socket,
                           const struct greeting *greeting, int *memory)
{
    if (!socket->channel) {
        socket->channel = find_channel(shm, greeting->alias);
        int result =
            socket->channel ? SINEW_OK : add_channel(shm, greeting->alias, &socket->channel);
        if (result != SINEW_OK) return result;
        greet(shm, socket);
    }
    struct channel *channel = socket->channel;
    if (channel->peer_segment) return SINEW_OK;
    if (*memory < 0)
        return fail(SINEW_ERR_SYSTEM, "no descriptor is free for it (raise ulimit -n)");
    int result = segment_map(*memory, greeting->segment_bytes, &channel->peer_segment);
    if (result != SINEW_OK) return result;
    channel->peer_segment_bytes = greeting->segment_bytes;
    channel->peer_memory = descriptor_withhold(*memory);
    *memory = -1;
    if (channel->peer_segment_bytes < sizeof(struct ring) ||
        greeting->ring > channel->peer_segment_bytes - sizeof(struct ring))
        return fail(SINEW_ERR_TRANSPORT, "its greeting is malformed");
    channel->in = (struct ring *)(channel->peer_segment + greeting->ring);
    channel->doorbell = socket->fd;
    channel->standing = true;
    shm->peers_know_it_dozes = false;
    return SINEW_OK;
}

/* Reads one message: a greeting, or a ring of the doorbell, which has done its work already. */
static int read_socket(struct shm *shm, struct peer_socket *socket)
{
    struct datagram datagram;
    datagram_init(&datagram);
    ssize_t bytes = recvmsg(socket->fd, &datagram.message, MSG_CMSG_CLOEXEC);
    /* A peer that closed with bytes unread shows as a reset, ahead of what it had sent. */
    if (bytes < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNRESET)) return SINEW_OK;
    if (bytes <= 0) return fail(SINEW_ERR_PEER, "its process has ended");

    int memory = -1;
    struct cmsghdr *rights = CMSG_FIRSTHDR(&datagram.message);
    if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len >= CMSG_LEN(sizeof memory))
        memcpy(&memory, CMSG_DATA(rights), sizeof memory);
    int result = SINEW_OK;
    if (bytes == sizeof datagram.greeting && datagram.greeting.secret == shm->secret)
        result = accept_greeting(shm, socket, &datagram.greeting, &memory);
    else if (!socket->channel || !socket->channel->standing)
        result = fail(SINEW_ERR_TRANSPORT, "it belongs to another job");
    if (memory >= 0) close(memory);
    return result;
}

static void end_socket(struct shm *shm, struct peer_socket *socket)
{
    struct channel *channel = socket->channel;
    char why[ERROR_TEXT_MAX];
    memcpy(why, sinew_last_error(), sizeof why);
    remove_socket(shm, socket);
    if (!channel || channel->lost) return;
    reader_drain(channel);
    channel->lost = true;
    channel->standing = false;
    shm->up.lost(shm->owner, channel->peer, why);
}

static int accept_peers(struct shm *shm)
{
    int accepted = 0;
    struct peer_socket *socket = NULL;
    for (int fd = 0; (fd = accept4(shm->listener, NULL, NULL, SOCKET_FLAGS)) >= 0; accepted++)
        if (add_socket(shm, fd, &socket) == SINEW_OK && read_socket(shm, socket) != SINEW_OK)
            end_socket(shm, socket);
    return accepted;
}

int sockets_attend(struct shm *shm)
{
    if (shm->greetings_owed) {
        shm->greetings_owed = false;
        list_for_each (item, &shm->sockets) {
            struct peer_socket *socket = container_of(item, struct peer_socket, link);
            if (socket->owes_greeting) greet(shm, socket);
        }
    }
    struct epoll_event events[64];
    int count = epoll_wait(shm->transport.descriptor, events, COUNT_OF(events), 0);
    int happened = 0;
    for (int i = 0; i < count; i++) {
        struct peer_socket *socket = events[i].data.ptr;
        happened += socket ? 1 : accept_peers(shm);
        if (socket && read_socket(shm, socket) != SINEW_OK) end_socket(shm, socket);
    }
    return happened;
}

static int dial(struct shm *shm, const struct link_params *params, struct peer_socket **dialled)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path + 1, (const char *)params->address + 1, NAME_BYTES - 1);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0);
    if (fd < 0) return fail_socket("open");
    if (connect(fd, (struct sockaddr *)&address, ADDRESS_BYTES) == 0)
        return add_socket(shm, fd, dialled);
    int result = errno == ECONNREFUSED ? fail(SINEW_ERR_PEER, "its process has ended")
                                       : fail_socket("connect");
    close(fd);
    return result;
}

int sockets_connect(struct transport *transport, const struct link_params *params,
                    struct link **link)
{
    struct shm *shm = shm_of(transport);
    struct channel *channel = find_channel(shm, params->peer);
    if (!channel) {
        struct peer_socket *socket = NULL;
        int result = dial(shm, params, &socket);
        if (result == SINEW_OK) result = add_channel(shm, params->peer, &channel);
        if (result != SINEW_OK) {
            if (socket) remove_socket(shm, socket);
            return result;
        }
        channel->alias = params->alias;
        socket->channel = channel;
        greet(shm, socket);
    }
    *link = &channel->link;
    return SINEW_OK;
}

void sockets_disconnect(struct link *link)
{
    struct shm *shm = shm_of(link->transport);
    struct channel *channel = channel_of(link);
    list_for_each (item, &shm->sockets) {
        struct peer_socket *socket = container_of(item, struct peer_socket, link);
        if (socket->channel == channel) remove_socket(shm, socket);
    }
    shm->has_disconnected = true;
    spool_retire(channel);
    if (channel->peer_segment) {
        munmap(channel->peer_segment, channel->peer_segment_bytes);
        descriptor_close(channel->peer_memory);
    }
    list_remove(&channel->watch);
    free(channel);
}

int sockets_listen(struct shm *shm)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    shm->transport.descriptor = epoll_create1(EPOLL_CLOEXEC);
    shm->listener = descriptor_withhold(socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0));
    if (shm->transport.descriptor < 0 || shm->listener < 0 ||
        bind(shm->listener, (struct sockaddr *)&address, sizeof address.sun_family) != 0 ||
        listen(shm->listener, SOMAXCONN) != 0 ||
        getsockname(shm->listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) ||
        watch_descriptor(shm, shm->listener, NULL) != 0)
        return fail_socket("listen on");
    memcpy(shm->transport.address, address.sun_path, NAME_BYTES);
    shm->transport.address_bytes = NAME_BYTES;
    return SINEW_OK;
}

void sockets_close(struct shm *shm)
{
    struct list *lists[] = {&shm->watched, &shm->unwatched};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_for_each (item, lists[i])
            sockets_disconnect(&container_of(item, struct channel, watch)->link);
    list_for_each (item, &shm->sockets)
        remove_socket(shm, container_of(item, struct peer_socket, link));
    descriptor_close(shm->listener);
    if (shm->transport.descriptor >= 0) close(shm->transport.descriptor);
}
