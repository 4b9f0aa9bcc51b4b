/* What the checks of windows share. */
#pragma once

#include "support/ranks.h"

#include <stdlib.h>
#include <string.h>

#define MEET() EXPECT_OK(sinew_barrier(world, NULL))

/* Where a window's memory comes from. When MIXED, odd ranks can be mapped and even ones cannot. */
enum backing { ALLOCATED, ORDINARY, MIXED, BACKINGS };

struct fixture {
    sinew_window *window;
    char *data; /* zeroed */
    enum backing backing;
};

static inline struct fixture fixture_open(enum backing backing, size_t bytes)
{
    struct fixture fixture = {.backing = backing};
    void *data = NULL;
    if (backing == ALLOCATED) {
        EXPECT_OK(sinew_window_alloc(world, bytes, &data, &fixture.window));
    } else {
        if (backing == MIXED && rank % 2)
            EXPECT_OK(sinew_alloc(world, bytes, &data));
        else
            data = allocate(bytes);
        EXPECT_OK(sinew_window_create(world, data, bytes, &fixture.window));
    }
    fixture.data = data;
    return fixture;
}

static inline void fixture_close(struct fixture fixture)
{
    EXPECT_OK(sinew_window_free(fixture.window));
    if (fixture.backing == MIXED && rank % 2)
        EXPECT_OK(sinew_free(world, fixture.data));
    else if (fixture.backing != ALLOCATED)
        free(fixture.data);
}

/* Defines a check that runs on a window of each backing, as `window` and `data`. */
#define ON_WINDOWS(name, bytes)                                                                    \
    static void name##_on(sinew_window *window, char *data);                                       \
    ON_RANKS(name)                                                                                 \
    {                                                                                              \
        for (enum backing backing = 0; backing < BACKINGS; backing++) {                            \
            struct fixture fixture = fixture_open(backing, bytes);                                 \
            name##_on(fixture.window, fixture.data);                                               \
            fixture_close(fixture);                                                                \
        }                                                                                          \
    }                                                                                              \
    static void name##_on(sinew_window *window, char *data)

static inline bool is_zero(const char *data, size_t bytes)
{
    return !bytes || (!data[0] && memcmp(data, data + 1, bytes - 1) == 0);
}

/* Sends `mine` to the next rank, and overwrites it with the previous rank's. */
static inline void pass_on(void *mine, size_t bytes)
{
    void *copy = memcpy(allocate(bytes), mine, bytes);
    sinew_request *request = NULL;
    EXPECT_OK(sinew_recv(world, previous, 0, mine, bytes, NULL, &request));
    EXPECT_OK(sinew_send(world, next, 0, copy, bytes, NULL));
    EXPECT_OK(sinew_wait(&request, SINEW_FOREVER));
    free(copy);
}
