/* TCP for starting up: addresses as users write them, and whole reads and writes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <netdb.h>

struct endpoint {
    char host[NI_MAXHOST];
    char port[8];
};

/* Takes HOST:PORT, where an IPv6 address may be in brackets. */
bool endpoint_parse(const char *text, struct endpoint *endpoint);

/* These two fail with SINEW_ERR_LAUNCHER, and set errno. Their sockets never block, and end when
 * the other host goes silent. */

/* Listens on the host's address if that is numeric or "localhost", and otherwise on all: a name may
 * mean something else here than to the others, or nothing yet. */
int stream_listen(const struct endpoint *endpoint, int *fd);
int stream_dial(const struct endpoint *endpoint, int64_t deadline, int *fd);

struct patience {
    int64_t deadline;
    void (*meanwhile)(void *user); /* if not NULL, called instead of sleeping */
    void *user;
};

/* False with errno set: to ETIMEDOUT past the deadline, and ECONNRESET if the other end closed. */
bool stream_read(int fd, void *data, size_t bytes, const struct patience *patience);
bool stream_write(int fd, const void *data, size_t bytes, const struct patience *patience);
