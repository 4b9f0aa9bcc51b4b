#include "counters/tree.h"

#include "counters/meeting.h"
#include "counters/options.h"
#include "counters/print.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/eventfd.h>

enum { FAN_OUT = 8, TAG_SUMMARY = 1, TAG_TAKEN };

static struct place place;
static sem_t contributed;
static int finished;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *held; /* NULL once printed, or taken over by the parent */
static int expected_hosts;

static void add(json_t *more)
{
    pthread_mutex_lock(&lock);
    if (held) summary_merge(held, more);
    pthread_mutex_unlock(&lock);
}

/* Standard output gets one summary only, that of the first host. */
static void print_held(void)
{
    pthread_mutex_lock(&lock);
    int hosts = (int)number_at(held, "hosts");
    if (held && hosts != expected_hosts)
        warnx("this summary covers only %d of the job's hosts", hosts);
    if (held) print_summary(held, place.index == 0);
    json_decref(held);
    held = NULL;
    pthread_mutex_unlock(&lock);
}

static void receive_from_children(sinew_comm *hosts)
{
    sinew_request *requests[FAN_OUT] = {NULL};
    sinew_status statuses[FAN_OUT];
    void *texts[FAN_OUT] = {NULL};
    int first = FAN_OUT * sinew_rank(hosts) + 1;
    for (int i = 0; i < FAN_OUT && first + i < sinew_size(hosts); i++)
        sinew_recv_alloc(hosts, first + i, TAG_SUMMARY, &texts[i], &statuses[i], &requests[i]);
    for (size_t index = 0; index < FAN_OUT;) {
        for (int i = 0; i < FAN_OUT; i++) {
            if (requests[i] || !texts[i]) continue;
            note("host %d has %zu bytes from host %d", sinew_rank(hosts), statuses[i].bytes,
                 first + i);
            add(json_loadb(texts[i], statuses[i].bytes, 0, NULL));
            free(texts[i]);
            texts[i] = NULL;
            sinew_send(hosts, first + i, TAG_TAKEN, NULL, 0, NULL);
        }
        if (sinew_wait_any(requests, FAN_OUT, &index, SINEW_FOREVER) != SINEW_OK)
            warnx("a host is missing: %s", sinew_last_error());
    }
}

static void send_to_parent(sinew_comm *hosts)
{
    int parent = (sinew_rank(hosts) - 1) / FAN_OUT;
    pthread_mutex_lock(&lock);
    char *text = json_dumps(held, JSON_COMPACT);
    pthread_mutex_unlock(&lock);
    if (text && sinew_send(hosts, parent, TAG_SUMMARY, text, strlen(text), NULL) == SINEW_OK &&
        sinew_recv(hosts, parent, TAG_TAKEN, NULL, 0, NULL, NULL) == SINEW_OK) {
        pthread_mutex_lock(&lock);
        json_decref(held);
        held = NULL;
        pthread_mutex_unlock(&lock);
    }
    free(text);
}

static void *aggregate(void *unused)
{
    sinew_comm *hosts = meeting_join(&place);
    if (hosts) {
        pthread_mutex_lock(&lock);
        expected_hosts = sinew_size(hosts);
        pthread_mutex_unlock(&lock);
        receive_from_children(hosts);
        sem_wait(&contributed);
        if (sinew_rank(hosts) > 0) send_to_parent(hosts);
        print_held();
        /* This keeps a task from ending before the summary is out. If its command had failed, the
         * launcher would then kill the rest. */
        sinew_finalize(hosts);
    }
    eventfd_write(finished, 1);
    return unused;
}

int tree_start(const struct place *own)
{
    place = *own;
    held = summary_of_nothing();
    sem_init(&contributed, 0, 0);
    if (place.weight >= place.total) {
        expected_hosts = 1;
        return -1;
    }
    meeting_prepare(&place);
    finished = eventfd(0, EFD_CLOEXEC);
    pthread_t thread;
    if (finished < 0 || pthread_create(&thread, NULL, aggregate, NULL) != 0) return -1;
    pthread_detach(thread);
    return finished;
}

void tree_contribute(json_t *summary)
{
    add(summary);
    sem_post(&contributed);
}

void tree_finish(void)
{
    meeting_clear_away();
    print_held();
}
