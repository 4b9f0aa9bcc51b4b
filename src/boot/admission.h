/* How the ranks of a meeting connect to rank 0. Each end proves the secret over both ends' random
 * numbers, so nothing on the wire reveals it or serves twice. */
#pragma once

#include "boot/meeting.h"

/* For rank 0: waits for all the others. `sockets`, by rank, starts as -1 throughout, and holds
 * those admitted even after a failure. Place 0 then has the one that caused it, if any. */
int admission_host(const struct meeting *meeting, int *sockets);

/* For the others: calls until rank 0 is there. */
int admission_seek(const struct meeting *meeting, int *fd);

/* For a service: gives away the socket of each caller that proves the secret, until `listener` is
 * shut down. */
typedef void admission_handler(int fd, void *user);
void admission_serve(const struct meeting *meeting, int listener, admission_handler *admit,
                     void *user);

/* For its clients. SINEW_ERR_LAUNCHER, with the last attempt's error, once the time is up. */
int admission_call(const struct meeting *meeting, int64_t deadline, int *fd);
