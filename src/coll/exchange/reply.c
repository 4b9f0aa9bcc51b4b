/* Answers along an exchange's route. Both ends know every size, so only ranks with something to say
 * send a message. Answers are applied in a fixed order, a batch at a time, from scratch memory.
 *
 * After a dense exchange, the small answers first come all together, in an all-to-all. */
#include "coll/alltoall/alltoall.h"
#include "coll/inbox.h"
#include "coll/reduction.h"

struct reply {
    struct alltoall alltoall; /* whose collective is the reply's */
    enum { NEW, GATHERING_SMALL, APPLYING } phase;
    const sinew_inbox *inbox;
    const char *replies;
    char *recv;
    struct reduction reduction; /* with no function for SINEW_REPLACE */
    struct flight sends;
    struct flight batch;
    const char *own;   /* this rank's answers to itself, which need no message */
    const char *small; /* the next of those from the all-to-all */
    size_t small_max;  /* 0 after a sparse exchange */
    char *scratch;     /* for a batch, and then for the small answers */
    size_t batch_bytes;
    struct mark {
        size_t block; /* of the route, */
        size_t done;  /* and bytes of it */
    } expected, applied;
};

static int destination(const struct sent_blocks *sent, size_t block)
{
    return sent->to ? sent->to[block] : (int)block;
}

/* The longest message: a whole number of any element. With the small answers it takes three eighths
 * of the scratch limit, and leaves the rest to their relaying. */
static size_t message_max(const sinew_comm *comm)
{
    return max_size(comm->context->settings.scratch_limit / 4, 4 * KIB) / CACHE_LINE * CACHE_LINE;
}

static size_t small_answer_max(const sinew_comm *comm)
{
    return comm->context->settings.scratch_limit / 8 / comm->size;
}

static bool is_small(const struct reply *state, size_t bytes)
{
    return bytes <= state->small_max;
}

/* Without memory it fails, and awaits no answer. */
static void allocate_scratch(struct reply *state)
{
    const struct sent_blocks *sent = &inbox_of(state->inbox)->sent;
    const sinew_comm *comm = state->alltoall.collective.comm;
    size_t small_bytes = 0;
    for (size_t i = 0; i < sent->count; i++) {
        if (destination(sent, i) == comm->rank) continue;
        if (is_small(state, sent->bytes[i]))
            small_bytes += sent->bytes[i];
        else
            state->batch_bytes = min_size(state->batch_bytes + sent->bytes[i], message_max(comm));
    }
    state->scratch = malloc(state->batch_bytes + small_bytes + 1);
    if (state->scratch)
        state->small = state->scratch + state->batch_bytes;
    else
        flight_fail_memory(&state->batch);
}

static void ready_small_answers(struct reply *state)
{
    const sinew_inbox *inbox = state->inbox;
    const size_t *asked = inbox_of(inbox)->sent.bytes;
    struct alltoall *alltoall = &state->alltoall;
    const sinew_comm *comm = alltoall->collective.comm;
    size_t *out = workspace_of(comm)->arrays;
    size_t *in = out + comm->size;
    for (int rank = 0; rank < comm->size; rank++) {
        out[rank] = is_small(state, inbox->sizes[rank]) ? inbox->sizes[rank] : 0;
        in[rank] = is_small(state, asked[rank]) && state->small ? asked[rank] : 0;
    }
    out[comm->rank] = in[comm->rank] = 0;
    alltoall->send =
        (struct blocks){.base = (char *)state->replies, .bytes = out, .offsets = inbox->offsets};
    alltoall->receive = (struct blocks){.base = (char *)state->small, .bytes = in};
    blocks_spell_out(&alltoall->receive, comm->size, in, false);
}

static void send_answers(struct reply *state)
{
    const sinew_comm *comm = state->alltoall.collective.comm;
    const sinew_inbox *inbox = state->inbox;
    for (size_t block = 0; block < inbox->count;) {
        int to = inbox->sources[block];
        size_t start = inbox->offsets[block];
        while (block < inbox->count && inbox->sources[block] == to) block++;
        size_t end = block < inbox->count ? inbox->offsets[block] : inbox->bytes;
        if (to == comm->rank && start < end) state->own = state->replies + start;
        if (to == comm->rank || is_small(state, end - start)) continue;
        for (; start < end; start += message_max(comm))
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
    const sinew_comm *comm = state->alltoall.collective.comm;
    const struct sent_blocks *sent = &inbox_of(state->inbox)->sent;
    for (size_t used = 0; state->expected.block < sent->count;) {
        struct mark end = state->expected;
        int from = destination(sent, end.block);
        size_t bytes = 0;
        while (end.block < sent->count && destination(sent, end.block) == from &&
               bytes < message_max(comm))
            bytes += advance(sent, &end, message_max(comm) - bytes);
        /* The end of a large answer may be short. */
        if (from != comm->rank && !is_small(state, state->expected.done + bytes)) {
            if (used + bytes > state->batch_bytes) return;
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
        bool is_own = destination(sent, mark->block) == state->alltoall.collective.comm->rank;
        const char **answer = is_own                                      ? &state->own
                              : is_small(state, sent->bytes[mark->block]) ? &state->small
                                                                          : &arrived;
        size_t offset = sent->offsets[mark->block] + mark->done;
        bool is_last = mark->block == state->expected.block;
        size_t bytes = advance(sent, mark, is_last ? state->expected.done - mark->done : SIZE_MAX);
        if (!bytes || collective_has_failed(&state->alltoall.collective)) continue;
        char *to = state->recv + offset;
        if (state->reduction.combine)
            state->reduction.combine(to, to, *answer, bytes / state->reduction.element_bytes);
        else
            copy_bytes(to, *answer, bytes);
        *answer += bytes;
    }
}

static void begin_applying(struct reply *state)
{
    state->phase = APPLYING;
    send_answers(state);
    if (likely(!collective_has_failed(&state->alltoall.collective))) return;
    /* The senders of its answers may be those that this rank's own are waiting for. */
    collective_refuse_messages(&state->alltoall.collective);
    state->applied.block = state->expected.block = inbox_of(state->inbox)->sent.count;
}

static bool step(struct collective *collective)
{
    struct reply *state = (struct reply *)collective;
    const struct sent_blocks *sent = &inbox_of(state->inbox)->sent;
    if (state->phase == NEW) {
        state->sends.collective = state->batch.collective = collective;
        allocate_scratch(state);
        if (!sent->to) ready_small_answers(state);
        state->phase = GATHERING_SMALL;
    }
    if (state->phase == GATHERING_SMALL) {
        if (!sent->to && !state->alltoall.stage(&state->alltoall)) return false;
        begin_applying(state);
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
static int reply_by_alltoall(struct reply *state, sinew_request **request)
{
    const struct sent_blocks *sent = &inbox_of(state->inbox)->sent;
    struct alltoall *alltoall = &state->alltoall;
    alltoall->send = inbox_blocks(state->inbox);
    alltoall->send.base = (char *)state->replies;
    alltoall->receive =
        (struct blocks){.base = state->recv, .bytes = sent->bytes, .offsets = sent->offsets};
    return alltoall_post(alltoall, request);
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
    bool is_dense = !inbox_of(inbox)->sent.to;
    struct reply state = {.inbox = inbox,
                          .replies = replies,
                          .recv = recv,
                          .small_max = is_dense ? small_answer_max(comm) : 0};
    struct collective *collective = &state.alltoall.collective;
    alltoall_init(&state.alltoall, comm, COLLECTIVE_REPLY);
    /* Ranks that answer different exchanges would wait for ever, or take the wrong answers. */
    collective->signature = reduction_signature(COLLECTIVE_REPLY, replaces ? 0 : type, op) ^
                            signature_of_root((uint32_t)inbox_of(inbox)->sequence);
    int result = replaces ? SINEW_OK : reduction_find(type, op, &state.reduction);
    if (result == SINEW_OK) result = check_blocks(&state);
    if (result != SINEW_OK) return result;
    if (replaces && is_dense) return reply_by_alltoall(&state, request);
    collective->step = step;
    return collective_post(collective, sizeof state, request);
}
