/* The simulator's own physics, and then collectives on more ranks than a test machine can run.
 */
#include "sim/every_kind.h"
#include "sim/ranks.h"
#include "sim/trial.h"
#include "support/testing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const fabrics[] = {"infiniband", "efa", "slingshot"};

static struct job job_of(const char *machine, int size)
{
    return (struct job){*machine_named(machine), size, .seed = 1};
}

/* ---- The simulator --------------------------------------------------------------------------- */

static void run_on_hosts(const char *machine, int size, const int *host_of,
                         void (*body)(sinew_comm *world, void *user))
{
    struct job job = job_of(machine, size);
    job.host_of = host_of;
    job.body = body;
    job_run(&job);
}

static void send_one_word(sinew_comm *world, void *user)
{
    (void)user;
    uint64_t word = 0;
    double start = job_meet(world);
    if (sinew_rank(world) == 0) {
        EXPECT_OK(sinew_send(world, 1, 0, &word, sizeof word, NULL));
        return;
    }
    EXPECT_OK(sinew_recv(world, 0, 0, &word, sizeof word, NULL, NULL));
    double least = sim.machine->send + sim.machine->latency + sim.machine->receive;
    ck_assert_double_ge(job_time() - start, least);
    ck_assert_double_le(job_time() - start, 1.5 * least);
}

START_TEST(a_message_takes_the_latency_and_the_overheads)
{
    run_on_hosts(fabrics[_i], 2, (int[]){0, 1}, send_one_word);
}
END_TEST

/* Ranks 0 and 1 share a host, and the two others each send to one of them. */
static void send_to_one_host(sinew_comm *world, void *user)
{
    (void)user;
    size_t bytes = 4 * MIB;
    void *data = allocate(bytes);
    int rank = sinew_rank(world);
    double start = job_meet(world);
    EXPECT_OK(rank < 2 ? sinew_recv(world, rank + 2, 0, data, bytes, NULL, NULL)
                       : sinew_send(world, rank - 2, 0, data, bytes, NULL));
    double rate = 2.0 * (double)bytes / (job_meet(world) - start);
    ck_assert_double_le(rate, sim.machine->nic_rate);
    ck_assert_double_ge(rate, 0.85 * sim.machine->nic_rate);
    free(data);
}

START_TEST(the_ranks_of_a_host_share_its_adapter)
{
    run_on_hosts(fabrics[_i], 4, (int[]){0, 0, 1, 2}, send_to_one_host);
}
END_TEST

static void come_late_in_turn(sinew_comm *world, void *user)
{
    (void)user;
    EXPECT_OK(sinew_barrier(world, NULL));
    for (int late = 0; late < sinew_size(world); late++) {
        double arrival = job_meet(world) + MILLISECOND;
        if (sinew_rank(world) == late) rank_spend(arrival - job_time());
        EXPECT_OK(sinew_barrier(world, NULL));
        ck_assert_double_ge(job_time(), arrival + sim.machine->hop);
        ck_assert_double_le(job_time(), arrival + 20 * sim.machine->hop);
    }
}

START_TEST(shared_memory_shows_a_write_neither_early_nor_late)
{
    run_on_hosts("infiniband", 3, (int[]){0, 0, 0}, come_late_in_turn);
}
END_TEST

static void wait_for_each_other(sinew_comm *world, void *user)
{
    (void)user;
    sinew_recv(world, !sinew_rank(world), 0, NULL, 0, NULL, NULL);
}

enum { DEADLOCK_STATUS = 42 };

static void exit_on_deadlock(const char *file, int line, const char *text)
{
    (void)file, (void)line;
    _Exit(strstr(text, "deadlock") ? DEADLOCK_STATUS : EXIT_FAILURE);
}

START_TEST(a_deadlock_is_reported)
{
    testing_report = exit_on_deadlock;
    run_on_hosts("infiniband", 2, (int[]){0, 1}, wait_for_each_other);
}
END_TEST

static struct trial disorderly(int size, int per_host, enum load load, size_t bytes, int seed)
{
    struct trial trial = {job_of(fabrics[seed % COUNT_OF(fabrics)], size),
                          per_host,
                          .has_unequal_hosts = true,
                          .is_shuffled = true,
                          .load = load,
                          .bytes = bytes,
                          .warm_ups = 1,
                          .rounds = 2};
    trial.job.is_disorderly = true;
    trial.job.seed = seed;
    return trial;
}

START_TEST(the_seed_decides_the_time)
{
    struct trial trial = disorderly(29, 6, LOAD_SKEWED, 20000, 1);
    if (_i) trial.job.machine = *machine_named("namespaces");
    double time = trial_measure(&trial, "auto").time;
    /* A process's first job starts a little later, and so its times round otherwise. */
    ck_assert_double_eq_tol(trial_measure(&trial, "auto").time, time, 1e-3);
    trial.job.seed++;
    ck_assert_double_ne_tol(trial_measure(&trial, "auto").time, time, 1e-3);
}
END_TEST

/* ---- Correctness: a trial checks every byte ---------------------------------------------------
 */

static const char *const algorithms[] = {
    "auto",
    "auto:radix=2",
    "bruck",
    "parlogna",
    "parlogna:radix=3,batch=1",
    "parlinna:coalesced,radix=2,batch=3",
    "async",
    /* These send a message for each block. */
    "linear",
    "linear:window=1",
    "parlinna:staggered,radix=3,batch=5",
};
enum { AGGREGATING_ALGORITHMS = 7 };

START_TEST(blocks_of_all_sizes_survive_disorder)
{
    struct trial trial = disorderly(17 + _i, 7, LOAD_SKEWED, 40000, _i);
    trial_measure(&trial, algorithms[_i]);
    trial.job.settings = "scratch_limit=256K receive_budget=256K";
    trial.rounds = 1;
    trial.call = CALL_IN_PLACE;
    trial_measure(&trial, algorithms[_i]);
    trial.call = CALL_EXCHANGE;
    trial.reply = _i % 2 ? REPLY_SUM : REPLY_REPLACE;
    trial_measure(&trial, algorithms[_i]);
}
END_TEST

START_TEST(many_ranks_survive_disorder)
{
    struct trial trial = disorderly(129 + 2 * _i, 24, LOAD_UNIFORM, 12, _i);
    trial.call = _i % 2 ? CALL_EXCHANGE : CALL_ALLTOALLV;
    trial.rounds = 1;
    trial_measure(&trial, algorithms[_i]);
}
END_TEST

/* The couriers divide their work differently in each of these. */
static const struct {
    int size;
    int per_host;
} shapes[] = {{1, 1}, {9, 9}, {37, 1}, {83, 2}, {35, 24}, {67, 24}};

START_TEST(auto_suits_every_shape_of_job)
{
    struct trial trial = disorderly(shapes[_i].size, shapes[_i].per_host, LOAD_SKEWED, 3000, _i);
    trial.has_unequal_hosts = false; /* but for the last */
    trial_measure(&trial, "auto");
    trial.call = CALL_EXCHANGE;
    trial.rounds = 1;
    trial.job.settings = "arena_size=64K";
    trial_measure(&trial, "auto");
}
END_TEST

START_TEST(the_sparse_exchange_survives_disorder)
{
    struct trial trial = _i ? disorderly(131, 12, LOAD_SPARSE, 20000, _i)
                            : disorderly(31, 5, LOAD_SKEWED, 30000, _i);
    trial.call = CALL_EXCHANGE_SPARSE;
    trial.reply = _i ? REPLY_SUM : REPLY_REPLACE;
    trial_measure(&trial, "auto");
}
END_TEST

/* A letter for each rank, naming its host. */
static const struct {
    const char *hosts;
    const char *first_host_settings;
} placements[] = {
    {"aabb", NULL},           {"aaabbbbccc", NULL},
    {"abcabcdedefgfg", NULL}, {"aaabbbccc", "arena_size=0"},
    {"abbbbbbcc", NULL},      {"abcde", NULL},
};

START_TEST(the_other_collectives_survive_disorder)
{
    const char *hosts = placements[_i].hosts;
    int host_of[HOST_RANKS_MAX], seed = _i;
    struct job job = job_of("infiniband", (int)strlen(hosts));
    for (int rank = 0; rank < job.size; rank++) host_of[rank] = hosts[rank] - 'a';
    job.host_of = host_of;
    /* Even these sizes then make several segments, and travel in rings and chains. */
    job.settings = "network_latency=100 network_overhead=100";
    job.first_host_settings = placements[_i].first_host_settings;
    job.is_disorderly = true;
    job.body = check_every_kind;
    job.user = &seed;
    job_run(&job);
}
END_TEST

/* ---- Costs ----------------------------------------------------------------------------------- */

START_TEST(the_sparse_exchange_sends_to_neighbours_only)
{
    for (int size = 32; size <= 256; size *= 8) {
        struct trial trial = {job_of("infiniband", size),
                              .per_host = 4,
                              .call = CALL_EXCHANGE_SPARSE,
                              .load = LOAD_SPARSE,
                              .bytes = 64,
                              .warm_ups = 1,
                              .rounds = 2};
        /* For each of about three: a letter, a receipt and two greetings. Then the barrier. */
        ck_assert_double_le(trial_measure(&trial, "auto").messages, 4 * 3.5 + log2(size));
    }
}
END_TEST

START_TEST(small_summed_answers_take_no_more_messages_than_plain_ones)
{
    struct trial trial = {job_of("infiniband", 48),
                          .per_host = 12,
                          .call = CALL_EXCHANGE,
                          .reply = REPLY_REPLACE,
                          .bytes = 16,
                          .warm_ups = 1,
                          .rounds = 1};
    double plain = trial_measure(&trial, "auto").messages;
    trial.reply = REPLY_SUM;
    ck_assert_double_le(trial_measure(&trial, "auto").messages, plain);
}
END_TEST

START_TEST(scratch_memory_keeps_its_limit_under_skew)
{
    struct trial trial = {job_of("infiniband", 24), .per_host = 8, .load = LOAD_SKEWED,
                          .rounds = 1};
    trial.job.settings = "scratch_limit=256K receive_budget=64K";
    int64_t when_empty = trial_measure(&trial, algorithms[_i]).memory;
    for (trial.bytes = 1000; trial.bytes <= 100000; trial.bytes *= 10)
        ck_assert_int_le(trial_measure(&trial, algorithms[_i]).memory - when_empty,
                         (256 + 64) * KIB);
}
END_TEST

static TCase *add_case(Suite *suite, const char *name)
{
    TCase *tests = tcase_create(name);
    tcase_set_timeout(tests, 120);
    suite_add_tcase(suite, tests);
    return tests;
}

int main(void)
{
    Suite *suite = suite_create("simulated");
    TCase *tests = add_case(suite, "simulator");
    tcase_add_loop_test(tests, a_message_takes_the_latency_and_the_overheads, 0, COUNT_OF(fabrics));
    tcase_add_loop_test(tests, the_ranks_of_a_host_share_its_adapter, 0, COUNT_OF(fabrics));
    tcase_add_test(tests, shared_memory_shows_a_write_neither_early_nor_late);
    tcase_add_exit_test(tests, a_deadlock_is_reported, DEADLOCK_STATUS);
    tcase_add_loop_test(tests, the_seed_decides_the_time, 0, 2);

    tests = add_case(suite, "disorder");
    tcase_add_loop_test(tests, blocks_of_all_sizes_survive_disorder, 0, COUNT_OF(algorithms));
    tcase_add_loop_test(tests, many_ranks_survive_disorder, 0, AGGREGATING_ALGORITHMS);
    tcase_add_loop_test(tests, auto_suits_every_shape_of_job, 0, COUNT_OF(shapes));
    tcase_add_loop_test(tests, the_sparse_exchange_survives_disorder, 0, 2);
    tcase_add_loop_test(tests, the_other_collectives_survive_disorder, 0, COUNT_OF(placements));

    tests = add_case(suite, "costs");
    tcase_add_test(tests, the_sparse_exchange_sends_to_neighbours_only);
    tcase_add_test(tests, small_summed_answers_take_no_more_messages_than_plain_ones);
    tcase_add_loop_test(tests, scratch_memory_keeps_its_limit_under_skew, 0,
                        AGGREGATING_ALGORITHMS);
    return testing_run(srunner_create(suite));
}
