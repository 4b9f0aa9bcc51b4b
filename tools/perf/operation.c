#include "perf/operation.h"

#include <unistd.h>

const struct operation *operation_at(size_t index)
{
    static const struct operation *const tables[] = {messages, one_sided_operations, all_to_alls,
                                                     collectives, streams};
    for (size_t table = 0; table < COUNT_OF(tables); table++)
        for (const struct operation *row = tables[table]; row->name; row++)
            if (index-- == 0) return row;
    return NULL;
}

bool operation_has_form(const struct operation *operation, enum form form)
{
    return form == STREAMED ? operation->kind != 0 : form != PERSISTENT || operation->plan;
}

size_t operation_sizes(const struct operation *operation, const size_t *sweep, size_t count,
                       size_t *sizes)
{
    size_t unit = operation->unit;
    if (operation->has_one_size || (operation->takes_workload && options.matrix)) {
        sizes[0] = unit;
        return 1;
    }
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        size_t bytes = unit && sweep[i] ? max_size(sweep[i] / unit, 1) * unit : sweep[i];
        bytes = max_size(bytes, operation->least);
        if (!kept || bytes != sizes[kept - 1]) sizes[kept++] = bytes;
    }
    return kept;
}

static unsigned char *allocate_buffer(const struct trial *trial, size_t bytes)
{
    void *data = NULL;
    size_t page = sysconf(_SC_PAGESIZE);
    bytes = round_up(bytes + GUARD_BYTES, page);
    if (trial->memory == SINEW_MEMORY)
        check(sinew_alloc(world, bytes, &data));
    else
        data = aligned_alloc(page, bytes);
    return memset(must_allocate(data), UNTOUCHED, bytes);
}

static void free_buffer(const struct trial *trial, void *data)
{
    if (trial->memory == SINEW_MEMORY)
        check(sinew_free(world, data));
    else
        free(data);
}

void trial_allocate(struct trial *trial, size_t send_bytes, size_t recv_bytes)
{
    /* Asking first is kinder than having the kernel kill something. */
    double share = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    int neighbours = 0;
    for (int r = 0; r < ranks; r++) neighbours += host_of[r] == host_of[rank];
    if (largest_of_ranks(((double)send_bytes + (double)recv_bytes) * neighbours / share) > 0.8)
        job_refuse("%s at %zu bytes needs more memory than a host has; choose smaller sizes",
                   trial->operation->name, trial->bytes);
    trial->send = allocate_buffer(trial, trial->send_bytes = send_bytes);
    trial->recv = allocate_buffer(trial, trial->recv_bytes = recv_bytes);
}

void trial_allocate_alike(struct trial *trial)
{
    trial_allocate(trial, trial->bytes, trial->bytes);
}

void trial_open(struct trial *trial)
{
    const struct operation *operation = trial->operation;
    job_describe("%s of %zu bytes, %s, memory from %s", operation->name, trial->bytes,
                 form_names[trial->form], memory_names[trial->memory]);
    trial->moved = trial->bytes;
    trial->plan = NULL;
    operation->open(trial);
    if (trial->form == PERSISTENT || !operation->post) check(operation->plan(trial));
    if (trial->form == STREAMED) streamed_open(trial);
}

void trial_close(struct trial *trial)
{
    if (trial->form == STREAMED) streamed_close(trial);
    if (trial->plan) check(sinew_plan_free(trial->plan));
    if (trial->operation->close) trial->operation->close(trial);
    free_buffer(trial, trial->send);
    free_buffer(trial, trial->recv);
}

void trial_run(struct trial *trial, void (*meanwhile)(void))
{
    if (trial->form == STREAMED) {
        streamed_run(trial, meanwhile);
        return;
    }
    const struct operation *operation = trial->operation;
    sinew_request *requests[2] = {NULL, NULL};
    sinew_request **request = trial->form == NONBLOCKING || meanwhile ? &requests[1] : NULL;
    if (operation->receive) check(operation->receive(trial, &requests[0]));
    check(trial->plan ? sinew_plan_run(trial->plan, request) : operation->post(trial, request));
    if (meanwhile) meanwhile();
    if (requests[0] || requests[1]) check(sinew_wait_all(requests, 2, NULL, SINEW_FOREVER));
    if (operation->settle) check(operation->settle(trial));
}

void write_pattern(const struct trial *trial, int source, int block, void *data, size_t bytes)
{
    uint64_t word = scramble(scramble(scramble(trial->round) + source) + block);
    for (size_t at = 0; at < bytes; at += sizeof word) {
        word = (word ^ word >> 29) * 0x9e3779b97f4a7c15 + 1;
        if (likely(bytes - at >= sizeof word))
            memcpy((char *)data + at, &word, sizeof word);
        else
            memcpy((char *)data + at, &word, bytes - at);
    }
}

void expect_senders_pattern(const struct trial *trial, unsigned char *expected)
{
    write_pattern(trial, trial->from, 0, expected, trial->bytes);
}

void expect_roots_pattern(const struct trial *trial, unsigned char *expected)
{
    write_pattern(trial, trial->root, 0, expected, trial->bytes);
}
