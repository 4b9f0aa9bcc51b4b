/* A window on one rank. job/window.c does the collective part of making one. */
#pragma once

#include "p2p/rma/exposure.h"
#include "p2p/rma/operation.h"

struct sinew_window {
    sinew_comm *comm;
    int size;
    int unobserved_size; /* 0 while statistics are on, which turns off the shortest paths */
    unsigned nic_widths; /* the widths, or-ed, of the words whose atomics go through adapters */
    atomic_bool is_all_mapped;
    size_t operations;
    struct exposure *exposure;
    struct area *own_area; /* from sinew_window_alloc() */
    uint64_t lent_serial;  /* the exposure's, if neighbours map memory of the caller's; else 0 */
    struct list link;
    struct target targets[];
};

/* What a rank tells the others of its part. */
struct window_card {
    uint64_t serial;
    uint64_t bytes;
    struct locator locator;
    struct region_key key;
    uint32_t nic_widths;
    uint8_t has_key;
    uint8_t is_lent;
    uint16_t misalignment;
};

/* These need the lock. With NULL `data`, the window gets memory of its own. */
int window_prepare(sinew_comm *comm, void *data, size_t bytes, sinew_window **prepared,
                   struct window_card *card);
int window_connect(sinew_window *window, const struct window_card *cards);
void window_destroy(sinew_window *window);

#define fail_no_window() fail(SINEW_ERR_ARGUMENT, "the window is NULL")
