/* Small data is posted whole, and whoever wants the result folds it: one hop. On a large host,
 * groups fold their own members first, so that no rank reads more than a few notes. Large data goes
 * in chunks, of which some or all of the ranks fold a slice each for the others to collect. */
#include "coll/run.h"

/* How much one rank may fold before sharing the work repays a second hop, or for a root, making
 * the others wait. */
#define WORK_OF_EACH (32 * KIB)
#define WORK_OF_ROOT (128 * KIB)
#define SLICE_MIN (4 * (size_t)CACHE_LINE)
enum { UNGROUPED_MAX = 32, WAKES_ONE_BY_ONE_MAX = 4 };

enum { TO_POST, TO_FOLD_GROUP, TO_FOLD, TO_COLLECT };

/* Finds the posts of `count` places from `first` on, or for groups, of their first members. */
static ALWAYS_INLINE bool find_operands(struct run *run, uint32_t step, int first, int count,
                                        const char *own)
{
    struct bulletin *bulletin = run->bulletin;
    struct fold *fold = &run->fold;
    for (; fold->found < count; fold->found++) {
        int place = first + fold->found;
        if (step == 1) {
            struct pairing pairing = pairing_of(bulletin->size);
            place = pairing_first_operand(pairing, place * (pairing.leaves / fold->groups));
        }
        const char *operand = place == bulletin->place && own
                                  ? own
                                  : bulletin_read(bulletin, &run->collective, place, step, 0);
        if (!operand) return false;
        bulletin->operands[fold->found] = operand;
    }
    fold->found = 0;
    return true;
}

/* ---- Small data ------------------------------------------------------------------------------ */

/* A group is a whole subtree of the pairing, so grouping leaves the order as it is. */
static bool fold_group(struct run *run, struct fold *fold)
{
    struct bulletin *bulletin = run->bulletin;
    struct pairing pairing = pairing_of(bulletin->size);
    int leaves = pairing.leaves / fold->groups;
    int leaf = pairing_leaf(pairing, bulletin->place) / leaves * leaves;
    int first = pairing_first_operand(pairing, leaf);
    int members = pairing_first_operand(pairing, leaf + leaves) - first;
    if (bulletin->place != first) {
        bulletin_wake(bulletin, first);
        return true;
    }
    if (!find_operands(run, 0, first, members, NULL)) return false;
    char *room = bulletin_reserve(bulletin, 1, run->call.bytes);
    if (!room) return false;
    if (run->call.count)
        reduction_fold(&run->call.reduction, room, bulletin->operands, members, 0, run->call.count);
    bulletin_publish(bulletin, &run->collective, 1, room, 0);
    bulletin_wake(bulletin, fold->root);
    return true;
}

static bool fold_whole(struct run *run)
{
    struct bulletin *bulletin = run->bulletin;
    struct fold *fold = &run->fold;
    const struct call *call = &run->call;
    bool is_read = fold->root != bulletin->place || unlikely(fold->groups);
    if (fold->phase == TO_POST && is_read) {
        char *room = bulletin_reserve(bulletin, 0, call->bytes);
        if (!room) return false;
        bulletin_copy_in(bulletin, room, fold->input, call->bytes);
        bulletin_publish(bulletin, &run->collective, 0, room, 0);
        if (!fold->wants_result) bulletin_vouch(bulletin, &run->collective);
        if (!fold->wants_result && !fold->groups) bulletin_wake(bulletin, fold->root);
        fold->phase = TO_FOLD_GROUP;
    }
    if (unlikely(fold->groups) && fold->phase == TO_FOLD_GROUP && !fold_group(run, fold))
        return false;
    fold->phase = TO_FOLD;
    if (fold->wants_result) {
        /* A result that lands at another offset of the input could overwrite an operand. */
        const char *own = fold->groups || fold->first ? NULL : call->bytes ? fold->input : "";
        int count = fold->groups ? fold->groups : bulletin->size;
        if (!find_operands(run, fold->groups != 0, 0, count, own)) return false;
        /* The last to post is sure to get here, and only now can the others go on. */
        if (fold->root == EVERYONE) bulletin_wake(bulletin, EVERYONE);
        if (fold->count)
            reduction_fold(&call->reduction, fold->result, bulletin->operands, count,
                           fold->first * call->reduction.element_bytes, fold->count);
        bulletin->all_passed = bulletin_mark_of(run->collective.sequence);
    }
    bulletin_end_phase(bulletin);
    return true;
}

/* ---- Large data ------------------------------------------------------------------------------
 *
 * In round r a rank posts chunk r, folds its slice of chunk r - 1, and collects chunk r - 2. So it
 * seldom waits, and on a crowded core it does a whole round in each turn. */

struct slice {
    size_t first; /* within the chunk */
    size_t count;
};

static size_t chunk_count(const struct run *run, uint32_t chunk)
{
    return min_size(run->call.count - chunk * run->fold.chunk, run->fold.chunk);
}

static struct slice slice_of(const struct run *run, uint32_t chunk, int reducer)
{
    size_t count = chunk_count(run, chunk);
    size_t element = run->call.reduction.element_bytes;
    size_t unit = CACHE_LINE % element ? 1 : CACHE_LINE / element;
    size_t each = round_up((count - 1) / run->fold.reducers + 1, unit);
    size_t first = min_size(reducer * each, count);
    return (struct slice){first, min_size(count - first, each)};
}

static int place_of_reducer(const struct run *run, int reducer)
{
    return run->fold.root == EVERYONE ? reducer
                                      : ring_step(run->fold.root, reducer, run->bulletin->size);
}

/* At or above `reducers` for a rank that is none. */
static int own_reducer(const struct run *run)
{
    const struct bulletin *bulletin = run->bulletin;
    return ring_step(bulletin->place, -place_of_reducer(run, 0), bulletin->size);
}

static const char *input_of(const struct run *run, uint32_t chunk)
{
    return run->fold.input + chunk * run->fold.chunk * run->call.reduction.element_bytes;
}

static bool post_chunk(struct run *run, struct fold *fold, uint32_t chunk)
{
    struct bulletin *bulletin = run->bulletin;
    int reducer = own_reducer(run);
    if (fold->reducers == 1 && reducer == 0) return true;
    size_t element = run->call.reduction.element_bytes;
    size_t bytes = chunk_count(run, chunk) * element;
    char *room = bulletin_reserve(bulletin, 2 * chunk, bytes);
    if (!room) return false;
    struct slice own = reducer < fold->reducers ? slice_of(run, chunk, reducer) : (struct slice){0};
    size_t after = (own.first + own.count) * element / CACHE_LINE * CACHE_LINE;
    bulletin_copy_in(bulletin, room, input_of(run, chunk), own.first * element);
    bulletin_copy_in(bulletin, room + after, input_of(run, chunk) + after, bytes - after);
    bulletin_publish(bulletin, &run->collective, 2 * chunk, room, 0);
    /* Where all reduce, the last to post wakes the others with its result. */
    if (fold->reducers <= WAKES_ONE_BY_ONE_MAX)
        for (int i = 0; i < fold->reducers; i++) bulletin_wake(bulletin, place_of_reducer(run, i));
    else if (reducer >= fold->reducers || fold->root != EVERYONE)
        bulletin_wake(bulletin, EVERYONE);
    if (chunk == 0 && reducer >= fold->reducers && !fold->wants_result) {
        bulletin_vouch(bulletin, &run->collective);
        bulletin_pass(bulletin, MARK_PHASE);
    }
    return true;
}

/* What this rank wants of a slice, counted from the slice's start. */
static struct slice wanted_of(const struct fold *fold, size_t start, size_t count)
{
    size_t first = max_size(start, fold->first);
    size_t end = min_size(start + count, fold->first + fold->count);
    return end > first ? (struct slice){first - start, end - first} : (struct slice){0};
}

static void keep(struct run *run, size_t start, struct slice wanted, const char *data)
{
    size_t element = run->call.reduction.element_bytes;
    if (wanted.count)
        copy_bytes(run->fold.result + (start + wanted.first - run->fold.first) * element,
                   data + wanted.first * element, wanted.count * element);
}

static bool fold_slice(struct run *run, struct fold *fold, uint32_t chunk)
{
    struct bulletin *bulletin = run->bulletin;
    if (own_reducer(run) >= fold->reducers) return true;
    if (!find_operands(run, 2 * chunk, 0, bulletin->size, input_of(run, chunk))) return false;
    struct slice slice = slice_of(run, chunk, own_reducer(run));
    size_t element = run->call.reduction.element_bytes;
    size_t start = chunk * fold->chunk + slice.first;
    bool is_root = fold->root == bulletin->place;
    char *room = is_root ? NULL : bulletin_reserve(bulletin, 2 * chunk + 3, slice.count * element);
    if (!is_root && !room) return false;
    /* Folding into this rank's own memory is quicker than into lines that others have read. */
    bool wants_all = fold->wants_result && fold->count == run->call.count && !fold->first;
    char *folded = wants_all ? fold->result + start * element : room;
    reduction_fold(&run->call.reduction, folded, bulletin->operands, bulletin->size,
                   slice.first * element, slice.count);
    if (room) {
        if (wants_all) bulletin_copy_in(bulletin, room, folded, slice.count * element);
        bulletin_publish(bulletin, &run->collective, 2 * chunk + 3, room, 0);
        bulletin_wake(bulletin, fold->root);
        if (fold->wants_result && !wants_all)
            keep(run, start, wanted_of(fold, start, slice.count), room);
    }
    bulletin_pass(bulletin, 2 * chunk + 1);
    return true;
}

static bool collect_chunk(struct run *run, struct fold *fold, uint32_t chunk)
{
    if (!fold->wants_result) return true;
    for (int own = own_reducer(run); fold->found < fold->reducers; fold->found++) {
        int reducer = (own + 1 + fold->found) % fold->reducers;
        struct slice slice = slice_of(run, chunk, reducer);
        size_t start = chunk * fold->chunk + slice.first;
        struct slice wanted = wanted_of(fold, start, slice.count);
        if (reducer == own || !wanted.count) continue;
        const char *data = bulletin_read(run->bulletin, &run->collective,
                                         place_of_reducer(run, reducer), 2 * chunk + 3, 0);
        if (!data) return false;
        keep(run, start, wanted, data);
    }
    fold->found = 0;
    bulletin_pass(run->bulletin, 2 * chunk + 4);
    return true;
}

static bool fold_in_slices(struct run *run)
{
    struct fold *fold = &run->fold;
    for (; fold->round < fold->chunks + 2; fold->round++, fold->phase = TO_POST) {
        uint32_t round = fold->round;
        if (fold->phase == TO_POST) {
            if (round < fold->chunks && !post_chunk(run, fold, round)) return false;
            fold->phase = TO_FOLD;
        }
        if (fold->phase == TO_FOLD) {
            if (round - 1 < fold->chunks && !fold_slice(run, fold, round - 1)) return false;
            fold->phase = TO_COLLECT;
        }
        if (round >= 2 && !collect_chunk(run, fold, round - 2)) return false;
    }
    if (fold->wants_result && fold->count)
        run->bulletin->all_passed = bulletin_mark_of(run->collective.sequence);
    bulletin_end_phase(run->bulletin);
    return true;
}

/* ---- Choosing -------------------------------------------------------------------------------- */

static size_t chunk_bytes(const struct bulletin *bulletin)
{
    return min_size(bulletin->size * BULLETIN_PIECE, bulletin->ring_bytes * 3 / 16);
}

static void begin_slices(struct run *run, struct fold *fold, size_t work)
{
    const struct call *call = &run->call;
    size_t size = run->bulletin->size;
    fold->chunk = min_size(chunk_bytes(run->bulletin) / call->reduction.element_bytes, call->count);
    fold->chunks = (call->count - 1) / fold->chunk + 1;
    fold->round = 0;
    size_t bytes = fold->chunk * call->reduction.element_bytes;
    size_t reducers = min_size(bytes / SLICE_MIN, call->bytes * size / work);
    /* Of two ranks, one copies in while the other folds. */
    fold->reducers =
        fold->root != EVERYONE && size == 2 ? 1 : (int)min_size(max_size(reducers, 1), size);
    run->move = fold_in_slices;
}

static struct fold *begin(struct run *run, int root, const void *input, void *result)
{
    struct fold *fold = &run->fold;
    fold->input = input;
    fold->result = result;
    fold->first = 0;
    fold->count = run->call.count;
    fold->root = root;
    fold->wants_result = root == EVERYONE || root == run->bulletin->place;
    fold->phase = TO_POST;
    fold->found = fold->groups = 0;
    run->move = fold_whole;
    return fold;
}

void host_reduce(struct run *run, int root, const void *input, void *result)
{
    if (unlikely(!run->bulletin)) {
        struct team host = team_of_host(run->call.comm);
        team_reduce(run, host, root, input, root == EVERYONE || root == host.place ? result : NULL);
        return;
    }
    struct fold *fold = begin(run, root, input, result);
    size_t operands = run->bulletin->size;
    size_t work = root == EVERYONE ? WORK_OF_EACH : WORK_OF_ROOT;
    if (unlikely(operands > UNGROUPED_MAX)) {
        fold->groups = 1 << __builtin_ctz(pairing_of(run->bulletin->size).leaves) / 2;
        operands = operands / fold->groups + fold->groups;
    }
    if (run->call.bytes > BULLETIN_PIECE || run->call.bytes * operands > work)
        begin_slices(run, fold, work);
}

void host_reduce_scatter(struct run *run, const void *input, void *result, size_t first,
                         size_t count)
{
    struct fold *fold = begin(run, EVERYONE, input, result);
    fold->first = first;
    fold->count = count;
    if (run->call.bytes > chunk_bytes(run->bulletin)) begin_slices(run, fold, WORK_OF_EACH);
}

/* ---- Scanning -------------------------------------------------------------------------------- */

/* Each rank folds the posts of all before it, so none waits for a chain of others. */
static bool scan_whole(struct run *run)
{
    struct bulletin *bulletin = run->bulletin;
    struct fold *fold = &run->fold;
    const struct call *call = &run->call;
    if (fold->phase == TO_POST) {
        char *room = bulletin_reserve(bulletin, 0, call->bytes);
        if (!room) return false;
        copy_bytes(room, fold->input, call->bytes);
        bulletin_publish(bulletin, &run->collective, 0, room, 0);
        if (bulletin->place == 0) bulletin_vouch(bulletin, &run->collective);
        fold->phase = TO_FOLD;
    }
    int count = bulletin->place + fold->is_inclusive;
    if (!find_operands(run, 0, 0, count, NULL)) return false;
    /* Earlier ranks wait for nobody, so they are often well ahead. */
    for (int place = 0; place < bulletin->place; place++)
        __builtin_prefetch(bulletin_note(bulletin, bulletin->phase + 4L * MARK_SEQUENCE, place));
    bulletin_wake(bulletin, EVERYONE);
    if (count == 1) copy_bytes(fold->result, bulletin->operands[0], call->bytes);
    for (int i = 1; i < count; i++)
        reduction_apply(&call->reduction, fold->result,
                        i > 1 ? fold->result : bulletin->operands[0], bulletin->operands[i],
                        call->count);
    bulletin_end_phase(bulletin);
    return true;
}

/* Joins this rank's elements to those before it, which the first rank lacks. `onward` gets them for
 * the next rank, which the last lacks. */
static void extend(struct run *run, const char *before, char *onward, size_t first, size_t count)
{
    const struct fold *fold = &run->fold;
    const struct reduction *reduction = &run->call.reduction;
    if (!count) return;
    size_t offset = first * reduction->element_bytes, bytes = count * reduction->element_bytes;
    char *joined = onward || !fold->is_inclusive ? onward : fold->result + offset;
    if (joined && before)
        reduction_apply(reduction, joined, before, fold->input + offset, count);
    else if (joined)
        run_copy(joined, fold->input + offset, bytes);
    const char *own = fold->is_inclusive ? joined : before;
    if (own) run_copy(fold->result + offset, own, bytes);
}

/* Pieces flow down the chain of ranks, so each rank combines each element once. */
static bool scan_in_chain(struct run *run)
{
    struct bulletin *bulletin = run->bulletin;
    struct fold *fold = &run->fold;
    int place = bulletin->place;
    for (; fold->round < fold->chunks; fold->round++) {
        size_t count = chunk_count(run, fold->round);
        const char *before = NULL;
        char *onward = NULL;
        if (place > 0 &&
            !(before = bulletin_read(bulletin, &run->collective, place - 1, fold->round, 0)))
            return false;
        if (place + 1 < bulletin->size &&
            !(onward = bulletin_reserve(bulletin, fold->round,
                                        count * run->call.reduction.element_bytes)))
            return false;
        extend(run, before, onward, fold->round * fold->chunk, count);
        if (onward) {
            bulletin_publish(bulletin, &run->collective, fold->round, onward, 0);
            bulletin_wake(bulletin, place + 1);
        }
        if (place == 0 && fold->round == 0) bulletin_vouch(bulletin, &run->collective);
        bulletin_pass(bulletin, fold->round + 1);
    }
    bulletin_end_phase(bulletin);
    return true;
}

static bool scan_in_messages(struct run *run)
{
    struct team host = team_of_host(run->call.comm);
    if (!run_has_landed(run)) return false;
    char *onward = host.place + 1 < host.size ? run_allocate(run, run->call.bytes) : NULL;
    if (collective_has_failed(&run->collective)) return false;
    extend(run, run->prefix, onward, 0, run->call.count);
    if (onward) run_send(run, team_rank(&host, host.place + 1), onward, run->call.bytes);
    return true;
}

void host_scan(struct run *run, const void *input, void *result, bool is_inclusive)
{
    const struct call *call = &run->call;
    struct fold *fold = &run->fold;
    *fold = (struct fold){.input = input, .result = result, .is_inclusive = is_inclusive};
    if (!run->bulletin) {
        struct team host = team_of_host(call->comm);
        run->prefix = host.place ? run_allocate(run, call->bytes) : NULL;
        if (run->prefix)
            run_receive(run, team_rank(&host, host.place - 1), run->prefix, call->bytes);
        run->move = scan_in_messages;
    } else if (call->bytes <= BULLETIN_PIECE && call->bytes * run->bulletin->size <= WORK_OF_ROOT) {
        run->move = scan_whole;
    } else {
        fold->chunk = BULLETIN_PIECE / call->reduction.element_bytes;
        fold->chunks = (call->count - 1) / fold->chunk + 1;
        run->move = scan_in_chain;
    }
}
