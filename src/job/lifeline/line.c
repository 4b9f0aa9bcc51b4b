#include "job/lifeline/line.h"

#include "util/descriptors.h"
#include "util/error.h"

#include <errno.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC, PROBES_PER_TIMEOUT = 8 };

/* ---- Listening ------------------------------------------------------------------------------- */

static bool is_usable(const struct ifaddrs *interface)
{
    return interface->ifa_flags & IFF_RUNNING && address_is_usable(interface->ifa_addr);
}

static int listen_at(const struct sockaddr *place, struct ip_address *address)
{
    union socket_address name;
    *address = address_from_socket(place);
    socklen_t bytes = address_to_socket(address, &name);
    int fd = descriptor_withhold(socket(place->sa_family, SOCK_STREAM | SOCKET_FLAGS, 0));
    if (fd >= 0 && bind(fd, &name.any, bytes) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, &name.any, &bytes) == 0) {
        *address = address_from_socket(&name.any);
        return fd;
    }
    int error = errno;
    if (fd >= 0) descriptor_close(fd);
    errno = error;
    return -1;
}

/* On the interfaces in `names`, or with NULL on all but the loopback. IPv4 comes first. */
static int listen_on(const char *names, const struct ifaddrs *interfaces, int *listeners,
                     struct lifeline_address *address)
{
    static const int families[] = {AF_INET, AF_INET6};
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const struct ifaddrs *at = interfaces; at && count < LISTENERS_MAX; at = at->ifa_next)
            if (is_usable(at) && at->ifa_addr->sa_family == families[i] &&
                (names ? settings_list_has(names, at->ifa_name) : !(at->ifa_flags & IFF_LOOPBACK)))
                count +=
                    (listeners[count] = listen_at(at->ifa_addr, &address->entries[count])) >= 0;
    return count;
}

int lines_listen(const struct settings *settings, const struct ifaddrs *interfaces,
                 int listeners[LISTENERS_MAX], struct lifeline_address *address)
{
    const char *choices[] = {settings->lifeline_devices, settings->devices, NULL, "lo"};
    errno = EADDRNOTAVAIL;
    for (size_t i = 0; i < (*settings->lifeline_devices ? 1 : COUNT_OF(choices)); i++) {
        int count = listen_on(choices[i], interfaces, listeners, address);
        if (count) return count;
    }
    return fail(SINEW_ERR_SYSTEM,
                "cannot listen for the lifelines that tell of lost ranks: %m (%s, or do without "
                "them: SINEW_FAILURE_TIMEOUT=0)",
                errno == EMFILE ? "raise ulimit -n"
                                : "name an interface in SINEW_LIFELINE_DEVICES");
}

/* ---- Lines ----------------------------------------------------------------------------------- */

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

/* Kernels send and answer the probes, so a process that is busy or stopped stays alive. */
static struct line *line_of(int fd, int timeout_seconds)
{
    if (descriptor_withhold(fd) < 0) return NULL;
    int pause = (int)max_size(1, timeout_seconds / PROBES_PER_TIMEOUT);
    struct line *line = calloc(1, sizeof *line);
    if (line && set_option(fd, SOL_SOCKET, SO_KEEPALIVE, true) &&
        set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, pause) &&
        set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, pause) &&
        set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, timeout_seconds * 1000) &&
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, true)) {
        *line = (struct line){.fd = fd, .rank = -1, .state = LINE_GREETING};
        list_init(&line->link);
        return line;
    }
    int error = errno;
    free(line);
    descriptor_close(fd);
    errno = error;
    return NULL;
}

struct line *line_dial(const struct ip_address *address, int timeout_seconds)
{
    union socket_address name;
    socklen_t bytes = address_to_socket(address, &name);
    struct line *line =
        line_of(socket(name.any.sa_family, SOCK_STREAM | SOCKET_FLAGS, 0), timeout_seconds);
    if (!line) return NULL;
    line->state = LINE_DIALING;
    line->is_outgoing = true;
    /* A failure at once shows as a later one does: the socket hangs up. */
    (void)connect(line->fd, &name.any, bytes);
    return line;
}

struct line *line_accept(int listener, int timeout_seconds)
{
    return line_of(accept4(listener, NULL, NULL, SOCKET_FLAGS), timeout_seconds);
}

/* A rank is sent one note for each other at most, and the sockets hold thousands. */
void line_send(struct line *line, struct note note)
{
    send(line->fd, &note, sizeof note, MSG_NOSIGNAL);
}

int line_receive(struct line *line)
{
    char *rest = (char *)&line->note + line->note_bytes;
    ssize_t bytes = recv(line->fd, rest, sizeof line->note - line->note_bytes, 0);
    if (bytes <= 0) return bytes ? errno : ECONNRESET;
    line->note_bytes = (line->note_bytes + bytes) % sizeof line->note;
    return line->note_bytes ? EAGAIN : 0;
}

void line_close(struct line *line)
{
    descriptor_close(line->fd);
    list_remove(&line->link);
    free(line);
}
