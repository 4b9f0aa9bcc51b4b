/* The exchange among neighbours: how its letters travel.
 *
 * On one host they go through the board, where an empty cell shows that none is coming. Otherwise
 * it follows Hoefler, Siebert and Lumsdaine's NBX. A rank answers each letter with a receipt, and
 * enters a barrier once it has all its receipts. So when the barrier ends, every letter has been
 * read. Large blocks are under way meanwhile. */
#include "coll/exchange/letters.h"
#include "coll/host/exchange.h"
#include "coll/maximum.h"

struct sparse {
    struct collective collective;
    bool (*stage)(struct sparse *state); /* true when all the letters have come */
    struct letters letters;
    union {
        struct host_exchange host;
        struct {
            struct flight letters_out; /* and their receipts */
            struct flight letter_in;
            struct parcel *opening; /* the letter whose receipt is owed, or NULL */
            struct maximum barrier;
        };
    };
};

static struct sparse *state_of(struct letters *letters)
{
    return container_of(letters, struct sparse, letters);
}

/* ---- Through the board ----------------------------------------------------------------------- */

/* Room for a letter, or NULL. */
static char *make_room(struct letters *letters, int source, size_t bytes)
{
    struct parcel *parcel = letters_add(letters);
    /* That one serves one letter at a time, whereas lanes fill theirs side by side. */
    if (parcel == &letters->unkept) return NULL;
    *parcel = (struct parcel){malloc(bytes), {.source = source, .bytes = bytes}};
    if (!parcel->data) flight_fail_memory(&letters->blocks);
    return parcel->data;
}

static void post_on_board(struct letters *letters, int to, const char *letter, size_t bytes)
{
    const sinew_comm *comm = letters->blocks.collective->comm;
    if (to != comm->rank) {
        int distance = ring_step(to, -comm->rank, comm->size);
        comm->collectives->board->lanes[distance - 1].source = buffer_of(letter, bytes);
        return;
    }
    char *room = make_room(letters, to, bytes);
    if (room) copy_bytes(room, letter, bytes);
}

static bool place_letter(struct collective *collective, struct lane *lane, size_t bytes)
{
    struct letters *letters = &((struct sparse *)collective)->letters;
    lane->sink = buffer_of(bytes ? make_room(letters, lane->rank, bytes) : NULL, bytes);
    return lane->sink.data;
}

static bool exchange_on_board(struct sparse *state)
{
    return host_exchange_step(&state->host);
}

static void begin_on_board(struct sparse *state)
{
    board_for_each (lane, state->collective.comm->collectives->board)
        lane->source = buffer_of(NULL, 0);
    bool has_letters = letters_write(&state->letters, post_on_board);
    host_exchange_begin(&state->host, &state->collective, place_letter,
                        has_letters ? SOURCES_STAY : SOURCES_LACK_MEMORY);
    state->stage = exchange_on_board;
}

/* ---- As messages ----------------------------------------------------------------------------- */

static void post_as_message(struct letters *letters, int to, const char *letter, size_t bytes)
{
    struct flight *flight = &state_of(letters)->letters_out;
    flight_receive(flight, CHANNEL_RECEIPT, to, NULL, 0);
    flight_send(flight, CHANNEL_MANIFEST, to, letter, bytes);
}

static void read_letters(struct sparse *state)
{
    while (flight_has_landed(&state->letter_in)) {
        if (state->opening)
            flight_send(&state->letters.blocks, CHANNEL_RECEIPT, state->opening->status.source,
                        NULL, 0);
        int source = flight_probe(&state->letter_in, CHANNEL_MANIFEST);
        state->opening = source < 0 ? NULL : letters_add(&state->letters);
        if (!state->opening) return;
        flight_receive_parcel(&state->letter_in, CHANNEL_MANIFEST, source, (struct iovec){0},
                              state->opening);
    }
}

static bool await_barrier(struct sparse *state)
{
    read_letters(state);
    return maximum_step(&state->barrier) && !state->opening;
}

static bool await_receipts(struct sparse *state)
{
    read_letters(state);
    if (!flight_has_landed(&state->letters_out)) return false;
    maximum_begin(&state->barrier, &state->collective, 0);
    state->barrier.flight.has_failed = collective_has_failed(&state->collective);
    state->stage = await_barrier;
    return await_barrier(state);
}

static void begin_as_messages(struct sparse *state)
{
    state->letters_out = state->letter_in = (struct flight){.collective = &state->collective};
    state->opening = NULL;
    letters_write(&state->letters, post_as_message);
    state->stage = await_receipts;
}

/* ---- Either way ------------------------------------------------------------------------------ */

static bool begin(struct sparse *state)
{
    struct collective *collective = &state->collective;
    if (!board_settle_one_host(collective)) return false;
    state->letters.blocks.collective = collective;
    if (board_joins_all(collective->comm))
        begin_on_board(state);
    else
        begin_as_messages(state);
    return state->stage(state);
}

static bool step(struct collective *collective)
{
    struct sparse *state = (struct sparse *)collective;
    if (state->stage) {
        if (!state->stage(state)) return false;
        state->stage = NULL;
        letters_deliver(&state->letters);
    }
    if (!flight_has_landed(&state->letters.blocks)) return false;
    letters_free(&state->letters);
    inbox_close(state->letters.inbox, collective);
    return true;
}

/* ---- The call -------------------------------------------------------------------------------- */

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
    struct sparse state = {collective_of(comm, step, COLLECTIVE_EXCHANGE_SPARSE), begin,
                           .letters = {.inbox = inbox, .send = send}};
    if (result == SINEW_OK) result = collective_post(&state.collective, sizeof state, request);
    return inbox_posted(inbox, result);
}
