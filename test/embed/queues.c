/* Completion queues, and waiting for any request. */
#include "support/ranks.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

static sinew_queue *new_queue(void)
{
    sinew_queue *queue = NULL;
    EXPECT_OK(sinew_queue_create(&queue));
    return queue;
}

/* The value of its event is its tag. */
static void queue_receive(sinew_queue *queue, sinew_comm *comm, uint64_t tag, void *data,
                          size_t capacity)
{
    sinew_request *request = NULL;
    EXPECT_OK(sinew_recv(comm, previous, tag, data, capacity, NULL, &request));
    EXPECT_OK(sinew_queue_add(queue, &request, tag));
    EXPECT(!request);
}

static sinew_event next_event(sinew_queue *queue)
{
    sinew_event event;
    size_t count = 0;
    EXPECT_OK(sinew_queue_wait(queue, &event, 1, &count, SINEW_FOREVER));
    EXPECT_EQUAL(count, 1);
    return event;
}

static void expect_event(sinew_queue *queue, uint64_t value, int result)
{
    sinew_event event = next_event(queue);
    EXPECT_EQUAL(event.value, value);
    EXPECT_EQUAL(event.result, result);
}

static void expect_empty_and_free(sinew_queue *queue)
{
    size_t count = 1;
    while (sinew_queue_wait(queue, &(sinew_event){0}, 1, &count, 1) != SINEW_ERR_TIMEOUT)
        EXPECT_EQUAL(count, 0);
    EXPECT_OK(sinew_queue_free(queue));
}

static void pause_ms(int milliseconds)
{
    nanosleep(&(struct timespec){.tv_nsec = milliseconds * MILLISECOND}, NULL);
}

ON_RANKS(gives_one_event_for_each_operation)
{
    enum { COUNT = 300, BATCH = 7 };
    sinew_queue *queue = new_queue();
    char *out = pattern_new(100 * KIB, rank), *in[COUNT];
    size_t sizes[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        sinew_request *send = NULL;
        sizes[i] = i % 50 ? i : 100 * KIB;
        queue_receive(queue, world, i, in[i] = allocate(sizes[i] + 1), sizes[i]);
        EXPECT_OK(sinew_send(world, next, i, out, sizes[i], &send));
        EXPECT_OK(sinew_queue_add(queue, &send, COUNT + i));
    }
    int sum = 1;
    sinew_request *reduction = NULL;
    EXPECT_OK(sinew_allreduce(world, SINEW_IN_PLACE, &sum, 1, SINEW_INT32, SINEW_SUM, &reduction));
    EXPECT_OK(sinew_queue_add(queue, &reduction, 2L * COUNT));

    bool seen[2 * COUNT + 1] = {false};
    sinew_event events[BATCH];
    for (size_t taken = 0, count = 0; taken < COUNT_OF(seen); taken += count) {
        EXPECT_OK(sinew_queue_wait(queue, events, BATCH, &count, SINEW_FOREVER));
        for (sinew_event *event = events; event < events + count; event++) {
            EXPECT(event->result == SINEW_OK && !seen[event->value]);
            seen[event->value] = true;
            if (event->value >= COUNT) continue;
            EXPECT_PATTERN(in[event->value], sizes[event->value], previous);
            free(in[event->value]);
        }
    }
    EXPECT_EQUAL(sum, ranks);
    expect_empty_and_free(queue);
    free(out);
}

ON_RANKS(gives_a_failed_event_alone_with_its_cause)
{
    sinew_queue *queue = new_queue();
    static char out[77], in[3][sizeof out];
    for (int i = 0; i < 3; i++) queue_receive(queue, world, i, in[i], i == 1 ? 1 : sizeof out);
    EXPECT_OK(sinew_barrier(world, NULL));
    for (int i = 0; i < 4; i++) EXPECT_OK(sinew_send(world, next, i, out, sizeof out, NULL));
    EXPECT_OK(sinew_recv(world, previous, 3, in[0], sizeof out, NULL, NULL));
    for (uint64_t i = 0; i < 3; i++) {
        sinew_event events[3];
        size_t count = 0;
        EXPECT_OK(sinew_queue_wait(queue, events, COUNT_OF(events), &count, 0));
        EXPECT(count == 1 && events[0].value == i);
        EXPECT_EQUAL(events[0].result, i == 1 ? SINEW_ERR_TRUNCATED : SINEW_OK);
        if (i == 1) EXPECT_MENTION("%zu", sizeof out);
    }
    expect_empty_and_free(queue);
}

ON_RANKS(cancels_by_value)
{
    enum { COUNT = 500 };
    sinew_queue *queue = new_queue();
    int got = 0;
    for (int i = 0; i < 2 * COUNT; i++) queue_receive(queue, world, 1 + i / 2, &got, sizeof got);
    EXPECT_ERROR(sinew_queue_free(queue), SINEW_ERR_ARGUMENT, "%d", 2 * COUNT);
    for (int value = COUNT; value > 0; value--) {
        EXPECT_OK(sinew_queue_cancel(queue, value));
        expect_event(queue, value, SINEW_ERR_CANCELLED);
        expect_event(queue, value, SINEW_ERR_CANCELLED);
        EXPECT_OK(sinew_queue_cancel(queue, value));
    }

    /* Too late: the event is the operation's own. */
    EXPECT_OK(sinew_barrier(world, NULL));
    queue_receive(queue, world, 1, &got, sizeof got);
    EXPECT_OK(sinew_send(world, next, 1, &ranks, sizeof ranks, NULL));
    EXPECT_OK(sinew_send(world, next, 2, NULL, 0, NULL));
    EXPECT_OK(sinew_recv(world, previous, 2, NULL, 0, NULL, NULL));
    EXPECT_OK(sinew_queue_cancel(queue, 1));
    expect_event(queue, 1, SINEW_OK);
    EXPECT_EQUAL(got, ranks);
    expect_empty_and_free(queue);
}

struct relay {
    sinew_queue *queue;
    uint64_t got;
    uint64_t rounds;
};

enum { RELAY_ROUNDS = 100 };

static void relay_next(const sinew_event *event, void *user)
{
    struct relay *relay = user;
    EXPECT(event->result == SINEW_OK && event->value == relay->rounds);
    EXPECT_EQUAL(relay->got, relay->rounds);
    if (++relay->rounds == RELAY_ROUNDS) return;
    sinew_request *request = NULL;
    EXPECT_OK(sinew_recv(world, previous, 0, &relay->got, sizeof relay->got, NULL, &request));
    EXPECT_OK(sinew_queue_add_callback(relay->queue, &request, relay->rounds, relay_next, relay));
}

ON_RANKS(runs_callbacks_that_post)
{
    struct relay relay = {.queue = new_queue()};
    EXPECT_OK(
        sinew_queue_add_callback(relay.queue, &(sinew_request *){NULL}, 0, relay_next, &relay));
    EXPECT_EQUAL(relay.rounds, 0);
    for (uint64_t round = 1; round < RELAY_ROUNDS; round++)
        EXPECT_OK(sinew_send(world, next, 0, &round, sizeof round, NULL));
    for (size_t count = 1; relay.rounds < RELAY_ROUNDS;) {
        EXPECT_OK(sinew_queue_wait(relay.queue, &(sinew_event){0}, 1, &count, SINEW_FOREVER));
        EXPECT_EQUAL(count, 0);
    }
    expect_empty_and_free(relay.queue);
}

static void count_message(const sinew_active_message *message, void *count)
{
    (void)message;
    ++*(int *)count;
}

/* Calls Sinew only when epoll says so. `flags` may ask for edges. */
static void run_event_loop(uint32_t flags)
{
    sinew_queue *queue = new_queue();
    int loop = epoll_create1(0), handled = 0;
    EXPECT_OK(epoll_ctl(loop, EPOLL_CTL_ADD, sinew_queue_descriptor(queue),
                        &(struct epoll_event){.events = EPOLLIN | flags}));
    EXPECT_OK(sinew_handler_set(world, 0, count_message, &handled));
    EXPECT_OK(sinew_queue_attach(queue, world));
    char *out = pattern_new(2 * MIB, rank), *in = allocate(2 * MIB);
    for (int round = 0; round < 8; round++) {
        size_t bytes = round % 2 ? 2 * MIB : 8, count = 0;
        sinew_request *requests[3] = {NULL};
        if (round % ranks == rank) pause_ms(5);
        queue_receive(queue, world, round, in, bytes);
        EXPECT_OK(sinew_send(world, next, round, out, bytes, &requests[0]));
        EXPECT_OK(sinew_send_active(world, next, 0, NULL, 0, out, bytes, &requests[1]));
        EXPECT_OK(sinew_barrier(world, &requests[2]));
        for (int i = 0; i < 3; i++) EXPECT_OK(sinew_queue_add(queue, &requests[i], 0));
        for (size_t taken = 0; taken < 4 || handled <= round;) {
            EXPECT_EQUAL(epoll_wait(loop, &(struct epoll_event){0}, 1, -1), 1);
            sinew_event event = {0};
            while (sinew_queue_wait(queue, &event, 1, &count, 0) == SINEW_OK) {
                EXPECT_OK(event.result);
                taken += count;
                if (!flags) break;
            }
        }
        EXPECT_PATTERN(in, bytes, previous);
    }
    EXPECT_OK(sinew_handler_set(world, 0, NULL, NULL));
    EXPECT_OK(sinew_barrier(world, NULL));
    expect_empty_and_free(queue);
    close(loop);
    free(out);
    free(in);
}

ON_RANKS(serves_an_event_loop)
{
    run_event_loop(0);
    run_event_loop(EPOLLET);
}

ON_RANKS(lets_an_event_loop_sleep)
{
    sinew_queue *queue = new_queue();
    struct pollfd watch = {sinew_queue_descriptor(queue), POLLIN, 0};
    queue_receive(queue, world, 1, NULL, 0);
    while (poll(&watch, 1, 0) == 1)
        EXPECT_EQUAL(sinew_queue_wait(queue, &(sinew_event){0}, 1, &(size_t){0}, 0),
                     SINEW_ERR_TIMEOUT);

    /* Another call does the work, and the descriptor still reports it. */
    EXPECT_OK(sinew_barrier(world, NULL));
    EXPECT_OK(sinew_send(world, next, 1, NULL, 0, NULL));
    EXPECT_OK(sinew_send(world, next, 2, NULL, 0, NULL));
    EXPECT_OK(sinew_recv(world, previous, 2, NULL, 0, NULL, NULL));
    EXPECT_EQUAL(poll(&watch, 1, 0), 1);
    expect_event(queue, 1, SINEW_OK);
    expect_empty_and_free(queue);
}

ON_RANKS(spans_contexts_and_outlives_them)
{
    sinew_comm *other = world_open(NULL);
    sinew_queue *queue = new_queue();
    queue_receive(queue, world, 1, NULL, 0);
    queue_receive(queue, other, 2, NULL, 0);
    sinew_request *never = NULL;
    EXPECT_OK(sinew_recv(other, rank, 3, NULL, 0, NULL, &never));
    EXPECT_OK(sinew_queue_add(queue, &never, 3));
    if (rank == 0) pause_ms(10);
    EXPECT_OK(sinew_send(other, next, 2, NULL, 0, NULL));
    expect_event(queue, 2, SINEW_OK);
    EXPECT_OK(sinew_finalize(other));
    expect_event(queue, 3, SINEW_ERR_CANCELLED);
    EXPECT_OK(sinew_barrier(world, NULL));
    EXPECT_OK(sinew_send(world, next, 1, NULL, 0, NULL));
    expect_event(queue, 1, SINEW_OK);
    expect_empty_and_free(queue);
}

enum { WORKERS = 3, JOBS = 600, STOP = JOBS };
static atomic_int events_of[JOBS];
static atomic_int jobs_done;

static void *work(void *queue)
{
    for (sinew_event event; (event = next_event(queue)).value != STOP;) {
        EXPECT(event.result == SINEW_OK ||
               (event.result == SINEW_ERR_CANCELLED && event.value % 2));
        EXPECT_EQUAL(events_of[event.value]++, 0);
        for (int i = ++jobs_done == JOBS ? WORKERS : 0; i > 0; i--)
            EXPECT_OK(sinew_queue_add(queue, &(sinew_request *){NULL}, STOP));
    }
    return NULL;
}

/* Meanwhile contexts end, with operations in the queue. */
ON_RANKS(shares_a_queue_among_threads)
{
    sinew_queue *queue = new_queue();
    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++) EXPECT_OK(pthread_create(&workers[i], NULL, work, queue));
    for (int job = 0; job < JOBS;) {
        sinew_comm *comm = world_open(NULL);
        for (int i = 0; i < JOBS / 3; i++, job++) {
            sinew_request *request = NULL;
            EXPECT_OK(sinew_recv(comm, job % 2 ? rank : previous, job, NULL, 0, NULL, &request));
            EXPECT_OK(sinew_queue_add(queue, &request, job));
            if (job % 2 == 0) EXPECT_OK(sinew_send(comm, next, job, NULL, 0, NULL));
            if (job % 4 == 1) EXPECT_OK(sinew_queue_cancel(queue, job));
            if (job % 100 == 0) pause_ms(4);
        }
        EXPECT_OK(sinew_send(comm, next, JOBS, NULL, 0, NULL));
        EXPECT_OK(sinew_recv(comm, previous, JOBS, NULL, 0, NULL, NULL));
        EXPECT_OK(sinew_finalize(comm));
    }
    for (int i = 0; i < WORKERS; i++) pthread_join(workers[i], NULL);
    expect_empty_and_free(queue);
}

static void wait_for_each_in_turn(sinew_comm *other)
{
    enum { COUNT = 4 };
    sinew_comm *comms[COUNT] = {world, other, world, other};
    sinew_request *requests[COUNT + 1] = {NULL};
    char in[COUNT];
    size_t index = 0;
    for (int i = 0; i < COUNT; i++)
        EXPECT_OK(sinew_recv(comms[i], previous, i, &in[i], 1, NULL, &requests[i]));
    EXPECT_EQUAL(sinew_wait_any(requests, COUNT + 1, &index, 3), SINEW_ERR_TIMEOUT);
    EXPECT_EQUAL(index, COUNT + 1);
    EXPECT_EQUAL(sinew_wait_all(requests, COUNT + 1, NULL, 3), SINEW_ERR_TIMEOUT);
    for (int i = COUNT - 1; i >= 0; i--) {
        EXPECT_OK(sinew_barrier(world, NULL));
        if (rank == 0) pause_ms(4);
        EXPECT_OK(sinew_send(comms[i], next, i, "xy", i == 2 ? 2 : 1, NULL));
        EXPECT_EQUAL(sinew_wait_any(requests, COUNT + 1, &index, SINEW_FOREVER),
                     i == 2 ? SINEW_ERR_TRUNCATED : SINEW_OK);
        EXPECT(index == (size_t)i && !requests[i] && in[i] == 'x');
    }
    EXPECT_OK(sinew_wait_any(requests, COUNT + 1, &index, SINEW_FOREVER));
    EXPECT_EQUAL(index, COUNT + 1);
}

ON_RANKS(waits_for_any_request_of_any_context)
{
    wait_for_each_in_turn(world);
    sinew_comm *other = world_open("progress_thread=no");
    wait_for_each_in_turn(other);

    sinew_request *barriers[2];
    EXPECT_OK(sinew_barrier(world, &barriers[rank % 2]));
    EXPECT_OK(sinew_barrier(other, &barriers[1 - rank % 2]));
    EXPECT_OK(sinew_wait_all(barriers, 2, NULL, SINEW_FOREVER));
    EXPECT_OK(sinew_finalize(other));
}

ON_RANKS(refuses_bad_arguments_to_queues)
{
    sinew_queue *queue = new_queue();
    sinew_event event;
    size_t count = 0;
    EXPECT_ERROR(sinew_queue_create(NULL), SINEW_ERR_ARGUMENT, "NULL");
    EXPECT_ERROR(sinew_queue_add(NULL, &(sinew_request *){NULL}, 0), SINEW_ERR_ARGUMENT, "queue");
    EXPECT_ERROR(sinew_queue_add(queue, NULL, 0), SINEW_ERR_ARGUMENT, "request");
    EXPECT_ERROR(sinew_queue_attach(queue, NULL), SINEW_ERR_ARGUMENT, "communicator");
    EXPECT_ERROR(sinew_queue_wait(queue, &event, 0, &count, 0), SINEW_ERR_ARGUMENT, "room");
    EXPECT_ERROR(sinew_queue_wait(queue, &event, 1, &count, -2), SINEW_ERR_ARGUMENT, "-2");
    EXPECT_ERROR(sinew_queue_descriptor(NULL), SINEW_ERR_ARGUMENT, "queue");
    EXPECT_ERROR(sinew_wait_any(NULL, 1, &count, 0), SINEW_ERR_ARGUMENT, "requests");
    expect_empty_and_free(queue);
}
