/* Joining with no launcher: rank 0 listens at a known address, and the others call it. */
#pragma once

#include "boot/boot.h"
#include "boot/stream.h"

enum { SECRET_MIN = 16 };

struct meeting {
    int rank;
    int size;
    struct endpoint endpoint;
    const char *secret;
    int seconds; /* the longest wait for another rank */
};

/* Whether the settings ask for a meeting, or torchrun started this process. */
bool meeting_is_demanded(const struct settings *settings);

/* Whether torch's variables describe one, whoever set them. */
bool meeting_is_offered(void);

/* From the settings, and torch's variables for what they leave out. */
int meeting_describe(const struct settings *settings, struct meeting *meeting);
