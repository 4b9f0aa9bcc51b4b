#include "run/pmi_server.h"

#include "boot/pmi_wire.h"
#include "run/must.h"
#include "util/compiler.h"

#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { STORE_NAME_MAX = 32, KEY_MAX = 64, NOBODY = -1 };

struct client {
    unsigned sessions; /* a rank that is a script may run one program after another */
    bool in_barrier;
    struct pmi_channel channel;
};

struct pmi_server {
    int size;
    int epoll;
    int arrived;
    int exited_rank;
    void *entries; /* a search tree of strings: "STORE KEY", a NUL, and the value */
    struct client clients[];
};

struct pmi_server *pmi_server_create(int size)
{
    struct pmi_server *server =
        must_have(calloc(1, sizeof *server + (size_t)size * sizeof(struct client)));
    server->size = size;
    server->exited_rank = NOBODY;
    server->epoll = must(epoll_create1(EPOLL_CLOEXEC), "watch the ranks' sockets");
    for (int rank = 0; rank < size; rank++) server->clients[rank].channel.fd = -1;
    return server;
}

static void hang_up(struct pmi_server *server, struct client *client)
{
    if (client->channel.fd < 0) return;
    epoll_ctl(server->epoll, EPOLL_CTL_DEL, client->channel.fd, NULL);
    close(client->channel.fd);
    client->channel.fd = -1;
}

void pmi_server_destroy(struct pmi_server *server)
{
    for (int rank = 0; rank < server->size; rank++) hang_up(server, &server->clients[rank]);
    tdestroy(server->entries, free);
    close(server->epoll);
    free(server);
}

int pmi_server_connect(struct pmi_server *server, int rank)
{
    static const char action[] = "make a socket for each rank";
    int ends[2];
    must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), action);
    struct client *client = &server->clients[rank];
    client->channel.fd = ends[0];
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = client};
    must(epoll_ctl(server->epoll, EPOLL_CTL_ADD, ends[0], &event), action);
    return ends[1];
}

int pmi_server_descriptor(const struct pmi_server *server)
{
    return server->epoll;
}

/* A client reads each answer before it asks again, so there is room unless it is misbehaving. */
static PRINTF_LIKE(2) void answer(struct client *client, const char *format, ...)
{
    /* No answer is longer than the put that stored its value. */
    char line[PMI_LINE_MAX + 1];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (send(client->channel.fd, line, (size_t)length, MSG_DONTWAIT | MSG_NOSIGNAL) != length)
        shutdown(client->channel.fd, SHUT_RDWR);
}

static void release_barrier_if_settled(struct pmi_server *server)
{
    bool complete = server->arrived == server->size;
    if (!server->arrived || (!complete && server->exited_rank == NOBODY)) return;
    for (struct client *client = server->clients; server->arrived > 0; client++) {
        if (!client->in_barrier) continue;
        client->in_barrier = false;
        server->arrived--;
        if (complete)
            answer(client, "cmd=barrier_out\n");
        else
            answer(client, "cmd=barrier_out rc=1 msg=rank_%d_has_exited\n", server->exited_rank);
    }
}

void pmi_server_rank_exited(struct pmi_server *server, int rank)
{
    if (server->exited_rank == NOBODY) server->exited_rank = rank;
    release_barrier_if_settled(server);
}

/* NULL if the request lacks a field. */
static char *make_entry(const struct pmi_message *request, const char *value)
{
    const char *store = pmi_field(request, "kvsname");
    const char *key = pmi_field(request, "key");
    if (!store || !key || !value) return NULL;
    char *entry = NULL;
    must(asprintf(&entry, "%s %s%c%s", store, key, '\0', value), "store a rank's key");
    return entry;
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(a, b);
}

static bool put(struct pmi_server *server, struct client *client, const struct pmi_message *request)
{
    char *entry = make_entry(request, pmi_field(request, "value"));
    if (!entry) return false;
    char **stored = must_have(tsearch(entry, &server->entries, compare_entries));
    bool is_new = *stored == entry;
    if (!is_new) free(entry);
    answer(client, "cmd=put_result %s\n", is_new ? "rc=0" : "rc=1 msg=duplicate_key");
    return true;
}

static bool get(struct pmi_server *server, struct client *client, const struct pmi_message *request)
{
    char *wanted = make_entry(request, "");
    if (!wanted) return false;
    char **stored = tfind(wanted, &server->entries, compare_entries);
    free(wanted);
    if (stored)
        answer(client, "cmd=get_result rc=0 value=%s\n", *stored + strlen(*stored) + 1);
    else
        answer(client, "cmd=get_result rc=1 msg=no_such_key\n");
    return true;
}

/* False for a request that the protocol does not allow. */
static bool handle(struct pmi_server *server, struct client *client,
                   const struct pmi_message *request)
{
    if (client->in_barrier) return false;
    if (pmi_is(request, "get")) return get(server, client, request);
    if (pmi_is(request, "put")) return put(server, client, request);
    if (pmi_is(request, "barrier_in")) {
        client->in_barrier = true;
        server->arrived++;
        release_barrier_if_settled(server);
    } else if (pmi_is(request, "init")) {
        int version = 0;
        pmi_number(pmi_field(request, "pmi_version"), &version);
        client->sessions++;
        answer(client, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=%d\n", version != 1);
    } else if (pmi_is(request, "get_maxes")) {
        answer(client, "cmd=maxes kvsname_max=%d keylen_max=%d vallen_max=%d\n", STORE_NAME_MAX,
               KEY_MAX, PMI_LINE_MAX - 2 * (STORE_NAME_MAX + KEY_MAX));
    } else if (pmi_is(request, "get_my_kvsname")) {
        answer(client, "cmd=my_kvsname kvsname=job%u\n", client->sessions);
    } else if (pmi_is(request, "finalize")) {
        answer(client, "cmd=finalize_ack\n");
    } else {
        return false;
    }
    return true;
}

static void serve_client(struct pmi_server *server, struct client *client)
{
    struct pmi_message request;
    enum pmi_outcome outcome;
    do outcome = pmi_receive(&client->channel, &request);
    while (outcome == PMI_RECEIVED && handle(server, client, &request));
    if (outcome == PMI_NOT_YET) return;
    if (outcome != PMI_CLOSED)
        warnx("rank %td sent a request that is not valid here; it can no longer join the job",
              client - server->clients);
    hang_up(server, client);
}

void pmi_server_serve(struct pmi_server *server)
{
    struct epoll_event ready[64];
    int count = epoll_wait(server->epoll, ready, COUNT_OF(ready), 0);
    for (int i = 0; i < count; i++) serve_client(server, ready[i].data.ptr);
}
