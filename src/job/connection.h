/* A service and one client. Each such pair is a job of its own, with its own context, secret,
 * shared memory and budget. That is all that keeps clients apart, and it all goes when they do. */
#pragma once

#include "boot/meeting.h"

enum { RANK_OF_SERVICE = 0, RANK_OF_CLIENT = 1 };

/* Loads and checks what both ends need. `meeting` refers to `settings`. */
int connection_describe(const sinew_config *config, const char *address, int rank,
                        struct settings *settings, struct meeting *meeting);

/* Over a socket whose ends have proved the secret. The caller closes it afterwards. */
int connection_open(const struct settings *settings, const struct meeting *meeting, int fd,
                    sinew_comm **comm);
