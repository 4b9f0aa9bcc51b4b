#include "transport/ofi/listeners.h"

#include <netinet/tcp.h>
#include <rdma/fi_cm.h>
#include <unistd.h>

/* A caller sends its request only in its next call of Sinew, and may compute until then. */
enum { LONGEST_SILENCE_SECONDS = 3600 };

static bool listens_at(int socket, const union socket_address *name, size_t name_bytes)
{
    union socket_address own;
    socklen_t own_bytes = sizeof own;
    int listens = 0;
    return getsockname(socket, &own.any, &own_bytes) == 0 && own_bytes == name_bytes &&
           memcmp(&own, name, name_bytes) == 0 &&
           getsockopt(socket, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) ==
               0 &&
           listens;
}

/* libfabric does not tell. The socket is new, so every descriptor below it is in use. */
static int find_socket(const union socket_address *name, size_t name_bytes)
{
    for (int socket = 0, limit = getdtablesize(); socket < limit; socket++)
        if (listens_at(socket, name, name_bytes)) return socket;
    return -1;
}

/* libfabric keeps no list of the callers that it has accepted and that have yet to send their
 * request, so closing would leak their descriptors. This leaves them with the kernel instead.
 * And it would block for ever on half a request: accepted sockets inherit the timeout. */
static void guard_against_silence(int socket)
{
    setsockopt(socket, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){LONGEST_SILENCE_SECONDS}, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_usec = 1},
               sizeof(struct timeval));
}

static int listen_at(struct fabric *fabric, struct fi_info *device, struct listener *listener,
                     struct ip_address *address)
{
    union socket_address name;
    size_t name_bytes = sizeof name;
    TRY(fi_passive_ep, fabric->handle, device, &listener->endpoint, NULL);
    TRY(fi_pep_bind, listener->endpoint, &fabric->events->fid, 0);
    TRY(fi_listen, listener->endpoint);
    TRY(fi_getname, &listener->endpoint->fid, &name, &name_bytes);
    *address = address_from_socket(&name.any);
    listener->socket = find_socket(&name, name_bytes);
    if (listener->socket >= 0) guard_against_silence(listener->socket);
    return SINEW_OK;
}

int listeners_open(struct listeners *listeners, struct fabric *fabric, struct fi_info *devices)
{
    /* One address may well fail, as a new IPv6 one does until it is known to be unique. */
    int result = SINEW_OK;
    struct address_list own = {.identity = fabric->identity};
    for (; devices && listeners->count < ADDRESSES_MAX; devices = devices->next) {
        struct listener listener = {0};
        result = listen_at(fabric, devices, &listener, &own.entries[listeners->count]);
        if (result == SINEW_OK)
            listeners->entries[listeners->count++] = listener;
        else
            CLOSE(listener.endpoint);
    }
    fabric->transport.address_bytes =
        offsetof(struct address_list, entries) + listeners->count * sizeof *own.entries;
    memcpy(fabric->transport.address, &own, fabric->transport.address_bytes);
    return listeners->count ? SINEW_OK : result;
}

void listeners_stop(struct listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++) shutdown(listeners->entries[i].socket, SHUT_RDWR);
}

void listeners_close(struct listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++) CLOSE(listeners->entries[i].endpoint);
}
