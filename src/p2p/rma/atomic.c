#include "p2p/rma/atomic.h"

static bool is_less(sinew_type type, union word a, union word b)
{
    switch (type) {
    case SINEW_INT32:
        return a.i32 < b.i32;
    case SINEW_INT64:
        return a.i64 < b.i64;
    case SINEW_FLOAT32:
        return a.f32 < b.f32;
    case SINEW_FLOAT64:
        return a.f64 < b.f64;
    default:
        return a.u64 < b.u64;
    }
}

static union word sum(sinew_type type, union word a, union word b)
{
    if (type == SINEW_FLOAT32)
        a.f32 += b.f32;
    else if (type == SINEW_FLOAT64)
        a.f64 += b.f64;
    else if (atomic_width(type) == 4)
        a.u32 += b.u32;
    else
        a.u64 += b.u64;
    return a;
}

union word atomic_outcome(const struct change *change, union word old)
{
    union word operand = change->operand;
    switch (change->op) {
    case ATOMIC_ADD:
        return sum(change->type, old, operand);
    case ATOMIC_COMPARE_SWAP:
        return old.u64 == change->expected.u64 ? operand : old;
    case ATOMIC_MIN:
        return is_less(change->type, operand, old) ? operand : old;
    case ATOMIC_MAX:
        return is_less(change->type, old, operand) ? operand : old;
    case ATOMIC_AND:
        return (union word){old.u64 & operand.u64};
    case ATOMIC_OR:
        return (union word){old.u64 | operand.u64};
    case ATOMIC_XOR:
        return (union word){old.u64 ^ operand.u64};
    default:
        return operand;
    }
}

union word atomic_apply_by_loop(void *address, const struct change *change)
{
    union word old = {0};
    if (atomic_width(change->type) == 8) {
        _Atomic uint64_t *word = address;
        old.u64 = atomic_load(word);
        while (!atomic_compare_exchange_weak(word, &old.u64, atomic_outcome(change, old).u64))
            continue;
    } else {
        _Atomic uint32_t *word = address;
        old.u32 = atomic_load(word);
        while (!atomic_compare_exchange_weak(word, &old.u32, atomic_outcome(change, old).u32))
            continue;
    }
    return old;
}
