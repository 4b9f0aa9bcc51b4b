/* How ranks find that they disagree on a collective, and how all of them learn of it.
 *
 * Ranks that disagree may wait for each other without exchanging a byte. So a rank that stalls
 * sends its signature round the ring of ranks, until it meets one that has not finished either.
 * Whoever finds a disagreement, there or in its data, issues a verdict. That floods the
 * communicator and calls the one collective off, whether it is running or still to be posted. */
#pragma once

#include "core/comm.h"

struct collective;

enum { SIGNATURES_KEPT = 256 };

/* A communicator's. */
struct disputes {
    uint64_t first_called_off; /* no verdict waits for a collective before this one */
    struct list verdicts;

    /* The stall of the running collective. */
    uint64_t stalled; /* its sequence, plus one; 0 if it has moved */
    int64_t last_tick;
    int64_t next_inquiry;
    int inquiries;
    int deserted_at; /* their count when a neighbour was first seen to have gone on */

    uint64_t signatures[SIGNATURES_KEPT]; /* by sequence */
};

void disputes_open(sinew_comm *comm);
void disputes_close(sinew_comm *comm);

/* Fails the running collective if there is a verdict on it. */
COLD void dispute_heed_verdicts(struct collective *collective);

/* After a step of the running collective that got nowhere. */
void dispute_note_stall(struct collective *collective);

/* Whether it has been waiting for so long that costly checks are in order. */
bool dispute_has_stalled(const struct collective *collective);

/* Fails the collective if a message for one that has finished shows an unnoticed disagreement. */
void dispute_check_leftovers(struct collective *collective);

/* For one that has failed: stops its messages, and sees to it that no rank waits for it. */
COLD void dispute_call_off(struct collective *collective);

/* For a stalled collective that a neighbour has left. That rank may have failed, and the news be on
 * its way, so this is false until the next inquiry. */
bool dispute_has_heard_no_excuse(const struct collective *collective);
