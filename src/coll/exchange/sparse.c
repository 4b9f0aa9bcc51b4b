/* The exchange among neighbours, after Hoefler, Siebert and Lumsdaine's NBX.
 *
 * A rank sends each neighbour a letter, which is the sizes of its blocks and, if they are small,
 * the blocks. It answers each letter with a receipt, and enters a barrier once it has all its
 * receipts. So when the barrier ends, every letter has been read. Large blocks are under way
 * meanwhile. */
#include "coll/inbox.h"
#include "coll/maximum.h"
#include "coll/varint.h"

#define ENCLOSED_MAX (8 * KIB)

struct sparse {
    struct collective collective;
    sinew_inbox *inbox;
    const char *send;
    enum { TO_WRITE, READING, IN_BARRIER, LANDING } phase;
    struct flight letters_out; /* and their receipts */
    struct flight letter_in;
    struct flight blocks;
    struct maximum barrier;
    char *outgoing;
    struct iovec *pieces;
    struct parcel *opening; /* the letter whose receipt is owed, or NULL */
    size_t letter_count;
    size_t letter_capacity;
    struct parcel *letters;
    struct parcel unkept; /* serves when there is no memory for more */
};

static const struct sent_blocks *sent_of(const struct sparse *state)
{
    return &inbox_of(state->inbox)->sent;
}

/* ---- Writing ----------------------------------------------------------------------------------
 */

/* The run of blocks for one rank. */
struct group {
    size_t first;
    size_t end;
    size_t bytes;
    bool is_enclosed;
};

static struct group group_at(const struct sparse *state, size_t first)
{
    const sinew_comm *comm = state->collective.comm;
    const struct sent_blocks *sent = sent_of(state);
    struct group group = {first, first, 0, false};
    for (; group.end < sent->count && sent->to[group.end] == sent->to[first]; group.end++)
        group.bytes += sent->bytes[group.end];
    /* Even a rank that all others write to stays within the scratch limit. */
    size_t limit = comm->context->settings.scratch_limit / 2 / comm->size;
    group.is_enclosed = group.bytes <= min_size(ENCLOSED_MAX, limit);
    return group;
}

/* Returns where the letter ends. */
static char *write_letter(struct sparse *state, struct group group, char *to)
{
    const struct sent_blocks *sent = sent_of(state);
    to = varint_write(to, 2 * (group.end - group.first) + group.is_enclosed);
    for (size_t i = group.first; i < group.end; i++) to = varint_write(to, sent->bytes[i]);
    for (size_t i = group.first; group.is_enclosed && i < group.end; to += sent->bytes[i++])
        if (sent->bytes[i]) copy_bytes(to, state->send + sent->offsets[i], sent->bytes[i]);
    return to;
}

static struct buffer blocks_of_group(struct sparse *state, struct group group)
{
    const struct sent_blocks *sent = sent_of(state);
    struct iovec *pieces = state->pieces + group.first;
    size_t count = 0;
    for (size_t i = group.first; i < group.end; i++) {
        if (!sent->bytes[i]) continue;
        char *data = (char *)state->send + sent->offsets[i];
        if (count && (char *)pieces[count - 1].iov_base + pieces[count - 1].iov_len == data)
            pieces[count - 1].iov_len += sent->bytes[i];
        else
            pieces[count++] = (struct iovec){data, sent->bytes[i]};
    }
    struct buffer buffer = buffer_of(NULL, 0);
    buffer_of_pieces(pieces, count, false, &buffer);
    return buffer;
}

static void write_letters(struct sparse *state)
{
    const struct sent_blocks *sent = sent_of(state);
    size_t bytes = 1 + 2 * sent->count * VARINT_MAX;
    for (struct group group = {0}; group.end < sent->count;) {
        group = group_at(state, group.end);
        if (group.is_enclosed) bytes += group.bytes;
    }
    char *letter = state->outgoing = malloc(bytes);
    state->pieces = calloc(sent->count + 1, sizeof *state->pieces);
    if (!letter || !state->pieces) {
        flight_fail_memory(&state->letters_out);
        return;
    }
    for (struct group group = {0}; group.end < sent->count;) {
        group = group_at(state, group.end);
        int to = sent->to[group.first];
        char *end = write_letter(state, group, letter);
        flight_receive(&state->letters_out, CHANNEL_RECEIPT, to, NULL, 0);
        flight_send(&state->letters_out, CHANNEL_MANIFEST, to, letter, end - letter);
        if (!group.is_enclosed && to != state->collective.comm->rank)
            flight_send_buffer(&state->blocks, CHANNEL_DATA, to, blocks_of_group(state, group));
        letter = end;
    }
}

/* ---- Reading ----------------------------------------------------------------------------------
 */

static struct parcel *add_letter(struct sparse *state)
{
    if (state->letter_count == state->letter_capacity) {
        size_t capacity = 2 * state->letter_capacity + 8;
        struct parcel *letters = reallocarray(state->letters, capacity, sizeof *letters);
        if (!letters) {
            flight_fail_memory(&state->letter_in);
            free(state->unkept.data);
            return &state->unkept;
        }
        state->letters = letters;
        state->letter_capacity = capacity;
    }
    return &state->letters[state->letter_count++];
}

static void read_letters(struct sparse *state)
{
    while (flight_has_landed(&state->letter_in)) {
        if (state->opening)
            flight_send(&state->blocks, CHANNEL_RECEIPT, state->opening->status.source, NULL, 0);
        int source = flight_probe(&state->letter_in, CHANNEL_MANIFEST);
        state->opening = source < 0 ? NULL : add_letter(state);
        if (!state->opening) return;
        flight_receive_parcel(&state->letter_in, CHANNEL_MANIFEST, source, (struct iovec){0},
                              state->opening);
    }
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

static void copy_own_blocks(struct sparse *state, char *to)
{
    const struct sent_blocks *sent = sent_of(state);
    for (size_t i = 0; to && i < sent->count; i++)
        if (sent->to[i] == state->collective.comm->rank && sent->bytes[i]) {
            copy_bytes(to, state->send + sent->offsets[i], sent->bytes[i]);
            to += sent->bytes[i];
        }
}

static void land_blocks(struct sparse *state)
{
    sinew_inbox *inbox = state->inbox;
    size_t first = 0;
    for (struct parcel *parcel = state->letters; parcel < state->letters + state->letter_count;
         parcel++) {
        struct letter letter = open_letter(parcel);
        size_t bytes = read_sizes(&letter, inbox_sizes(inbox) + first);
        char *to = bytes ? (char *)inbox->data + inbox->offsets[first] : NULL;
        const char *enclosed = NULL;
        if (!letter.is_enclosed && parcel->status.source == state->collective.comm->rank)
            copy_own_blocks(state, to);
        else if (!letter.is_enclosed)
            flight_receive(&state->blocks, CHANNEL_DATA, parcel->status.source, to, bytes);
        else if (cursor_take(&letter.rest, bytes, &enclosed))
            copy_bytes(to, enclosed, bytes);
        else
            flight_fail_malformed(&state->blocks, parcel->status.source);
        first += letter.count;
    }
}

static void fill_inbox(struct sparse *state)
{
    sinew_inbox *inbox = state->inbox;
    if (state->letter_count)
        qsort(state->letters, state->letter_count, sizeof *state->letters, by_source);
    size_t count = 0;
    for (size_t i = 0; i < state->letter_count; i++) count += open_letter(&state->letters[i]).count;
    int result = inbox_clear(inbox, count);
    if (result != SINEW_OK) collective_fail(&state->collective, result);
    if (collective_has_failed(&state->collective)) return;

    size_t first = 0;
    for (size_t i = 0; i < state->letter_count; i++) {
        struct letter letter = open_letter(&state->letters[i]);
        read_sizes(&letter, inbox_sizes(inbox) + first);
        while (letter.count--) inbox_sources(inbox)[first++] = state->letters[i].status.source;
    }
    inbox_lay_out(inbox, &state->collective, count);
    if (!collective_has_failed(&state->collective)) land_blocks(state);
}

static bool step(struct collective *collective)
{
    struct sparse *state = (struct sparse *)collective;
    if (state->phase == TO_WRITE) {
        state->letters_out.collective = state->letter_in.collective = collective;
        state->blocks.collective = collective;
        write_letters(state);
        state->phase = READING;
    }
    if (state->phase != LANDING) read_letters(state);
    if (state->phase == READING && flight_has_landed(&state->letters_out)) {
        maximum_begin(&state->barrier, collective, 0);
        state->barrier.flight.has_failed = collective_has_failed(collective);
        state->phase = IN_BARRIER;
    }
    if (state->phase == IN_BARRIER && maximum_step(&state->barrier) && !state->opening) {
        fill_inbox(state);
        /* Nothing will receive the blocks now, and their senders may be those that this one awaits.
         */
        if (collective_has_failed(collective)) collective_refuse_messages(collective);
        state->phase = LANDING;
    }
    if (state->phase != LANDING || !flight_has_landed(&state->blocks)) return false;

    for (size_t i = 0; i < state->letter_count; i++) free(state->letters[i].data);
    free(state->unkept.data);
    free(state->letters);
    free(state->outgoing);
    free(state->pieces);
    inbox_close(state->inbox, collective);
    return true;
}

/* ---- The call ---------------------------------------------------------------------------------
 */

struct addressed_block {
    int to;
    size_t index;
    size_t offset;
};

static int by_destination(const void *left, const void *right)
{
    const struct addressed_block *a = left;
    const struct addressed_block *b = right;
    return a->to != b->to ? a->to - b->to : (a->index > b->index) - (a->index < b->index);
}

static int record_route(struct sent_blocks *sent, const int *to, const struct blocks *blocks)
{
    struct addressed_block *sorted = calloc(sent->count + 1, sizeof *sorted);
    if (!sorted) return fail_memory("an exchange");
    bool is_sorted = true;
    for (size_t i = 0, packed = 0; i < sent->count; packed += blocks->bytes[i++]) {
        sorted[i] =
            (struct addressed_block){to[i], i, blocks->offsets ? blocks->offsets[i] : packed};
        is_sorted &= i == 0 || to[i - 1] <= to[i];
    }
    if (!is_sorted) qsort(sorted, sent->count, sizeof *sorted, by_destination);
    for (size_t i = 0; i < sent->count; i++) {
        sent->to[i] = sorted[i].to;
        sent->bytes[i] = blocks->bytes[sorted[i].index];
        sent->offsets[i] = sorted[i].offset;
    }
    free(sorted);
    return SINEW_OK;
}

static int check_blocks(const sinew_comm *comm, size_t count, const int *to,
                        const struct blocks *blocks)
{
    if (count > INT32_MAX)
        return fail(SINEW_ERR_ARGUMENT, "%zu blocks are more than 2^31 - 1", count);
    if (count && !to) return fail(SINEW_ERR_ARGUMENT, "the array of destinations is NULL");
    if (blocks->base == SINEW_IN_PLACE)
        return fail(SINEW_ERR_ARGUMENT, "an exchange cannot be in place");
    for (size_t i = 0; i < count; i++)
        if (!comm_has_rank(comm, to[i])) return fail_rank(comm, "a destination", to[i]);
    return blocks_check("send", blocks, (int)count);
}

int sinew_exchange_sparse(sinew_comm *comm, size_t count, const int *to, const void *send,
                          const size_t *send_bytes, const size_t *send_offsets, sinew_inbox *inbox,
                          sinew_request **request)
{
    if (request) *request = NULL;
    if (!comm) return fail_no_comm();
    struct blocks blocks = {.base = (char *)send, .bytes = send_bytes, .offsets = send_offsets};
    int result = check_blocks(comm, count, to, &blocks);
    if (result == SINEW_OK) result = inbox_open(inbox, send, count, true);
    if (result != SINEW_OK) return result;
    result = record_route(&inbox_of(inbox)->sent, to, &blocks);
    struct sparse state = {collective_of(comm, step, COLLECTIVE_EXCHANGE_SPARSE), .inbox = inbox,
                           .send = send};
    if (result == SINEW_OK) result = collective_post(&state.collective, sizeof state, request);
    return inbox_posted(inbox, result);
}
