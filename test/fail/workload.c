#include "fail/workload.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    RANKS_MAX = 8,
    BLOCK_MAX = 80 * KIB,
    SIDE = RANKS_MAX * BLOCK_MAX,
    SPACE = 2 * SIDE,
    SEAL = 99
};

struct turn {
    struct workload *work;
    sinew_comm *comm;
    int rank, size, next, previous;
    uint64_t seed;
    size_t bytes;
    sinew_request *request;
    sinew_request **maybe_request; /* NULL in half of the turns */
};

static uint64_t seed_of(const struct turn *turn, int from, int to)
{
    return turn->seed + (uint64_t)from * RANKS_MAX + to;
}

static int finish(struct turn *turn, int result)
{
    return result == SINEW_OK ? sinew_wait(&turn->request, SINEW_FOREVER) : result;
}

/* Gives an error that quotes `text`, or the reason of an earlier abort. */
static int abort_with(sinew_comm *comm, const char *text)
{
    EXPECT_OK(sinew_comm_abort(comm, text));
    return sinew_probe(comm, SINEW_ANY_RANK, SINEW_ANY_TAG, NULL, 0);
}

/* After an error: the request must be over before its buffer is sealed. */
static int abandon(struct turn *turn)
{
    abort_with(turn->comm, sinew_last_error());
    sinew_wait(&turn->request, SINEW_FOREVER);
    return abort_with(turn->comm, NULL);
}

static int pass_round(struct turn *turn)
{
    struct workload *work = turn->work;
    pattern_fill(work->send, turn->bytes, seed_of(turn, turn->rank, 0));
    int from = turn->seed / 2 % 2 ? SINEW_ANY_RANK : turn->previous;
    int result =
        sinew_recv(turn->comm, from, turn->seed, work->recv, turn->bytes, NULL, &turn->request);
    if (result != SINEW_OK) return result;
    result = sinew_send(turn->comm, turn->next, turn->seed, work->send, turn->bytes, NULL);
    result = result == SINEW_OK ? finish(turn, result) : abandon(turn);
    if (result == SINEW_OK)
        EXPECT_PATTERN(work->recv, turn->bytes, seed_of(turn, turn->previous, 0));
    return result;
}

static int cancel_a_send(struct turn *turn)
{
    int result =
        sinew_send(turn->comm, turn->next, turn->seed, turn->work->send, SIDE, &turn->request);
    EXPECT_OK(sinew_cancel(turn->request));
    result = finish(turn, result);
    EXPECT(result != SINEW_OK);
    return result == SINEW_ERR_CANCELLED ? SINEW_OK : result;
}

/* A stream smaller than the message takes it from a plain send. */
static int stream_round(struct turn *turn)
{
    struct workload *work = turn->work;
    sinew_stream *stream = NULL;
    sinew_request *receive = NULL;
    pattern_fill(work->send, turn->bytes, seed_of(turn, turn->rank, 0));
    int result = sinew_stream_create(turn->comm, SINEW_UINT8, 16 * KIB, &stream);
    if (result != SINEW_OK) return result;
    result =
        sinew_send(turn->comm, turn->next, turn->seed, work->send, turn->bytes, &turn->request);
    if (result == SINEW_OK)
        result = sinew_recv_stream(turn->comm, turn->previous, turn->seed, stream, NULL, &receive);
    for (size_t done = 0; result == SINEW_OK && done < turn->bytes;) {
        sinew_span span;
        if ((result = sinew_stream_peek(stream, 1, &span, SINEW_FOREVER)) != SINEW_OK) break;
        memcpy(work->recv + done, span.data, span.bytes);
        done += span.bytes;
        result = sinew_stream_release(stream, span.bytes);
    }
    if (result == SINEW_OK) result = sinew_wait(&receive, SINEW_FOREVER);
    result = result == SINEW_OK ? finish(turn, result) : abandon(turn);
    char text[512];
    snprintf(text, sizeof text, "%s", sinew_last_error());
    sinew_stream_free(stream);
    sinew_wait(&receive, SINEW_FOREVER);
    if (result != SINEW_OK) return abort_with(turn->comm, text);
    EXPECT_PATTERN(work->recv, turn->bytes, seed_of(turn, turn->previous, 0));
    return SINEW_OK;
}

static size_t block_bytes(const struct turn *turn, int from, int to)
{
    return random_below(&(uint64_t){seed_of(turn, from, to)}, turn->bytes + 1);
}

static void fill_blocks(struct turn *turn, size_t *sizes)
{
    char *block = turn->work->send;
    for (int to = 0; to < turn->size; block += sizes[to++])
        pattern_fill(block, sizes[to] = block_bytes(turn, turn->rank, to),
                     seed_of(turn, turn->rank, to));
}

static void check_blocks(const struct turn *turn, const char *block)
{
    for (int from = 0; from < turn->size; block += block_bytes(turn, from++, turn->rank))
        EXPECT_PATTERN(block, block_bytes(turn, from, turn->rank), seed_of(turn, from, turn->rank));
}

static int all_to_all(struct turn *turn)
{
    size_t sent[RANKS_MAX], expected[RANKS_MAX];
    fill_blocks(turn, sent);
    for (int from = 0; from < turn->size; from++)
        expected[from] = block_bytes(turn, from, turn->rank);
    int result =
        finish(turn, sinew_alltoallv(turn->comm, turn->work->send, sent, NULL, turn->work->recv,
                                     expected, NULL, turn->maybe_request));
    if (result == SINEW_OK) check_blocks(turn, turn->work->recv);
    return result;
}

static int exchange(struct turn *turn)
{
    size_t sent[RANKS_MAX];
    sinew_inbox inbox = {.storage = turn->work->recv, .capacity = SIDE};
    fill_blocks(turn, sent);
    int result = finish(turn, sinew_exchange(turn->comm, turn->work->send, sent, NULL, &inbox,
                                             turn->maybe_request));
    if (result == SINEW_OK) check_blocks(turn, inbox.data);
    sinew_inbox_free(&inbox);
    return result;
}

static int exchange_sparsely(struct turn *turn)
{
    sinew_inbox inbox = {.storage = turn->work->recv, .capacity = SIDE};
    pattern_fill(turn->work->send, turn->bytes, seed_of(turn, turn->rank, 0));
    int result =
        finish(turn, sinew_exchange_sparse(turn->comm, 1, &turn->next, turn->work->send,
                                           &turn->bytes, NULL, &inbox, turn->maybe_request));
    if (result == SINEW_OK) {
        EXPECT(inbox.count == 1 && inbox.bytes == turn->bytes);
        EXPECT_PATTERN(inbox.data, turn->bytes, seed_of(turn, turn->previous, 0));
    }
    sinew_inbox_free(&inbox);
    return result;
}

static int reduce(struct turn *turn)
{
    enum { TO_ALL, TO_ROOT, PREFIXES, SCATTERED, FORMS } form = turn->seed / 2 % FORMS;
    uint64_t *send = (uint64_t *)turn->work->send, *recv = (uint64_t *)turn->work->recv;
    size_t count = turn->bytes / sizeof *send + 1;
    size_t first = form == SCATTERED ? turn->rank * count : 0;
    int terms = form == PREFIXES ? turn->rank + 1 : turn->size;
    for (size_t i = 0; i < (form == SCATTERED ? turn->size * count : count); i++)
        send[i] = (turn->seed + i) << turn->rank;
    __typeof__(sinew_allreduce) *call = form == TO_ALL     ? sinew_allreduce
                                        : form == PREFIXES ? sinew_scan
                                                           : sinew_reduce_scatter;
    int result =
        finish(turn, form == TO_ROOT ? sinew_reduce(turn->comm, send, recv, count, SINEW_UINT64,
                                                    SINEW_SUM, 0, turn->maybe_request)
                                     : call(turn->comm, send, recv, count, SINEW_UINT64, SINEW_SUM,
                                            turn->maybe_request));
    for (size_t i = 0; result == SINEW_OK && (form != TO_ROOT || turn->rank == 0) && i < count; i++)
        EXPECT_EQUAL(recv[i], (turn->seed + first + i) * ((1U << terms) - 1));
    return result;
}

static int broadcast(struct turn *turn)
{
    int root = (int)(turn->seed / 2 % turn->size);
    size_t bytes = turn->bytes * RANKS_MAX;
    if (turn->rank == root) pattern_fill(turn->work->recv, bytes, turn->seed);
    int result =
        finish(turn, sinew_bcast(turn->comm, turn->work->recv, bytes, root, turn->maybe_request));
    if (result == SINEW_OK) EXPECT_PATTERN(turn->work->recv, bytes, turn->seed);
    return result;
}

static int gather(struct turn *turn)
{
    struct workload *work = turn->work;
    pattern_fill(work->send, turn->bytes, seed_of(turn, turn->rank, 0));
    int result = finish(turn, sinew_allgather(turn->comm, work->send, work->recv, turn->bytes,
                                              turn->maybe_request));
    for (int from = 0; result == SINEW_OK && from < turn->size; from++)
        EXPECT_PATTERN(work->recv + from * turn->bytes, turn->bytes, seed_of(turn, from, 0));
    return result;
}

static int gather_and_scatter(struct turn *turn)
{
    struct workload *work = turn->work;
    int root = (int)(turn->seed / 2 % turn->size);
    pattern_fill(work->send, turn->bytes, seed_of(turn, turn->rank, 0));
    int result = finish(turn, sinew_gather(turn->comm, work->send, work->recv, turn->bytes, root,
                                           turn->maybe_request));
    if (result != SINEW_OK) return result;
    memset(work->send, 0, turn->bytes);
    result = finish(turn, sinew_scatter(turn->comm, work->recv, work->send, turn->bytes, root,
                                        turn->maybe_request));
    if (result == SINEW_OK) EXPECT_PATTERN(work->send, turn->bytes, seed_of(turn, turn->rank, 0));
    return result;
}

static int meet(struct turn *turn)
{
    return finish(turn, sinew_barrier(turn->comm, turn->maybe_request));
}

static int gather_on_a_copy(struct turn *turn)
{
    int result = sinew_comm_dup(turn->comm, &turn->comm);
    if (result != SINEW_OK) return result;
    result = gather(turn);
    if (result != SINEW_OK) result = abandon(turn);
    char text[512];
    snprintf(text, sizeof text, "%s", sinew_last_error());
    EXPECT_OK(sinew_comm_free(turn->comm));
    return result == SINEW_OK ? result : abort_with(turn->work->comm, text);
}

static void on_letter(const sinew_active_message *message, void *user)
{
    struct workload *work = user;
    uint64_t seed = 0;
    memcpy(&seed, message->header, sizeof seed);
    EXPECT_PATTERN(message->payload, message->payload_bytes, seed);
    work->letters_handled++;
}

static int send_a_letter(struct turn *turn)
{
    struct workload *work = turn->work;
    pattern_fill(work->send, turn->bytes, turn->seed);
    int result = sinew_send_active(turn->comm, turn->next, 0, &turn->seed, sizeof turn->seed,
                                   work->send, turn->bytes, NULL);
    for (work->letters_sent++; result == SINEW_OK && work->letters_handled < work->letters_sent;) {
        result = sinew_progress(turn->comm, SINEW_FOREVER);
        /* It reports each loss in the context once, perhaps of a rank long gone. */
        if (result == SINEW_ERR_PEER) result = sinew_check_rank(turn->comm, turn->previous);
    }
    return result;
}

static int reach_into_the_window(struct turn *turn)
{
    struct workload *work = turn->work;
    int64_t before = 0;
    pattern_fill(work->send, turn->bytes, turn->seed);
    int result = sinew_put(work->window, turn->next, sizeof before, work->send, turn->bytes, NULL);
    if (result == SINEW_OK) result = sinew_flush(work->window, turn->next, NULL);
    if (result == SINEW_OK)
        result = sinew_get(work->window, turn->next, sizeof before, work->recv, turn->bytes, NULL);
    if (result == SINEW_OK)
        result = sinew_atomic(work->window, turn->next, 0, SINEW_INT64, SINEW_SUM, &(int64_t){1},
                              &before, NULL);
    if (result != SINEW_OK) return result;
    EXPECT_PATTERN(work->recv, turn->bytes, turn->seed);
    EXPECT_EQUAL(before, work->increments++);
    return SINEW_OK;
}

int workload_step(struct workload *work)
{
    static int (*const operations[])(struct turn *) = {pass_round,
                                                       pass_round,
                                                       cancel_a_send,
                                                       all_to_all,
                                                       all_to_all,
                                                       exchange,
                                                       exchange_sparsely,
                                                       reduce,
                                                       broadcast,
                                                       gather,
                                                       meet,
                                                       gather_on_a_copy,
                                                       send_a_letter,
                                                       reach_into_the_window,
                                                       stream_round,
                                                       reduce,
                                                       gather_and_scatter};
    static const size_t limits[] = {1, 100, 100, 3000, 3000, 20000, BLOCK_MAX};
    struct turn turn = {work,
                        work->comm,
                        work->rank,
                        work->size,
                        (work->rank + 1) % work->size,
                        (work->rank + work->size - 1) % work->size,
                        .seed = random_below(&work->seed, UINT64_C(1) << 60)};
    turn.bytes = random_below(&work->seed, limits[random_below(&work->seed, COUNT_OF(limits))]);
    turn.maybe_request = turn.seed % 2 ? &turn.request : NULL;
    work->send = work->spaces[random_below(&work->seed, 2)];
    work->recv = work->spaces[random_below(&work->seed, 2)] + SIDE;
    size_t choice = random_below(&work->seed, COUNT_OF(operations));
    /* A send to oneself is over at once. */
    if (work->size == 1 && operations[choice] == cancel_a_send) return SINEW_OK;
    return operations[choice](&turn);
}

int workload_open(struct workload *work, sinew_comm *comm, uint64_t seed)
{
    *work = (struct workload){comm, sinew_rank(comm), sinew_size(comm), .seed = seed};
    EXPECT(work->size <= RANKS_MAX);
    work->spaces[0] = allocate(SPACE);
    int result = sinew_alloc(comm, SPACE, (void **)&work->spaces[1]);
    if (result == SINEW_OK) result = sinew_handler_set(comm, 0, on_letter, work);
    if (result != SINEW_OK) return result;
    return sinew_window_alloc(comm, BLOCK_MAX + sizeof(int64_t), &(void *){NULL}, &work->window);
}

void workload_seal(struct workload *work)
{
    for (int i = 0; i < 2; i++) pattern_fill(work->spaces[i], SPACE, SEAL);
}

void workload_close(struct workload *work, bool is_sealed)
{
    for (int i = 0; is_sealed && i < 2; i++) EXPECT_PATTERN(work->spaces[i], SPACE, SEAL);
    sinew_window_free(work->window);
    sinew_handler_set(work->comm, 0, NULL, NULL);
    if (work->spaces[1]) EXPECT_OK(sinew_free(work->comm, work->spaces[1]));
    free(work->spaces[0]);
}
