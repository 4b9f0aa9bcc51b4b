#include "boot/stream.h"

#include "boot/pmi_wire.h"
#include "util/clock.h"
#include "util/error.h"

#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { KEEPALIVE_SECONDS = 10, KEEPALIVE_PROBES = 6 };

bool endpoint_parse(const char *text, struct endpoint *endpoint)
{
    const char *colon = strrchr(text, ':');
    int port = 0;
    if (!colon || !pmi_number(colon + 1, &port) || port < 0 || port > UINT16_MAX) return false;
    size_t length = colon - text;
    if (length >= 2 && text[0] == '[' && colon[-1] == ']') text++, length -= 2;
    if (length == 0 || length >= sizeof endpoint->host) return false;
    snprintf(endpoint->host, sizeof endpoint->host, "%.*s", (int)length, text);
    snprintf(endpoint->port, sizeof endpoint->port, "%d", port);
    return true;
}

static bool await(int fd, short event, const struct patience *patience)
{
    int left = milliseconds_until(patience->deadline);
    if (patience->meanwhile)
        patience->meanwhile(patience->user);
    else
        poll(&(struct pollfd){.fd = fd, .events = event}, 1, left);
    errno = ETIMEDOUT;
    return left > 0;
}

static bool transfer(int fd, char *data, size_t bytes, short event, const struct patience *patience)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t moved = event == POLLIN ? recv(fd, data + done, bytes - done, 0)
                                        : send(fd, data + done, bytes - done, MSG_NOSIGNAL);
        if (moved == 0) errno = ECONNRESET;
        if (moved > 0)
            done += moved;
        else if ((errno != EAGAIN && errno != EINTR) || !await(fd, event, patience))
            return false;
    }
    return true;
}

bool stream_read(int fd, void *data, size_t bytes, const struct patience *patience)
{
    return transfer(fd, data, bytes, POLLIN, patience);
}

bool stream_write(int fd, const void *data, size_t bytes, const struct patience *patience)
{
    return transfer(fd, (char *)data, bytes, POLLOUT, patience);
}

/* Accepted sockets inherit the options. */
static int open_socket(int family)
{
    static const int options[][3] = {
        {SOL_SOCKET, SO_REUSEADDR, 1},
        {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS},
        {IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_SECONDS},
        {IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES},
        {IPPROTO_TCP, TCP_NODELAY, 1},
        {IPPROTO_IPV6, IPV6_V6ONLY, 0},
    };
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    for (size_t i = 0; fd >= 0 && i < COUNT_OF(options); i++)
        setsockopt(fd, options[i][0], options[i][1], &options[i][2], sizeof(int));
    return fd;
}

static bool start_listening(int fd, const struct addrinfo *address, int64_t deadline)
{
    (void)deadline;
    return bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, INT_MAX) == 0;
}

static bool finish_connecting(int fd, const struct addrinfo *address, int64_t deadline)
{
    /* Asked again, connect() says how the first attempt went. */
    while (connect(fd, address->ai_addr, address->ai_addrlen) != 0 && errno != EISCONN)
        if ((errno != EINPROGRESS && errno != EALREADY && errno != EINTR) ||
            !await(fd, POLLOUT, &(struct patience){.deadline = deadline}))
            return false;
    return true;
}

/* Tries each address of `host`, with an equal share of the time. */
static int open_first(const char *host, const char *port,
                      bool (*attempt)(int fd, const struct addrinfo *address, int64_t deadline),
                      int64_t deadline, int *fd)
{
    struct addrinfo *found = NULL;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    int code = getaddrinfo(host, port, &hints, &found);
    int result = fail(SINEW_ERR_LAUNCHER, "%s", gai_strerror(code));
    *fd = -1;
    if (code != 0) return result;
    int left = 0, error = 0;
    for (const struct addrinfo *at = found; at; at = at->ai_next) left++;
    for (const struct addrinfo *at = found; left > 0 && *fd < 0; at = at->ai_next, left--) {
        int64_t now = clock_now();
        *fd = open_socket(at->ai_family);
        if (*fd >= 0 && attempt(*fd, at, now + (deadline - now) / left)) break;
        error = errno;
        result = fail(SINEW_ERR_LAUNCHER, "%m");
        if (*fd >= 0) close(*fd);
        *fd = -1;
    }
    freeaddrinfo(found);
    errno = error;
    return *fd >= 0 ? SINEW_OK : result;
}

static bool is_numeric(const char *host)
{
    struct addrinfo *found = NULL;
    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found) != 0)
        return false;
    freeaddrinfo(found);
    return true;
}

int stream_listen(const struct endpoint *endpoint, int *fd)
{
    if (is_numeric(endpoint->host))
        return open_first(endpoint->host, endpoint->port, start_listening, 0, fd);
    if (strcmp(endpoint->host, "localhost") == 0)
        return open_first("127.0.0.1", endpoint->port, start_listening, 0, fd);
    if (open_first("::", endpoint->port, start_listening, 0, fd) == SINEW_OK) return SINEW_OK;
    return open_first("0.0.0.0", endpoint->port, start_listening, 0, fd);
}

int stream_dial(const struct endpoint *endpoint, int64_t deadline, int *fd)
{
    return open_first(endpoint->host, endpoint->port, finish_connecting, deadline, fd);
}
