#include "coll/exchange/letters.h"

#include "coll/varint.h"

#define ENCLOSED_MAX (8 * KIB)

static const struct sent_blocks *sent_of(const struct letters *letters)
{
    return &inbox_of(letters->inbox)->sent;
}

/* ---- Writing --------------------------------------------------------------------------------- */

/* The run of blocks for one rank. */
struct group {
    size_t first;
    size_t end;
    size_t bytes;
    bool is_enclosed;
};

static struct group group_at(const struct letters *letters, size_t first)
{
    const sinew_comm *comm = letters->blocks.collective->comm;
    const struct sent_blocks *sent = sent_of(letters);
    struct group group = {first, first, 0, false};
    for (; group.end < sent->count && sent->to[group.end] == sent->to[first]; group.end++)
        group.bytes += sent->bytes[group.end];
    /* Even a rank that all others write to stays within the scratch limit. */
    size_t limit = comm->context->settings.scratch_limit / 2 / comm->size;
    group.is_enclosed = group.bytes <= min_size(ENCLOSED_MAX, limit);
    return group;
}

/* Returns where the letter ends. */
static char *write_letter(struct letters *letters, struct group group, char *to)
{
    const struct sent_blocks *sent = sent_of(letters);
    to = varint_write(to, 2 * (group.end - group.first) + group.is_enclosed);
    for (size_t i = group.first; i < group.end; i++) to = varint_write(to, sent->bytes[i]);
    for (size_t i = group.first; group.is_enclosed && i < group.end; to += sent->bytes[i++])
        if (sent->bytes[i]) copy_bytes(to, letters->send + sent->offsets[i], sent->bytes[i]);
    return to;
}

static struct buffer blocks_of_group(struct letters *letters, struct group group)
{
    const struct sent_blocks *sent = sent_of(letters);
    struct iovec *pieces = letters->pieces + group.first;
    size_t count = 0;
    for (size_t i = group.first; i < group.end; i++) {
        if (!sent->bytes[i]) continue;
        char *data = (char *)letters->send + sent->offsets[i];
        if (count && (char *)pieces[count - 1].iov_base + pieces[count - 1].iov_len == data)
            pieces[count - 1].iov_len += sent->bytes[i];
        else
            pieces[count++] = (struct iovec){data, sent->bytes[i]};
    }
    struct buffer buffer = buffer_of(NULL, 0);
    buffer_of_pieces(pieces, count, false, &buffer);
    return buffer;
}

bool letters_write(struct letters *letters, letter_poster *post)
{
    const struct sent_blocks *sent = sent_of(letters);
    size_t bytes = 1 + 2 * sent->count * VARINT_MAX;
    for (struct group group = {0}; group.end < sent->count;) {
        group = group_at(letters, group.end);
        if (group.is_enclosed) bytes += group.bytes;
    }
    char *letter = letters->outgoing = malloc(bytes);
    letters->pieces = calloc(sent->count + 1, sizeof *letters->pieces);
    if (!letter || !letters->pieces) {
        flight_fail_memory(&letters->blocks);
        return false;
    }
    for (struct group group = {0}; group.end < sent->count;) {
        group = group_at(letters, group.end);
        int to = sent->to[group.first];
        char *end = write_letter(letters, group, letter);
        post(letters, to, letter, end - letter);
        if (!group.is_enclosed && to != letters->blocks.collective->comm->rank)
            flight_send_buffer(&letters->blocks, CHANNEL_DATA, to, blocks_of_group(letters, group));
        letter = end;
    }
    return true;
}

/* ---- Reading --------------------------------------------------------------------------------- */

struct parcel *letters_add(struct letters *letters)
{
    if (letters->count == letters->capacity) {
        size_t capacity = 2 * letters->capacity + 8;
        struct parcel *grown = reallocarray(letters->received, capacity, sizeof *grown);
        if (!grown) {
            flight_fail_memory(&letters->blocks);
            free(letters->unkept.data);
            return &letters->unkept;
        }
        letters->received = grown;
        letters->capacity = capacity;
    }
    return &letters->received[letters->count++];
}

static int by_source(const void *left, const void *right)
{
    return ((const struct parcel *)left)->status.source -
           ((const struct parcel *)right)->status.source;
}

struct letter {
    size_t count;
    bool is_enclosed;
    struct cursor rest;
};

static struct letter open_letter(const struct parcel *parcel)
{
    /* One that failed to come may have a length all the same. */
    struct letter letter = {.rest =
                                cursor_of(parcel->data, parcel->data ? parcel->status.bytes : 0)};
    uint64_t code = 0;
    varint_read(&letter.rest, &code);
    letter.count = min_size(code / 2, parcel->status.bytes);
    letter.is_enclosed = code % 2;
    return letter;
}

/* Returns their sum, and leaves `letter` at its blocks. */
static size_t read_sizes(struct letter *letter, size_t *sizes)
{
    size_t total = 0;
    for (size_t i = 0; i < letter->count; i++) {
        uint64_t bytes = 0;
        varint_read(&letter->rest, &bytes);
        sizes[i] = min_size(bytes, PTRDIFF_MAX);
        total += sizes[i];
    }
    return total;
}

static void copy_own_blocks(struct letters *letters, char *to)
{
    const struct sent_blocks *sent = sent_of(letters);
    for (size_t i = 0; to && i < sent->count; i++)
        if (sent->to[i] == letters->blocks.collective->comm->rank && sent->bytes[i]) {
            copy_bytes(to, letters->send + sent->offsets[i], sent->bytes[i]);
            to += sent->bytes[i];
        }
}

static void land_blocks(struct letters *letters)
{
    sinew_inbox *inbox = letters->inbox;
    size_t first = 0;
    for (struct parcel *parcel = letters->received; parcel < letters->received + letters->count;
         parcel++) {
        struct letter letter = open_letter(parcel);
        size_t bytes = read_sizes(&letter, inbox_sizes(inbox) + first);
        char *to = bytes ? (char *)inbox->data + inbox->offsets[first] : NULL;
        const char *enclosed = NULL;
        if (!letter.is_enclosed && parcel->status.source == letters->blocks.collective->comm->rank)
            copy_own_blocks(letters, to);
        else if (!letter.is_enclosed)
            flight_receive(&letters->blocks, CHANNEL_DATA, parcel->status.source, to, bytes);
        else if (cursor_take(&letter.rest, bytes, &enclosed))
            copy_bytes(to, enclosed, bytes);
        else
            flight_fail_malformed(&letters->blocks, parcel->status.source);
        first += letter.count;
    }
}

static void fill_inbox(struct letters *letters)
{
    sinew_inbox *inbox = letters->inbox;
    if (letters->count)
        qsort(letters->received, letters->count, sizeof *letters->received, by_source);
    size_t count = 0;
    for (size_t i = 0; i < letters->count; i++) count += open_letter(&letters->received[i]).count;
    int result = inbox_clear(inbox, count);
    if (result != SINEW_OK) collective_fail(letters->blocks.collective, result);
    if (collective_has_failed(letters->blocks.collective)) return;

    size_t first = 0;
    for (size_t i = 0; i < letters->count; i++) {
        struct letter letter = open_letter(&letters->received[i]);
        read_sizes(&letter, inbox_sizes(inbox) + first);
        while (letter.count--) inbox_sources(inbox)[first++] = letters->received[i].status.source;
    }
    inbox_lay_out(inbox, letters->blocks.collective, count);
    if (!collective_has_failed(letters->blocks.collective)) land_blocks(letters);
}

void letters_deliver(struct letters *letters)
{
    fill_inbox(letters);
    /* Nothing will receive the blocks now, and their senders may be those that this one awaits. */
    if (collective_has_failed(letters->blocks.collective))
        collective_refuse_messages(letters->blocks.collective);
}

void letters_free(struct letters *letters)
{
    for (size_t i = 0; i < letters->count; i++) free(letters->received[i].data);
    free(letters->unkept.data);
    free(letters->received);
    free(letters->outgoing);
    free(letters->pieces);
}
