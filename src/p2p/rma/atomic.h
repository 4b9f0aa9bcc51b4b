/* Atomic operations as a processor performs them. */
#pragma once

#include "transport/transport.h"
#include "util/compiler.h"

#include <stdatomic.h>

/* A value of any type that atomics take. `u64` carries it, and is zero beyond it. */
union word {
    uint64_t u64;
    uint32_t u32;
    int64_t i64;
    int32_t i32;
    double f64;
    float f32;
};

/* What to do to a word. It also travels as a payload. */
struct change {
    uint32_t op; /* an enum atomic_op */
    sinew_type type;
    union word operand;
    union word expected;
};

/* 0 for a type that atomics do not take. */
static inline size_t atomic_width(sinew_type type)
{
    if (type == SINEW_INT64 || type == SINEW_UINT64 || type == SINEW_FLOAT64) return 8;
    return type == SINEW_INT32 || type == SINEW_UINT32 || type == SINEW_FLOAT32 ? 4 : 0;
}

static inline bool atomic_is_float(sinew_type type)
{
    return type == SINEW_FLOAT32 || type == SINEW_FLOAT64;
}

static inline union word word_read(const void *from, size_t width)
{
    union word word = {0};
    if (width == 8)
        memcpy(&word, from, 8);
    else
        memcpy(&word, from, 4);
    return word;
}

/* `to` may be NULL. */
static inline void word_write(void *to, union word word, size_t width)
{
    if (to && width == 8)
        memcpy(to, &word, 8);
    else if (to)
        memcpy(to, &word, 4);
}

/* The value that the change leaves in a word that held `old`. */
union word atomic_outcome(const struct change *change, union word old);

union word atomic_apply_by_loop(void *address, const struct change *change);

/* Returns the old value. */
static ALWAYS_INLINE union word atomic_apply(void *address, const struct change *change)
{
    bool wide = atomic_width(change->type) == 8;
    _Atomic uint64_t *u64 = address;
    _Atomic uint32_t *u32 = address;
    union word operand = change->operand;
    union word old = {0};
    if (change->op == ATOMIC_ADD && !atomic_is_float(change->type)) {
        if (wide) old.u64 = atomic_fetch_add(u64, operand.u64);
        if (!wide) old.u32 = atomic_fetch_add(u32, operand.u32);
    } else if (change->op == ATOMIC_SWAP) {
        if (wide) old.u64 = atomic_exchange(u64, operand.u64);
        if (!wide) old.u32 = atomic_exchange(u32, operand.u32);
    } else if (change->op == ATOMIC_COMPARE_SWAP) {
        old = change->expected;
        if (wide) atomic_compare_exchange_strong(u64, &old.u64, operand.u64);
        if (!wide) atomic_compare_exchange_strong(u32, &old.u32, operand.u32);
    } else {
        struct change copy = *change; /* so that the other cases stay in registers */
        old = atomic_apply_by_loop(address, &copy);
    }
    return old;
}
