/* The shared memory through which a host's ranks run every collective but the all-to-all.
 *
 * A rank posts data once, for any number of readers: a note, and for more than fits in it, a piece
 * of the rank's ring. A post has a mark, made of its collective's sequence, a phase and a step,
 * from which its readers know where to look. Each rank shows the mark below which it will read no
 * more, and that is all that a writer needs to use a note or a piece again. So a rank that only
 * writes runs ahead, nothing is acknowledged one by one, and a rank that leaves a collective
 * halfway is in step again at the next. The notes of one mark lie side by side, in the first rank's
 * memory.
 *
 * Two ranks also have shuttles, which are pieces that pass to whoever reads them. A rank writes to
 * a shuttle while its lines are still in the rank's own cache, so they cross between the cores once
 * for each post, where those of a ring cross twice. */
#pragma once

#include "coll/collective.h"
#include "util/copy.h"

enum {
    NOTE_INLINE = 2 * CACHE_LINE - 32,
    /* For collectives' first posts, so that a writer can be many small ones ahead. */
    FIRST_NOTES = 64,
    SECOND_NOTES = 32, /* likewise, in their second phases */
    LATER_NOTES = 32,
    NOTES = FIRST_NOTES + SECOND_NOTES + LATER_NOTES,
    RING_GRANULES = 32,
    SHUTTLES = 16,
};

/* In place of one rank's place. */
enum { EVERYONE = -1, NOBODY = -2 };

#define MARK_PHASE (UINT64_C(1) << 27)
#define MARK_SEQUENCE (4 * MARK_PHASE)

/* Large data is posted in pieces, so that readers copy out while the writer copies in. */
#define BULLETIN_PIECE (16 * KIB)

/* What the steps of a phase can count, with room to spare. */
#define BULLETIN_BYTES_MAX (MARK_PHASE / 4 * BULLETIN_PIECE)

#define OFFSET_INLINE UINT64_MAX

struct note {
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t mark; /* stored last */
    uint64_t signature;
    uint64_t total;  /* the bytes of all the writer's posts in this phase */
    uint64_t offset; /* in the writer's ring, past its end for a shuttle, or OFFSET_INLINE */
    char data[NOTE_INLINE];
};

enum { NO_WAITER };

static inline int waiter_of(int place)
{
    return place - NOBODY;
}

/* What one rank shows to the writers. */
struct receipt {
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t passed;
    atomic_int waiter; /* who may have fallen asleep waiting for this: NO_WAITER or waiter_of() */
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
    char *shuttles;
    unsigned held_shuttles; /* a bit for each that this rank may write to, */
    unsigned read_shuttles; /* and that it will hold once it has passed their posts */

    /* Ranks that sleep at every wait are woken only when this one can do no more. Otherwise each
     * post would cost them a sleep. */
    bool puts_off_wakes;
    uint64_t owed_wakes; /* by place, modulo the bits */

    const struct context *context;
    bool is_absent;
    int awaited; /* for reports: the place that this rank last waited for, */
    uint64_t awaited_mark;
    struct handoff handoff;
    uint64_t note_marks[NOTES]; /* of the last posts there */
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
    if (mark % MARK_SEQUENCE == MARK_PHASE) return FIRST_NOTES + sequence % SECOND_NOTES;
    return NOTES - LATER_NOTES + (sequence * 8 + mark / MARK_PHASE % 4 * 2 + mark) % LATER_NOTES;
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
 * posts fit the ring together. One of two ranks must not read its own post. */
static inline char *bulletin_reserve(struct bulletin *bulletin, uint32_t step, size_t bytes)
{
    uint64_t mark = bulletin->phase + step;
    uint64_t earlier = bulletin->note_marks[bulletin_slot(mark)];
    if (bytes > NOTE_INLINE || unlikely(bulletin_is_in_use(bulletin, earlier, mark)))
        return bulletin_reserve_slowly(bulletin, mark, bytes);
    return bulletin_note(bulletin, mark, bulletin->place)->data;
}

static inline bool bulletin_ring_has(const struct bulletin *bulletin, const char *room)
{
    return (uintptr_t)room - (uintptr_t)bulletin->ring < bulletin->ring_bytes;
}

/* Fills reserved room, from the start of a cache line. */
static inline void bulletin_copy_in(struct bulletin *bulletin, char *room, const void *from,
                                    size_t bytes)
{
    if (bulletin_ring_has(bulletin, room))
        handoff_copy(&bulletin->handoff, room, from, bytes);
    else
        copy_bytes(room, from, bytes);
}

static inline void bulletin_publish(struct bulletin *bulletin, struct collective *collective,
                                    uint32_t step, const char *room, size_t total)
{
    uint64_t mark = bulletin->phase + step;
    struct note *note = bulletin_note(bulletin, mark, bulletin->place);
    note->signature = collective->signature;
    note->total = total;
    note->offset = room == note->data ? OFFSET_INLINE
                   : bulletin_ring_has(bulletin, room)
                       ? (uint64_t)(room - bulletin->ring)
                       : bulletin->ring_bytes + (room - bulletin->shuttles);
    /* Release: a reader that sees the mark sees the rest of the note, and the data. */
    atomic_store_explicit(&note->mark, mark, memory_order_release);
    bulletin->note_marks[bulletin_slot(mark)] = mark;
    collective->moved = true;
}

/* Few will poll the next collective's note just yet, so its line can be claimed ahead. */
static inline void bulletin_claim_next_note(const struct bulletin *bulletin, uint64_t phase)
{
    prefetch_to_write(bulletin_note(bulletin, phase + MARK_SEQUENCE, bulletin->place));
}

/* For a rank that has made its first post and will read nothing, before it says so. Such ranks
 * compare signatures among themselves, since no other may do it for them. */
void bulletin_vouch(struct bulletin *bulletin, struct collective *collective);

/* ---- Waking ---------------------------------------------------------------------------------- */

static inline void bulletin_wake_now(const struct bulletin *bulletin, int place)
{
    const struct peer *peer = bulletin->neighbours[place].peer;
    if (peer && peer->state == PEER_OPEN) bulletin->shm->ops->wake(peer->link);
}

/* Ends the sleep of the rank at a place, or of EVERYONE. */
static inline void bulletin_wake(struct bulletin *bulletin, int place)
{
    if (unlikely(bulletin->puts_off_wakes))
        bulletin->owed_wakes |= place == EVERYONE ? UINT64_MAX : UINT64_C(1) << place % 64;
    else if (place == EVERYONE)
        bulletin->shm->ops->wake_all(bulletin->shm);
    else
        bulletin_wake_now(bulletin, place);
}

/* For whenever this rank stops working on a collective. */
void bulletin_pay_wakes(struct bulletin *bulletin);

bool bulletin_has_all_posts(const struct bulletin *bulletin, uint32_t step, int first, int count);

/* After a post whose readers need one from each of `count` places, from `first` on round the host:
 * false if a later poster is sure to wake them. Looking is worth while only to spare them a sleep.
 */
static inline bool bulletin_should_wake(const struct bulletin *bulletin, uint32_t step, int first,
                                        int count)
{
    return likely(!bulletin->puts_off_wakes) ||
           bulletin_has_all_posts(bulletin, step, first, count);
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
    if (note->offset == OFFSET_INLINE) return note->data;
    if (note->offset < bulletin->ring_bytes) return bulletin->neighbours[place].ring + note->offset;
    size_t offset = note->offset - bulletin->ring_bytes;
    bulletin->read_shuttles |= 1U << offset / BULLETIN_PIECE;
    return bulletin->shuttles + offset;
}

/* A rank that only writes is often well ahead, so its later notes can be fetched early. */
static inline void bulletin_look_ahead(const struct bulletin *bulletin, int place)
{
    enum { COLLECTIVES = 4 };
    __builtin_prefetch(
        bulletin_note(bulletin, bulletin->phase + COLLECTIVES * MARK_SEQUENCE, place));
}

/* For a rank that has learnt that all have begun this collective, and so have left the last. */
static inline void bulletin_note_all_present(struct bulletin *bulletin)
{
    bulletin->all_passed = bulletin->phase / MARK_SEQUENCE * MARK_SEQUENCE;
}

/* This rank has finished with all that it has read, and will read nothing before that step. */
static inline void bulletin_pass(struct bulletin *bulletin, uint32_t step)
{
    struct receipt *receipt = &bulletin->receipts[bulletin->place];
    /* Release: its reads are over before a writer that sees this overwrites what they read. */
    atomic_store_explicit(&receipt->passed, bulletin->phase + step, memory_order_release);
    bulletin->held_shuttles |= bulletin->read_shuttles;
    bulletin->read_shuttles = 0;
    if (unlikely(atomic_load_explicit(&receipt->waiter, memory_order_relaxed)))
        bulletin_wake(bulletin, atomic_exchange(&receipt->waiter, NO_WAITER) - waiter_of(0));
}

/* A collective has at most three phases. */
static inline void bulletin_end_phase(struct bulletin *bulletin)
{
    bulletin->phase += MARK_PHASE;
    bulletin_pass(bulletin, 0);
}

/* All-to-alls leave the receipt behind, and a writer may be waiting for it to pass their marks. */
static inline void bulletin_begin_collective(struct bulletin *bulletin, uint64_t sequence)
{
    if (bulletin->phase == bulletin_mark_of(sequence)) return;
    bulletin->phase = bulletin_mark_of(sequence);
    if (bulletin->notes) bulletin_pass(bulletin, 0);
}

static inline void bulletin_end_collective(struct bulletin *bulletin, uint64_t sequence)
{
    bulletin->phase = bulletin_mark_of(sequence + 1);
    bulletin_pass(bulletin, 0);
    if (unlikely(bulletin->owed_wakes)) bulletin_pay_wakes(bulletin);
}
