/* One rank is a service, and starts its own clients. */
#include "embed/client.h"
#include "support/holdings.h"
#include "support/ranks.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Sends back whatever it is sent. */
struct service {
    sinew_listener *listener;
    sinew_queue *queue;
    char address[32];
    sinew_comm *newcomer;
    int gone;
    int lost;
    int large_calls;
};

struct session {
    struct service *service;
    sinew_comm *comm;
    void *data;
    sinew_status status;
};

static void follow(struct service *service, int result, sinew_request *request,
                   sinew_callback *callback, void *user)
{
    if (result == SINEW_OK)
        EXPECT_OK(
            sinew_queue_add_callback(service->queue, &request, (uintptr_t)user, callback, user));
    else
        callback(&(sinew_event){.result = result}, user);
}

static bool has_ended(const sinew_event *event, struct session *session)
{
    if (event->result == SINEW_OK) return false;
    if (event->result != SINEW_ERR_CANCELLED) {
        EXPECT_ERROR(event->result, SINEW_ERR_PEER, "rank 1");
        session->service->lost += strstr(sinew_last_error(), "lost") != NULL;
        int result = sinew_disconnect(session->comm, 0);
        if (result != SINEW_ERR_TIMEOUT) EXPECT_OK(result);
    }
    session->service->gone++;
    free(session->data);
    free(session);
    return true;
}

static void on_call(const sinew_event *event, void *user);

static void on_answered(const sinew_event *event, void *user)
{
    struct session *session = user;
    sinew_request *request = NULL;
    if (has_ended(event, session)) return;
    free(session->data);
    int result =
        sinew_recv_alloc(session->comm, 1, TAG_CALL, &session->data, &session->status, &request);
    follow(session->service, result, request, on_call, session);
}

static void on_call(const sinew_event *event, void *user)
{
    struct session *session = user;
    sinew_request *request = NULL;
    if (has_ended(event, session)) return;
    session->service->large_calls += session->status.bytes == CALL_BYTES_MAX;
    int result =
        sinew_send(session->comm, 1, TAG_ANSWER, session->data, session->status.bytes, &request);
    follow(session->service, result, request, on_answered, session);
}

static struct session *last_session;

static void on_accepted(const sinew_event *event, void *user)
{
    struct service *service = user;
    if (event->result == SINEW_ERR_CANCELLED) return;
    EXPECT_OK(event->result);
    if (service->newcomer) {
        last_session = allocate(sizeof *last_session);
        *last_session = (struct session){.service = service, .comm = service->newcomer};
        on_answered(event, last_session);
    }
    sinew_request *request = NULL;
    int result = sinew_accept(service->listener, &service->newcomer, &request);
    follow(service, result, request, on_accepted, service);
}

static void start_listening(struct service *service)
{
    setenv("SINEW_SECRET", SERVICE_SECRET, true);
    *service = (struct service){0};
    EXPECT_OK(sinew_listen(NULL, "127.0.0.1:0", &service->listener));
    snprintf(service->address, sizeof service->address, "127.0.0.1:%d",
             sinew_listener_port(service->listener));
}

static void start_service(struct service *service)
{
    start_listening(service);
    EXPECT_OK(sinew_queue_create(&service->queue));
    on_accepted(&(sinew_event){0}, service);
}

static int serve(struct service *service, int timeout_ms)
{
    return sinew_queue_wait(service->queue, &(sinew_event){0}, 1, &(size_t){0}, timeout_ms);
}

static void serve_until_gone(struct service *service, int count)
{
    while (service->gone < count) EXPECT_OK(serve(service, SINEW_FOREVER));
}

static void stop_service(struct service *service)
{
    sinew_listener_free(service->listener);
    EXPECT_OK(serve(service, 0));
    EXPECT_OK(sinew_queue_free(service->queue));
}

/* `input` becomes its standard input. */
static pid_t start_client(const struct service *service, const char *manner, int input)
{
    pid_t client = 0;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (input != STDIN_FILENO) posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    const char *arguments[] = {"client", manner, service->address, NULL};
    EXPECT_OK(posix_spawn(&client, "/proc/self/exe", &actions, NULL, (char **)arguments, environ));
    posix_spawn_file_actions_destroy(&actions);
    return client;
}

static void expect_end(pid_t client, int wanted)
{
    int status = 0;
    EXPECT_EQUAL(waitpid(client, &status, 0), client);
    EXPECT_EQUAL(status, wanted);
}

static void serve_a_crowd(struct service *service, int rounds)
{
    static const char *const manners[] = {"dies", "calls", "leaves", "calls"};
    for (int round = 0; round < rounds; round++) {
        pid_t clients[COUNT_OF(manners)];
        service->gone = service->lost = service->large_calls = 0;
        for (size_t i = 0; i < COUNT_OF(manners); i++)
            clients[i] = start_client(service, manners[i], STDIN_FILENO);
        serve_until_gone(service, COUNT_OF(manners));
        for (size_t i = 0; i < COUNT_OF(manners); i++) expect_end(clients[i], i ? 0 : SIGKILL);
        EXPECT(service->lost >= 1 && service->large_calls >= 3);
    }
}

ON_RANKS(keeps_nothing_of_clients_that_come_go_and_crash)
{
    struct service service;
    const char *rounds = getenv("TEST_CYCLES") ?: job_uses_network() ? "1" : "12";
    start_service(&service);
    serve_a_crowd(&service, job_uses_network() ? 1 : 3);
    struct holdings before = holdings_now();
    serve_a_crowd(&service, (int)strtol(rounds, NULL, 10));
    holdings_expect(before);
    stop_service(&service);
}

ON_RANKS(serves_others_while_callers_stand_still)
{
    struct service service;
    start_service(&service);
    pid_t stopped = start_client(&service, "stops", STDIN_FILENO);
    for (int status = 0; waitpid(stopped, &status, WUNTRACED | WNOHANG) == 0;) serve(&service, 1);
    sinew_comm *stuck = last_session->comm;

    /* More than the listener has room for. */
    int silent[200];
    struct sockaddr_in door = {.sin_family = AF_INET,
                               .sin_port = htons(sinew_listener_port(service.listener)),
                               .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    for (size_t i = 0; i < COUNT_OF(silent); i++) {
        silent[i] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        EXPECT_OK(connect(silent[i], (struct sockaddr *)&door, sizeof door));
    }
    pid_t client = start_client(&service, "calls", STDIN_FILENO);
    serve_until_gone(&service, 1);
    expect_end(client, 0);
    for (size_t i = 0; i < COUNT_OF(silent); i++) close(silent[i]);

    static char untaken[MIB];
    EXPECT_OK(sinew_send(stuck, 1, 0, untaken, sizeof untaken, &(sinew_request *){NULL}));
    EXPECT_ERROR(sinew_disconnect(stuck, 5), SINEW_ERR_TIMEOUT, "closed");
    serve_until_gone(&service, 2);
    kill(stopped, SIGKILL);
    expect_end(stopped, SIGKILL);
    stop_service(&service);
}

ON_RANKS(notices_the_death_of_a_client_whose_child_lives)
{
    struct service service;
    int ends[2];
    start_service(&service);
    EXPECT_OK(pipe2(ends, O_CLOEXEC));
    pid_t client = start_client(&service, "forks", ends[0]);
    serve_until_gone(&service, 1);
    EXPECT_EQUAL(service.lost, 1);
    expect_end(client, SIGKILL);
    close(ends[0]);
    close(ends[1]);
    stop_service(&service);
}

ON_RANKS(gives_a_whole_communicator_that_outlives_the_listener)
{
    struct service service;
    sinew_comm *ends[2], *unaccepted = NULL;
    sinew_request *requests[2];
    start_listening(&service);
    EXPECT_OK(sinew_accept(service.listener, &ends[0], &requests[0]));
    EXPECT_OK(sinew_cancel(requests[0]));
    EXPECT_EQUAL(sinew_wait(&requests[0], 0), SINEW_ERR_CANCELLED);
    EXPECT_OK(sinew_connect(NULL, service.address, SINEW_FOREVER, &ends[1]));
    EXPECT_OK(sinew_accept(service.listener, &ends[0], NULL));
    EXPECT_OK(sinew_connect(NULL, service.address, SINEW_FOREVER, &unaccepted));
    sinew_listener_free(service.listener);
    EXPECT_EQUAL(sinew_recv(unaccepted, 0, 0, NULL, 0, NULL, NULL), SINEW_ERR_PEER);
    EXPECT_OK(sinew_finalize(unaccepted));
    EXPECT_EQUAL(count_mappings("memfd:sinew") > 0, !job_uses_network());

    int sums[2] = {1, 2};
    for (int i = 0; i < 2; i++)
        EXPECT_OK(sinew_allreduce(ends[i], SINEW_IN_PLACE, &sums[i], 1, SINEW_INT32, SINEW_SUM,
                                  &requests[i]));
    EXPECT_OK(sinew_wait_all(requests, 2, NULL, SINEW_FOREVER));
    EXPECT(sums[0] == 3 && sums[1] == 3);
    sinew_disconnect(ends[0], 0);
    EXPECT_ERROR(sinew_recv(ends[1], 0, 0, NULL, 0, NULL, NULL), SINEW_ERR_PEER, "rank 0");
    EXPECT_OK(sinew_disconnect(ends[1], SINEW_FOREVER));
}

static int connect_with(const char *name, const char *value, const char *address)
{
    sinew_config *config = NULL;
    sinew_comm *comm = NULL;
    EXPECT_OK(sinew_config_create(&config));
    EXPECT_OK(sinew_config_set(config, name, value));
    int result = sinew_connect(config, address, SINEW_FOREVER, &comm);
    sinew_config_free(config);
    EXPECT(!comm);
    return result;
}

ON_RANKS(says_why_a_client_cannot_connect)
{
    struct service service;
    sinew_listener *second = NULL;
    sinew_comm *comm = NULL;
    start_service(&service);
    const char *address = service.address;
    EXPECT_ERROR(connect_with("secret", "some other secret of this length", address),
                 SINEW_ERR_SETTING, "another SINEW_SECRET");
    EXPECT_ERROR(connect_with("secret", "short", address), SINEW_ERR_SETTING, "16");
    EXPECT_ERROR(connect_with("scratch_limit", "1M", address), SINEW_ERR_SETTING, "differ");
    EXPECT_ERROR(sinew_connect(NULL, "no port", 0, &comm), SINEW_ERR_ARGUMENT, "HOST:PORT");
    EXPECT_ERROR(sinew_listen(NULL, address, &second), SINEW_ERR_SYSTEM, "in use");
    EXPECT_EQUAL(serve(&service, 0), SINEW_ERR_TIMEOUT);
    stop_service(&service);
    EXPECT_ERROR(sinew_connect(NULL, address, 20, &comm), SINEW_ERR_TIMEOUT, "%s", address);

    comm = world_open(NULL);
    EXPECT_ERROR(sinew_disconnect(comm, 0), SINEW_ERR_ARGUMENT, "sinew_connect");
    EXPECT_OK(sinew_finalize(comm));
}
