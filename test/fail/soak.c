/* Mixes every operation while ranks are killed and links are cut at random.
 *
 * A life of the job has epochs. Each begins with operations that must succeed; then one or two
 * ranks die at any moment, and the survivors must get errors that name them, and shrink.
 *
 *   SOAK_KILLS   how many ranks to kill; 12 by default
 *   SOAK_SEED    chooses operations, victims and moments
 *   SOAK_WIRE    in rxe-guest, an interface of its link, which then has outages too
 *   SOAK_OUTAGE  the milliseconds of an outage that is meant as a cut; 10000 by default
 */
#include "fail/lives.h"
#include "fail/workload.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

enum { RANKS_MAX = 8, CALM_STEPS = 6, NOBODY = -1, DESCRIPTORS_MAX = 256, BRIEF_OUTAGE_MS = 200 };
enum outcome { SURVIVED, CUT_OFF };

/* In ranks of the world. */
struct epoch {
    int victim;
    int second_victim; /* dies while the others shrink */
    bool cuts;         /* the victim only cuts one of its TCP connections */
    uint64_t seed;
};

struct plan {
    struct epoch epochs[RANKS_MAX];
    int count;
    unsigned victims;
};

static struct plan plan;
static int last_outcome;

static long setting(const char *name, long fallback)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : fallback;
}

static int draw_victim(uint64_t *seed)
{
    int victim = 0;
    do victim = (int)random_below(seed, ranks);
    while (plan.victims >> victim & 1);
    plan.victims |= 1U << victim;
    return victim;
}

/* A cut comes last, since no rank can foresee whom it costs. */
static void draw_plan(uint64_t *seed, int kills)
{
    plan = (struct plan){0};
    bool cuts = job_uses_network() && random_below(seed, 2);
    int left = (int)min_size(kills, ranks - (cuts ? 4 : 2));
    for (; left > 0; left--) {
        struct epoch *epoch = &plan.epochs[plan.count++];
        *epoch = (struct epoch){draw_victim(seed), NOBODY, .seed = random_below(seed, UINT64_MAX)};
        if (left > 1 && random_below(seed, 3) == 0)
            epoch->second_victim = draw_victim(seed), left--;
    }
    if (!cuts) return;
    int cutter = draw_victim(seed);
    plan.victims &= ~(1U << cutter);
    plan.epochs[plan.count++] =
        (struct epoch){cutter, NOBODY, true, random_below(seed, UINT64_MAX)};
}

/* ---- Faults ---------------------------------------------------------------------------------- */

static void die_within(uint64_t seed, int64_t nanoseconds)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    int64_t delay = 1 + (int64_t)random_below(&seed, testing_patience(nanoseconds));
    EXPECT_OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
    EXPECT_OK(timer_settime(
        timer, 0, &(struct itimerspec){.it_value = {delay / SECOND, delay % SECOND}}, NULL));
}

/* One of this process's own: a transport's, or a lifeline. */
static void cut_a_link(uint64_t *seed)
{
    int links[DESCRIPTORS_MAX], count = 0;
    for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS_MAX; fd++) {
        struct sockaddr_in6 peer = {0};
        if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0 &&
            (peer.sin6_family == AF_INET || peer.sin6_family == AF_INET6))
            links[count++] = fd;
    }
    EXPECT(count > 0);
    shutdown(links[random_below(seed, count)], SHUT_RDWR);
}

/* It drops all that it should send. The end comes even if this rank does not live to see it. */
static void silence_the_wire(long milliseconds)
{
    EXPECT_OK(shell("tc qdisc replace dev \"$SOAK_WIRE\" root netem loss 100%% && { (sleep %lde-3; "
                    "tc qdisc delete dev \"$SOAK_WIRE\" root) >/dev/null 2>&1 & }",
                    milliseconds));
}

/* ---- An epoch -------------------------------------------------------------------------------- */

static bool names(int victim)
{
    char text[32];
    snprintf(text, sizeof text, "rank %d was lost", victim);
    return strstr(sinew_last_error(), text);
}

static void check_error(const struct epoch *epoch, int result)
{
    EXPECT_THAT((result == SINEW_ERR_PEER || result == SINEW_ERR_ABORTED) &&
                    (epoch->cuts || names(epoch->victim) || names(epoch->second_victim)),
                "rank %d was to die, and the error is %d: %s", epoch->victim, result,
                sinew_last_error());
}

/* No fault may come before every rank is through. */
static void pass_calm(struct workload *work, const struct epoch *epoch)
{
    for (int step = 0; step < CALM_STEPS; step++) EXPECT_OK(workload_step(work));
    int victim = rank == epoch->victim ? work->rank : 0;
    EXPECT_OK(
        sinew_allreduce(work->comm, SINEW_IN_PLACE, &victim, 1, SINEW_INT32, SINEW_MAX, NULL));
    EXPECT_OK(sinew_send(work->comm, victim, 0, NULL, 0, NULL));
    for (int from = 0; work->rank == victim && from < work->size; from++)
        EXPECT_OK(sinew_recv(work->comm, from, 0, NULL, 0, NULL, NULL));
}

/* A spare lifeline may be cut with no harm done. */
static int work_until_error(struct workload *work, const struct epoch *epoch)
{
    uint64_t seed = epoch->seed;
    int result = SINEW_OK;
    for (int64_t next_cut = 0; result == SINEW_OK; result = workload_step(work)) {
        if (!epoch->cuts || rank != epoch->victim || clock_now() < next_cut) continue;
        long outage = !next_cut && getenv("SOAK_WIRE") ? setting("SOAK_OUTAGE", 10000) : 0;
        if (outage)
            silence_the_wire(outage);
        else
            cut_a_link(&seed);
        next_cut = clock_now() + outage * MILLISECOND + testing_patience(500 * MILLISECOND);
    }
    return result;
}

/* NULL if the others go on without this rank. */
static sinew_comm *recover(struct workload *work, const struct epoch *epoch, int result)
{
    sinew_comm *comm = work->comm, *rest = NULL;
    check_error(epoch, result);
    workload_seal(work);
    EXPECT_OK(sinew_comm_abort(comm, sinew_last_error()));
    if (rank == epoch->second_victim) die_within(epoch->seed, 2 * MILLISECOND);
    result = sinew_comm_shrink(comm, &rest);
    if (!epoch->cuts || result != SINEW_ERR_PEER) EXPECT_OK(result);
    workload_close(work, true);
    if (comm != world) EXPECT_OK(sinew_comm_free(comm));
    return rest;
}

/* The second end of a cut link may be lost later than the first. */
static sinew_comm *recover_from_cut(sinew_comm *comm, const struct epoch *epoch)
{
    for (struct workload work; comm;) {
        int result = workload_open(&work, comm, epoch->seed);
        for (int step = 0; result == SINEW_OK && step < CALM_STEPS; step++)
            result = workload_step(&work);
        if (result == SINEW_OK) result = sinew_barrier(comm, NULL);
        if (result == SINEW_OK) return workload_close(&work, false), comm;
        comm = recover(&work, epoch, result);
    }
    return NULL;
}

static sinew_comm *pass_epoch(sinew_comm *comm, const struct epoch *epoch)
{
    struct workload work;
    int survivors = sinew_size(comm) - 1 - (epoch->second_victim != NOBODY);
    EXPECT_OK(workload_open(&work, comm, epoch->seed));
    pass_calm(&work, epoch);
    if (rank == epoch->victim && !epoch->cuts) {
        if (getenv("SOAK_WIRE") && epoch->seed % 4 == 0) silence_the_wire(BRIEF_OUTAGE_MS);
        die_within(epoch->seed, 10 * MILLISECOND);
    }
    comm = recover(&work, epoch, work_until_error(&work, epoch));
    if (epoch->cuts) return recover_from_cut(comm, epoch);
    while (sinew_size(comm) > survivors) {
        int result = workload_open(&work, comm, epoch->seed);
        comm = recover(&work, epoch, result == SINEW_OK ? work_until_error(&work, epoch) : result);
    }
    EXPECT_EQUAL(sinew_size(comm), survivors);
    return comm;
}

static int life(void)
{
    int descriptors = open_descriptors();
    sinew_comm *comm = world = world_open(NULL);
    int cut_off = last_outcome == CUT_OFF;
    EXPECT_OK(sinew_allreduce(comm, SINEW_IN_PLACE, &cut_off, 1, SINEW_INT32, SINEW_SUM, NULL));
    EXPECT_THAT(cut_off <= 2 || getenv("SOAK_WIRE"), "one cut link cost %d ranks", cut_off);

    for (int i = 0; i < plan.count; i++) comm = pass_epoch(comm, &plan.epochs[i]);
    if (!plan.count || !plan.epochs[plan.count - 1].cuts) {
        struct workload work;
        EXPECT_OK(workload_open(&work, comm, plan.epochs[0].seed));
        for (int step = 0; step < CALM_STEPS; step++) EXPECT_OK(workload_step(&work));
        workload_close(&work, false);
    }
    enum outcome outcome = comm && sinew_size(comm) > 1 ? SURVIVED : CUT_OFF;
    EXPECT_OK(sinew_finalize(world));
    EXPECT_EQUAL(open_descriptors(), descriptors);
    return outcome;
}

ON_RANKS(survives_random_kills_and_cuts)
{
    uint64_t seed = setting("SOAK_SEED", 1);
    int kills = 0, cuts = 0;
    /* The last life only checks what the one before it lost. */
    do {
        int left = (int)setting("SOAK_KILLS", 12) - kills;
        plan = (struct plan){0};
        if (left > 0) draw_plan(&seed, left);
        last_outcome = live(life);
        EXPECT_EQUAL(last_outcome == KILLED, plan.victims >> rank & 1);
        kills += __builtin_popcount(plan.victims);
        cuts += plan.count && plan.epochs[plan.count - 1].cuts;
    } while (plan.count);
    if (rank == 0) printf("%s: %d kills and %d cuts\n", this_job->name, kills, cuts);
}
