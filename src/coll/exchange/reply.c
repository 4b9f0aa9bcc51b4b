/* Answers along an exchange's route. Both ends know every size, so only ranks with something to say
 * send a message. Answers are applied in a fixed order, a batch at a time, from scratch memory. */
#include "coll/alltoall/alltoall.h"
#include "coll/inbox.h"
#include "coll/reduction.h"

struct reply {
    struct collective collective;
    const sinew_inbox *inbox;
    const char *replies;
    char *recv;
    struct reduction reduction; /* with no function for SINEW_REPLACE */
    struct flight sends;
    struct flight batch;
    const char *own; /* this rank's answers to itself, which need no message */
    char *scratch;
    size_t scratch_bytes;
    struct mark {
        size_t block; /* of the route, */
        size_t done;  /* and bytes of it */
    } expected, applied;
};

static int destination(const struct sent_blocks *sent, size_t block)
{
    return sent->to ? sent->to[block] : (int)block;
}

/* The longest message: a whole number of any element. */
static size_t message_max(const sinew_comm *comm)
{
    return max_size(comm->context->settings.scratch_limit / 2, 4 * KIB) / CACHE_LINE * CACHE_LINE;
}

static void send_answers(struct reply *state)
{
    const sinew_comm *comm = state->collective.comm;
    const sinew_inbox *inbox = state->inbox;
    for (size_t block = 0; block < inbox->count;) {
        int to = inbox->sources[block];
        size_t start = inbox->offsets[block];
        while (block < inbox->count && inbox->sources[block] == to) block++;
        size_t end = block < inbox->count ? inbox->offsets[block] : inbox->bytes;
        if (to == comm->rank && start < end) state->own = state->replies + start;
        for (; to != comm->rank && start < end; start += message_max(comm))
            flight_send(&state->sends, CHANNEL_DATA, to, state->replies + start,
                        min_size(end - start, message_max(comm)));
    }
}

/* Moves the mark over at most `limit` bytes of one block, and returns how many. */
static size_t advance(const struct sent_blocks *sent, struct mark *mark, size_t limit)
{
    size_t bytes = min_size(sent->bytes[mark->block] - mark->done, limit);
    mark->done += bytes;
    if (mark->done == sent->bytes[mark->block]) *mark = (struct mark){mark->block + 1, 0};
    return bytes;
}

static void expect_batch(struct reply *state)
{
    const sinew_comm *comm = state->collective.comm;
    const struct sent_blocks *sent = &inbox_of(state->inbox)->sent;
    for (size_t used = 0; state->expected.block < sent->count;) {
        struct mark end = state->expected;
        int from = destination(sent, end.block);
        size_t bytes = 0;
        while (end.block < sent->count && destination(sent, end.block) == from &&
               bytes < message_max(comm))
            bytes += advance(sent, &end, message_max(comm) - bytes);
        if (from != comm->rank && bytes) {
            if (used + bytes > state->scratch_bytes) return;
            flight_receive(&state->batch, CHANNEL_DATA, from, state->scratch + used, bytes);
            used += bytes;
        }
        state->expected = end;
    }
}

static void apply_batch(struct reply *state)
{
    const struct sent_blocks *sent = &inbox_of(state->inbox)->sent;
    const char *arrived = state->scratch;
    struct mark *mark = &state->applied;
    while (mark->block < state->expected.block || mark->done < state->expected.done) {
        bool is_own = destination(sent, mark->block) == state->collective.comm->rank;
        const char **answer = is_own ? &state->own : &arrived;
        size_t offset = sent->offsets[mark->block] + mark->done;
        bool is_last = mark->block == state->expected.block;
        size_t bytes = advance(sent, mark, is_last ? state->expected.done - mark->done : SIZE_MAX);
        if (!bytes || collective_has_failed(&state->collective)) continue;
        char *to = state->recv + offset;
        if (state->reduction.combine)
            state->reduction.combine(to, to, *answer, bytes / state->reduction.element_bytes);
        else
            copy_bytes(to, *answer, bytes);
        *answer += bytes;
    }
}

static bool step(struct collective *collective)
{
    struct reply *state = (struct reply *)collective;
    const struct sent_blocks *sent = &inbox_of(state->inbox)->sent;
    if (!state->sends.collective) {
        state->sends.collective = state->batch.collective = collective;
        send_answers(state);
        state->scratch = malloc(state->scratch_bytes + 1);
        if (!state->scratch) {
            flight_fail_memory(&state->batch);
            collective_refuse_messages(collective);
            state->applied.block = state->expected.block = sent->count;
        }
    }
    while (flight_has_landed(&state->batch)) {
        apply_batch(state);
        if (state->applied.block < sent->count) {
            expect_batch(state);
            continue;
        }
        if (!flight_has_landed(&state->sends)) break;
        free(state->scratch);
        return true;
    }
    return false;
}

/* Plain answers to a dense exchange are an all-to-all the other way. */
static int reply_by_alltoall(const struct reply *state, sinew_request **request)
{
    const struct sent_blocks *sent = &inbox_of(state->inbox)->sent;
    struct alltoall alltoall;
    alltoall_init(&alltoall, state->collective.comm, COLLECTIVE_REPLY);
    alltoall.send = inbox_blocks(state->inbox);
    alltoall.send.base = (char *)state->replies;
    alltoall.receive =
        (struct blocks){.base = state->recv, .bytes = sent->bytes, .offsets = sent->offsets};
    return alltoall_post(&alltoall, request);
}

static int check_blocks(struct reply *state)
{
    const struct sent_blocks *sent = &inbox_of(state->inbox)->sent;
    size_t element = state->reduction.element_bytes;
    size_t total = 0;
    for (size_t i = 0; i < sent->count; i++) {
        if (element && sent->bytes[i] % element)
            return fail(SINEW_ERR_ARGUMENT,
                        "a block of %zu bytes for rank %d is not whole elements of %zu",
                        sent->bytes[i], destination(sent, i), element);
        total = min_size(total + sent->bytes[i], PTRDIFF_MAX);
    }
    for (size_t i = 0; element && i < state->inbox->count; i++)
        if (state->inbox->sizes[i] % element)
            return fail(SINEW_ERR_ARGUMENT,
                        "a block of %zu bytes from rank %d is not whole elements of %zu",
                        state->inbox->sizes[i], state->inbox->sources[i], element);
    state->scratch_bytes = min_size(total, message_max(state->collective.comm));
    int result = buffer_check("replies'", state->replies, state->inbox->bytes);
    return result == SINEW_OK ? buffer_check("receive", state->recv, total) : result;
}

int sinew_reply(sinew_comm *comm, const sinew_inbox *inbox, const void *replies, void *recv,
                sinew_type type, sinew_op op, sinew_request **request)
{
    if (request) *request = NULL;
    if (!comm) return fail_no_comm();
    if (!inbox) return fail(SINEW_ERR_ARGUMENT, "the inbox is NULL");
    if (!inbox_of(inbox) || inbox_of(inbox)->comm != comm)
        return fail(SINEW_ERR_ARGUMENT,
                    "the inbox holds no finished exchange of this communicator");
    if (replies == SINEW_IN_PLACE) return fail(SINEW_ERR_ARGUMENT, "a reply cannot be in place");
    bool replaces = op == SINEW_REPLACE;
    uint64_t signature = reduction_signature(COLLECTIVE_REPLY, replaces ? 0 : type, op);
    struct reply state = {collective_of(comm, step, signature), .inbox = inbox, .replies = replies,
                          .recv = recv};
    int result = replaces ? SINEW_OK : reduction_find(type, op, &state.reduction);
    if (result == SINEW_OK) result = check_blocks(&state);
    if (result != SINEW_OK) return result;
    if (replaces && !inbox_of(inbox)->sent.to) return reply_by_alltoall(&state, request);
    return collective_post(&state.collective, sizeof state, request);
}
