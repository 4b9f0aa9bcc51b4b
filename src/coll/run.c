#include "coll/run.h"

#include "coll/plan.h"

#include <stdlib.h>

/* ---- Running --------------------------------------------------------------------------------- */

void *run_allocate(struct run *run, size_t bytes)
{
    size_t room = round_up(bytes, sizeof(max_align_t));
    if (room <= sizeof run->small - run->small_used) {
        run->small_used += room;
        return run->small + run->small_used - room;
    }
    void *memory = stock_take(&run->call.comm->collectives->stock, room);
    if (!memory) flight_fail_memory(&run->flight);
    return memory;
}

bool run_has_landed(struct run *run)
{
    return flight_has_landed(&run->flight) && !collective_has_failed(&run->collective);
}

/* Even a run that has failed helps to set the bulletin up, since its neighbours wait for that. */
static bool begin(struct run *run)
{
    struct collective *collective = &run->collective;
    const struct collectives *collectives = collective->comm->collectives;
    struct bulletin *bulletin = collectives->bulletin;
    if (unlikely(!bulletin->notes) && !bulletin->is_absent && !bulletin_set_up(collective))
        return false;
    run->next = run->call.stages;
    run->move = NULL;
    run->bulletin = bulletin->notes ? bulletin : NULL;
    run->flight = (struct flight){.collective = collective};
    run->is_called_off = false;
    run->small_used = 0;
    run->operand = (struct iovec){0};
    bulletin_begin_collective(bulletin, collective->sequence);
    if (run->bulletin) bulletin_claim_next_note(bulletin, bulletin->phase);
    if (unlikely(run->call.reduction.element_bytes > REDUCTION_BLOCK)) {
        run->call.reduction.spare = run_allocate(run, run->call.reduction.element_bytes);
        run->bulletin = NULL;
    }
    if (!run->bulletin || collectives->placement.host_count > 1)
        dispute_check_leftovers(collective);
    return true;
}

static bool finish(struct run *run)
{
    const sinew_comm *comm = run->call.comm;
    struct bulletin *bulletin = comm->collectives->bulletin;
    if (likely(bulletin->notes)) bulletin_end_collective(bulletin, run->collective.sequence);
    if (unlikely(comm->collectives->stock.taken))
        stock_give_back(&comm->collectives->stock, comm->context->settings.scratch_limit);
    if (unlikely(run->runs))
        --*run->runs;
    else if (unlikely(run->call.arrays))
        free(run->call.arrays);
    return true;
}

static COLD bool give_up(struct run *run)
{
    if (!run->is_called_off) dispute_call_off(&run->collective);
    run->is_called_off = true;
    return flight_has_landed(&run->flight) && finish(run);
}

/* A blocking call on one host polls for a moment, which is quicker than taking turns of progress.
 */
static unsigned polls_for(const struct run *run)
{
    enum { POLLS = 48 };
    const sinew_comm *comm = run->call.comm;
    bool is_blocking = !run->collective.request->pool;
    return is_blocking && run->bulletin && run->bulletin->size == comm->size &&
                   !comm->context->idleness.crowded
               ? POLLS
               : 0;
}

static bool step(struct collective *collective)
{
    struct run *run = (struct run *)collective;
    unsigned polls = 0;
    if (!run->next) {
        if (!begin(run)) return false;
        polls = polls_for(run);
    }
    while (likely(!collective_has_failed(collective))) {
        if (run->move && !run->move(run)) {
            if (!polls--) break;
            cpu_relax();
            continue;
        }
        run->move = NULL;
        if (unlikely(collective_has_failed(collective))) break;
        if (*run->next)
            (*run->next++)(run);
        else if (flight_has_landed(&run->flight))
            return finish(run);
        else
            break;
    }
    if (run->bulletin && unlikely(run->bulletin->owed_wakes)) bulletin_pay_wakes(run->bulletin);
    if (unlikely(collective_is_ended(collective)))
        collective_fail(collective, fail_breach(&collective->comm->breach));
    if (unlikely(collective_has_failed(collective))) return give_up(run);
    collective->comm->context->waits_on_host = flight_has_landed(&run->flight);
    return false;
}

static ALWAYS_INLINE int post(struct run *run, unsigned *runs, sinew_request **request)
{
    sinew_comm *comm = run->collective.comm = run->call.comm;
    run->collective.step = step;
    run->collective.signature = run->call.signature;
    run->runs = runs;
    run->next = NULL;
    if (likely(!request)) {
        if (runs) ++*runs;
        return collective_run(&run->collective);
    }
    struct run *copy = malloc(sizeof *copy);
    sinew_request *queued = NULL;
    if (copy) queued = collective_queue(memcpy(copy, run, offsetof(struct run, move)));
    if (!queued) {
        if (!runs) free(run->call.arrays);
        return fail_memory("a collective");
    }
    if (runs) ++*runs;
    return collective_hand_over(comm, queued, request);
}

int run_post(struct run *run, int result, sinew_request **request)
{
    if (request) *request = NULL;
    if (unlikely(result != SINEW_OK)) {
        free(run->call.arrays);
        return result;
    }
    struct context *context = run->call.comm->context;
    collectives_enter(context);
    result = post(run, NULL, request);
    collectives_leave(context);
    return result;
}

/* ---- Plans ----------------------------------------------------------------------------------- */

struct planned_call {
    sinew_plan plan;
    struct call call;
};

static int run_plan(sinew_plan *plan, sinew_request **request)
{
    struct run run;
    run.call = ((struct planned_call *)plan)->call;
    context_enter(plan->comm->context);
    int result = post(&run, &plan->runs, request);
    context_leave(plan->comm->context);
    return result;
}

static void release_plan(sinew_plan *plan)
{
    free(((struct planned_call *)plan)->call.arrays);
}

int call_plan(struct call *call, int result, sinew_plan **plan)
{
    if (plan_check(plan) != SINEW_OK) result = SINEW_ERR_ARGUMENT;
    struct planned_call *planned = result == SINEW_OK ? malloc(sizeof *planned) : NULL;
    if (!planned) {
        free(call->arrays);
        return result == SINEW_OK ? fail_memory("a plan") : result;
    }
    planned->plan = (sinew_plan){.comm = call->comm, .run = run_plan, .release = release_plan};
    planned->call = *call;
    context_enter(call->comm->context);
    plan_enlist(&planned->plan);
    context_leave(call->comm->context);
    *plan = &planned->plan;
    return SINEW_OK;
}

/* ---- Arguments ------------------------------------------------------------------------------- */

int call_explain_buffer(const char *role, const void *data, size_t bytes)
{
    if (data == SINEW_IN_PLACE)
        return fail(SINEW_ERR_ARGUMENT, "this rank's %s buffer cannot be SINEW_IN_PLACE", role);
    if (buffer_check(role, data, bytes) != SINEW_OK) return SINEW_ERR_ARGUMENT;
    return fail(SINEW_ERR_ARGUMENT,
                "the %s buffer has %zu bytes, but a collective takes %zu at most", role, bytes,
                BULLETIN_BYTES_MAX);
}

int call_set_reduction(struct call *call, const void *send, void *recv, size_t count,
                       sinew_type type, sinew_op op)
{
    int result =
        reduction_find_any(call->comm->context, type, op, &call->reduction, &call->signature);
    if (unlikely(result != SINEW_OK)) return result;
    call->send = send == SINEW_IN_PLACE ? recv : send;
    call->recv = recv;
    call->count = count;
    call->bytes = call_product(count, call->reduction.element_bytes);
    call->signature ^= signature_of_size(call->bytes);
    return call_check_buffer(send == SINEW_IN_PLACE ? "receive" : "send", call->send, call->bytes);
}

int call_set_equal_blocks(struct call *call, const char *role, const void *data, size_t bytes_each)
{
    call->blocks = (struct blocks){.base = (char *)data, .bytes_each = bytes_each};
    return call_check_buffer(role, data, call_product(bytes_each, call->comm->size));
}

int call_set_blocks(struct call *call, const char *role, const void *data, const size_t *bytes,
                    const size_t *offsets)
{
    int size = call->comm->size;
    call->blocks = (struct blocks){.base = (char *)data, .bytes = bytes, .offsets = offsets};
    int result = blocks_check(role, &call->blocks, size);
    size_t total = 0;
    for (int rank = 0; result == SINEW_OK && rank < size; rank++)
        result = call_check_buffer(role, data, total += bytes[rank]);
    if (result != SINEW_OK) return result;
    call->arrays = malloc(2L * size * sizeof *call->arrays);
    if (!call->arrays) return fail_memory("a collective");
    blocks_spell_out(&call->blocks, size, call->arrays, true);
    return SINEW_OK;
}

int call_set_own_block(struct call *call, const char *role, const void *data, size_t bytes,
                       bool has_blocks)
{
    struct iovec own = {(void *)data, bytes};
    if (has_blocks && data == SINEW_IN_PLACE) own = blocks_part(&call->blocks, call->comm->rank);
    call->send = own.iov_base;
    call->bytes = own.iov_len;
    size_t listed = has_blocks ? blocks_bytes(&call->blocks, call->comm->rank) : bytes;
    if (unlikely(listed != own.iov_len))
        return fail(SINEW_ERR_ARGUMENT, "the root's %s buffer has %zu bytes, but its block has %zu",
                    role, bytes, listed);
    return call_check_buffer(role, own.iov_base, own.iov_len);
}

void call_sign_blocks(struct call *call)
{
    uint64_t digest = 0;
    for (int rank = 0; rank < call->comm->size; rank++)
        digest = hash_add(digest, call->blocks.bytes[rank]);
    call->signature ^= signature_of_digest(digest);
}
