/* A storage service. Rank 0 keeps objects for the other ranks, whose requests are active messages.
 * The data goes through grants: the server moves it when it is ready, and reaches nothing else.
 * Try: sinew-run -n 4 examples/storage */
#include <sinew.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SERVER = 0, NAME_BYTES = 64 };
enum handler_id { REQUEST, REPLY };
enum verb { STORE, LOAD, GOODBYE };
enum outcome { DONE, NO_SUCH_OBJECT, TOO_LARGE, FAILED };

/* These two are the headers. A request's payload is the object's name. */
struct request {
    enum verb verb;
    size_t bytes;
    sinew_key key;
};

struct reply {
    enum outcome outcome;
    size_t bytes;
};

static void must(int result)
{
    if (result == SINEW_OK) return;
    fprintf(stderr, "storage: %s\n", sinew_last_error());
    exit(EXIT_FAILURE);
}

static void *allocate(size_t count, size_t bytes)
{
    void *data = calloc(count ? count : 1, bytes);
    if (data) return data;
    perror("storage");
    exit(EXIT_FAILURE);
}

/* ---- The server ------------------------------------------------------------------------------ */

struct object {
    struct object *next;
    char name[NAME_BYTES];
    size_t bytes;
    char data[];
};

/* A client has one request open at a time. */
struct client {
    bool is_waiting;
    struct request request;
    char name[NAME_BYTES];
};

/* A handler must not wait, so it leaves the transfer to the main loop. */
static void on_request(const sinew_active_message *message, void *clients)
{
    struct client *client = (struct client *)clients + message->source;
    if (message->header_bytes != sizeof client->request || message->payload_bytes >= NAME_BYTES) {
        sinew_send_active(message->comm, message->source, REPLY, &(struct reply){FAILED, 0},
                          sizeof(struct reply), NULL, 0, NULL);
        return;
    }
    *client = (struct client){true, *(const struct request *)message->header, ""};
    memcpy(client->name, message->payload, message->payload_bytes);
}

static struct object **find(struct object **objects, const char *name)
{
    while (*objects && strcmp((*objects)->name, name) != 0) objects = &(*objects)->next;
    return objects;
}

static struct reply store(sinew_comm *comm, const struct client *client, struct object **place)
{
    size_t bytes = client->request.bytes;
    struct object *object = bytes <= PTRDIFF_MAX ? malloc(sizeof *object + bytes) : NULL;
    if (!object || sinew_get_granted(comm, &client->request.key, 0, object->data, bytes, NULL)) {
        free(object);
        return (struct reply){FAILED, 0};
    }
    memcpy(object->name, client->name, NAME_BYTES);
    object->bytes = bytes;
    object->next = *place ? (*place)->next : NULL;
    free(*place);
    *place = object;
    return (struct reply){DONE, bytes};
}

static struct reply load(sinew_comm *comm, const struct client *client, const struct object *object)
{
    if (!object) return (struct reply){NO_SUCH_OBJECT, 0};
    if (object->bytes > client->request.bytes) return (struct reply){TOO_LARGE, object->bytes};
    int result =
        sinew_put_granted(comm, &client->request.key, 0, object->data, object->bytes, NULL);
    return (struct reply){result == SINEW_OK ? DONE : FAILED, object->bytes};
}

static void serve(sinew_comm *comm)
{
    int ranks = sinew_size(comm);
    struct client *clients = allocate(ranks, sizeof *clients);
    struct object *objects = NULL;
    must(sinew_handler_set(comm, REQUEST, on_request, clients));
    for (int present = ranks - 1; present > 0;) {
        /* Handlers also run during a transfer, so only a pass that served nobody may sleep. */
        bool served = false;
        for (int rank = 0; rank < ranks; rank++) {
            struct client client = clients[rank];
            if (!client.is_waiting) continue;
            clients[rank].is_waiting = false;
            served = true;
            struct object **place = find(&objects, client.name);
            struct reply reply = {DONE, 0};
            if (client.request.verb == STORE) reply = store(comm, &client, place);
            if (client.request.verb == LOAD) reply = load(comm, &client, *place);
            if (client.request.verb == GOODBYE)
                present--;
            else /* this fails only if the client has died, which the next wait reports */
                sinew_send_active(comm, rank, REPLY, &reply, sizeof reply, NULL, 0, NULL);
        }
        if (!served && sinew_progress(comm, SINEW_FOREVER) == SINEW_ERR_PEER) present--;
    }
    must(sinew_handler_set(comm, REQUEST, NULL, NULL));
    for (struct object *next = NULL; objects; objects = next) {
        next = objects->next;
        free(objects);
    }
    free(clients);
}

/* ---- A client -------------------------------------------------------------------------------- */

static void on_reply(const sinew_active_message *message, void *reply)
{
    memcpy(reply, message->header, sizeof(struct reply));
}

static struct reply call(sinew_comm *comm, enum verb verb, const char *name, void *data,
                         size_t bytes)
{
    struct request request = {.verb = verb, .bytes = bytes};
    struct reply reply = {.bytes = SIZE_MAX};
    must(sinew_handler_set(comm, REPLY, on_reply, &reply));
    must(sinew_grant(comm, SERVER, data, bytes, verb == STORE ? SINEW_READ : SINEW_WRITE,
                     &request.key));
    must(sinew_send_active(comm, SERVER, REQUEST, &request, sizeof request, name, strlen(name),
                           NULL));
    while (reply.bytes == SIZE_MAX) must(sinew_progress(comm, SINEW_FOREVER));
    must(sinew_revoke(comm, &request.key));
    must(sinew_handler_set(comm, REPLY, NULL, NULL));
    return reply;
}

static bool round_trip(sinew_comm *comm, size_t bytes)
{
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "rank-%d/%zu-bytes", sinew_rank(comm), bytes);
    unsigned char *out = allocate(bytes, 1), *in = allocate(bytes, 1);
    for (size_t i = 0; i < bytes; i++) out[i] = i % 251 + sinew_rank(comm);
    bool right = call(comm, LOAD, name, in, bytes).outcome == NO_SUCH_OBJECT &&
                 call(comm, STORE, name, out, bytes).outcome == DONE &&
                 call(comm, LOAD, name, in, bytes - 1).outcome == TOO_LARGE &&
                 call(comm, LOAD, name, in, bytes).outcome == DONE && memcmp(in, out, bytes) == 0;
    free(out);
    free(in);
    return right;
}

int main(void)
{
    sinew_comm *world = NULL;
    must(sinew_init(NULL, &world));
    bool right = sinew_size(world) > 1;
    if (!right) {
        fprintf(stderr, "storage: needs a server and a client; try sinew-run -n 2\n");
    } else if (sinew_rank(world) == SERVER) {
        serve(world);
    } else {
        for (size_t bytes = 1; bytes <= 4 << 20; bytes *= 16) right &= round_trip(world, bytes);
        printf("rank %d %s\n", sinew_rank(world), right ? "got its objects back" : "lost data");
        struct request goodbye = {.verb = GOODBYE};
        must(sinew_send_active(world, SERVER, REQUEST, &goodbye, sizeof goodbye, NULL, 0, NULL));
    }
    must(sinew_finalize(world));
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
