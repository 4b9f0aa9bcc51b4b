/* The shared memory through which a host's ranks run every collective but the all-to-all.
 *
 * A rank posts data once, for any number of readers: a note, and for more than fits in it, a piece
 * of the rank's ring. A post has a mark, made of its collective's sequence, a phase and a step,
 * from which its readers know where to look. Each rank shows the mark below which it will read no
 * more, and that is all that a writer needs to use a note or a piece again. So a rank that only
 * writes runs ahead, nothing is acknowledged one by one, and a rank that leaves a collective
 * halfway is in step again at the next. The notes of one mark lie side by side, in the first rank's
 * memory. */
#pragma once

#include "coll/collective.h"
#include "util/copy.h"

enum {
    NOTE_INLINE = 2 * CACHE_LINE - 32,
    FIRST_NOTES = 32, /* for collectives' first posts, so that many small ones can be under way */
    LATER_NOTES = 32,
    RING_GRANULES = 32,
    MARK_PHASE = 1 << 26,
    MARK_SEQUENCE = 4 * MARK_PHASE,
    EVERYONE = -1,
};

/* Large data is posted in pieces, so that readers copy out while the writer copies in. */
#define BULLETIN_PIECE (16 * KIB)

/* What the steps of a phase can count. */
#define BULLETIN_BYTES_MAX (MARK_PHASE / 2 * BULLETIN_PIECE)

struct note {
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t mark; /* stored last */
    uint64_t signature;
    uint64_t total;  /* the bytes of all the writer's posts in this phase */
    uint64_t offset; /* in the writer's ring, unless the data is here */
    char data[NOTE_INLINE];
};

/* What one rank shows to the writers. */
struct receipt {
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t passed;
    atomic_bool is_awaited; /* a writer may have fallen asleep waiting for this */
};

struct neighbour {
    const char *ring;
    struct peer *peer; /* NULL for this rank */
    int rank;
};

/* Some of what a neighbour posts in a phase. */
struct extract {
    int place;
    size_t total;
    size_t offset;
    size_t bytes;
    char *to;
};

struct bulletin {
    uint64_t phase;      /* the mark of its first step */
    uint64_t all_passed; /* as far as is known */
    int size;
    int place;
    struct note *notes; /* NULL until it is set up */
    struct receipt *receipts;
    _Atomic uint64_t *claims;
    struct transport *shm;
    struct neighbour *neighbours; /* by place */

    /* Room for the running collective, by place. */
    const char **operands;
    struct extract *extracts;
    struct iovec *pieces;

    char *ring;
    size_t ring_bytes;
    size_t position;
    int granule_shift;
    bool is_absent;
    int awaited; /* for reports: the place that this rank last waited for, */
    uint64_t awaited_mark;
    struct handoff handoff;
    uint64_t note_marks[FIRST_NOTES + LATER_NOTES]; /* of the last posts there */
    uint64_t granule_marks[RING_GRANULES];
};

/* After the board, in whose memory it lies. */
int bulletin_create(sinew_comm *comm);
void bulletin_detach(sinew_comm *comm); /* shows that this rank will read no more */
void bulletin_destroy(sinew_comm *comm);

/* False until the host's ranks have set it up, or have all found that it is absent. */
bool bulletin_set_up(struct collective *collective);

/* Sequences count from 1 here, so that no mark is that of zeroed memory. Marks wrap round. */
static inline uint64_t bulletin_mark_of(uint64_t sequence)
{
    return (sequence + 1) * MARK_SEQUENCE;
}

static inline unsigned bulletin_slot(uint64_t mark)
{
    uint64_t sequence = mark / MARK_SEQUENCE;
    if (mark % MARK_SEQUENCE == 0) return sequence % FIRST_NOTES;
    return FIRST_NOTES + (sequence * 8 + mark / MARK_PHASE % 4 * 2 + mark) % LATER_NOTES;
}

static inline struct note *bulletin_note(const struct bulletin *bulletin, uint64_t mark, int place)
{
    return &bulletin->notes[(size_t)bulletin_slot(mark) * bulletin->size + place];
}

/* ---- Writing --------------------------------------------------------------------------------- */

/* Whether a neighbour may still read this rank's post `earlier`, as it is about to make `mark`. */
static inline bool bulletin_is_in_use(const struct bulletin *bulletin, uint64_t earlier,
                                      uint64_t mark)
{
    return earlier - bulletin->all_passed < mark - bulletin->all_passed;
}

char *bulletin_reserve_slowly(struct bulletin *bulletin, uint64_t mark, size_t bytes);

/* Room for a post, or NULL for not yet. A rank posts in the order of the steps, and any four of its
 * posts fit the ring together. */
static inline char *bulletin_reserve(struct bulletin *bulletin, uint32_t step, size_t bytes)
{
    uint64_t mark = bulletin->phase + step;
    uint64_t earlier = bulletin->note_marks[bulletin_slot(mark)];
    if (bytes > NOTE_INLINE || unlikely(bulletin_is_in_use(bulletin, earlier, mark)))
        return bulletin_reserve_slowly(bulletin, mark, bytes);
    return bulletin_note(bulletin, mark, bulletin->place)->data;
}

/* Fills the start of reserved room. */
static inline void bulletin_copy_in(struct bulletin *bulletin, char *room, const void *from,
                                    size_t bytes)
{
    handoff_copy(&bulletin->handoff, room, from, bytes);
}

static inline void bulletin_publish(struct bulletin *bulletin, struct collective *collective,
                                    uint32_t step, const char *room, size_t total)
{
    uint64_t mark = bulletin->phase + step;
    struct note *note = bulletin_note(bulletin, mark, bulletin->place);
    note->signature = collective->signature;
    note->total = total;
    note->offset = room == note->data ? UINT64_MAX : (uint64_t)(room - bulletin->ring);
    /* Release: a reader that sees the mark sees the rest of the note, and the data. */
    atomic_store_explicit(&note->mark, mark, memory_order_release);
    bulletin->note_marks[bulletin_slot(mark)] = mark;
    collective->moved = true;
}

/* For a rank that has made its first post and will read nothing, before it says so. Such ranks
 * compare signatures among themselves, since no other may do it for them. */
void bulletin_vouch(struct bulletin *bulletin, struct collective *collective);

/* Ends the sleep of the rank at a place, or of EVERYONE. */
static inline void bulletin_wake(const struct bulletin *bulletin, int place)
{
    if (place == EVERYONE) {
        bulletin->shm->ops->wake_all(bulletin->shm);
        return;
    }
    const struct peer *peer = bulletin->neighbours[place].peer;
    if (peer && peer->state == PEER_OPEN) bulletin->shm->ops->wake(peer->link);
}

/* ---- Reading --------------------------------------------------------------------------------- */

/* Fails the collective if that post will never come. */
void bulletin_note_absence(struct bulletin *bulletin, struct collective *collective, int place,
                           uint64_t mark);

COLD void bulletin_fail(const struct bulletin *bulletin, struct collective *collective, int place,
                        const struct note *note, size_t total);

/* The data of a post. NULL for not yet, or if the collective has just failed. */
static inline const char *bulletin_read(struct bulletin *bulletin, struct collective *collective,
                                        int place, uint32_t step, size_t total)
{
    uint64_t mark = bulletin->phase + step;
    const struct note *note = bulletin_note(bulletin, mark, place);
    /* Acquire: pairs with the store in bulletin_publish(). */
    if (atomic_load_explicit(&note->mark, memory_order_acquire) != mark) {
        bulletin_note_absence(bulletin, collective, place, mark);
        return NULL;
    }
    if (unlikely(note->signature != collective->signature || note->total != total)) {
        bulletin_fail(bulletin, collective, place, note, total);
        return NULL;
    }
    collective->moved = true;
    return note->offset == UINT64_MAX ? note->data
                                      : bulletin->neighbours[place].ring + note->offset;
}

/* This rank will read nothing before that step of the phase. */
static inline void bulletin_pass(struct bulletin *bulletin, uint32_t step)
{
    struct receipt *receipt = &bulletin->receipts[bulletin->place];
    /* Release: its reads are over before a writer that sees this overwrites what they read. */
    atomic_store_explicit(&receipt->passed, bulletin->phase + step, memory_order_release);
    if (unlikely(atomic_load_explicit(&receipt->is_awaited, memory_order_relaxed))) {
        atomic_store_explicit(&receipt->is_awaited, false, memory_order_relaxed);
        bulletin_wake(bulletin, EVERYONE);
    }
}

/* A collective has at most three phases. */
static inline void bulletin_end_phase(struct bulletin *bulletin)
{
    bulletin->phase += MARK_PHASE;
    bulletin_pass(bulletin, 0);
}

static inline void bulletin_end_collective(struct bulletin *bulletin, uint64_t sequence)
{
    bulletin->phase = bulletin_mark_of(sequence + 1);
    bulletin_pass(bulletin, 0);
}
