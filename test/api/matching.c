/* Long queues, taken from the wrong end. A search of the whole queue for each message would take
 * five thousand million steps. */
#include "support/ranks.h"

enum { COUNT = 100000 };

static sinew_request *sends[COUNT], *receives[COUNT];
static int numbers[COUNT], got[COUNT];

static void send_in_reverse(void)
{
    for (int i = COUNT - 1; i >= 0; i--) {
        numbers[i] = i + 1;
        EXPECT_OK(sinew_send(world, next, i, &numbers[i], sizeof(int), &sends[i]));
    }
}

static void post_receives(void)
{
    for (int i = 0; i < COUNT; i++) {
        got[i] = 0;
        int from = i % 2 ? previous : SINEW_ANY_RANK;
        EXPECT_OK(sinew_recv(world, from, i, &got[i], sizeof(int), NULL, &receives[i]));
    }
}

static void expect_all(void)
{
    EXPECT_OK(sinew_wait_all(receives, COUNT, NULL, SINEW_FOREVER));
    EXPECT_OK(sinew_wait_all(sends, COUNT, NULL, SINEW_FOREVER));
    for (int i = 0; i < COUNT; i++) EXPECT_EQUAL(got[i], i + 1);
}

ON_RANKS(matches_many_posted_receives)
{
    post_receives();
    EXPECT_OK(sinew_barrier(world, NULL));
    send_in_reverse();
    expect_all();
}

ON_RANKS(matches_many_waiting_messages)
{
    send_in_reverse();
    EXPECT_OK(sinew_probe(world, previous, 0, &(sinew_status){0}, SINEW_FOREVER));
    post_receives();
    expect_all();
}
