#include "coll/host/bulletin.h"

#include "coll/host/board.h"
#include "coll/reduction.h"

#include <stdlib.h>

/* A ring grows with the host, so that a reduction's round has a fair slice for each rank. */
#define RING_MIN (512 * KIB)
#define RING_PER_RANK (16 * KIB)

static size_t claims_bytes(void)
{
    return FIRST_NOTES * sizeof(uint64_t);
}

/* What the first rank holds for all, before any shuttles and its ring. */
static size_t common_bytes(size_t size)
{
    return claims_bytes() + size * (sizeof(struct receipt) + NOTES * sizeof(struct note));
}

static size_t shuttles_bytes(size_t size)
{
    return size == 2 ? SHUTTLES * BULLETIN_PIECE : 0;
}

int bulletin_create(sinew_comm *comm)
{
    const struct placement *placement = &comm->collectives->placement;
    size_t size = placement->local_size;
    size_t each =
        sizeof(struct neighbour) + sizeof(char *) + sizeof(struct extract) + sizeof(struct iovec);
    struct bulletin *bulletin = calloc(1, sizeof *bulletin + size * each);
    if (!bulletin) return fail_memory("a communicator");
    comm->collectives->bulletin = bulletin;
    bulletin->is_absent = size == 1 || size > REDUCTION_OPERANDS_MAX;
    if (bulletin->is_absent) return SINEW_OK;
    bulletin->size = (int)size;
    bulletin->place = placement->local_rank;
    bulletin->shm = comm->context->shm.transport;
    bulletin->context = comm->context;
    bulletin->puts_off_wakes =
        comm->context->idleness.yields_in_vain && comm->context->crowding > 1;
    if (size == 2)
        bulletin->held_shuttles = ((1U << SHUTTLES / 2) - 1) << bulletin->place * SHUTTLES / 2;
    bulletin->neighbours = (struct neighbour *)(bulletin + 1);
    bulletin->operands = (const char **)(bulletin->neighbours + size);
    bulletin->extracts = (struct extract *)(bulletin->operands + size);
    bulletin->pieces = (struct iovec *)(bulletin->extracts + size);
    bulletin->ring_bytes = RING_MIN;
    while (bulletin->ring_bytes < size * RING_PER_RANK) bulletin->ring_bytes *= 2;
    bulletin->granule_shift = __builtin_ctzl(bulletin->ring_bytes / RING_GRANULES);

    struct board *board = comm->collectives->board;
    board->annex_zeroed = bulletin->place == 0 ? common_bytes(size) : 0;
    board->annex_bytes = board->annex_zeroed + bulletin->ring_bytes;
    if (bulletin->place == 0) board->annex_bytes += shuttles_bytes(size);
    return SINEW_OK;
}

void bulletin_detach(sinew_comm *comm)
{
    struct bulletin *bulletin = comm->collectives->bulletin;
    if (bulletin->notes)
        bulletin_end_collective(bulletin, comm->collectives->sequence + UINT32_MAX);
}

void bulletin_destroy(sinew_comm *comm)
{
    if (comm->collectives) free(comm->collectives->bulletin);
}

static char *connect_neighbour(struct bulletin *bulletin, int place, char *annex)
{
    if (place != 0) return annex;
    bulletin->claims = (_Atomic uint64_t *)annex;
    bulletin->receipts = (struct receipt *)(annex + claims_bytes());
    bulletin->notes = (struct note *)(bulletin->receipts + bulletin->size);
    bulletin->shuttles = annex + common_bytes(bulletin->size);
    return bulletin->shuttles + shuttles_bytes(bulletin->size);
}

bool bulletin_set_up(struct collective *collective)
{
    const struct collectives *collectives = collective->comm->collectives;
    struct bulletin *bulletin = collectives->bulletin;
    const struct board *board = collectives->board;
    if (!board_prepare(collective)) return false;
    bulletin->is_absent = board->state == BOARD_ABSENT;
    if (bulletin->is_absent) return true;
    bulletin->ring = connect_neighbour(bulletin, bulletin->place, board_annex(board, NULL));
    bulletin->neighbours[bulletin->place] =
        (struct neighbour){bulletin->ring, NULL, collective->comm->rank};
    for (const struct lane *lane = board->lanes; lane < board->lanes + board->lane_count; lane++) {
        char *ring = connect_neighbour(bulletin, lane->local_rank, board_annex(board, lane));
        bulletin->neighbours[lane->local_rank] = (struct neighbour){ring, lane->peer, lane->rank};
    }
    bulletin->all_passed = bulletin_mark_of(collective->sequence);
    return true;
}

/* ---- Writing --------------------------------------------------------------------------------- */

static bool is_before(uint64_t mark, uint64_t other)
{
    return (int64_t)(mark - other) < 0;
}

static void ask_for_wake(const struct bulletin *bulletin, struct receipt *receipt)
{
    int own = waiter_of(bulletin->place);
    int waiter = atomic_load_explicit(&receipt->waiter, memory_order_relaxed);
    if (waiter == own || waiter == waiter_of(EVERYONE)) return;
    if (waiter != NO_WAITER || !atomic_compare_exchange_strong(&receipt->waiter, &waiter, own))
        atomic_store_explicit(&receipt->waiter, waiter_of(EVERYONE), memory_order_relaxed);
}

/* Whether all the neighbours have passed the post `earlier`. */
static bool reclaim(struct bulletin *bulletin, uint64_t earlier, uint64_t mark)
{
    if (!bulletin_is_in_use(bulletin, earlier, mark)) return true;
    uint64_t least = mark;
    for (int place = 0; place < bulletin->size; place++) {
        const struct peer *peer = bulletin->neighbours[place].peer;
        struct receipt *receipt = &bulletin->receipts[place];
        /* One that is closing has finished its reading. For one that is lost, run.c gives up. */
        if (!peer || (peer->state != PEER_OPEN && peer->state != PEER_LOST)) continue;
        /* Acquire: pairs with the store in bulletin_pass(). */
        uint64_t passed = atomic_load_explicit(&receipt->passed, memory_order_acquire);
        if (!is_before(earlier, passed)) {
            ask_for_wake(bulletin, receipt);
            bulletin->awaited = place;
            bulletin->awaited_mark = mark;
            return false;
        }
        if (is_before(passed, least)) least = passed;
    }
    bulletin->all_passed = least;
    return true;
}

/* Each look at a receipt takes the line from the very reader that is behind. So a writer that is
 * many collectives ahead waits until many notes are free, and looks seldom. */
static bool reclaim_note(struct bulletin *bulletin, uint64_t mark)
{
    enum { FREED_TOGETHER = SECOND_NOTES / 2, PAUSES = 32 };
    unsigned slot = bulletin_slot(mark);
    uint64_t earlier = bulletin->note_marks[slot];
    if (slot >= FIRST_NOTES + SECOND_NOTES) return reclaim(bulletin, earlier, mark);
    if (!bulletin_is_in_use(bulletin, earlier, mark) ||
        reclaim(bulletin, earlier + FREED_TOGETHER * MARK_SEQUENCE, mark))
        return true;
    bool has_own_core = bulletin->context->crowding == 1 && !bulletin->context->idleness.crowded;
    for (int i = 0; has_own_core && i < PAUSES; i++) cpu_relax();
    return false;
}

char *bulletin_reserve_slowly(struct bulletin *bulletin, uint64_t mark, size_t bytes)
{
    if (!reclaim_note(bulletin, mark)) return NULL;
    if (bytes <= NOTE_INLINE) return bulletin_note(bulletin, mark, bulletin->place)->data;
    if (bulletin->held_shuttles && bytes <= BULLETIN_PIECE) {
        int shuttle = __builtin_ctz(bulletin->held_shuttles);
        bulletin->held_shuttles ^= 1U << shuttle;
        return bulletin->shuttles + shuttle * BULLETIN_PIECE;
    }

    uint64_t *marks = bulletin->granule_marks;
    int shift = bulletin->granule_shift;
    size_t start = bulletin->position;
    /* Going back early keeps a series of small collectives in the same few pages. */
    bool goes_back = mark % MARK_SEQUENCE == 0 && !bulletin_is_in_use(bulletin, marks[0], mark) &&
                     !bulletin_is_in_use(bulletin, marks[(bytes - 1) >> shift], mark);
    if (goes_back || start + bytes > bulletin->ring_bytes) start = 0;
    size_t last = (start + bytes - 1) >> shift;
    /* The granule in which the last post ended has been reclaimed already. */
    for (size_t granule = (start + ((size_t)1 << shift) - 1) >> shift; granule <= last; granule++)
        if (!reclaim(bulletin, marks[granule], mark)) return NULL;
    for (size_t granule = start >> shift; granule <= last; granule++) marks[granule] = mark;
    bulletin->position = round_up(start + bytes, 2L * CACHE_LINE);
    return bulletin->ring + start;
}

/* The first to come leaves its place in the collective's claim, and the others check its note. */
void bulletin_vouch(struct bulletin *bulletin, struct collective *collective)
{
    uint64_t mark = bulletin->phase;
    if (mark % MARK_SEQUENCE) return;
    _Atomic uint64_t *claim = &bulletin->claims[bulletin_slot(mark)];
    /* Acquire and release: a claim is seen only after its rank's note. */
    uint64_t first = atomic_load_explicit(claim, memory_order_acquire);
    if (first - mark >= (uint64_t)bulletin->size &&
        atomic_compare_exchange_strong(claim, &first, mark + bulletin->place))
        return;
    if (first - mark >= (uint64_t)bulletin->size) return;
    int place = (int)(first - mark);
    uint64_t signature = bulletin_note(bulletin, mark, place)->signature;
    if (unlikely(signature != collective->signature))
        collective_fail_signature(collective, bulletin->neighbours[place].rank, signature);
}

/* ---- Waking ---------------------------------------------------------------------------------- */

void bulletin_pay_wakes(struct bulletin *bulletin)
{
    for (int place = 0; bulletin->owed_wakes && place < bulletin->size; place++)
        if (bulletin->owed_wakes >> place % 64 & 1) bulletin_wake_now(bulletin, place);
    bulletin->owed_wakes = 0;
}

bool bulletin_has_all_posts(const struct bulletin *bulletin, uint32_t step, int first, int count)
{
    uint64_t mark = bulletin->phase + step;
    /* Of the last two to post, at least one must see the other's note. */
    atomic_thread_fence(memory_order_seq_cst);
    for (int i = 0; i < count; i++) {
        const struct note *note =
            bulletin_note(bulletin, mark, ring_step(first, i, bulletin->size));
        if (atomic_load_explicit(&note->mark, memory_order_relaxed) != mark) return false;
    }
    return true;
}

/* ---- Reading --------------------------------------------------------------------------------- */

void bulletin_note_absence(struct bulletin *bulletin, struct collective *collective, int place,
                           uint64_t mark)
{
    const struct neighbour *neighbour = &bulletin->neighbours[place];
    bulletin->awaited = place;
    bulletin->awaited_mark = mark;
    /* Its state changed before the note was read, so all that it ever posted was visible. */
    if (unlikely(neighbour->peer && neighbour->peer->state != PEER_OPEN)) {
        collective_fail(collective, fail_peer(neighbour->peer));
        return;
    }
    if (likely(!collective->comm->collectives->disputes.inquiries) ||
        !dispute_has_stalled(collective))
        return;
    uint64_t passed = atomic_load(&bulletin->receipts[place].passed);
    if (!is_before(passed, bulletin_mark_of(collective->sequence + 1)) &&
        atomic_load(&bulletin_note(bulletin, mark, place)->mark) != mark &&
        dispute_has_heard_no_excuse(collective))
        collective_fail(collective, fail_left(neighbour->rank, collective));
}

void bulletin_fail(const struct bulletin *bulletin, struct collective *collective, int place,
                   const struct note *note, size_t total)
{
    int rank = bulletin->neighbours[place].rank;
    if (note->signature != collective->signature)
        collective_fail_signature(collective, rank, note->signature);
    else
        collective_fail_size(collective, rank, note->total, total);
}
