#include "job/connection.h"

#include "boot/admission.h"
#include "boot/star.h"
#include "core/comm.h"
#include "core/outbox.h"
#include "core/progress.h"
#include "job/job.h"
#include "job/statistics.h"
#include "util/clock.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

/* The longest that either end waits for one step of the other's, once they have met. */
enum { STEP_SECONDS = 10 };

/* For a transport to return what was posted to it. Closing it does so at the latest. */
#define TIME_TO_GIVE_UP (10 * MILLISECOND)

/* Takes the place of the boot once the context is open. */
struct connection {
    struct boot boot;
    struct peer_watcher watcher;
};

int connection_describe(const sinew_config *config, const char *address, int rank,
                        struct settings *settings, struct meeting *meeting)
{
    *meeting = (struct meeting){
        .rank = rank, .size = 2, .secret = settings->secret, .seconds = STEP_SECONDS};
    if (!address || !endpoint_parse(address, &meeting->endpoint))
        return fail(SINEW_ERR_ARGUMENT, "a service's address cannot be \"%.100s\": it is HOST:PORT",
                    address ? address : "NULL");
    int result = settings_load(config, settings);
    if (result == SINEW_OK) result = job_check_settings(settings);
    settings->join_timeout = STEP_SECONDS;
    if (result != SINEW_OK || strlen(settings->secret) >= SECRET_MIN) return result;
    return fail(SINEW_ERR_SETTING,
                "a service and its clients need the same SINEW_SECRET, of at least %d random "
                "characters",
                SECRET_MIN);
}

/* The other end waits to hear that all it sent has come, and this end has no more for it. */
static void on_peer_changed(struct peer_watcher *watcher, struct peer *peer)
{
    (void)watcher;
    if (peer->state != PEER_LEFT || peer->context->state != PEER_OPEN) return;
    outbox_notify(peer, (struct header){route_make(PACKET_STATE, 0), PEER_LEFT, 0}, NULL, 0);
}

static void leave(struct boot *boot)
{
    free(container_of(boot, struct connection, boot));
}

struct linking {
    struct context *context;
    struct peer *peer;
    int fd;
    int64_t deadline;
};

static bool is_linked(void *subject)
{
    const struct linking *linking = subject;
    return list_empty(&linking->peer->queues[QUEUE_CONTROL]);
}

static void keep_moving(void *subject)
{
    struct linking *linking = subject;
    int64_t now = clock_now();
    if (now >= linking->deadline) shutdown(linking->fd, SHUT_RDWR);
    if (progress_attend(linking->context, now) + progress_turn(linking->context)) return;
    context_leave(linking->context);
    poll(&(struct pollfd){.fd = linking->fd, .events = POLLIN}, 1, 1);
    context_enter(linking->context);
}

/* Now, so that neither end needs the other's attention to send, or to notice its death. */
static int link_up(struct context *context, int fd)
{
    struct linking linking = {context, peer_get(context, 1 - context->self), fd,
                              clock_now() + STEP_SECONDS * SECOND};
    if (!linking.peer) return fail_memory("a peer");
    if (!progress_until(context, is_linked, &linking, STEP_SECONDS * 1000))
        return fail(SINEW_ERR_TRANSPORT, "no link over %s stood within %d s", context->network.name,
                    STEP_SECONDS);
    if (linking.peer->state == PEER_LOST) return fail_peer(linking.peer);
    return context->boot->barrier(context->boot, keep_moving, &linking);
}

static int settle(struct context *context, int fd)
{
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) return fail_memory("a connection");
    *connection = (struct connection){
        .boot = {.rank = (int)context->self, .size = 2, .is_connection = true, .leave = leave},
        .watcher.changed = on_peer_changed};
    context_enter(context);
    list_append(&context->watchers, &connection->watcher.link);
    int result = link_up(context, fd);
    context->boot = &connection->boot;
    context_leave(context);
    return result;
}

static void close_context(struct context *context)
{
    struct boot *boot = context->boot;
    job_take_apart(context);
    if (boot->is_connection) leave(boot);
}

int connection_open(const struct settings *settings, const struct meeting *meeting, int fd,
                    sinew_comm **comm)
{
    struct boot *star = NULL;
    sinew_comm *opened = NULL;
    int result = star_of_two(meeting, fd, &star);
    if (result != SINEW_OK) return result;
    result = job_open(settings, SINEW_OK, star, &opened);
    if (result == SINEW_OK) result = settle(opened->context, fd);
    if (result == SINEW_OK)
        *comm = opened;
    else if (opened)
        close_context(opened->context);
    star->leave(star);
    return result == SINEW_ERR_LAUNCHER ? SINEW_ERR_PEER : result;
}

int sinew_connect(const sinew_config *config, const char *address, int timeout_ms,
                  sinew_comm **comm)
{
    if (!comm) return fail_no_output("communicator");
    *comm = NULL;
    struct settings settings;
    struct meeting meeting;
    int result = progress_check_timeout(timeout_ms);
    if (result == SINEW_OK)
        result = connection_describe(config, address, RANK_OF_CLIENT, &settings, &meeting);
    if (result != SINEW_OK) return result;

    int fd = -1;
    result = admission_call(&meeting, progress_deadline(timeout_ms), &fd);
    if (result == SINEW_ERR_LAUNCHER)
        return fail(SINEW_ERR_TIMEOUT, "no service has answered at %.200s within %d ms: %s",
                    address, timeout_ms, sinew_last_error());
    if (result != SINEW_OK) return result;
    result = connection_open(&settings, &meeting, fd, comm);
    close(fd);
    if (result == SINEW_OK) return SINEW_OK;
    return fail(result, "cannot connect to the service (rank 0) at %.200s: %s", address,
                sinew_last_error());
}

/* Treats the other end as lost, so that each operation ends in its own way and frees what it holds.
 */
static void give_up(struct context *context)
{
    context->state = PEER_LEFT;
    peer_lose(context->peers[1 - context->self], "this end has closed the connection");
    job_wind_down(context, clock_now() + TIME_TO_GIVE_UP);
}

int sinew_disconnect(sinew_comm *comm, int timeout_ms)
{
    if (!comm) return fail_no_comm();
    struct context *context = comm->context;
    if (comm->ids || !context->boot->is_connection)
        return fail(SINEW_ERR_ARGUMENT, "this is not from sinew_accept or sinew_connect");
    if (progress_check_timeout(timeout_ms) != SINEW_OK) return SINEW_ERR_ARGUMENT;
    context_enter(context);
    bool has_delivered = job_wind_down(context, progress_deadline(timeout_ms));
    if (!has_delivered) give_up(context);
    statistics_print(context);
    context_leave(context);
    close_context(context);
    if (has_delivered) return SINEW_OK;
    return fail(SINEW_ERR_TIMEOUT, "the connection is closed, but the other end had not taken "
                                   "all that was sent, or not said so");
}
