#include "coll/reduction.h"

#include "coll/collective.h"
#include "util/copy.h"
#include "util/error.h"

#include <stdlib.h>

enum { FIRST_OWN_OP = 1024, OPAQUE_BYTES_MAX = 1 << 30 };

static size_t element_bytes_of(sinew_type type)
{
    return type < KERNEL_TYPES ? kernel_element_bytes[type] : 0;
}

static COLD int explain(sinew_type type, sinew_op op)
{
    if (type > SINEW_OPAQUE(0))
        return fail(SINEW_ERR_ARGUMENT, "an opaque type needs an operation from sinew_op_create");
    if (!element_bytes_of(type)) return fail(SINEW_ERR_ARGUMENT, "%u is not a sinew_type", type);
    if (op == 0 || op >= KERNEL_OPS)
        return fail(SINEW_ERR_ARGUMENT, "%u is not a sinew_op that reduces", op);
    if (op >= SINEW_MIN_AT || type >= SINEW_INT16_AT)
        return fail(SINEW_ERR_ARGUMENT, "types with a location go with operations with a location");
    return fail(SINEW_ERR_ARGUMENT, "a bitwise or logical operation needs an integer type");
}

int reduction_find(sinew_type type, sinew_op op, struct reduction *reduction)
{
    reduction->combine = type < KERNEL_TYPES && op < KERNEL_OPS ? kernel_find(type, op) : NULL;
    if (unlikely(!reduction->combine)) return explain(type, op);
    reduction->element_bytes = kernel_element_bytes[type];
    return SINEW_OK;
}

/* ---- Users' operations ----------------------------------------------------------------------- */

static struct user_op *own_op(const struct context *context, sinew_op op)
{
    uint32_t index = op - FIRST_OWN_OP;
    return index < context->op_count && context->ops[index].combine ? &context->ops[index] : NULL;
}

#define fail_op(op)                                                                                \
    fail(SINEW_ERR_ARGUMENT, "%u is not from this context's sinew_op_create, or has been freed", op)

static int find_own(struct context *context, sinew_type type, sinew_op op,
                    struct reduction *reduction, uint64_t *signature)
{
    bool is_opaque = type > SINEW_OPAQUE(0) && type <= SINEW_OPAQUE(OPAQUE_BYTES_MAX);
    size_t bytes = is_opaque ? type - SINEW_OPAQUE(0) : element_bytes_of(type);
    if (!bytes) return fail(SINEW_ERR_ARGUMENT, "%u is not a sinew_type", type);
    collectives_enter(context);
    const struct user_op *own = own_op(context, op);
    if (own) *reduction = (struct reduction){NULL, bytes, *own, type, NULL};
    collectives_leave(context);
    if (!own) return fail_op(op);
    *signature ^=
        reduction_signature(0, is_opaque ? SIGNED_OPAQUE : type,
                            reduction->own.commutes ? SIGNED_COMMUTING_OP : SIGNED_OWN_OP);
    if (is_opaque) *signature ^= signature_of_root(hash_add(0, bytes));
    return SINEW_OK;
}

int reduction_find_any(struct context *context, sinew_type type, sinew_op op,
                       struct reduction *reduction, uint64_t *signature)
{
    if (unlikely(op >= FIRST_OWN_OP)) return find_own(context, type, op, reduction, signature);
    *signature ^= reduction_signature(0, type, op);
    return reduction_find(type, op, reduction);
}

static int add_op(struct context *context, struct user_op own, sinew_op *op)
{
    uint32_t index = 0;
    while (index < context->op_count && context->ops[index].combine) index++;
    if (index == context->op_count) {
        struct user_op *ops = reallocarray(context->ops, index + 1, sizeof *ops);
        if (!ops) return fail_memory("an operation");
        context->ops = ops;
        context->op_count++;
    }
    context->ops[index] = own;
    *op = FIRST_OWN_OP + index;
    return SINEW_OK;
}

int sinew_op_create(sinew_comm *comm, sinew_combiner *combine, void *user, uint32_t flags,
                    sinew_op *op)
{
    if (!comm) return fail_no_comm();
    if (!combine || !op)
        return fail(SINEW_ERR_ARGUMENT, "the function, or the pointer for its operation, is NULL");
    if (flags & ~(uint32_t)SINEW_COMMUTES)
        return fail(SINEW_ERR_ARGUMENT, "an operation's flags are 0 or SINEW_COMMUTES, not %u",
                    flags);
    context_enter(comm->context);
    int result = add_op(comm->context, (struct user_op){combine, user, flags}, op);
    context_leave(comm->context);
    return result;
}

int sinew_op_free(sinew_comm *comm, sinew_op op)
{
    if (!comm) return fail_no_comm();
    context_enter(comm->context);
    struct user_op *own = own_op(comm->context, op);
    if (own) own->combine = NULL;
    context_leave(comm->context);
    return own ? SINEW_OK : fail_op(op);
}

/* The user's function overwrites its right operand. Swapping them, even where it commutes, could
 * give ranks different bits. */
void reduction_apply_own(const struct reduction *reduction, void *result, const void *left,
                         const void *right, size_t count)
{
    const struct user_op *own = &reduction->own;
    size_t element = reduction->element_bytes;
    if (!count) return;
    if (result != left) {
        if (result != right) copy_bytes(result, right, count * element);
        own->combine(left, result, count, reduction->type, own->user);
        return;
    }
    _Alignas(CACHE_LINE) char block[REDUCTION_BLOCK];
    char *room = element > sizeof block ? reduction->spare : block;
    size_t most = max_size(sizeof block / element, 1);
    for (size_t done = 0; done < count; done += most) {
        size_t part = min_size(count - done, most);
        char *at = (char *)result + done * element;
        memcpy(room, (const char *)right + done * element, part * element);
        own->combine(at, room, part, reduction->type, own->user);
        memcpy(at, room, part * element);
    }
}

/* ---- Many operands --------------------------------------------------------------------------- */

enum { DEPTH_MAX = 11 };
_Static_assert(1 << (DEPTH_MAX - 1) >= REDUCTION_OPERANDS_MAX, "a level for each bit of a leaf");

/* Subtrees that wait for their right halves form a stack, as the bits of a counter do. */
static void fold_block(const struct reduction *reduction, char *result, const char *const *operands,
                       struct pairing pairing, size_t offset, size_t count)
{
    _Alignas(CACHE_LINE) char rooms[DEPTH_MAX * REDUCTION_BLOCK];
    const char *waiting[DEPTH_MAX] = {0};
    size_t room_bytes = round_up(count * reduction->element_bytes, CACHE_LINE);
    int depth = 0;
    for (int leaf = 0; leaf < pairing.leaves; leaf++) {
        const char *subtree = *operands++ + offset;
        if (leaf < pairing.pairs) {
            char *room = rooms + depth * room_bytes;
            reduction_apply(reduction, room, subtree, *operands++ + offset, count);
            subtree = room;
        }
        for (int carries = leaf; carries % 2; carries /= 2) {
            depth--;
            bool is_top = depth == 0 && leaf == pairing.leaves - 1;
            char *room = is_top ? result : rooms + depth * room_bytes;
            reduction_apply(reduction, room, waiting[depth], subtree, count);
            subtree = room;
        }
        waiting[depth++] = subtree;
    }
}

/* An operand comes from another core, too slowly for the processor's own prefetching. */
static void fold_pair(const struct reduction *reduction, char *result, const char *left,
                      const char *right, size_t count)
{
    enum { STRIDE = 512, AHEAD = 3 * STRIDE };
    size_t element = reduction->element_bytes, bytes = count * element, at = 0;
    if (bytes > AHEAD && reduction->combine) { /* whose elements divide a stride */
        for (size_t fetched = 0, each = STRIDE / element; at + AHEAD <= bytes; at += STRIDE) {
            for (; fetched < at + AHEAD; fetched += CACHE_LINE) {
                __builtin_prefetch(left + fetched);
                __builtin_prefetch(right + fetched);
            }
            reduction->combine(result + at, left + at, right + at, each);
            count -= each;
        }
    }
    reduction_apply(reduction, result + at, left + at, right + at, count);
}

void reduction_fold(const struct reduction *reduction, char *result, const char *const *operands,
                    int size, size_t offset, size_t count)
{
    if (size == 2) {
        fold_pair(reduction, result, operands[0] + offset, operands[1] + offset, count);
        return;
    }
    size_t element = reduction->element_bytes;
    size_t most = count * element <= REDUCTION_BLOCK ? count : REDUCTION_BLOCK / element;
    for (size_t done = 0; done < count; done += most)
        fold_block(reduction, result + done * element, operands, pairing_of(size),
                   offset + done * element, min_size(count - done, most));
}
