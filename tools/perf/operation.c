#include "perf/operation.h"

#include <errno.h>
#include <pthread.h>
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
    if (form == STREAMED) return operation->kind != 0;
    if (form == THREADED) return operation->is_reentrant;
    return form != PERSISTENT || operation->plan;
}

bool operation_is_timed_in(const struct operation *operation, enum form form)
{
    return operation_has_form(operation, form) &&
           (operation->shape == COLLECTIVE || form != NONBLOCKING);
}

void series_round_sizes(struct series *series)
{
    const struct operation *operation = series->operation;
    size_t unit = operation->unit, kept = 0, *sizes = series->sizes;
    if (operation->has_one_size || (operation->takes_workload && options.matrix)) {
        sizes[0] = unit;
        series->size_count = 1;
        return;
    }
    for (size_t i = 0; i < series->size_count; i++) {
        size_t bytes = unit && sizes[i] ? max_size(sizes[i] / unit, 1) * unit : sizes[i];
        bytes = max_size(bytes, operation->least);
        if (!kept || bytes != sizes[kept - 1]) sizes[kept++] = bytes;
    }
    series->size_count = kept;
}

/* Elements stay aligned. */
static size_t offset_of(const struct trial *trial)
{
    return round_up(options.offset, max_size(trial->operation->unit, 1));
}

static unsigned char *allocate_buffer(const struct trial *trial, size_t bytes)
{
    void *data = NULL;
    size_t page = sysconf(_SC_PAGESIZE);
    bytes = round_up(offset_of(trial) + bytes + GUARD_BYTES, page);
    if (trial->memory == SINEW_MEMORY)
        check(sinew_alloc(world, bytes, &data));
    else
        data = aligned_alloc(page, bytes);
    return (unsigned char *)memset(must_allocate(data), UNTOUCHED, bytes) + offset_of(trial);
}

static void free_buffer(const struct trial *trial, unsigned char *data)
{
    if (trial->memory == SINEW_MEMORY)
        check(sinew_free(world, data - offset_of(trial)));
    else
        free(data - offset_of(trial));
}

void trial_allocate(struct trial *trial, size_t send_bytes, size_t recv_bytes)
{
    /* Asking first is kinder than having the kernel kill something. */
    double share = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    int neighbours = 0;
    for (int r = 0; r < ranks; r++) neighbours += host_of[r] == host_of[rank];
    int sets = trial->form == THREADED ? 2 * neighbours : neighbours;
    /* The check of the result takes a second `recv`. */
    if (largest_of_ranks(((double)send_bytes + 2 * (double)recv_bytes) * sets / share) > 0.8)
        job_refuse("%s at %zu bytes needs more memory than a host has; choose smaller sizes",
                   trial->operation->name, trial->bytes);
    trial->send = allocate_buffer(trial, trial->send_bytes = send_bytes);
    trial->recv = allocate_buffer(trial, trial->recv_bytes = recv_bytes);
}

void trial_allocate_alike(struct trial *trial)
{
    trial_allocate(trial, trial->bytes, trial->bytes);
}

static void open_twin(struct trial *trial)
{
    check(sinew_comm_dup(world, &trial->twin.comm));
    trial->twin.send = allocate_buffer(trial, trial->send_bytes);
    trial->twin.recv = allocate_buffer(trial, trial->recv_bytes);
}

static void close_twin(struct trial *trial)
{
    check(sinew_comm_free(trial->twin.comm));
    free_buffer(trial, trial->twin.send);
    free_buffer(trial, trial->twin.recv);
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
    if (trial->form == THREADED) open_twin(trial);
}

void trial_close(struct trial *trial)
{
    if (trial->form == STREAMED) streamed_close(trial);
    if (trial->form == THREADED) close_twin(trial);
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

struct repetition {
    struct trial trial;
    trial_step *step;
    long count;
};

static void *repeat_as_twin(void *subject)
{
    struct repetition *twin = subject;
    world = twin->trial.twin.comm;
    twin->trial.send = twin->trial.twin.send;
    twin->trial.recv = twin->trial.twin.recv;
    for (long i = 0; i < twin->count; i++) twin->step(&twin->trial);
    return NULL;
}

void trial_repeat(struct trial *trial, trial_step *step, long count)
{
    struct repetition twin = {*trial, step, count};
    pthread_t thread = {0};
    bool has_twin = trial->form == THREADED;
    if (has_twin && (errno = pthread_create(&thread, NULL, repeat_as_twin, &twin)) != 0)
        err(EXIT_FAILURE, "cannot start a thread");
    for (long i = 0; i < count; i++) step(trial);
    if (has_twin) pthread_join(thread, NULL);
}

struct iovec trial_input(const struct trial *trial)
{
    sinew_collective_kind kind = trial->operation->kind;
    bool only_root_has = kind == SINEW_BCAST || kind == SINEW_SCATTER;
    return (struct iovec){kind == SINEW_BCAST ? trial->recv : trial->send,
                          only_root_has && rank != trial->root ? 0 : trial->send_bytes};
}

size_t trial_output_bytes(const struct trial *trial)
{
    sinew_collective_kind kind = trial->operation->kind;
    bool is_root = rank == trial->root;
    if (kind == SINEW_GATHER || kind == SINEW_REDUCE) return is_root ? trial->recv_bytes : 0;
    if ((kind == SINEW_BCAST && is_root) || (kind == SINEW_EXSCAN && rank == 0)) return 0;
    return trial->recv_bytes;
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
