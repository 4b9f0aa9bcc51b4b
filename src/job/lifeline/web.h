/* The web of lifelines, which finds the ranks that are lost and tells all others.
 *
 * Each rank keeps a line to the first living rank at each power of two ahead of it. Whoever sees a
 * line end, or hears of that, says so once on all its lines. None of this needs the transports or
 * the context's lock, so news crosses ranks that are computing. One thread drives a web. */
#pragma once

#include "job/lifeline/line.h"

#include <poll.h>
#include <stdatomic.h>

struct contact {
    struct note fate; /* zeroed while it lives */
    atomic_bool is_suspected;
    bool is_unreachable;
    bool is_called_first;
    uint8_t tried; /* of its addresses */
    int64_t next_try;
    int64_t suspected_since; /* 0 until the web has taken that up */
};

struct web {
    int self;
    int size;
    uint64_t secret;
    int timeout_seconds;
    const int *host_of;
    struct lifeline_address *addresses; /* by rank */
    /* `fate` names a rank that is lost, which may be this one. */
    void (*lose)(struct web *web, const struct note *fate);

    struct ifaddrs *interfaces;
    int listeners[LISTENERS_MAX];
    int listener_count;
    int alarm; /* an eventfd */
    struct list lines;
    struct contact *contacts;
    struct pollfd *watches;
    size_t watch_capacity;
    int unreachable; /* living ranks that no line could reach */
    bool has_called;
    bool is_over;
    bool cannot_accept;
    int64_t next_accusation;
    int64_t warning;
};

/* Needs the fields before `addresses`, and gives this rank's address. Close it whatever it returns.
 */
int web_open(struct web *web, const struct settings *settings, struct lifeline_address *address);
void web_close(struct web *web);

/* Once `addresses` is set: sleeps until something happens, at most until `deadline`, and acts. */
void web_turn(struct web *web, int64_t deadline);

/* Whether all that this rank calls would notice its end. */
bool web_is_spun(const struct web *web);

/* From any thread: the transport has lost this rank, which may be alive. */
void web_suspect(struct web *web, int rank);

/* After it, the end of this rank's lines is no loss. */
void web_say_goodbye(struct web *web);
