#include "boot/star.h"

#include "boot/admission.h"
#include "boot/launcher.h"
#include "util/clock.h"
#include "util/error.h"

#include <stdlib.h>
#include <unistd.h>

/* Lets rank 0 give up first, since it knows who is missing. */
#define GRACE (5 * SECOND)

/* Each message is a length and that many bytes. In place of the length, rank 0 may send FAILED and
 * then an error's text. */
#define FAILED UINT64_MAX

struct star {
    struct boot boot;
    int64_t longest_wait;
    int count;
    int sockets[]; /* on rank 0 by rank, and elsewhere just the one to rank 0 */
};

static bool send_message(int fd, uint64_t length, const void *data, size_t bytes,
                         const struct patience *patience)
{
    return stream_write(fd, &length, sizeof length, patience) &&
           stream_write(fd, data, bytes, patience);
}

static int fail_lost(int rank)
{
    return fail(SINEW_ERR_LAUNCHER, "the start-up connection to rank %d has failed: %m", rank);
}

static int receive_message(const struct star *star, int rank, void *data, size_t bytes,
                           const struct patience *patience)
{
    uint64_t length = 0;
    if (!stream_read(star->sockets[rank], &length, sizeof length, patience)) return fail_lost(rank);
    if (length == bytes)
        return stream_read(star->sockets[rank], data, bytes, patience) ? SINEW_OK : fail_lost(rank);
    if (length != FAILED) return fail(SINEW_ERR_LAUNCHER, LAUNCHER_SIZE_DIFFERS, rank);
    char text[ERROR_TEXT_MAX];
    if (!stream_read(star->sockets[rank], text, sizeof text, patience)) return fail_lost(rank);
    return fail(SINEW_ERR_LAUNCHER, "rank %d reports: %.480s", rank, text);
}

static int spread_failure(const struct star *star, int result)
{
    struct error_text error = error_save();
    for (int i = 0; i < star->count; i++)
        if (star->sockets[i] >= 0)
            send_message(star->sockets[i], FAILED, &error, sizeof error, &(struct patience){0});
    return result;
}

static int exchange(const struct star *star, const void *mine, char *all, size_t bytes,
                    const struct patience *patience)
{
    size_t total = star->boot.size * bytes;
    if (star->boot.rank > 0) {
        /* If this fails, rank 0 may have said why before it left. */
        send_message(star->sockets[0], bytes, mine, bytes, patience);
        return receive_message(star, 0, all, total, patience);
    }
    int result = SINEW_OK;
    if (bytes) memmove(all, mine, bytes);
    for (int rank = 1; rank < star->count && result == SINEW_OK; rank++)
        result = receive_message(star, rank, all + rank * bytes, bytes, patience);
    if (result != SINEW_OK) return spread_failure(star, result);
    for (int rank = 1; rank < star->count; rank++)
        if (!send_message(star->sockets[rank], total, all, total, patience))
            result = fail_lost(rank);
    return result;
}

static int star_allgather(struct boot *boot, const void *mine, void *all, size_t bytes)
{
    const struct star *star = container_of(boot, struct star, boot);
    if (!all) return spread_failure(star, fail_memory("the table of ranks"));
    struct patience patience = {.deadline = clock_now() + star->longest_wait};
    return bytes ? exchange(star, mine, all, bytes, &patience) : SINEW_OK;
}

static int star_barrier(struct boot *boot, void (*meanwhile)(void *user), void *user)
{
    return exchange(container_of(boot, struct star, boot), "", &(char){0}, 0,
                    &(struct patience){NEVER, meanwhile, user});
}

static void star_leave(struct boot *boot)
{
    struct star *star = container_of(boot, struct star, boot);
    for (int i = 0; i < star->count; i++)
        if (star->sockets[i] >= 0) close(star->sockets[i]);
    free(star);
}

static struct star *create(const struct meeting *meeting)
{
    bool hosts = meeting->rank == 0;
    int count = hosts ? meeting->size : 1;
    struct star *star = malloc(sizeof *star + count * sizeof *star->sockets);
    if (!star) return NULL;
    star->boot = (struct boot){.rank = meeting->rank,
                               .size = meeting->size,
                               .allgather = star_allgather,
                               .barrier = star_barrier,
                               .leave = star_leave};
    star->longest_wait = meeting->seconds * SECOND + (hosts ? 0 : GRACE);
    star->count = count;
    for (int i = 0; i < count; i++) star->sockets[i] = -1;
    return star;
}

static void leave_socket_open(struct boot *boot)
{
    free(container_of(boot, struct star, boot));
}

int star_of_two(const struct meeting *meeting, int fd, struct boot **boot)
{
    struct star *star = create(meeting);
    if (!star) return fail_memory("a connection");
    star->sockets[star->count - 1] = fd;
    star->boot.leave = leave_socket_open;
    *boot = &star->boot;
    return SINEW_OK;
}

int star_join(const struct meeting *meeting, struct boot **boot)
{
    bool hosts = meeting->rank == 0;
    struct star *star = create(meeting);
    if (!star) return fail_memory("the table of ranks");
    int result =
        hosts ? admission_host(meeting, star->sockets) : admission_seek(meeting, star->sockets);
    /* No rank may go on to another meeting at this port while rank 0 still admits to this one. */
    struct patience patience = {.deadline = clock_now() + star->longest_wait};
    result = result == SINEW_OK ? exchange(star, "", &(char){0}, 0, &patience)
                                : spread_failure(star, result);
    if (result == SINEW_OK)
        *boot = &star->boot;
    else
        star_leave(&star->boot);
    return result;
}
