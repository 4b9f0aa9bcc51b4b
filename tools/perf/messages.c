/* Tagged and active messages. */
#include "perf/operation.h"

static int post_send(struct trial *trial, sinew_request **request)
{
    return sinew_send(world, trial->to, TAG_DATA, trial->send, trial->bytes, request);
}

static int post_recv(struct trial *trial, sinew_request **request)
{
    return sinew_recv(world, trial->from, TAG_DATA, trial->recv, trial->bytes, NULL, request);
}

/* ---- In pieces, which the two ends cut differently ------------------------------------------- */

static int post_sendv(struct trial *trial, sinew_request **request)
{
    size_t cut = trial->bytes / 3;
    struct iovec pieces[] = {{trial->send, cut}, {trial->send + cut, trial->bytes - cut}};
    return sinew_sendv(world, trial->to, TAG_DATA, pieces, COUNT_OF(pieces), request);
}

static int post_recvv(struct trial *trial, sinew_request **request)
{
    size_t cut = trial->bytes / 2;
    struct iovec pieces[] = {{trial->recv, cut}, {trial->recv + cut, trial->bytes - cut}};
    return sinew_recvv(world, trial->from, TAG_DATA, pieces, COUNT_OF(pieces), NULL, request);
}

/* ---- Into new memory ------------------------------------------------------------------------- */

static void *allocations[MAX_IN_FLIGHT];
static size_t allocation_count;
static sinew_status allocated;
static bool are_allocations_settled;

static void free_allocations(struct trial *trial)
{
    (void)trial;
    while (allocation_count) free(allocations[--allocation_count]);
}

static int post_recv_alloc(struct trial *trial, sinew_request **request)
{
    if (are_allocations_settled) free_allocations(trial);
    are_allocations_settled = !request;
    return sinew_recv_alloc(world, trial->from, TAG_DATA, &allocations[allocation_count++],
                            &allocated, request);
}

static int settle_allocations(struct trial *trial)
{
    (void)trial;
    are_allocations_settled = true;
    return SINEW_OK;
}

static bool collect_allocation(struct trial *trial)
{
    if (allocated.bytes != trial->bytes || allocated.source != trial->from) return false;
    if (trial->bytes) memcpy(trial->recv, allocations[0], trial->bytes);
    return true;
}

/* ---- Active ---------------------------------------------------------------------------------- */

static uint64_t awaited, handled;

static void on_message(const sinew_active_message *message, void *subject)
{
    struct trial *trial = subject;
    if (message->payload_bytes == trial->bytes && trial->bytes)
        memcpy(trial->recv, message->payload, trial->bytes);
    handled++;
}

static void open_active(struct trial *trial)
{
    trial_allocate_alike(trial);
    check(sinew_handler_set(world, 0, on_message, trial));
}

static int post_active(struct trial *trial, sinew_request **request)
{
    return sinew_send_active(world, trial->to, 0, NULL, 0, trial->send, trial->bytes, request);
}

static int settle_active(struct trial *trial)
{
    (void)trial;
    while (handled < awaited) check(sinew_progress(world, SINEW_FOREVER));
    return SINEW_OK;
}

static int receive_active(struct trial *trial, sinew_request **request)
{
    awaited++;
    if (!request) return settle_active(trial);
    *request = NULL;
    return SINEW_OK;
}

const struct operation messages[] = {
    {"send", TWO_SIDED, .open = trial_allocate_alike, .post = post_send, .receive = post_recv,
     .is_reentrant = true, .expect = expect_senders_pattern},
    {"sendv", TWO_SIDED, .open = trial_allocate_alike, .post = post_sendv, .receive = post_recvv,
     .is_reentrant = true, .expect = expect_senders_pattern},
    {"recv_alloc", TWO_SIDED, .open = trial_allocate_alike, .close = free_allocations,
     .post = post_send, .receive = post_recv_alloc, .settle = settle_allocations,
     .collect = collect_allocation, .expect = expect_senders_pattern},
    {"active", TWO_SIDED, .open = open_active, .post = post_active, .receive = receive_active,
     .settle = settle_active, .expect = expect_senders_pattern},
    {0},
};
