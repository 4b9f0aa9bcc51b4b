/* Persistent all-to-alls. */
#include "coll/plan.h"

#include "coll/alltoall/alltoall.h"

struct side {
    struct blocks blocks;
    size_t *arrays;
    struct iovec *rows;
    struct pin **pins; /* by rank */
};

struct planned_alltoall {
    sinew_plan plan;
    struct side send;
    struct side receive;
};

static int check_rows(const char *role, const sinew_layout *layout, int rank, size_t offset)
{
    size_t bytes = layout->bytes[rank];
    size_t row = layout->row_bytes[rank];
    if (!bytes) return SINEW_OK;
    if (!row || bytes % row)
        return fail(SINEW_ERR_ARGUMENT, "%s block %d, of %zu bytes, is not whole rows of %zu", role,
                    rank, bytes, row);
    if (bytes > row && row > layout->stride)
        return fail(SINEW_ERR_ARGUMENT, "%s block %d has rows of %zu bytes, but a stride of %zu",
                    role, rank, row, layout->stride);
    size_t span = 0;
    if (__builtin_mul_overflow(bytes / row - 1, layout->stride, &span) || span > PTRDIFF_MAX / 2 ||
        offset > PTRDIFF_MAX / 2)
        return fail(SINEW_ERR_ARGUMENT, "the rows of %s block %d end beyond any memory", role,
                    rank);
    return SINEW_OK;
}

static int set_up_rows(const char *role, const sinew_layout *layout, int size, struct side *side)
{
    side->rows = calloc(size, sizeof *side->rows);
    if (!side->rows) return fail_memory("a plan");
    size_t *offsets = side->arrays + size;
    size_t beside = 0;
    for (int rank = 0; rank < size; beside += layout->row_bytes[rank++]) {
        if (!layout->offsets) offsets[rank] = beside;
        int result = check_rows(role, layout, rank, offsets[rank]);
        if (result != SINEW_OK) return result;
        side->rows[rank] =
            (struct iovec){block_of(&side->blocks, rank).data, layout->row_bytes[rank]};
    }
    side->blocks.rows = side->rows;
    side->blocks.stride = layout->stride;
    return SINEW_OK;
}

static int set_up_side(const char *role, const sinew_layout *layout, int size, struct side *side)
{
    if (!layout) return fail(SINEW_ERR_ARGUMENT, "the %s layout is NULL", role);
    if (layout->data == SINEW_IN_PLACE)
        return fail(SINEW_ERR_ARGUMENT, "a plan cannot be in place");
    side->blocks =
        (struct blocks){.base = layout->data, .bytes = layout->bytes, .offsets = layout->offsets};
    int result = blocks_check(role, &side->blocks, size);
    if (result != SINEW_OK) return result;
    side->arrays = calloc(2L * size, sizeof *side->arrays);
    side->pins = calloc(size, sizeof(struct pin *));
    if (!side->arrays || !side->pins) return fail_memory("a plan");
    blocks_spell_out(&side->blocks, size, side->arrays, true);
    return layout->row_bytes ? set_up_rows(role, layout, size, side) : SINEW_OK;
}

/* Keeps the blocks that will cross the network without a copy in the registration cache. */
static void pin_side(const sinew_comm *comm, struct side *side)
{
    struct context *context = comm->context;
    for (int rank = 0; memory_registers(&context->memory) && rank < comm->size; rank++) {
        struct buffer block = block_of(&side->blocks, rank);
        if (!block.pieces && block.bytes > context->network.transport->max_payload &&
            rank != comm->rank && !peer_shares_memory(context, comm_member(comm, rank)))
            side->pins[rank] = memory_pin(&context->memory, block.data, block.bytes);
    }
}

static void free_side(const sinew_comm *comm, struct side *side)
{
    for (int rank = 0; side->pins && rank < comm->size; rank++)
        memory_unpin(&comm->context->memory, &side->pins[rank]);
    free(side->arrays);
    free(side->rows);
    free(side->pins);
}

static void release(sinew_plan *plan)
{
    free_side(plan->comm, &((struct planned_alltoall *)plan)->send);
    free_side(plan->comm, &((struct planned_alltoall *)plan)->receive);
}

static int run(sinew_plan *plan, sinew_request **request)
{
    struct alltoall alltoall;
    alltoall_init(&alltoall, plan->comm, COLLECTIVE_ALLTOALLV);
    alltoall.send = ((struct planned_alltoall *)plan)->send.blocks;
    alltoall.receive = ((struct planned_alltoall *)plan)->receive.blocks;
    alltoall.runs = &plan->runs;
    return alltoall_post(&alltoall, request);
}

int sinew_plan_alltoallv(sinew_comm *comm, const sinew_layout *send, const sinew_layout *recv,
                         sinew_plan **plan)
{
    if (plan_check(plan) != SINEW_OK) return SINEW_ERR_ARGUMENT;
    if (!comm) return fail_no_comm();
    struct planned_alltoall *made = calloc(1, sizeof *made);
    if (!made) return fail_memory("a plan");
    made->plan = (sinew_plan){.comm = comm, .run = run, .release = release};
    int result = set_up_side("send", send, comm->size, &made->send);
    if (result == SINEW_OK) result = set_up_side("receive", recv, comm->size, &made->receive);

    context_enter(comm->context);
    plan_enlist(&made->plan);
    if (result == SINEW_OK) {
        pin_side(comm, &made->send);
        pin_side(comm, &made->receive);
        *plan = &made->plan;
    } else {
        plan_destroy(&made->plan);
    }
    context_leave(comm->context);
    return result;
}
