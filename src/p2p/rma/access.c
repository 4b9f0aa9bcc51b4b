/* The public calls that act on windows. On mapped memory they take no lock. */
#include "core/buffer.h"
#include "p2p/rma/packets.h"
#include "p2p/rma/window.h"

static COLD int fail_span(const sinew_window *window, int rank, size_t offset, size_t bytes)
{
    return fail(SINEW_ERR_ARGUMENT,
                "%zu bytes at offset %zu do not fit in the %zu bytes of rank %d's window", bytes,
                offset, window->targets[rank].bytes, rank);
}

static COLD int fail_vacated(const sinew_window *window, int rank)
{
    int result = sinew_check_rank(window->comm, rank);
    return result == SINEW_OK ? fail_access(window->targets[rank].peer) : result;
}

static inline int check_rank(const sinew_window *window, int rank)
{
    if (unlikely(!window)) return fail_no_window();
    if (likely((unsigned)rank < (unsigned)window->size)) return SINEW_OK;
    return fail_rank(window->comm, "the target", rank);
}

static int check_piece(const sinew_window *window, int rank, sinew_piece piece)
{
    if (!span_fits(piece.offset, piece.bytes, window->targets[rank].bytes))
        return fail_span(window, rank, piece.offset, piece.bytes);
    return buffer_check("local", piece.data, piece.bytes);
}

static int check_pattern(const sinew_window *window, int rank, const struct pattern *pattern)
{
    int result = check_rank(window, rank);
    for (size_t i = 0; result == SINEW_OK && pattern->pieces && i < pattern->count; i++)
        result = check_piece(window, rank, pattern->pieces[i]);
    if (result != SINEW_OK || pattern->pieces || !pattern->count) return result;

    sinew_piece whole = pattern->first;
    size_t local = 0;
    if (__builtin_mul_overflow(pattern->count - 1, pattern->remote_stride, &whole.bytes) ||
        __builtin_add_overflow(whole.bytes, pattern->first.bytes, &whole.bytes) ||
        __builtin_mul_overflow(pattern->count - 1, pattern->local_stride, &local) ||
        local > PTRDIFF_MAX)
        return fail(SINEW_ERR_ARGUMENT, "the strides reach further than memory does");
    return pattern->first.bytes ? check_piece(window, rank, whole) : SINEW_OK;
}

static int start(sinew_window *window, int rank, struct order *order, sinew_request **request)
{
    struct context *context = window->comm->context;
    order->tally = &window->operations;
    context_enter(context);
    int result = operation_start(context, &window->targets[rank], order, request);
    context_leave(context);
    return result;
}

static COLD void count_mapped(const sinew_window *window, int rank, enum verb verb, size_t bytes)
{
    struct context *context = window->comm->context;
    context_enter(context);
    operation_count(context, window->targets[rank].peer, verb, bytes);
    context_leave(context);
}

/* The two may overlap, since a rank may name its own window as the local buffer too. */
static __attribute__((noinline)) void copy_much(void *to, const void *from, size_t bytes)
{
    if (range_overlaps(range_of(to, bytes), range_of(from, bytes)))
        memmove(to, from, bytes);
    else
        copy_bytes(to, from, bytes);
}

static ALWAYS_INLINE void copy_piece(enum verb verb, char *mapped, sinew_piece piece)
{
    void *to = verb == VERB_PUT ? mapped + piece.offset : piece.data;
    const void *from = verb == VERB_PUT ? piece.data : mapped + piece.offset;
    if (piece.bytes == sizeof(uint64_t))
        memmove(to, from, sizeof(uint64_t));
    else
        copy_much(to, from, piece.bytes);
}

static ALWAYS_INLINE char *memory_of(const struct target *target)
{
    return atomic_load_explicit(&target->mapped, memory_order_relaxed);
}

/* After a read of mapped memory. Another thread may have put other pages there meanwhile. */
static ALWAYS_INLINE bool was_read_in_time(const struct target *target)
{
    atomic_thread_fence(memory_order_acquire);
    return likely(memory_of(target));
}

/* `tag` is NULL, or that of a notification. */
static int move(sinew_window *window, int rank, enum verb verb, struct pattern pattern,
                const uint64_t *tag, sinew_request **request)
{
    if (request) *request = NULL;
    int result = check_pattern(window, rank, &pattern);
    if (result != SINEW_OK) return result;
    if (!pattern.pieces && !pattern.first.bytes) pattern.count = 0;
    const struct target *target = &window->targets[rank];
    char *mapped = memory_of(target);
    for (size_t i = 0; mapped && i < pattern.count; i++)
        copy_piece(verb, mapped, pattern_piece(&pattern, i));
    if (!was_read_in_time(target) && target->bytes) {
        struct order order = {.verb = verb,
                              .pattern = pattern,
                              .notifies = tag != NULL,
                              .comm = window->comm,
                              .rank = rank,
                              .tag = tag ? *tag : 0};
        return start(window, rank, &order, request);
    }
    if (unlikely(!window->unobserved_size))
        count_mapped(window, rank, verb, pattern_bytes(&pattern));
    return tag ? sinew_send(window->comm, rank, *tag, NULL, 0, request) : SINEW_OK;
}

/* The rank's memory if it is mapped and holds these bytes. Else NULL, for the slow path to judge.
 */
static ALWAYS_INLINE char *mapped_at(const sinew_window *window, int rank, size_t offset,
                                     size_t bytes)
{
    if (unlikely(!window || (unsigned)rank >= (unsigned)window->unobserved_size)) return NULL;
    const struct target *target = &window->targets[rank];
    return likely(span_fits(offset, bytes, target->bytes)) ? memory_of(target) : NULL;
}

static __attribute__((noinline)) int move_slowly(sinew_window *window, int rank, size_t offset,
                                                 void *data, size_t bytes, sinew_request **request,
                                                 enum verb verb)
{
    return move(window, rank, verb, pattern_of(data, offset, bytes), NULL, request);
}

static ALWAYS_INLINE int move_one(sinew_window *window, int rank, size_t offset, void *data,
                                  size_t bytes, sinew_request **request, enum verb verb)
{
    char *mapped = mapped_at(window, rank, offset, bytes);
    if (unlikely(!mapped || !data))
        return move_slowly(window, rank, offset, data, bytes, request, verb);
    if (request) *request = NULL;
    copy_piece(verb, mapped, (sinew_piece){data, offset, bytes});
    return verb == VERB_PUT || was_read_in_time(&window->targets[rank])
               ? SINEW_OK
               : fail_vacated(window, rank);
}

int sinew_put(sinew_window *window, int to, size_t offset, const void *data, size_t bytes,
              sinew_request **request)
{
    return move_one(window, to, offset, (void *)data, bytes, request, VERB_PUT);
}

int sinew_get(sinew_window *window, int from, size_t offset, void *data, size_t bytes,
              sinew_request **request)
{
    return move_one(window, from, offset, data, bytes, request, VERB_GET);
}

int sinew_put_notify(sinew_window *window, int to, size_t offset, const void *data, size_t bytes,
                     uint64_t tag, sinew_request **request)
{
    if (request) *request = NULL;
    if (tag == SINEW_ANY_TAG)
        return fail(SINEW_ERR_ARGUMENT, "the tag SINEW_ANY_TAG cannot be sent");
    return move(window, to, VERB_PUT, pattern_of(data, offset, bytes), &tag, request);
}

static int move_strided(sinew_window *window, int rank, enum verb verb, size_t offset,
                        const void *data, const sinew_strides *strides, sinew_request **request)
{
    if (request) *request = NULL;
    if (!strides) return fail(SINEW_ERR_ARGUMENT, "the strides are NULL");
    struct pattern pattern = pattern_of(data, offset, strides->bytes);
    pattern.count = strides->count;
    pattern.local_stride = strides->local_stride;
    pattern.remote_stride = strides->remote_stride;
    return move(window, rank, verb, pattern, NULL, request);
}

int sinew_put_strided(sinew_window *window, int to, size_t offset, const void *data,
                      const sinew_strides *strides, sinew_request **request)
{
    return move_strided(window, to, VERB_PUT, offset, data, strides, request);
}

int sinew_get_strided(sinew_window *window, int from, size_t offset, void *data,
                      const sinew_strides *strides, sinew_request **request)
{
    return move_strided(window, from, VERB_GET, offset, data, strides, request);
}

static int move_pieces(sinew_window *window, int rank, enum verb verb, const sinew_piece *pieces,
                       size_t count, sinew_request **request)
{
    if (request) *request = NULL;
    if (!pieces && count) return fail(SINEW_ERR_ARGUMENT, "the array of %zu pieces is NULL", count);
    return move(window, rank, verb, (struct pattern){.pieces = pieces, .count = count}, NULL,
                request);
}

int sinew_putv(sinew_window *window, int to, const sinew_piece *pieces, size_t count,
               sinew_request **request)
{
    return move_pieces(window, to, VERB_PUT, pieces, count, request);
}

int sinew_getv(sinew_window *window, int from, const sinew_piece *pieces, size_t count,
               sinew_request **request)
{
    return move_pieces(window, from, VERB_GET, pieces, count, request);
}

static __attribute__((noinline)) int flush_slowly(sinew_window *window, int rank,
                                                  sinew_request **request)
{
    if (rank == SINEW_ALL_RANKS) {
        context_enter(window->comm->context);
        int result = operation_flush_all(window->comm, request);
        context_leave(window->comm->context);
        return result;
    }
    int result = check_rank(window, rank);
    if (result != SINEW_OK || (window->targets[rank].mapped && !window->nic_widths)) return result;
    return start(window, rank, &(struct order){.verb = VERB_FLUSH}, request);
}

int sinew_flush(sinew_window *window, int rank, sinew_request **request)
{
    if (request) *request = NULL;
    if (unlikely(!window)) return fail_no_window();
    /* Stores to mapped memory are visible before anything that this thread does next. */
    atomic_thread_fence(memory_order_seq_cst);
    bool is_valid = rank == SINEW_ALL_RANKS || (unsigned)rank < (unsigned)window->size;
    if (likely(is_valid && window->is_all_mapped && !window->nic_widths)) return SINEW_OK;
    return flush_slowly(window, rank, request);
}

static COLD int explain_atomic(const sinew_window *window, int rank, size_t offset, sinew_type type)
{
    int result = check_rank(window, rank);
    size_t width = atomic_width(type);
    if (result != SINEW_OK) return result;
    if (!width) return fail(SINEW_ERR_ARGUMENT, "type %u is not of 32 or 64 bits", type);
    if (!span_fits(offset, width, window->targets[rank].bytes))
        return fail_span(window, rank, offset, width);
    if ((window->targets[rank].misalignment + offset) % width)
        return fail(SINEW_ERR_ARGUMENT, "the word at offset %zu is not aligned to %zu bytes",
                    offset, width);
    return fail(SINEW_ERR_ARGUMENT, "a value for the atomic is NULL");
}

static __attribute__((noinline)) int change_slowly(sinew_window *window, int rank, sinew_piece word,
                                                   struct change change, sinew_request **request)
{
    struct order order = {.verb = VERB_ATOMIC,
                          .pattern = pattern_of(word.data, word.offset, word.bytes),
                          .change = change,
                          .by_nic = window->nic_widths & word.bytes};
    return start(window, rank, &order, request);
}

static ALWAYS_INLINE int change_word(sinew_window *window, int rank, size_t offset, sinew_type type,
                                     enum atomic_op op, const void *operand, const void *expected,
                                     void *previous, sinew_request **request)
{
    size_t width = atomic_width(type);
    if (unlikely(!window || (unsigned)rank >= (unsigned)window->size || !width || !operand ||
                 !expected))
        return explain_atomic(window, rank, offset, type);
    const struct target *target = &window->targets[rank];
    if (unlikely(!span_fits(offset, width, target->bytes) ||
                 (target->misalignment + offset) & (width - 1)))
        return explain_atomic(window, rank, offset, type);
    struct change change = {op, type, word_read(operand, width), word_read(expected, width)};
    char *mapped = memory_of(target);
    if (unlikely(!mapped || window->nic_widths & width))
        return change_slowly(window, rank, (sinew_piece){previous, offset, width}, change, request);
    word_write(previous, atomic_apply(mapped + offset, &change), width);
    if (unlikely(!window->unobserved_size)) count_mapped(window, rank, VERB_ATOMIC, width);
    return was_read_in_time(target) ? SINEW_OK : fail_vacated(window, rank);
}

int sinew_atomic(sinew_window *window, int rank, size_t offset, sinew_type type, sinew_op op,
                 const void *operand, void *previous, sinew_request **request)
{
    static const uint8_t ops[] = {
        [SINEW_SUM] = ATOMIC_ADD,     [SINEW_MIN] = ATOMIC_MIN,   [SINEW_MAX] = ATOMIC_MAX,
        [SINEW_BIT_AND] = ATOMIC_AND, [SINEW_BIT_OR] = ATOMIC_OR, [SINEW_BIT_XOR] = ATOMIC_XOR,
        [SINEW_REPLACE] = ATOMIC_SWAP};
    if (request) *request = NULL;
    if (unlikely(op >= COUNT_OF(ops) || (ops[op] == ATOMIC_ADD && op != SINEW_SUM)))
        return fail(SINEW_ERR_ARGUMENT, "operation %u cannot be atomic", op);
    if (unlikely(ops[op] >= ATOMIC_AND && atomic_is_float(type)))
        return fail(SINEW_ERR_ARGUMENT, "a bitwise operation needs an integer type");
    return change_word(window, rank, offset, type, ops[op], operand, operand, previous, request);
}

int sinew_compare_swap(sinew_window *window, int rank, size_t offset, sinew_type type,
                       const void *expected, const void *desired, void *previous,
                       sinew_request **request)
{
    if (request) *request = NULL;
    return change_word(window, rank, offset, type, ATOMIC_COMPARE_SWAP, desired, expected, previous,
                       request);
}
