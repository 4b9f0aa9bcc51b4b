/* A service on epoll, which adds up the numbers that its clients send. It needs no launcher.
 * Try: export SINEW_SECRET=$(head -c 24 /dev/urandom | base64)
 *      examples/service serve localhost:7000 &    (a further argument: exit after so many clients)
 *      examples/service call localhost:7000 1000 */
#include <sinew.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { SERVICE = 0, CLIENT = 1, TAG = 0, NUMBERS_MAX = 4096, TIMEOUT_MS = 10000 };

static void must(int result)
{
    if (result >= SINEW_OK) return;
    fprintf(stderr, "service: %s\n", sinew_last_error());
    exit(EXIT_FAILURE);
}

static void must_hold(bool condition, const char *what)
{
    if (condition) return;
    fprintf(stderr, "service: %s failed\n", what);
    exit(EXIT_FAILURE);
}

/* ---- The service ----------------------------------------------------------------------------- */

/* Each has one operation in the queue, whose value is the session's address. */
struct session {
    enum { ACCEPTING, RECEIVING, ANSWERING } step;
    sinew_comm *comm;
    sinew_status status;
    uint64_t sum;
    uint64_t numbers[NUMBERS_MAX];
};

struct service {
    sinew_listener *listener;
    sinew_queue *queue;
    long to_accept; /* negative: without end */
    long sessions;
};

static void accept_next(struct service *service)
{
    if (service->to_accept == 0) return;
    service->to_accept--;
    service->sessions++;
    struct session *session = calloc(1, sizeof *session);
    sinew_request *request = NULL;
    must_hold(session, "calloc");
    must(sinew_accept(service->listener, &session->comm, &request));
    must(sinew_queue_add(service->queue, &request, (uintptr_t)session));
}

/* Starts the operation that follows the one just finished. */
static int advance(struct service *service, struct session *session, sinew_request **request)
{
    if (session->step == ACCEPTING) {
        puts("a client has come");
        accept_next(service);
    }
    if (session->step != RECEIVING) {
        session->step = RECEIVING;
        return sinew_recv(session->comm, CLIENT, TAG, session->numbers, sizeof session->numbers,
                          &session->status, request);
    }
    session->step = ANSWERING;
    session->sum = 0;
    for (size_t i = 0; i < session->status.bytes / sizeof(uint64_t); i++)
        session->sum += session->numbers[i];
    return sinew_send(session->comm, CLIENT, TAG, &session->sum, sizeof session->sum, request);
}

/* Whatever a client does wrong ends its own session, and no other. */
static void handle(struct service *service, const sinew_event *event)
{
    struct session *session = (struct session *)(uintptr_t)event->value;
    sinew_request *request = NULL;
    if (event->result == SINEW_OK && advance(service, session, &request) == SINEW_OK) {
        must(sinew_queue_add(service->queue, &request, event->value));
        return;
    }
    printf("a client has gone: %s\n", sinew_last_error());
    sinew_disconnect(session->comm, 0);
    free(session);
    service->sessions--;
}

static void serve(const char *address, long clients)
{
    struct service service = {.to_accept = clients};
    setvbuf(stdout, NULL, _IOLBF, 0);
    must(sinew_listen(NULL, address, &service.listener));
    must(sinew_queue_create(&service.queue));
    printf("listening on port %d\n", sinew_listener_port(service.listener));
    accept_next(&service);

    /* A real service has its other descriptors in this set too. */
    int loop = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event readable = {.events = EPOLLIN};
    must_hold(epoll_ctl(loop, EPOLL_CTL_ADD, sinew_queue_descriptor(service.queue), &readable) == 0,
              "epoll_ctl");
    while (service.sessions > 0) {
        sinew_event events[64];
        size_t count = 0;
        if (epoll_wait(loop, &readable, 1, -1) < 1) continue;
        int result = sinew_queue_wait(service.queue, events, 64, &count, 0);
        if (result != SINEW_ERR_TIMEOUT) must(result);
        for (size_t i = 0; i < count; i++) handle(&service, &events[i]);
    }
    close(loop);
    sinew_listener_free(service.listener);
    must(sinew_queue_free(service.queue));
}

/* ---- A client -------------------------------------------------------------------------------- */

static void call(const char *address, long calls)
{
    static uint64_t numbers[NUMBERS_MAX];
    for (size_t i = 0; i < NUMBERS_MAX; i++) numbers[i] = i + 1;
    sinew_comm *comm = NULL;
    must(sinew_connect(NULL, address, TIMEOUT_MS, &comm));
    for (long i = 0; i < calls; i++) {
        uint64_t count = i * 97 % NUMBERS_MAX, sum = 0;
        must(sinew_send(comm, SERVICE, TAG, numbers, count * sizeof *numbers, NULL));
        must(sinew_recv(comm, SERVICE, TAG, &sum, sizeof sum, NULL, NULL));
        must_hold(sum == count * (count + 1) / 2, "the check of a sum");
    }
    must(sinew_disconnect(comm, TIMEOUT_MS));
    printf("%ld sums were right\n", calls);
}

int main(int argc, char **argv)
{
    char *rest = "";
    long count = argc == 4 ? strtol(argv[3], &rest, 10) : -1;
    bool is_sound = !*rest && (argc == 3 || count > 0);
    if (is_sound && strcmp(argv[1], "serve") == 0) {
        serve(argv[2], count);
    } else if (is_sound && strcmp(argv[1], "call") == 0) {
        call(argv[2], argc == 4 ? count : 1);
    } else {
        fputs("Usage: service serve HOST:PORT [CLIENTS] | service call HOST:PORT [CALLS]\n",
              stderr);
        return 2;
    }
    return EXIT_SUCCESS;
}
