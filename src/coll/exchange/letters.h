/* What the ranks of a sparse exchange tell their neighbours. A letter holds the sizes of the blocks
 * for one rank and, if they are small, the blocks. Others follow as one message. */
#pragma once

#include "coll/inbox.h"
#include "coll/messages.h"

struct letters {
    sinew_inbox *inbox;
    const char *send;
    struct flight blocks; /* those that are not enclosed */
    char *outgoing;
    struct iovec *pieces;
    size_t count; /* of those received */
    size_t capacity;
    struct parcel *received;
    struct parcel unkept; /* serves when there is no memory for more */
};

/* The letter lasts until letters_free(). */
typedef void letter_poster(struct letters *letters, int to, const char *letter, size_t bytes);

/* Posts one for each destination, in rising order. False, and failed, without memory. */
bool letters_write(struct letters *letters, letter_poster *post);

/* A place for one that is coming. Its `data` is passed to free(). */
struct parcel *letters_add(struct letters *letters);

/* Once all have come: lays out the inbox, and receives the blocks into it. */
void letters_deliver(struct letters *letters);

void letters_free(struct letters *letters);
