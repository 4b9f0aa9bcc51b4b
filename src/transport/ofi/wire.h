/* A frame on the wire: a frame_header and then one or more packets. Each is a packet_header and a
 * payload, and starts at a multiple of FRAME_ALIGNMENT. */
#pragma once

#include "transport/transport.h"

enum { FRAME_ALIGNMENT = 8 };

struct frame_header {
    uint64_t secret;
    peer_id from;
    uint32_t stream; /* names the sender's link, whose frames `sequence` counts from 0 */
    uint64_t sequence;
};

struct packet_header {
    struct header header;
    uint64_t bytes;
};

enum { FRAME_OVERHEAD = sizeof(struct frame_header) + sizeof(struct packet_header) };
