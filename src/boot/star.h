/* A context's membership of a meeting: everything passes through rank 0. */
#pragma once

#include "boot/meeting.h"

int star_join(const struct meeting *meeting, struct boot **boot);

/* Of a service and a client, over a socket that stays the caller's. */
int star_of_two(const struct meeting *meeting, int fd, struct boot **boot);
