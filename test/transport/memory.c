/* The optional operations on memory: direct transfers, put, get, atomics and shared segments. */
#include "transport/rig.h"

#include <stdlib.h>

enum { EDGE = 67, ALL_ACCESS = ACCESS_REMOTE_READ | ACCESS_REMOTE_WRITE | ACCESS_REMOTE_ATOMIC };

static const size_t sizes[] = {1, 8, 63, 1000, 4096, 65537, MIB + 3};

/* Zeroed memory with room on both sides, so that `data` is odd and overruns show. */
struct buffer {
    struct node *node;
    char *data;
    size_t bytes;
    struct region *region;
};

static struct region *register_region(struct node *node, void *base, size_t bytes, unsigned access)
{
    struct region *region = NULL;
    EXPECT_OK(node->transport->ops->register_region(node->transport, base, bytes, access, &region));
    EXPECT(region->base == base && region->bytes == bytes);
    return region;
}

/* Without remote access, it is registered only if the provider needs that. */
static struct buffer buffer_new(struct node *node, size_t bytes, unsigned access)
{
    bytes = min_size(bytes, node->transport->max_transfer);
    char *base = allocate(EDGE + bytes + EDGE);
    struct buffer buffer = {node, base + EDGE, bytes, NULL};
    if (access || node->transport->needs_local_region)
        buffer.region = register_region(node, base + 1, EDGE + bytes, access);
    return buffer;
}

static void buffer_free(struct buffer *buffer)
{
    struct transport *transport = buffer->node->transport;
    if (buffer->region) transport->ops->deregister_region(transport, buffer->region);
    for (int i = 0; i < EDGE; i++)
        EXPECT(!buffer->data[-1 - i] && !buffer->data[buffer->bytes + i]);
    free(buffer->data - EDGE);
}

typedef int transfer_call(struct link *link, const struct transfer *transfer);

/* A put or get goes to `remote`, and a direct transfer has `match`. */
static void start(transfer_call *call, struct operation *operation, struct buffer *local,
                  const struct buffer *remote, uint64_t match)
{
    struct transfer transfer = {.local = local->data,
                                .bytes = local->bytes,
                                .region = local->region,
                                .key = remote->region ? &remote->region->key : NULL,
                                .offset = EDGE - 1,
                                .match = match,
                                .completion = operation_begin(operation, local->node)};
    struct link *link = link_to(local->node, remote->node);
    DRIVE_UNTIL(operation_accepted(operation, call(link, &transfer)));
    explicit_bzero(&transfer, sizeof transfer);
}

static void flush(struct node *from, struct node *to)
{
    struct operation operation;
    struct completion *completion = operation_begin(&operation, from);
    struct link *link = link_to(from, to);
    DRIVE_UNTIL(operation_accepted(&operation, from->transport->ops->flush(link, completion)));
    operation_succeeds(&operation);
}

/* The sends go in the reverse order of the receives, with matches that differ in high bits only. */
START_TEST(pairs_direct_transfers)
{
    struct node *a = pair_open(), *b = _i ? a : a + 1;
    const struct transport_ops *ops = a->transport->ops;
    struct {
        struct buffer source, target;
        struct operation send, receive;
    } all[COUNT_OF(sizes)];
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        all[i].source = buffer_new(a, sizes[i], 0);
        all[i].target = buffer_new(b, sizes[i], 0);
        pattern_fill(all[i].source.data, all[i].source.bytes, i);
        start(ops->receive_direct, &all[i].receive, &all[i].target, &all[i].source, i << 45 | 7);
    }
    for (size_t i = COUNT_OF(all); i--;) {
        start(ops->send_direct, &all[i].send, &all[i].source, &all[i].target, i << 45 | 7);
        send_packet(a, b, 10, 0);
    }
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        operation_succeeds(&all[i].send);
        buffer_free(&all[i].source);
        operation_succeeds(&all[i].receive);
        EXPECT_PATTERN(all[i].target.data, all[i].target.bytes, i);
        buffer_free(&all[i].target);
    }
    settle();
}
END_TEST

START_TEST(cancels_one_direct_receive)
{
    struct node *a = pair_open(), *b = a + 1;
    const struct transport_ops *ops = a->transport->ops;
    struct buffer source = buffer_new(a, 5000, 0);
    struct buffer kept = buffer_new(b, 5000, 0), dropped = buffer_new(b, 5000, 0);
    struct operation send, receive, cancelled;
    b->expects_trouble = true;
    start(ops->receive_direct, &receive, &kept, &source, 1);
    start(ops->receive_direct, &cancelled, &dropped, &source, 2);
    ops->cancel_receive(link_to(b, a), &cancelled.completion);
    DRIVE_UNTIL(cancelled.finished);
    EXPECT(!receive.finished);

    pattern_fill(source.data, source.bytes, 1);
    start(ops->send_direct, &send, &source, &kept, 1);
    operation_succeeds(&send);
    operation_succeeds(&receive);
    EXPECT_PATTERN(kept.data, kept.bytes, 1);
    buffer_free(&source);
    buffer_free(&kept);
    buffer_free(&dropped);
}
END_TEST

START_TEST(fails_a_direct_receive_with_its_link)
{
    struct node *a = pair_open(), *b = a + 1;
    struct buffer target = buffer_new(b, 5000, 0);
    struct operation receive;
    a->expects_trouble = b->expects_trouble = true;
    start(b->transport->ops->receive_direct, &receive, &target, &(struct buffer){.node = a}, 1);
    unlink_from(b, a);
    DRIVE_UNTIL(receive.finished);
    EXPECT(receive.result < 0);
    buffer_free(&target);
}
END_TEST

/* Here and for get, the operation is the link's first, and in the second round goes to itself. */
START_TEST(puts_and_flushes)
{
    struct node *a = nodes_open(2), *b = _i ? a : a + 1;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct buffer source = buffer_new(a, sizes[i], 0);
        struct buffer target = buffer_new(b, sizes[i], ACCESS_REMOTE_WRITE);
        struct operation put;
        pattern_fill(source.data, source.bytes, i);
        start(a->transport->ops->put, &put, &source, &target, 0);
        if (i % 2) {
            operation_succeeds(&put);
            memset(source.data, 0, source.bytes);
        }
        flush(a, b);
        EXPECT_PATTERN(target.data, target.bytes, i);
        operation_succeeds(&put);
        buffer_free(&source);
        buffer_free(&target);
    }
    flush(a, b);
}
END_TEST

START_TEST(gets_every_size)
{
    struct node *a = nodes_open(2), *b = _i ? a : a + 1;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct buffer source = buffer_new(b, sizes[i], ACCESS_REMOTE_READ);
        struct buffer target = buffer_new(a, sizes[i], 0);
        struct operation get;
        pattern_fill(source.data, source.bytes, i);
        start(a->transport->ops->get, &get, &target, &source, 0);
        operation_succeeds(&get);
        EXPECT_PATTERN(target.data, target.bytes, i);
        buffer_free(&source);
        buffer_free(&target);
    }
}
END_TEST

START_TEST(flushes_more_puts_than_a_queue_holds)
{
    enum { COUNT = 3000, BYTES = 24 };
    struct node *a = pair_open(), *b = a + 1;
    struct buffer source = buffer_new(a, (size_t)COUNT * BYTES, 0);
    struct buffer target = buffer_new(b, source.bytes, ACCESS_REMOTE_WRITE);
    struct operation *puts = allocate(COUNT * sizeof *puts);
    pattern_fill(source.data, source.bytes, 1);
    for (size_t i = 0, at = 0; at < source.bytes; i++, at += BYTES) {
        struct transfer transfer = {.local = source.data + at,
                                    .bytes = min_size(BYTES, source.bytes - at),
                                    .region = source.region,
                                    .key = &target.region->key,
                                    .offset = EDGE - 1 + at,
                                    .completion = operation_begin(&puts[i], a)};
        DRIVE_UNTIL(operation_accepted(&puts[i], a->transport->ops->put(link_to(a, b), &transfer)));
    }
    flush(a, b);
    EXPECT_PATTERN(target.data, target.bytes, 1);
    settle();
    free(puts);
    buffer_free(&source);
    buffer_free(&target);
}
END_TEST

static int completions;

static void count_completion(struct completion *completion, int result)
{
    (void)completion;
    EXPECT_OK(result);
    completions++;
}

START_TEST(calls_a_shared_completion_once_for_each_get)
{
    enum { COUNT = 500, BYTES = 100 };
    struct node *a = pair_open(), *b = a + 1;
    struct buffer source = buffer_new(b, (size_t)COUNT * BYTES, ACCESS_REMOTE_READ);
    struct buffer target = buffer_new(a, source.bytes, 0);
    struct completion shared = {count_completion};
    int posted = 0, answer = 0;
    pattern_fill(source.data, source.bytes, 1);
    for (size_t at = 0; at < source.bytes; at += BYTES) {
        struct transfer transfer = {.local = target.data + at,
                                    .bytes = min_size(BYTES, source.bytes - at),
                                    .region = target.region,
                                    .key = &source.region->key,
                                    .offset = EDGE - 1 + at,
                                    .completion = &shared};
        DRIVE_UNTIL((answer = a->transport->ops->get(link_to(a, b), &transfer)) != TRANSPORT_RETRY);
        if (answer != TRANSPORT_POSTED) EXPECT_OK(answer);
        posted += answer == TRANSPORT_POSTED;
    }
    DRIVE_UNTIL(completions == posted);
    EXPECT_PATTERN(target.data, target.bytes, 1);
    buffer_free(&source);
    buffer_free(&target);
}
END_TEST

/* A value in the first bytes of a field, as `struct atomic` has them. */
static uint64_t encode(sinew_type type, int64_t value)
{
    union {
        uint64_t field;
        int32_t narrow;
        float float32;
        double float64;
    } word = {0};
    if (type == SINEW_FLOAT32)
        word.float32 = (float)value;
    else if (type == SINEW_FLOAT64)
        word.float64 = (double)value;
    else if (type == SINEW_INT32 || type == SINEW_UINT32)
        word.narrow = (int32_t)value;
    else
        word.field = value;
    return word.field;
}

static int64_t apply(enum atomic_op op, sinew_type type, int64_t old, int64_t operand, bool equal)
{
    bool is_unsigned = type == SINEW_UINT32 || type == SINEW_UINT64;
    bool lower = is_unsigned ? (uint64_t)operand < (uint64_t)old : operand < old;
    const int64_t results[] = {
        [ATOMIC_ADD] = old + operand,
        [ATOMIC_SWAP] = operand,
        [ATOMIC_COMPARE_SWAP] = equal ? operand : old,
        [ATOMIC_MIN] = lower ? operand : old,
        [ATOMIC_MAX] = lower ? old : operand,
        [ATOMIC_AND] = old & operand,
        [ATOMIC_OR] = old | operand,
        [ATOMIC_XOR] = old ^ operand,
    };
    return results[op];
}

static void start_atomic(struct node *from, struct node *to, struct operation *operation,
                         struct atomic atomic)
{
    atomic.completion = operation_begin(operation, from);
    struct link *link = link_to(from, to);
    DRIVE_UNTIL(operation_accepted(operation, from->transport->ops->atomic(link, &atomic)));
}

static void check_atomic(struct node *a, struct node *b, enum atomic_op op, sinew_type type)
{
    uint64_t words[3] = {0};
    struct region *region = register_region(b, words, sizeof words, ALL_ACCESS);
    for (int round = 0; round < 4; round++) {
        int64_t old = 1234, operand = round % 2 ? -77 : 5000;
        bool equal = round < 2, fetches = round != 1;
        uint64_t previous = 0;
        struct operation operation;
        words[1] = encode(type, old);
        start_atomic(a, b, &operation,
                     (struct atomic){.op = op,
                                     .type = type,
                                     .operand = encode(type, operand),
                                     .expected = encode(type, old + !equal),
                                     .previous = fetches ? &previous : NULL,
                                     .key = &region->key,
                                     .offset = sizeof words[0]});
        operation_succeeds(&operation);
        EXPECT_EQUAL(previous, fetches ? encode(type, old) : 0);
        flush(a, b);
        EXPECT_THAT(words[1] == encode(type, apply(op, type, old, operand, equal)),
                    "operation %d on type %u is wrong in round %d", op, type, round);
        EXPECT(!words[0] && !words[2]);
    }
    b->transport->ops->deregister_region(b->transport, region);
}

START_TEST(computes_each_atomic_that_it_has)
{
    static const sinew_type types[] = {SINEW_INT32,  SINEW_UINT32,  SINEW_INT64,
                                       SINEW_UINT64, SINEW_FLOAT32, SINEW_FLOAT64};
    struct node *a = nodes_open(2);
    for (enum atomic_op op = ATOMIC_ADD; op <= ATOMIC_XOR; op++)
        for (size_t i = 0; i < COUNT_OF(types); i++)
            if (a->transport->ops->has_atomic(a->transport, op, types[i]))
                check_atomic(a, a + 1, op, types[i]);
}
END_TEST

START_TEST(hands_out_each_ticket_once)
{
    enum { COUNT = 600 };
    static struct operation operations[COUNT];
    static uint64_t counter, tickets[COUNT];
    static bool seen[COUNT];
    struct node *owner = nodes_open(3);
    struct region *region = register_region(owner, &counter, sizeof counter, ALL_ACCESS);
    for (int i = 0; i < COUNT; i++)
        start_atomic(owner + 1 + i % 2, owner, &operations[i],
                     (struct atomic){.op = ATOMIC_ADD,
                                     .type = SINEW_UINT64,
                                     .operand = 1,
                                     .previous = &tickets[i],
                                     .key = &region->key});
    settle();
    for (int i = 0; i < COUNT; i++) {
        EXPECT(tickets[i] < COUNT && !seen[tickets[i]]);
        seen[tickets[i]] = true;
    }
    owner->transport->ops->deregister_region(owner->transport, region);
}
END_TEST

START_TEST(shares_memory_before_and_after_mapping)
{
    struct node *a = nodes_open(2), *b = a + 1;
    struct transport *owner = b->transport;
    size_t offsets[COUNT_OF(sizes)];
    char *mapped = NULL;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        EXPECT_OK(owner->ops->share(owner, sizes[i], &offsets[i]));
        EXPECT(offsets[i] + sizes[i] <= owner->segment_bytes);
        for (size_t at = 0; at < sizes[i]; at++) EXPECT(!owner->segment[offsets[i] + at]);
        DRIVE_UNTIL((mapped = owner->ops->map(link_to(a, b))) != NULL);
        pattern_fill(mapped + offsets[i], sizes[i], i);
        send_packet(a, b, 1000, 0);
        send_packet(b, a, 1000, 0);
    }
    settle();
    size_t unused = 0;
    EXPECT(owner->ops->share(owner, owner->segment_bytes, &unused) < 0);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        EXPECT_PATTERN(owner->segment + offsets[i], sizes[i], i);
}
END_TEST

START_TEST(wakes_on_request)
{
    struct node *a = pair_open(), *b = a + 1;
    for (int round = 0; round < 3; round++) {
        DRIVE_UNTIL(falls_asleep(b));
        a->transport->ops->wake(link_to(a, b));
        EXPECT(readable(b));
    }
}
END_TEST

void add_memory_tests(TCase *tests, struct transport *sample)
{
    const struct transport_ops *ops = sample->ops;
    if (ops->send_direct) {
        tcase_add_loop_test(tests, pairs_direct_transfers, 0, 2);
        tcase_add_test(tests, cancels_one_direct_receive);
        tcase_add_test(tests, fails_a_direct_receive_with_its_link);
    }
    if (ops->put) {
        tcase_add_loop_test(tests, puts_and_flushes, 0, 2);
        tcase_add_test(tests, flushes_more_puts_than_a_queue_holds);
    }
    if (ops->get) {
        tcase_add_loop_test(tests, gets_every_size, 0, 2);
        tcase_add_test(tests, calls_a_shared_completion_once_for_each_get);
    }
    if (ops->atomic) tcase_add_test(tests, computes_each_atomic_that_it_has);
    if (ops->atomic && ops->has_atomic(sample, ATOMIC_ADD, SINEW_UINT64))
        tcase_add_test(tests, hands_out_each_ticket_once);
    if (ops->share) tcase_add_test(tests, shares_memory_before_and_after_mapping);
    if (ops->wake && ops->arm) tcase_add_test(tests, wakes_on_request);
}
