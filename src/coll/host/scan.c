#include "coll/run.h"

/* How much the last rank may fold before a chain is quicker. */
#define WORK_MAX (128 * KIB)

static bool is_last(const struct bulletin *bulletin)
{
    return bulletin->place + 1 == bulletin->size;
}

static bool post_whole(struct run *run, struct scan *scan)
{
    struct bulletin *bulletin = run->bulletin;
    /* In place, the ranks before this one are joined on top of its input. */
    bool needs_copy = scan->input == scan->result && scan->is_inclusive && bulletin->place > 1;
    scan->own = scan->input;
    if (is_last(bulletin) && !needs_copy) return true;
    char *room = bulletin_reserve(bulletin, 0, run->call.bytes);
    if (!room) return false;
    copy_bytes(room, scan->input, run->call.bytes);
    bulletin_publish(bulletin, &run->collective, 0, room, 0);
    if (needs_copy) scan->own = room;
    if (bulletin->place == 0) bulletin_vouch(bulletin, &run->collective);
    return true;
}

/* Each rank folds the posts of all before it, so none waits for a chain of others. */
static bool scan_whole(struct run *run)
{
    struct bulletin *bulletin = run->bulletin;
    struct scan *scan = &run->scan;
    const struct call *call = &run->call;
    const char **operands = bulletin->operands;
    if (!scan->posted && !post_whole(run, scan)) return false;
    scan->posted = 1;
    for (int place = scan->found; place < bulletin->place; place = ++scan->found) {
        operands[place] = bulletin_read(bulletin, &run->collective, place, 0, 0);
        if (!operands[place]) return false;
        bulletin_look_ahead(bulletin, place);
    }
    if (!is_last(bulletin)) bulletin_wake(bulletin, EVERYONE);
    operands[bulletin->place] = scan->own;
    int count = bulletin->place + scan->is_inclusive;
    if (count == 1) run_copy(scan->result, operands[0], call->bytes);
    for (int i = 1; i < count; i++)
        reduction_apply(&call->reduction, scan->result, i > 1 ? scan->result : operands[0],
                        operands[i], call->count);
    bulletin_end_phase(bulletin);
    return true;
}

/* Joins this rank's elements to those before it, which the first rank lacks. `onward` gets them for
 * the next rank, which the last lacks. */
static void extend(struct run *run, const char *before, char *onward, struct window window)
{
    const struct scan *scan = &run->scan;
    const struct reduction *reduction = &run->call.reduction;
    if (!window.count) return;
    size_t offset = window.first * reduction->element_bytes;
    size_t bytes = window.count * reduction->element_bytes;
    const char *input = scan->input + offset;
    const char *operands[] = {before, input};
    if (scan->is_inclusive) {
        char *result = scan->result + offset;
        if (before)
            reduction_fold(reduction, result, operands, 2, 0, window.count);
        else
            run_copy(result, input, bytes);
        if (onward) copy_bytes(onward, result, bytes);
    } else if (before) {
        if (onward) reduction_fold(reduction, onward, operands, 2, 0, window.count);
        copy_bytes(scan->result + offset, before, bytes);
    } else if (onward) {
        copy_bytes(onward, input, bytes);
    }
}

/* Pieces flow down the chain of ranks, so each rank combines each element once. */
static bool scan_in_chain(struct run *run)
{
    struct bulletin *bulletin = run->bulletin;
    struct scan *scan = &run->scan;
    size_t element = run->call.reduction.element_bytes, piece = BULLETIN_PIECE / element;
    int place = bulletin->place;
    for (uint32_t step = scan->posted; step * piece < run->call.count; step = ++scan->posted) {
        struct window window = {step * piece, min_size(piece, run->call.count - step * piece)};
        char *onward = NULL;
        /* Reading it again would count as getting on, and this rank would never yield. */
        if (place > 0 && !scan->before &&
            !(scan->before = bulletin_read(bulletin, &run->collective, place - 1, step, 0)))
            return false;
        if (!is_last(bulletin) &&
            !(onward = bulletin_reserve(bulletin, step, window.count * element)))
            return false;
        extend(run, scan->before, onward, window);
        scan->before = NULL;
        if (onward) {
            bulletin_publish(bulletin, &run->collective, step, onward, 0);
            bulletin_wake(bulletin, place + 1);
        }
        if (place == 0 && step == 0) bulletin_vouch(bulletin, &run->collective);
        bulletin_pass(bulletin, step + 1);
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
    extend(run, run->scan.before, onward, (struct window){0, run->call.count});
    if (onward) run_send(run, team_rank(&host, host.place + 1), onward, run->call.bytes);
    return true;
}

void host_scan(struct run *run, const void *input, void *result, bool is_inclusive)
{
    const struct call *call = &run->call;
    struct scan *scan = &run->scan;
    *scan = (struct scan){.input = input, .result = result, .is_inclusive = is_inclusive};
    if (!run->bulletin) {
        struct team host = team_of_host(call->comm);
        char *before = host.place ? run_allocate(run, call->bytes) : NULL;
        if (before) run_receive(run, team_rank(&host, host.place - 1), before, call->bytes);
        scan->before = before;
        run->move = scan_in_messages;
        return;
    }
    bool is_small = call->bytes <= BULLETIN_PIECE && call->bytes * run->bulletin->size <= WORK_MAX;
    run->move = is_small ? scan_whole : scan_in_chain;
}
