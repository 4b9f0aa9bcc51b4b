/* The libfabric provider's frames. Whatever a faulty peer or a stranger sends, and in whatever
 * order frames arrive, the packets of the sound peers are delivered once, whole and in order. */
#include "fuzz/script.h"
#include "fuzz/targets.h"
#include "transport/ofi/unpack.h"

const char *const frames_words[] = {NULL};

#define SECRET UINT64_C(0x5ec2e7f00d15ea5e)

enum { FAULTY = 2, STRANGER, SENDERS };
enum { PACKETS_MAX = 4, PAYLOAD_MAX = 256, HELD_MAX = 8 };

static struct sender {
    uint64_t frames;
    uint64_t sent;
    uint64_t delivered;
} senders[SENDERS];

/* On the heap and without a byte to spare, so that ASan sees any read past the end. */
static struct message {
    void *data;
    size_t bytes;
} held[HELD_MAX];

static bool deliver(void *owner, peer_id from, const struct header *header, const void *payload,
                    size_t bytes)
{
    (void)owner;
    static char copy[PACKETS_MAX * (FRAME_OVERHEAD + PAYLOAD_MAX)];
    PROMISE(from <= FAULTY && bytes <= sizeof copy);
    memcpy(copy, payload, bytes);
    if (from == FAULTY) return true;
    PROMISE(header->tag == senders[from].delivered++ && header->value == bytes);
    for (size_t i = 0; i < bytes; i++) PROMISE(copy[i] == (char)header->tag);
    return true;
}

static void lost(void *owner, peer_id peer, const char *why)
{
    (void)owner;
    PROMISE(peer == FAULTY && *why);
}

static struct message make_frame(peer_id from)
{
    struct sender *sender = &senders[from];
    union {
        struct frame_header header;
        char bytes[PACKETS_MAX * (FRAME_OVERHEAD + PAYLOAD_MAX)];
    } frame = {.header = {SECRET + (from == STRANGER), from, .sequence = sender->frames++}};
    size_t bytes = sizeof frame.header;
    for (unsigned left = 1 + take_byte() % PACKETS_MAX; left > 0; left--) {
        size_t length = take_byte() % PAYLOAD_MAX;
        struct packet_header packet = {{.tag = sender->sent++, .value = length}, length};
        bytes = round_up(bytes, FRAME_ALIGNMENT);
        memcpy(frame.bytes + bytes, &packet, sizeof packet);
        memset(frame.bytes + bytes + sizeof packet, (char)packet.header.tag, length);
        bytes += sizeof packet + length;
    }
    if (from == FAULTY) {
        /* The first two headers matter most. */
        alter(&frame, take_byte() % 2 ? FRAME_OVERHEAD : bytes);
        if (take_byte() % 4 == 0) bytes = 1 + take_word() % bytes;
        frame.header.from = FAULTY; /* with the secret, it could speak for any other */
    }
    return (struct message){memcpy(malloc(bytes), &frame, bytes), bytes};
}

static void arrive(struct unpacker *unpacker, struct message *message)
{
    if (message->data) unpack(unpacker, message->data, message->bytes);
    free(message->data);
    message->data = NULL;
}

void fuzz_frames(const uint8_t *data, size_t bytes)
{
    script = (struct script){data, bytes};
    memset(senders, 0, sizeof senders);
    struct unpacker unpacker = {.up = {.deliver = deliver, .lost = lost},
                                .secret = SECRET,
                                .arrives_in_order = take_byte() % 4 == 0};
    while (script.left) {
        struct message *place = &held[unpacker.arrives_in_order ? 0 : take_byte() % HELD_MAX];
        arrive(&unpacker, place);
        *place = make_frame(take_byte() % SENDERS);
    }
    for (size_t i = 0; i < HELD_MAX; i++) arrive(&unpacker, &held[i]);
    for (peer_id from = 0; from < FAULTY; from++)
        PROMISE(senders[from].delivered == senders[from].sent);
    unpacker_close(&unpacker);
}
