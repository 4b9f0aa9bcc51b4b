/* What it costs to live with Sinew in a process. Each figure is one argument:
 *
 *   embedding rate                   messages per second of one thread, and of two with contexts
 *                                    of their own; each drives both ends of a connection
 *   embedding clients                connecting, and what 100 idle clients cost a service
 *   sinew-run -n 2 embedding idle    the processor time of a wait of 2 s
 *   sinew-run -n 2 embedding queue   a round trip through a wait, a queue and its descriptor
 *   sinew-run -n 2 embedding shared  the worst of 20 runs of two threads on one communicator
 *   sinew-run -n 8 --keep-going embedding death
 *                                    the time until every survivor has an error for a killed rank
 */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sinew.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

static void must(int result)
{
    if (result >= SINEW_OK) return;
    fprintf(stderr, "embedding: %s\n", sinew_last_error());
    exit(EXIT_FAILURE);
}

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static double now(void)
{
    return seconds_on(CLOCK_MONOTONIC);
}

static double time_threads(int count, void *(*body)(void *), void *arguments[])
{
    pthread_t threads[2];
    double start = now();
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, body, arguments[i]) != 0) abort();
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    return now() - start;
}

/* ---- One process ----------------------------------------------------------------------------- */

static sinew_config *config;
static sinew_listener *listener;

static void start_listening(void)
{
    unsigned long long random[2];
    char secret[40];
    if (getentropy(random, sizeof random) != 0) abort();
    snprintf(secret, sizeof secret, "%016llx%016llx", random[0], random[1]);
    must(sinew_config_create(&config));
    must(sinew_config_set(config, "secret", secret));
    must(sinew_listen(config, "127.0.0.1:0", &listener));
}

static void connect_ends(sinew_comm *ends[2])
{
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%d", sinew_listener_port(listener));
    must(sinew_connect(config, address, 10000, &ends[1]));
    must(sinew_accept(listener, &ends[0], NULL));
}

static void disconnect_ends(sinew_comm *ends[2])
{
    for (int i = 0; i < 2; i++) sinew_disconnect(ends[i], 0);
}

enum { WINDOW = 64, WINDOWS = 50000 };

static void *pass_windows(void *argument)
{
    sinew_comm **ends = argument;
    for (uint64_t window = 0, got = 0; window < WINDOWS; window++) {
        sinew_comm *from = ends[window % 2], *to = ends[1 - window % 2];
        for (int i = 0; i < WINDOW; i++)
            must(sinew_send(from, sinew_rank(to), 0, &window, sizeof window, NULL));
        for (int i = 0; i < WINDOW; i++)
            must(sinew_recv(to, sinew_rank(from), 0, &got, sizeof got, NULL, NULL));
        if (got != window) abort();
    }
    return NULL;
}

static void measure_rate(void)
{
    sinew_comm *ends[2][2];
    double best[2] = {0};
    for (int i = 0; i < 2; i++) connect_ends(ends[i]);
    for (int round = 0; round < 10; round++) {
        int threads = 1 + round % 2;
        double rate = 1e-6 * threads * WINDOW * WINDOWS /
                      time_threads(threads, pass_windows, (void *[]){ends[0], ends[1]});
        if (rate > best[threads - 1]) best[threads - 1] = rate;
    }
    printf("one thread %.1f M/s, two %.1f M/s: %.2fx\n", best[0], best[1], best[1] / best[0]);
    for (int i = 0; i < 2; i++) disconnect_ends(ends[i]);
}

static long resident_kib(void)
{
    char line[128] = "0 0";
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file)) abort();
    fclose(file);
    return strtol(strchr(line, ' '), NULL, 10) * getpagesize() / 1024;
}

static void measure_clients(void)
{
    enum { CLIENTS = 100 };
    sinew_comm *ends[CLIENTS + 1][2];
    sinew_queue *queue = NULL;
    must(sinew_queue_create(&queue));
    connect_ends(ends[CLIENTS]);
    long resident = resident_kib();
    double start = now();
    for (int i = 0; i < CLIENTS; i++) connect_ends(ends[i]);
    printf("connecting takes %.2f ms, and each end %ld KiB\n", (now() - start) * 1e3 / CLIENTS,
           (resident_kib() - resident) / CLIENTS / 2);
    for (int i = 0; i < CLIENTS; i++) must(sinew_queue_attach(queue, ends[i][0]));
    start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    sinew_queue_wait(queue, &(sinew_event){0}, 1, &(size_t){0}, 2000);
    printf("waiting 2 s for %d clients takes %.2f%% of a core\n", CLIENTS,
           (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - start) * 50);
    for (int i = 0; i <= CLIENTS; i++) disconnect_ends(ends[i]);
    must(sinew_queue_free(queue));
}

/* ---- Two ranks ------------------------------------------------------------------------------- */

static sinew_comm *world;
static int rank;

enum way { BY_WAIT, BY_QUEUE, BY_POLL, WAYS };
static const char *const way_names[] = {"sinew_wait", "a queue", "its descriptor"};

static void receive(enum way way, sinew_queue *queue)
{
    sinew_request *request = NULL;
    must(sinew_recv(world, 1 - rank, 0, NULL, 0, NULL, &request));
    if (way == BY_WAIT) must(sinew_wait(&request, SINEW_FOREVER));
    if (way == BY_WAIT) return;
    must(sinew_queue_add(queue, &request, 0));
    sinew_event event = {0};
    for (size_t count = 0; !count;) {
        if (way == BY_POLL) poll(&(struct pollfd){sinew_queue_descriptor(queue), POLLIN, 0}, 1, -1);
        sinew_queue_wait(queue, &event, 1, &count, way == BY_POLL ? 0 : SINEW_FOREVER);
    }
    must(event.result);
}

static void measure_idle(enum way way, sinew_queue *queue)
{
    double start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    if (rank == 1) {
        sleep(2);
        must(sinew_send(world, 0, 0, NULL, 0, NULL));
        return;
    }
    receive(way, queue);
    printf("through %s: %.2f%% of a core\n", way_names[way],
           (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - start) * 50);
}

static void measure_trips(enum way way, sinew_queue *queue)
{
    enum { TRIPS = 20000 };
    double start = now();
    for (int trip = 0; trip < TRIPS; trip++) {
        if (rank == 1) must(sinew_send(world, 0, 0, NULL, 0, NULL));
        receive(rank == 0 ? way : BY_WAIT, queue);
        if (rank == 0) must(sinew_send(world, 1, 0, NULL, 0, NULL));
    }
    if (rank == 0)
        printf("through %s: %.2f us a round trip\n", way_names[way], (now() - start) * 1e6 / TRIPS);
}

static void measure_each_way(void (*measure)(enum way way, sinew_queue *queue))
{
    for (enum way way = 0; way < WAYS; way++) {
        sinew_queue *queue = NULL;
        must(sinew_queue_create(&queue));
        must(sinew_barrier(world, NULL));
        measure(way, queue);
        must(sinew_queue_free(queue));
    }
}

enum { SHARED_TRIPS = 2000 };

static void *bounce(void *tag)
{
    for (int turn = rank; turn < rank + 2 * SHARED_TRIPS; turn++)
        must(turn % 2 ? sinew_recv(world, 1 - rank, (uintptr_t)tag, NULL, 0, NULL, NULL)
                      : sinew_send(world, 1 - rank, (uintptr_t)tag, NULL, 0, NULL));
    return NULL;
}

static void measure_shared(void)
{
    double best = 1e9, worst = 0;
    for (int run = 0; run < 20; run++) {
        must(sinew_barrier(world, NULL));
        double trip = time_threads(2, bounce, (void *[]){(void *)1, (void *)2}) / SHARED_TRIPS;
        if (trip < best) best = trip;
        if (trip > worst) worst = trip;
    }
    if (rank == 0) printf("a round trip: best %.2f us, worst %.2f us\n", best * 1e6, worst * 1e6);
}

/* ---- Ranks that die -------------------------------------------------------------------------- */

/* The last rank dies once the others are asleep. Hosts' clocks must agree. Gives the survivors. */
static sinew_comm *measure_death(sinew_comm *comm, bool in_barrier)
{
    int victim = sinew_size(comm) - 1;
    struct timespec moment = {time(NULL) + 2, 0};
    must(sinew_bcast(comm, &moment, sizeof moment, victim, NULL));
    if (sinew_rank(comm) == victim) {
        clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &moment, NULL);
        raise(SIGKILL);
    }
    int result =
        in_barrier ? sinew_barrier(comm, NULL) : sinew_recv(comm, victim, 0, NULL, 0, NULL, NULL);
    double delay = seconds_on(CLOCK_REALTIME) - (double)moment.tv_sec;
    if (result != SINEW_ERR_PEER) abort();
    must(sinew_comm_shrink(comm, &comm));
    must(sinew_allreduce(comm, SINEW_IN_PLACE, &delay, 1, SINEW_FLOAT64, SINEW_MAX, NULL));
    if (rank == 0)
        printf("in a %s, the last of %d survivors knows after %.1f ms\n",
               in_barrier ? "barrier" : "receive", victim, delay * 1e3);
    fflush(stdout);
    return comm;
}

static int refuse(void)
{
    fputs("Usage: embedding rate|clients\n"
          "       sinew-run -n 2 embedding idle|queue|shared\n"
          "       sinew-run -n 8 --keep-going embedding death\n",
          stderr);
    return 2;
}

int main(int argc, char **argv)
{
    if (argc != 2) return refuse();
    bool is_rate = strcmp(argv[1], "rate") == 0, is_idle = strcmp(argv[1], "idle") == 0;
    if (is_rate || strcmp(argv[1], "clients") == 0) {
        start_listening();
        is_rate ? measure_rate() : measure_clients();
        sinew_listener_free(listener);
        sinew_config_free(config);
        return EXIT_SUCCESS;
    }
    must(sinew_init(NULL, &world));
    rank = sinew_rank(world);
    bool is_death = strcmp(argv[1], "death") == 0;
    if (is_death ? sinew_size(world) < 3 : sinew_size(world) != 2) return refuse();
    if (is_death)
        measure_death(measure_death(world, false), true);
    else if (is_idle || strcmp(argv[1], "queue") == 0)
        measure_each_way(is_idle ? measure_idle : measure_trips);
    else if (strcmp(argv[1], "shared") == 0)
        measure_shared();
    else
        return refuse();
    must(sinew_finalize(world));
    return EXIT_SUCCESS;
}
