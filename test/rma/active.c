#include "rma/fixture.h"

#include <pthread.h>

enum { ECHO = 3, ECHOED, COUNT, LATE = SINEW_HANDLER_IDS - 1 };

static const size_t sizes[] = {0, 5, 200, 5000, 300001};
#define CASES (COUNT_OF(sizes) * COUNT_OF(sizes))

static pthread_t main_thread;

static void expect_case(const sinew_active_message *message, size_t index)
{
    EXPECT(message->comm == world && pthread_equal(pthread_self(), main_thread));
    EXPECT_EQUAL(message->header_bytes, sizes[index % COUNT_OF(sizes)]);
    EXPECT_EQUAL(message->payload_bytes, sizes[index / COUNT_OF(sizes)]);
    EXPECT(((uintptr_t)message->header | (uintptr_t)message->payload) % 16 == 0);
    EXPECT_PATTERN(message->header, message->header_bytes, 1);
    EXPECT_PATTERN(message->payload, message->payload_bytes, 2);
}

static void on_echo(const sinew_active_message *message, void *user)
{
    size_t *count = user;
    EXPECT_EQUAL(message->source, message->id == ECHO ? previous : next);
    expect_case(message, (*count)++);
    if (message->id == ECHO)
        EXPECT_OK(sinew_send_active(world, message->source, ECHOED, message->header,
                                    message->header_bytes, message->payload, message->payload_bytes,
                                    NULL));
}

ON_RANKS(handlers_get_any_sizes_in_order_and_reply)
{
    main_thread = pthread_self();
    size_t asked = 0, answered = 0;
    EXPECT_OK(sinew_handler_set(world, ECHO, on_echo, &asked));
    EXPECT_OK(sinew_handler_set(world, ECHOED, on_echo, &answered));
    char *header = pattern_new(MIB, 1), *payload = pattern_new(MIB, 2);
    sinew_request *requests[CASES] = {0};
    for (size_t i = 0; i < CASES; i++)
        EXPECT_OK(sinew_send_active(world, next, ECHO, header, sizes[i % COUNT_OF(sizes)], payload,
                                    sizes[i / COUNT_OF(sizes)], i % 2 ? &requests[i] : NULL));
    EXPECT_OK(sinew_wait_all(requests, CASES, NULL, SINEW_FOREVER));
    while (asked < CASES || answered < CASES) EXPECT_OK(sinew_progress(world, SINEW_FOREVER));
    free(header);
    free(payload);
}

static void on_count(const sinew_active_message *message, void *user)
{
    int *counts = user;
    EXPECT_EQUAL(*(const int *)message->header, counts[message->source]++);
}

/* They run out of credit while they wait, and other traffic must not. */
ON_RANKS(messages_wait_for_their_handler_and_block_nothing_else)
{
    enum { FLOOD = 3000 };
    static int numbers[FLOOD];
    static sinew_request *requests[FLOOD];
    static const char payload[4000];
    int *counts = allocate(ranks * sizeof *counts);
    EXPECT_OK(sinew_handler_set(world, COUNT, on_count, counts));
    for (int i = 0; i < FLOOD; i++) {
        numbers[i] = i;
        EXPECT_OK(sinew_send_active(world, next, i ? COUNT : LATE, &numbers[i], sizeof(int),
                                    payload, i % 8 ? 0 : sizeof payload, &requests[i]));
    }
    int token = rank;
    pass_on(&token, sizeof token);
    MEET();
    EXPECT_EQUAL(sinew_progress(world, 5), SINEW_ERR_TIMEOUT);
    EXPECT_EQUAL(counts[previous], 0);

    EXPECT_OK(sinew_handler_set(world, LATE, on_count, counts));
    while (counts[previous] < FLOOD) EXPECT_OK(sinew_progress(world, SINEW_FOREVER));
    EXPECT_OK(sinew_wait_all(requests, FLOOD, NULL, SINEW_FOREVER));
    free(counts);
}

ON_RANKS(a_missing_handler_holds_up_no_other_communicator)
{
    sinew_comm *library = NULL;
    EXPECT_OK(sinew_comm_dup(world, &library));
    int *late = allocate(ranks * sizeof *late), *prompt = allocate(ranks * sizeof *prompt);
    EXPECT_OK(sinew_handler_set(library, COUNT, on_count, prompt));
    EXPECT_OK(sinew_handler_set(world, COUNT, on_count, late));
    EXPECT_OK(sinew_handler_set(world, LATE, NULL, NULL));
    MEET();
    for (int i = 0; i < 3; i++) {
        EXPECT_OK(sinew_send_active(world, next, i ? COUNT : LATE, &i, sizeof i, NULL, 0, NULL));
        EXPECT_OK(sinew_send_active(library, next, COUNT, &i, sizeof i, NULL, 0, NULL));
    }
    while (prompt[previous] < 3) EXPECT_OK(sinew_progress(library, SINEW_FOREVER));
    EXPECT_EQUAL(late[previous], 0);
    EXPECT_OK(sinew_handler_set(world, LATE, on_count, late));
    while (late[previous] < 3) EXPECT_OK(sinew_progress(world, SINEW_FOREVER));
    EXPECT_OK(sinew_comm_free(library));
    free(late), free(prompt);
}

ON_RANKS(refuses_bad_active_messages)
{
    EXPECT_ERROR(sinew_handler_set(world, LATE + 1, on_count, NULL), SINEW_ERR_ARGUMENT, "4096");
    EXPECT_ERROR(sinew_send_active(world, ranks, 0, NULL, 0, NULL, 0, NULL), SINEW_ERR_ARGUMENT,
                 "rank %d", ranks);
    EXPECT_ERROR(sinew_send_active(world, 0, 0, NULL, 1, NULL, 0, NULL), SINEW_ERR_ARGUMENT,
                 "header");
    EXPECT_ERROR(sinew_progress(world, -2), SINEW_ERR_ARGUMENT, "timeout");
}
