/* Small data is posted whole, and whoever wants the result folds it: one hop. On a large host,
 * groups fold their own members first, so that no rank reads more than a few notes. Large data goes
 * through pipeline.h. */
#include "coll/run.h"

/* How much one rank may fold before sharing the work repays a second hop, or for a root, making
 * the others wait. */
#define WORK_OF_EACH (32 * KIB)
#define WORK_OF_ROOT (128 * KIB)
#define SLICE_MIN (4 * (size_t)CACHE_LINE)
enum { UNGROUPED_MAX = 32 };

/* ---- Small data ------------------------------------------------------------------------------ */

/* The steps. */
enum { OF_MEMBERS, OF_GROUPS };

/* Finds the posts of `count` places from `first` on, or for groups, of their first members. */
static ALWAYS_INLINE bool find_operands(struct run *run, uint32_t step, int first, int count,
                                        const char *own)
{
    struct bulletin *bulletin = run->bulletin;
    struct fold *fold = &run->fold;
    for (; fold->found < count; fold->found++) {
        int place = first + fold->found;
        if (step == OF_GROUPS) {
            struct pairing pairing = pairing_of(bulletin->size);
            place = pairing_first_operand(pairing, place * (pairing.leaves / fold->groups));
        }
        const char *operand = place == bulletin->place && own
                                  ? own
                                  : bulletin_read(bulletin, &run->collective, place, step, 0);
        if (!operand) return false;
        if (fold->root != EVERYONE && operand != own) bulletin_look_ahead(bulletin, place);
        bulletin->operands[fold->found] = operand;
    }
    return true;
}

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
    if (!find_operands(run, OF_MEMBERS, first, members, NULL)) return false;
    char *room = bulletin_reserve(bulletin, OF_GROUPS, run->call.bytes);
    if (!room) return false;
    if (run->call.count)
        reduction_fold(&run->call.reduction, room, bulletin->operands, members, 0, run->call.count);
    bulletin_publish(bulletin, &run->collective, OF_GROUPS, room, 0);
    bulletin_wake(bulletin, fold->root);
    fold->found = 0;
    return true;
}

static bool fold_whole(struct run *run)
{
    struct bulletin *bulletin = run->bulletin;
    struct fold *fold = &run->fold;
    const struct call *call = &run->call;
    bool is_read = fold->root != bulletin->place || unlikely(fold->groups);
    if (fold->phase == TO_POST && is_read) {
        char *room = bulletin_reserve(bulletin, OF_MEMBERS, call->bytes);
        if (!room) return false;
        bulletin_copy_in(bulletin, room, fold->input, call->bytes);
        bulletin_publish(bulletin, &run->collective, OF_MEMBERS, room, 0);
        if (!fold->wants_result) bulletin_vouch(bulletin, &run->collective);
        if (!fold->wants_result && !fold->groups &&
            bulletin_should_wake(bulletin, OF_MEMBERS, fold->root + 1, bulletin->size - 1))
            bulletin_wake(bulletin, fold->root);
        fold->phase = TO_FOLD_GROUP;
    }
    if (unlikely(fold->groups) && fold->phase == TO_FOLD_GROUP && !fold_group(run, fold))
        return false;
    fold->phase = TO_FOLD;
    if (fold->wants_result) {
        const char *own = fold->groups ? NULL : call->bytes ? fold->input : "";
        int count = fold->groups ? fold->groups : bulletin->size;
        if (!find_operands(run, fold->groups ? OF_GROUPS : OF_MEMBERS, 0, count, own)) return false;
        /* The last to post is sure to get here, and only now can the others go on. */
        if (fold->root == EVERYONE) bulletin_wake(bulletin, EVERYONE);
        if (fold->wanted.count)
            reduction_fold(&call->reduction, fold->result, bulletin->operands, count,
                           fold->wanted.first * call->reduction.element_bytes, fold->wanted.count);
        bulletin_note_all_present(bulletin);
    }
    bulletin_end_phase(bulletin);
    return true;
}

static void begin_whole(struct run *run, int root, const void *input, void *result,
                        struct window wanted)
{
    struct fold *fold = &run->fold;
    fold->input = input;
    fold->result = result;
    fold->wanted = wanted;
    fold->root = root;
    fold->wants_result = root == EVERYONE || root == run->bulletin->place;
    fold->phase = TO_POST;
    fold->found = fold->groups = 0;
    run->move = fold_whole;
}

/* ---- Two ranks that both want the result -----------------------------------------------------
 *
 * They swap all their data, piece by piece. Sharing the work would send as many bytes each way, in
 * two hops. */

static struct window piece_of(const struct run *run, uint32_t step)
{
    size_t each = BULLETIN_PIECE / run->call.reduction.element_bytes;
    return window_overlap((struct window){0, run->call.count}, (struct window){step * each, each});
}

static bool post_piece(struct run *run, struct fold *fold)
{
    struct window piece = piece_of(run, fold->posted);
    size_t bytes = run_bytes_of(run, piece.count);
    char *room = bytes ? bulletin_reserve(run->bulletin, fold->posted, bytes) : NULL;
    if (!room) return false;
    bulletin_copy_in(run->bulletin, room, fold->input + run_bytes_of(run, piece.first), bytes);
    bulletin_publish(run->bulletin, &run->collective, fold->posted++, room, 0);
    bulletin_wake(run->bulletin, EVERYONE);
    return true;
}

/* In place, this overwrites the input, so it keeps behind the posts. */
static bool fold_piece(struct run *run, struct fold *fold)
{
    struct bulletin *bulletin = run->bulletin;
    int other = !bulletin->place;
    if (fold->folded == fold->posted) return false;
    bulletin->operands[other] = bulletin_read(bulletin, &run->collective, other, fold->folded, 0);
    if (!bulletin->operands[other]) return false;
    struct window piece = piece_of(run, fold->folded);
    size_t offset = run_bytes_of(run, piece.first);
    bulletin->operands[bulletin->place] = fold->input + offset;
    reduction_fold(&run->call.reduction, fold->result + offset, bulletin->operands, 2, 0,
                   piece.count);
    bulletin_pass(bulletin, ++fold->folded);
    return true;
}

static bool swap_and_fold(struct run *run)
{
    struct fold *fold = &run->fold;
    while (piece_of(run, fold->folded).count) {
        bool has_posted = post_piece(run, fold);
        if (!fold_piece(run, fold) && !has_posted) return false;
        if (unlikely(collective_has_failed(&run->collective))) return false;
    }
    bulletin_note_all_present(run->bulletin);
    bulletin_end_phase(run->bulletin);
    return true;
}

/* ---- Choosing -------------------------------------------------------------------------------- */

static int groups_of(int size)
{
    return likely(size <= UNGROUPED_MAX) ? 0 : 1 << __builtin_ctz(pairing_of(size).leaves) / 2;
}

int host_count_reducers(int size, int root, size_t bytes)
{
    size_t work = root == EVERYONE ? WORK_OF_EACH : WORK_OF_ROOT;
    int groups = groups_of(size);
    size_t operands = groups ? size / groups + groups : size;
    if (likely(bytes <= BULLETIN_PIECE && bytes * operands <= work)) return 0;
    return (int)min_size(max_size(min_size(bytes / SLICE_MIN, bytes * size / work), 1), size);
}

static void reduce_in_slices(struct run *run, int root, const void *input, void *result,
                             int reducers)
{
    /* The sum of one slice waits to be posted while the next is folded. */
    enum { SUMS_KEPT = 2 };
    const struct bulletin *bulletin = run->bulletin;
    size_t count = run->call.count, element = run->call.reduction.element_bytes;
    /* Of two ranks, one copies in while the other folds. */
    if (root != EVERYONE && bulletin->size == 2) reducers = 1;
    size_t chunks = divide_up(count, reducers * pipeline_slice_max(run, reducers));
    struct pipeline_plan plan = {input, result, shares_of(count, element, reducers, chunks),
                                 .first_reducer = root == EVERYONE ? 0 : root, .collector = root};
    int reducer = ring_step(bulletin->place, -plan.first_reducer, bulletin->size);
    size_t slice = plan.shares.each * element;
    if (root == EVERYONE || reducer == 0)
        plan.sums =
            (struct sums){(char *)result + shares_window(&plan.shares, 0, reducer).first * element,
                          reducers * slice, plan.shares.segments};
    else if (reducer < reducers)
        plan.sums = (struct sums){run_allocate(run, SUMS_KEPT * slice), slice, SUMS_KEPT};
    pipeline_begin(run, &plan);
}

void host_reduce(struct run *run, int root, const void *input, void *result, size_t count)
{
    if (unlikely(!run->bulletin)) {
        struct team host = team_of_host(run->call.comm);
        team_reduce(run, host, root, input, root == EVERYONE || root == host.place ? result : NULL,
                    count, 1);
        return;
    }
    int reducers = host_count_reducers(run->bulletin->size, root, run->call.bytes);
    if (likely(!reducers)) {
        begin_whole(run, root, input, result, (struct window){0, count});
        run->fold.groups = groups_of(run->bulletin->size);
    } else if (run->bulletin->size == 2 && root == EVERYONE) {
        run->fold = (struct fold){.input = input, .result = result};
        run->move = swap_and_fold;
    } else {
        reduce_in_slices(run, root, input, result, reducers);
    }
}

void host_reduce_scatter(struct run *run, const void *input, void *result,
                         const struct blocks *blocks)
{
    const struct bulletin *bulletin = run->bulletin;
    if (run->call.bytes <= bulletin->size * SLICE_MIN) {
        begin_whole(run, EVERYONE, input, result,
                    run_window_of_block(run, blocks, bulletin->place));
        return;
    }
    size_t largest = 0;
    for (int place = 0; place < bulletin->size; place++)
        largest = max_size(largest, run_window_of_block(run, blocks, place).count);
    pipeline_begin(run,
                   &(struct pipeline_plan){.input = input,
                                           .shares = {run->call.count, largest, bulletin->size, 1},
                                           .blocks = blocks,
                                           .sums = {.base = result},
                                           .collector = NOBODY});
}
