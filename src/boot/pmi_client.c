/* The PMI-1 client: sinew-run, Hydra and Slurm's pmi2 plugin all serve it. */
#include "boot/boot.h"
#include "boot/launcher.h"
#include "boot/pmi_wire.h"
#include "boot/stream.h"
#include "util/clock.h"
#include "util/error.h"

#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    KEY_MAX = 48,
    STORE_NAME_MAX = 257,
    PUT_WORDS_MAX = KEY_MAX + 32, /* a put's line, less its value and the store's name */
    BARRIER_COST = 4,             /* in round trips, roughly */
};

_Static_assert((int)BOOT_BYTES_MAX <= PMI_LINE_MAX, "a block fits where a bundle does");

static struct {
    int rank;
    int size;
    char store[STORE_NAME_MAX];
    size_t value_bytes; /* the most that one key holds */
    struct pmi_message reply;
    struct pmi_channel channel;
} pmi;

/* ---- Requests and replies -------------------------------------------------------------------- */

static PRINTF_LIKE(1) int request(const char *format, ...)
{
    static char line[PMI_LINE_MAX + 1];
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (stream_write(pmi.channel.fd, line, length, &(struct patience){.deadline = NEVER}))
        return SINEW_OK;
    return fail(SINEW_ERR_LAUNCHER, "cannot write to the launcher: %m");
}

static int fail_refused(const char *expected)
{
    const char *given = pmi_field(&pmi.reply, "msg");
    char reason[ERROR_TEXT_MAX / 2];
    snprintf(reason, sizeof reason, "%s", given ? given : "it gave no reason");
    /* A value cannot hold spaces. */
    for (char *c = reason; (c = strchr(c, '_'));) *c = ' ';
    return fail(SINEW_ERR_LAUNCHER, "the launcher reports a failure (%s): %s", expected, reason);
}

static int expect_while(const char *expected, void (*meanwhile)(void *user), void *user)
{
    enum pmi_outcome outcome;
    while ((outcome = pmi_receive(&pmi.channel, &pmi.reply)) == PMI_NOT_YET)
        if (meanwhile)
            meanwhile(user);
        else
            poll(&(struct pollfd){.fd = pmi.channel.fd, .events = POLLIN}, 1, -1);
    if (outcome == PMI_CLOSED) return fail(SINEW_ERR_LAUNCHER, "the launcher has hung up");
    if (outcome == PMI_MALFORMED || !pmi_is(&pmi.reply, expected))
        return fail(SINEW_ERR_LAUNCHER, "the launcher's answer is not PMI-1's %s", expected);
    const char *code = pmi_field(&pmi.reply, "rc");
    return !code || strcmp(code, "0") == 0 ? SINEW_OK : fail_refused(expected);
}

/* Sends a request, and leaves the `expected` answer in pmi.reply. */
#define ask(expected, ...)                                                                         \
    (request(__VA_ARGS__) == SINEW_OK ? expect_while(expected, NULL, NULL) : SINEW_ERR_LAUNCHER)

static int reply_number(const char *name, int *number)
{
    if (pmi_number(pmi_field(&pmi.reply, name), number)) return SINEW_OK;
    return fail(SINEW_ERR_LAUNCHER, "the launcher's answer lacks a valid %s", name);
}

/* ---- Connecting ------------------------------------------------------------------------------ */

static int variable_number(const char *name, int *number)
{
    const char *text = secure_getenv(name);
    if (pmi_number(text, number)) return SINEW_OK;
    return fail(SINEW_ERR_LAUNCHER, "the launcher's %s is \"%.100s\", not a number", name,
                text ? text : "");
}

static int adopt_descriptor(void)
{
    int result = variable_number("PMI_FD", &pmi.channel.fd);
    if (result == SINEW_OK) result = variable_number("PMI_RANK", &pmi.rank);
    if (result == SINEW_OK) result = variable_number("PMI_SIZE", &pmi.size);
    if (result != SINEW_OK) return result;
    struct stat file;
    if (fstat(pmi.channel.fd, &file) != 0 || !S_ISSOCK(file.st_mode))
        return fail(SINEW_ERR_LAUNCHER,
                    "PMI_FD is %d, which is not an open socket: a wrapper has closed it, or this "
                    "is a rank's child (to run it alone, use sinew-run -n 1)",
                    pmi.channel.fd);
    /* Programs that this rank starts must not speak for it. */
    fcntl(pmi.channel.fd, F_SETFD, FD_CLOEXEC);
    return SINEW_OK;
}

static int dial(const char *address)
{
    struct endpoint endpoint;
    if (!endpoint_parse(address, &endpoint))
        return fail(SINEW_ERR_LAUNCHER, "PMI_PORT is \"%.100s\", not HOST:PORT", address);
    if (stream_dial(&endpoint, NEVER, &pmi.channel.fd) == SINEW_OK) return SINEW_OK;
    return fail(SINEW_ERR_LAUNCHER, "cannot reach the launcher at %.100s: %s", address,
                sinew_last_error());
}

static int connect_to_port(const char *address)
{
    int id = 0;
    int result = variable_number("PMI_ID", &id);
    if (result == SINEW_OK) result = dial(address);
    if (result == SINEW_OK) result = ask("initack", "cmd=initack pmiid=%d\n", id);
    /* Three more lines follow unasked, in this order. */
    const char *const names[] = {"size", "rank", "debug"};
    int debug = 0;
    int *const numbers[] = {&pmi.size, &pmi.rank, &debug};
    for (size_t i = 0; i < COUNT_OF(names) && result == SINEW_OK; i++) {
        result = expect_while("set", NULL, NULL);
        if (result == SINEW_OK) result = reply_number(names[i], numbers[i]);
    }
    return result;
}

static int find_store(void)
{
    int value_max = 0;
    int result = ask("maxes", "cmd=get_maxes\n");
    if (result == SINEW_OK) result = reply_number("vallen_max", &value_max);
    if (result == SINEW_OK) result = ask("my_kvsname", "cmd=get_my_kvsname\n");
    if (result != SINEW_OK) return result;
    const char *name = pmi_field(&pmi.reply, "kvsname");
    if (!name || strlen(name) >= sizeof pmi.store)
        return fail(SINEW_ERR_LAUNCHER, "the launcher's answer lacks a valid kvsname");
    memcpy(pmi.store, name, strlen(name) + 1);

    /* Slurm's limit for a value is also its limit for a whole line. */
    size_t line_max = min_size((size_t)value_max, PMI_LINE_MAX);
    size_t overhead = PUT_WORDS_MAX + strlen(name);
    if (line_max < overhead + 2)
        return fail(SINEW_ERR_LAUNCHER, "the launcher's values hold only %d bytes", value_max);
    pmi.value_bytes = (line_max - overhead) / 2;
    return SINEW_OK;
}

static int pmi_connect(int *rank, int *size)
{
    const char *port = secure_getenv("PMI_FD") ? NULL : secure_getenv("PMI_PORT");
    int result = port ? connect_to_port(port) : adopt_descriptor();
    if (result == SINEW_OK && pmi.rank >= pmi.size)
        return fail(SINEW_ERR_LAUNCHER, "the launcher calls this rank %d of only %d", pmi.rank,
                    pmi.size);
    if (result == SINEW_OK)
        result = ask("response_to_init", "cmd=init pmi_version=1 pmi_subversion=1\n");
    *rank = pmi.rank;
    *size = pmi.size;
    return result == SINEW_OK ? find_store() : result;
}

static void pmi_finish(void)
{
    (void)ask("finalize_ack", "cmd=finalize\n");
}

/* ---- Exchanging ------------------------------------------------------------------------------ */

static int pmi_barrier(void (*meanwhile)(void *user), void *user)
{
    int result = request("cmd=barrier_in\n");
    return result == SINEW_OK ? expect_while("barrier_out", meanwhile, user) : result;
}

/* An allgather has one or two stages. In each, some ranks publish a block, in parts if need be. */
struct stage {
    unsigned round;
    char letter;
};

static const char *key_of(struct stage stage, size_t owner, size_t offset, char key[KEY_MAX])
{
    snprintf(key, KEY_MAX, "sinew%x%c%x.%zx", stage.round, stage.letter, (unsigned)owner, offset);
    return key;
}

static int publish(struct stage stage, const char *block, size_t bytes)
{
    static char value[PMI_LINE_MAX];
    char key[KEY_MAX];
    int result = SINEW_OK;
    for (size_t at = 0; at < bytes && result == SINEW_OK; at += pmi.value_bytes) {
        pmi_encode(block + at, min_size(bytes - at, pmi.value_bytes), value);
        result = ask("put_result", "cmd=put kvsname=%s key=%s value=%s\n", pmi.store,
                     key_of(stage, (size_t)pmi.rank, at, key), value);
    }
    return result;
}

static int fetch(struct stage stage, size_t owner, char *block, size_t bytes)
{
    char key[KEY_MAX];
    for (size_t at = 0; at < bytes; at += pmi.value_bytes) {
        int result = ask("get_result", "cmd=get kvsname=%s key=%s\n", pmi.store,
                         key_of(stage, owner, at, key));
        if (result != SINEW_OK) return result;
        if (!pmi_decode(pmi_field(&pmi.reply, "value"), block + at,
                        min_size(bytes - at, pmi.value_bytes)))
            return fail(SINEW_ERR_LAUNCHER, LAUNCHER_SIZE_DIFFERS, (int)owner);
    }
    return SINEW_OK;
}

/* Fills `to` with the blocks of ranks `first` up to `end`, which were published `step` at a time.
 */
static int fetch_range(struct stage stage, size_t first, size_t end, size_t step, char *to,
                       size_t bytes)
{
    int result = SINEW_OK;
    for (size_t owner = first; owner < end && result == SINEW_OK; owner += step)
        if (owner != (size_t)pmi.rank)
            result = fetch(stage, owner, to + (owner - first) * bytes,
                           min_size(step, end - owner) * bytes);
    return result;
}

/* Each get is a round trip, so where several blocks fit one value, the first rank of each group
 * publishes its group's blocks again, as a bundle, and all fetch those. */
static int pmi_allgather(unsigned round, const void *mine, void *all, size_t bytes)
{
    const struct stage singles = {round, 's'};
    const struct stage bundles = {round, 'u'};
    size_t rank = (size_t)pmi.rank;
    size_t size = (size_t)pmi.size;
    char spare[PMI_LINE_MAX]; /* for a bundle, which others need even if this rank does not */
    char *own = memmove(all ? (char *)all + rank * bytes : spare, mine, bytes);
    int result = publish(singles, own, bytes);
    if (result == SINEW_OK) result = pmi_barrier(NULL, NULL);
    if (result != SINEW_OK) return result;

    size_t group = pmi.value_bytes / bytes;
    if (group < 2 || size <= size / group + BARRIER_COST)
        return all ? fetch_range(singles, 0, size, 1, all, bytes) : SINEW_OK;
    if (rank % group == 0) {
        size_t end = min_size(rank + group, size);
        result = fetch_range(singles, rank, end, 1, own, bytes);
        if (result == SINEW_OK) result = publish(bundles, own, (end - rank) * bytes);
    }
    if (result == SINEW_OK) result = pmi_barrier(NULL, NULL);
    return result == SINEW_OK && all ? fetch_range(bundles, 0, size, group, all, bytes) : result;
}

const struct launcher pmi_launcher = {
    .connect = pmi_connect,
    .allgather = pmi_allgather,
    .barrier = pmi_barrier,
    .finish = pmi_finish,
};
