/* A service's door. One thread has callers prove the secret; each that does gets a thread for the
 * few steps that open its context. So nothing that a client does holds up the service or others. */
#include "boot/admission.h"
#include "core/progress.h"
#include "core/queue.h"
#include "core/request.h"
#include "job/connection.h"
#include "mem/thread.h"
#include "util/descriptors.h"

#include <netinet/in.h>
#include <semaphore.h>
#include <stdlib.h>

/* Clients that are being connected, or are yet to be accepted. Further ones wait in the kernel. */
enum { GUESTS_MAX = 64 };

struct guest {
    sinew_listener *listener;
    pthread_t thread;
    bool has_thread; /* to join; only the door's thread looks */
    bool is_present;
    int fd; /* -1 once its thread has done with it */
    sinew_comm *comm;
    struct list link;
};

struct acceptance {
    sinew_request request;
    struct list link;
    sinew_comm **comm;
};

struct sinew_listener {
    struct context *context; /* has no transports: it is for requests, and its lock guards all */
    struct meeting meeting;
    struct settings settings;
    int fd;
    pthread_t door;
    bool is_closing;
    sem_t room;
    struct list connected;
    struct list acceptances;
    struct pool pool;
    struct guest guests[GUESTS_MAX];
};

static void dismiss(struct guest *guest)
{
    guest->is_present = false;
    guest->comm = NULL;
    sem_post(&guest->listener->room);
}

static void pair_up(sinew_listener *listener)
{
    if (list_empty(&listener->connected) || list_empty(&listener->acceptances)) return;
    struct guest *guest = list_first(&listener->connected, struct guest, link);
    struct acceptance *acceptance = list_first(&listener->acceptances, struct acceptance, link);
    list_remove(&guest->link);
    list_remove(&acceptance->link);
    *acceptance->comm = guest->comm;
    dismiss(guest);
    request_complete(&acceptance->request, SINEW_OK);
}

static void *connect_guest(void *subject)
{
    struct guest *guest = subject;
    sinew_listener *listener = guest->listener;
    sinew_comm *comm = NULL;
    /* The client is told of a failure, and the service has nothing to do about it. */
    connection_open(&listener->settings, &listener->meeting, guest->fd, &comm);
    context_enter(listener->context);
    descriptor_close(guest->fd);
    guest->fd = -1;
    if ((guest->comm = comm))
        list_append(&listener->connected, &guest->link);
    else
        dismiss(guest);
    pair_up(listener);
    context_leave(listener->context);
    return NULL;
}

static void admit(int fd, void *subject)
{
    sinew_listener *listener = subject;
    descriptor_withhold(fd);
    while (sem_wait(&listener->room) != 0) continue;
    context_enter(listener->context);
    struct guest *guest = listener->guests;
    if (listener->is_closing) {
        descriptor_close(fd);
        sem_post(&listener->room);
    } else {
        while (guest->is_present) guest++;
        if (guest->has_thread) pthread_join(guest->thread, NULL);
        *guest = (struct guest){.listener = listener, .is_present = true, .fd = fd};
        guest->has_thread =
            thread_start(&guest->thread, "sinew-guest", connect_guest, guest) == SINEW_OK;
        if (!guest->has_thread) {
            descriptor_close(fd);
            dismiss(guest);
        }
    }
    context_leave(listener->context);
}

static void *keep_door(void *subject)
{
    sinew_listener *listener = subject;
    admission_serve(&listener->meeting, listener->fd, admit, listener);
    return NULL;
}

static void destroy(sinew_listener *listener)
{
    descriptor_close(listener->fd);
    if (listener->context) {
        queues_leave(listener->context);
        context_destroy(listener->context);
    }
    pool_destroy(&listener->pool);
    sem_destroy(&listener->room);
    free(listener);
}

static int start(sinew_listener *listener, const sinew_config *config, const char *address)
{
    struct settings *settings = &listener->settings;
    int result =
        connection_describe(config, address, RANK_OF_SERVICE, settings, &listener->meeting);
    if (result != SINEW_OK) return result;
    settings->progress_thread = false; /* it would be a thread for each client */
    if (stream_listen(&listener->meeting.endpoint, &listener->fd) != SINEW_OK)
        return fail(SINEW_ERR_SYSTEM, "cannot listen at %.200s: %s", address, sinew_last_error());
    descriptor_withhold(listener->fd);
    result = context_create(settings, 0, 1, &listener->context);
    if (result != SINEW_OK) return result;
    return thread_start(&listener->door, "sinew-listener", keep_door, listener);
}

int sinew_listen(const sinew_config *config, const char *address, sinew_listener **listener)
{
    if (!listener) return fail_no_output("listener");
    sinew_listener *self = *listener = calloc(1, sizeof *self);
    if (!self) return fail_memory("a listener");
    self->fd = -1;
    sem_init(&self->room, false, GUESTS_MAX);
    list_init(&self->connected);
    list_init(&self->acceptances);
    pool_init(&self->pool, sizeof(struct acceptance));
    int result = start(self, config, address);
    if (result == SINEW_OK) return SINEW_OK;
    destroy(self);
    *listener = NULL;
    return result;
}

#define fail_no_listener() fail(SINEW_ERR_ARGUMENT, "the listener is NULL")

int sinew_listener_port(const sinew_listener *listener)
{
    if (!listener) return fail_no_listener();
    struct sockaddr_in6 name = {0}; /* an IPv4 address has its port in the same place */
    if (getsockname(listener->fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}) != 0)
        return fail(SINEW_ERR_SYSTEM, "cannot find the listener's port: %m");
    return ntohs(name.sin6_port);
}

static void cancel(sinew_request *request)
{
    list_remove(&container_of(request, struct acceptance, request)->link);
    request_complete(request, fail(SINEW_ERR_CANCELLED, "the accept was cancelled"));
}

static void explain(const sinew_request *request)
{
    (void)request;
    sinew_private_describe("it is waiting for a client");
}

int sinew_accept(sinew_listener *listener, sinew_comm **comm, sinew_request **request)
{
    static const struct request_ops ops = {.cancel = cancel, .explain = explain};
    if (request) *request = NULL;
    if (!listener) return fail_no_listener();
    if (!comm) return fail_no_output("communicator");
    *comm = NULL;
    context_enter(listener->context);
    struct acceptance *acceptance = pool_get(&listener->pool);
    int result = acceptance ? SINEW_OK : fail_memory("a request");
    if (acceptance) {
        request_init(&acceptance->request, listener->context, &listener->pool);
        acceptance->request.ops = &ops;
        acceptance->comm = comm;
        list_append(&listener->acceptances, &acceptance->link);
        pair_up(listener);
        result = request_hand_over(&acceptance->request, request);
    }
    context_leave(listener->context);
    return result;
}

void sinew_listener_free(sinew_listener *listener)
{
    if (!listener) return;
    context_enter(listener->context);
    listener->is_closing = true;
    list_for_each (item, &listener->acceptances)
        cancel(&container_of(item, struct acceptance, link)->request);
    for (struct guest *guest = listener->guests; guest < listener->guests + GUESTS_MAX; guest++)
        if (guest->is_present && guest->fd >= 0) shutdown(guest->fd, SHUT_RDWR);
    context_leave(listener->context);

    shutdown(listener->fd, SHUT_RDWR);
    sem_post(&listener->room);
    pthread_join(listener->door, NULL);
    for (struct guest *guest = listener->guests; guest < listener->guests + GUESTS_MAX; guest++) {
        if (guest->has_thread) pthread_join(guest->thread, NULL);
        if (guest->comm) sinew_disconnect(guest->comm, 0);
    }
    destroy(listener);
}
