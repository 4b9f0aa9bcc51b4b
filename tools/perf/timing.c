#include "perf/timing.h"

#include "util/clock.h"

#include <math.h>

#define BYTES_IN_FLIGHT (64 * MIB)

enum { BATCHES = 5, MAX_STEPS = 3, LINE_BYTES = 64 };

/* ---- What is timed --------------------------------------------------------------------------- */

/* With --touch, these two make the data move between the cores' caches, as it does in a program. */

static void write_input(const struct trial *trial)
{
    if (!options.touch) return;
    struct iovec input = trial_input(trial);
    volatile unsigned char *data = input.iov_base;
    for (size_t at = 0; at < input.iov_len; at += LINE_BYTES) data[at] = UNTOUCHED;
}

static void read_output(const struct trial *trial)
{
    if (!options.touch) return;
    const volatile unsigned char *data = trial->recv;
    for (size_t at = 0, end = trial_output_bytes(trial); at < end; at += LINE_BYTES) (void)data[at];
}

static void run_once(struct trial *trial)
{
    if (trial->moves_root && ++trial->root == ranks) trial->root = 0;
    write_input(trial);
    trial_run(trial, NULL);
    read_output(trial);
}

/* Of a pair, the lower rank leads. A rank that is paired with itself sits out. */

static void receive_once(struct trial *trial)
{
    check(trial->operation->receive(trial, NULL));
    read_output(trial);
}

static void round_trip(struct trial *trial)
{
    if (rank == trial->to) return;
    if (rank > trial->to) receive_once(trial);
    write_input(trial);
    check(trial->operation->post(trial, NULL));
    if (rank < trial->to) receive_once(trial);
}

static void access_once(struct trial *trial)
{
    const struct operation *operation = trial->operation;
    if (rank >= trial->to) return;
    write_input(trial);
    check(operation->post(trial, NULL));
    if (operation->settle) check(operation->settle(trial));
    read_output(trial);
}

static size_t burst_length(const struct trial *trial)
{
    return max_size(1, min_size(MAX_IN_FLIGHT, BYTES_IN_FLIGHT / max_size(trial->bytes, 1)));
}

static void burst(struct trial *trial)
{
    const struct operation *operation = trial->operation;
    bool leads = rank < trial->to;
    int (*start)(struct trial *, sinew_request **) = leads ? operation->post : operation->receive;
    if (!start || rank == trial->to) return;
    if (leads) write_input(trial);
    sinew_request *requests[MAX_IN_FLIGHT];
    size_t count = burst_length(trial);
    for (size_t i = 0; i < count; i++) check(start(trial, &requests[i]));
    check(sinew_wait_all(requests, count, NULL, SINEW_FOREVER));
    if (operation->settle) check(operation->settle(trial));
    if (!leads || operation->shape == ONE_SIDED) read_output(trial);
    if (operation->shape == TWO_SIDED)
        check(leads ? sinew_recv(world, trial->to, TAG_CONTROL, NULL, 0, NULL, NULL)
                    : sinew_send(world, trial->to, TAG_CONTROL, NULL, 0, NULL));
}

static long steps_of_work;

/* A fixed amount, so that it takes longer if the library takes its core. */
static void work(void)
{
    uint64_t value = 1;
    for (long i = 0; i < steps_of_work; i++) {
        value *= value + 1;
        __asm__ volatile("" : "+r"(value));
    }
}

static void rest(void)
{
}

static void work_alone(struct trial *trial)
{
    (void)trial;
    work();
}

static void run_around_nothing(struct trial *trial)
{
    trial_run(trial, rest);
}

static void run_around_work(struct trial *trial)
{
    trial_run(trial, work);
}

static struct timespec nap_length;

static void nap(void)
{
    nanosleep(&nap_length, NULL);
}

static void nap_alone(struct trial *trial)
{
    (void)trial;
    nap();
}

static void run_around_nap(struct trial *trial)
{
    trial_run(trial, nap);
}

/* ---- Timing ---------------------------------------------------------------------------------- */

/* The slowest rank's seconds for each. */
static double time_batch(struct trial *trial, trial_step *timed, long count)
{
    check(sinew_barrier(world, NULL));
    int64_t start = clock_now();
    trial_repeat(trial, timed, count);
    return largest_of_ranks((double)(clock_now() - start + 1) / SECOND / (double)count);
}

static long count_for_a_batch(struct trial *trial, trial_step *timed)
{
    double wanted = (double)options.batch_ms / 1000;
    time_batch(trial, timed, 1); /* the first may connect, register and allocate */
    for (long count = 1;; count *= 4) {
        double each = time_batch(trial, timed, count);
        if (each * (double)count > wanted / 4) return (long)(wanted / each) + 1;
    }
}

/* The steps take turns, so that a disturbance spreads over all of them. */
static void time_steps(struct trial *trial, trial_step *const *steps, int count, double *seconds)
{
    long counts[MAX_STEPS];
    double batches[MAX_STEPS][BATCHES];
    for (int i = 0; i < count; i++) counts[i] = count_for_a_batch(trial, steps[i]);
    for (int batch = 0; batch < BATCHES; batch++)
        for (int i = 0; i < count; i++) batches[i][batch] = time_batch(trial, steps[i], counts[i]);
    for (int i = 0; i < count; i++) seconds[i] = median(batches[i], BATCHES);
}

static double time_step(struct trial *trial, trial_step *timed)
{
    double seconds = 0;
    time_steps(trial, &timed, 1, &seconds);
    return seconds;
}

double time_latency(struct trial *trial)
{
    if (trial->operation->shape == TWO_SIDED) return time_step(trial, round_trip) / 2;
    return time_step(trial, trial->operation->shape == ONE_SIDED ? access_once : run_once);
}

double time_interval(struct trial *trial)
{
    return time_step(trial, burst) / (double)burst_length(trial);
}

static double share_hidden(struct trial *trial, trial_step *cover, trial_step *both)
{
    double seconds[MAX_STEPS];
    time_steps(trial, (trial_step *const[]){run_around_nothing, cover, both}, MAX_STEPS, seconds);
    return fmax(0, fmin((seconds[0] + seconds[1] - seconds[2]) / seconds[0], 1));
}

double time_overlap(struct trial *trial)
{
    steps_of_work = 10000;
    double per_step = time_step(trial, work_alone) / (double)steps_of_work;
    steps_of_work = lround(time_step(trial, run_around_nothing) / per_step);
    return share_hidden(trial, work_alone, run_around_work);
}

double time_sleep_overlap(struct trial *trial)
{
    int64_t length = llround(time_step(trial, run_around_nothing) * SECOND);
    nap_length = (struct timespec){length / SECOND, length % SECOND};
    return share_hidden(trial, nap_alone, run_around_nap);
}
