/* An outlet that sends one message out of a stream. */
#pragma once

#include "stream/outlet.h"
#include "stream/stream.h"

struct tap {
    struct outlet outlet;
    struct cursor cursor;
    sinew_stream *stream;
    uint64_t start;
    uint64_t end; /* NEVER_REACHED for the stream's own */
    uint64_t tag;
    uint64_t route; /* of its offer, if it makes one */
    /* Called once. After a failure the tap may outlast it, until the other end has been told. */
    void (*report)(void *user, int result);
    void *user;
};

/* For `bytes` of the stream, or SINEW_UNTIL_END. It frees itself, and a failure fails the stream.
 * The caller sets `report`, and finds it an inlet. */
int tap_create(sinew_comm *comm, int to, sinew_stream *stream, size_t bytes, bool beside_reader,
               struct tap **created);
