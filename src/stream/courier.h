/* An outlet that sends the program's buffers, one message each. */
#pragma once

#include "stream/outlet.h"

struct parcel {
    struct list link;
    struct errand *errand;
    struct piece message;
    uint64_t end; /* in the outlet's count, once it has been sent */
};

struct courier {
    struct outlet outlet;
    struct list unsent;
    struct list sent;
    uint64_t start; /* of the first that is unsent */
    bool is_ending; /* after the parcels, with `ending` as the result */
    struct fault ending;
    void (*report)(void *user, int result); /* as it finishes; may be NULL */
    void *user;
};

/* It frees itself. The caller finds it an inlet. */
int courier_create(sinew_comm *comm, int to, struct courier **created);

/* Holds the errand until the courier has finished with the data. */
void courier_send(struct courier *courier, struct errand *errand, uint64_t tag, const void *data,
                  size_t bytes);

/* Ends the pipe after what has been queued, in good order only for SINEW_OK. */
void courier_end(struct courier *courier, int result);
