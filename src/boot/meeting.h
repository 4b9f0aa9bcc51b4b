/* Joining with no launcher: rank 0 listens at a known address, and the others call it. */
#pragma once

#include "boot/boot.h"
#include "boot/stream.h"

enum { SECRET_MIN = 16 };

struct meeting {
    int rank;
    int size;
    struct endpoint endpoint;
    /* MASTER_PORT if the endpoint's port derives from it, and else 0. Jobs whose ports coincide by
     * chance tell each other apart by it, since they may well have one secret. */
    uint16_t torch_port;
    const char *secret;
    int seconds; /* the longest wait for another rank */
};

/* Whether the settings ask for a meeting, or torchrun started this process. */
bool meeting_is_demanded(const struct settings *settings);

/* Whether torch's variables describe one, whoever set them. */
bool meeting_is_offered(void);

/* From the settings, and torch's variables for what they leave out. */
int meeting_describe(const struct settings *settings, struct meeting *meeting);
