#include "coll/run.h"

/* Even steps are the inputs of chunks, and odd ones the results of earlier chunks. */
static bool is_input(uint32_t step)
{
    return step % 2 == 0;
}

static uint32_t chunk_at(const struct pipeline *pipeline, uint32_t step)
{
    return is_input(step) ? step / 2 : step / 2 - pipeline->lag;
}

static struct window slice_of(const struct run *run, uint32_t chunk, int reducer)
{
    const struct pipeline *pipeline = &run->pipeline;
    struct window share =
        pipeline->plan.blocks
            ? run_window_of_block(run, pipeline->plan.blocks, reducer)
            : shares_window(&pipeline->plan.shares, chunk / pipeline->slices, reducer);
    size_t first = share.first + chunk % pipeline->slices * pipeline->slice;
    return window_overlap(share, (struct window){first, pipeline->slice});
}

static char *sum_of(const struct run *run, uint32_t chunk)
{
    const struct pipeline *pipeline = &run->pipeline;
    return sums_of_segment(&pipeline->plan.sums, chunk / pipeline->slices) +
           run_bytes_of(run, chunk % pipeline->slices * pipeline->slice);
}

/* ---- Who does what --------------------------------------------------------------------------- */

static int reducer_at(const struct run *run, int place)
{
    return ring_step(place, -run->pipeline.plan.first_reducer, run->bulletin->size);
}

static int place_of(const struct run *run, int reducer)
{
    return ring_step(run->pipeline.plan.first_reducer, reducer, run->bulletin->size);
}

static bool reduces(const struct pipeline *pipeline)
{
    return pipeline->reducer < pipeline->plan.shares.reducers;
}

/* Whether this rank takes results from others. */
static bool collects(const struct run *run)
{
    const struct pipeline *pipeline = &run->pipeline;
    int collector = pipeline->plan.collector;
    return (collector == EVERYONE || collector == run->bulletin->place) &&
           pipeline->plan.shares.reducers > reduces(pipeline);
}

/* The first step from `step` on among the inputs, the results or both. */
static uint32_t find_step(const struct pipeline *pipeline, uint32_t step, bool inputs, bool results)
{
    uint32_t input = step + !is_input(step);
    uint32_t result = max_size(step + is_input(step), 2 * pipeline->lag + 1);
    return min_size(inputs && input / 2 < pipeline->chunks ? input : pipeline->end,
                    results ? min_size(result, pipeline->end) : pipeline->end);
}

static void write_from(struct run *run, uint32_t step)
{
    struct pipeline *pipeline = &run->pipeline;
    int collector = pipeline->plan.collector;
    pipeline->writing =
        find_step(pipeline, step, pipeline->plan.shares.reducers > reduces(pipeline),
                  reduces(pipeline) && collector != NOBODY && collector != run->bulletin->place);
}

static void read_from(struct run *run, uint32_t step)
{
    struct pipeline *pipeline = &run->pipeline;
    pipeline->reading = find_step(pipeline, step, reduces(pipeline), collects(run));
    pipeline->found = 0;
    bulletin_pass(run->bulletin, pipeline->reading);
}

/* ---- Inputs ---------------------------------------------------------------------------------- */

/* Where a reducer's slice lies in the post of another, who leaves out its own. */
static size_t offset_in_post(const struct run *run, int reducer, int writer)
{
    return (reducer - (reducer > writer)) *
           round_up(run_bytes_of(run, run->pipeline.slice), CACHE_LINE);
}

/* Slices that adjoin in both places make one copy. */
static void copy_chunk_in(struct run *run, char *room, uint32_t chunk)
{
    const struct pipeline *pipeline = &run->pipeline;
    size_t to = 0, from = 0, bytes = 0;
    for (int reducer = 0; reducer < pipeline->plan.shares.reducers; reducer++) {
        struct window slice = slice_of(run, chunk, reducer);
        if (reducer == pipeline->reducer || !slice.count) continue;
        size_t offset = offset_in_post(run, reducer, pipeline->reducer);
        if (offset != to + bytes || run_bytes_of(run, slice.first) != from + bytes) {
            bulletin_copy_in(run->bulletin, room + to, pipeline->plan.input + from, bytes);
            to = offset;
            from = run_bytes_of(run, slice.first);
            bytes = 0;
        }
        bytes += run_bytes_of(run, slice.count);
    }
    bulletin_copy_in(run->bulletin, room + to, pipeline->plan.input + from, bytes);
}

static void wake_reducers(struct run *run)
{
    enum { ONE_BY_ONE_MAX = 4 };
    int reducers = run->pipeline.plan.shares.reducers;
    if (reducers > ONE_BY_ONE_MAX && !run->bulletin->puts_off_wakes)
        bulletin_wake(run->bulletin, EVERYONE);
    else
        for (int i = 0; i < reducers; i++) bulletin_wake(run->bulletin, place_of(run, i));
}

static bool post_input(struct run *run, uint32_t step)
{
    const struct pipeline *pipeline = &run->pipeline;
    struct bulletin *bulletin = run->bulletin;
    int reducers = pipeline->plan.shares.reducers;
    char *room = bulletin_reserve(bulletin, step, offset_in_post(run, reducers, pipeline->reducer));
    if (!room) return false;
    copy_chunk_in(run, room, chunk_at(pipeline, step));
    bulletin_publish(bulletin, &run->collective, step, room, 0);
    /* A reducer that is the last to post will fold at once, and wake the others then. */
    if (reduces(pipeline)) return true;
    if (bulletin_should_wake(bulletin, step, pipeline->plan.first_reducer + 1, bulletin->size - 1))
        wake_reducers(run);
    if (step == 0 && !collects(run)) {
        bulletin_vouch(bulletin, &run->collective);
        bulletin_pass(bulletin, pipeline->end);
    }
    return true;
}

static bool fold_slice(struct run *run, uint32_t step)
{
    struct pipeline *pipeline = &run->pipeline;
    struct bulletin *bulletin = run->bulletin;
    for (int place = pipeline->found; place < bulletin->size; place = ++pipeline->found) {
        if (place == bulletin->place) continue;
        const char *post = bulletin_read(bulletin, &run->collective, place, step, 0);
        if (!post) return false;
        bulletin->operands[place] =
            post + offset_in_post(run, pipeline->reducer, reducer_at(run, place));
    }
    wake_reducers(run);
    struct window slice = slice_of(run, pipeline->folded, pipeline->reducer);
    bulletin->operands[bulletin->place] = pipeline->plan.input + run_bytes_of(run, slice.first);
    if (slice.count)
        reduction_fold(&run->call.reduction, sum_of(run, pipeline->folded), bulletin->operands,
                       bulletin->size, 0, slice.count);
    pipeline->folded++;
    return true;
}

/* ---- Results --------------------------------------------------------------------------------- */

/* Folding into this rank's own memory and then copying is quicker than folding into lines that
 * others have read. */
static bool post_result(struct run *run, uint32_t step)
{
    const struct pipeline *pipeline = &run->pipeline;
    uint32_t chunk = chunk_at(pipeline, step);
    if (chunk >= (pipeline->plan.cross ? pipeline->crossed * pipeline->slices : pipeline->folded))
        return false;
    size_t bytes = run_bytes_of(run, slice_of(run, chunk, pipeline->reducer).count);
    char *room = bulletin_reserve(run->bulletin, step, bytes);
    if (!room) return false;
    if (bytes) bulletin_copy_in(run->bulletin, room, sum_of(run, chunk), bytes);
    bulletin_publish(run->bulletin, &run->collective, step, room, 0);
    /* A sole collector is the first reducer, and posts no results. */
    int silent = pipeline->plan.collector != EVERYONE;
    if (bulletin_should_wake(run->bulletin, step, place_of(run, silent),
                             pipeline->plan.shares.reducers - silent))
        bulletin_wake(run->bulletin, pipeline->plan.collector);
    return true;
}

static bool collect_results(struct run *run, uint32_t step)
{
    struct pipeline *pipeline = &run->pipeline;
    for (int reducers = pipeline->plan.shares.reducers; pipeline->found < reducers;
         pipeline->found++) {
        int reducer = (pipeline->reducer + 1 + pipeline->found) % reducers;
        struct window slice = slice_of(run, chunk_at(pipeline, step), reducer);
        if (reducer == pipeline->reducer || !slice.count) continue;
        const char *post =
            bulletin_read(run->bulletin, &run->collective, place_of(run, reducer), step, 0);
        if (!post) return false;
        copy_bytes(pipeline->plan.result + run_bytes_of(run, slice.first), post,
                   run_bytes_of(run, slice.count));
    }
    return true;
}

/* ---- Moving: each of these three says whether it got on -------------------------------------- */

static bool write_step(struct run *run)
{
    uint32_t step = run->pipeline.writing;
    if (step == run->pipeline.end ||
        !(is_input(step) ? post_input(run, step) : post_result(run, step)))
        return false;
    write_from(run, step + 1);
    return true;
}

/* Reading keeps behind writing, so that no sum is overwritten before it has been posted. */
static bool read_step(struct run *run)
{
    uint32_t step = run->pipeline.reading;
    if (step == run->pipeline.end || step > run->pipeline.writing ||
        !(is_input(step) ? fold_slice(run, step) : collect_results(run, step)))
        return false;
    read_from(run, step + 1);
    return true;
}

static bool cross_hosts(struct run *run)
{
    struct pipeline *pipeline = &run->pipeline;
    if (!pipeline->crossing) {
        if (!pipeline->plan.cross || pipeline->folded / pipeline->slices == pipeline->crossed)
            return false;
        movement *own = run->move;
        pipeline->plan.cross(run, pipeline->crossed);
        pipeline->crossing = run->move;
        run->move = own;
    }
    if (!pipeline->crossing(run)) return false;
    pipeline->crossing = NULL;
    pipeline->crossed++;
    return true;
}

static bool move(struct run *run)
{
    struct pipeline *pipeline = &run->pipeline;
    for (;;) {
        bool got_on = write_step(run);
        got_on |= read_step(run);
        if (unlikely(collective_has_failed(&run->collective))) return false;
        got_on |= cross_hosts(run);
        /* Messages move only between the steps of a collective. */
        if (pipeline->crossing) return false;
        if (!got_on) break;
    }
    if (pipeline->writing < pipeline->end || pipeline->reading < pipeline->end) return false;
    if (reduces(pipeline) || collects(run)) bulletin_note_all_present(run->bulletin);
    bulletin_end_phase(run->bulletin);
    return true;
}

size_t pipeline_slice_max(const struct run *run, int reducers)
{
    const struct bulletin *bulletin = run->bulletin;
    size_t element = run->call.reduction.element_bytes;
    /* Of two ranks, each posts one slice at a time, which a shuttle should hold. */
    if (bulletin->size == 2) return divide_up(BULLETIN_PIECE, element);
    size_t chunk = min_size(bulletin->size * BULLETIN_PIECE, bulletin->ring_bytes * 3 / 16);
    return chunk / reducers / CACHE_LINE * CACHE_LINE / element;
}

void pipeline_begin(struct run *run, const struct pipeline_plan *plan)
{
    struct pipeline *pipeline = &run->pipeline;
    *pipeline = (struct pipeline){.plan = *plan};
    pipeline->reducer = reducer_at(run, run->bulletin->place);
    pipeline->slice = min_size(plan->shares.each, pipeline_slice_max(run, plan->shares.reducers));
    pipeline->slices = divide_up(plan->shares.each, pipeline->slice);
    pipeline->chunks = pipeline->slices * plan->shares.segments;
    /* A segment has until the next has been folded to cross the hosts. */
    pipeline->lag = plan->cross ? 2 * pipeline->slices : 1;
    pipeline->end = 2 * (pipeline->chunks + pipeline->lag);
    write_from(run, 0);
    if (reduces(pipeline) || collects(run))
        read_from(run, 0);
    else
        pipeline->reading = pipeline->end;
    run->move = move;
}
