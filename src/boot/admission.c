#include "boot/admission.h"

#include "util/clock.h"
#include "util/error.h"
#include "util/hmac.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#define GREETING "sinew join 1\n"
#define ATTEMPT (10 * SECOND)
#define LONGEST_PAUSE (500 * MILLISECOND)
#define LONGEST_TURN (30 * SECOND)

enum { SHORT_PAUSE_MS = 50 };

/* Callers beyond the job's own that may wait at once. One more displaces the oldest. */
enum { STRANGERS_MAX = 64, CLIENTS_EXPECTED = 64 };

/* Rank 0 speaks first, so a rank says nothing to whatever else may have the port. */
struct challenge {
    char greeting[sizeof GREETING];
    uint16_t torch_port;
    char nonce[16];
};

struct claim {
    char nonce[16];
    uint32_t rank;
    uint32_t size;
};

struct response {
    struct claim claim;
    struct hmac proof;
};

/* Rank 0 ends with its own proof, or with zeroes to refuse. */
enum prover { BY_CALLER, BY_HOST };

static struct hmac prove(const struct meeting *meeting, enum prover prover,
                         const struct challenge *challenge, const struct claim *claim)
{
    struct {
        uint32_t prover;
        struct challenge challenge;
        struct claim claim;
    } facts = {prover, *challenge, *claim};
    return hmac_of(meeting->secret, strlen(meeting->secret), &facts, sizeof facts);
}

static int draw(void *nonce, size_t bytes)
{
    if (getentropy(nonce, bytes) == 0) return SINEW_OK;
    return fail(SINEW_ERR_SYSTEM, "cannot draw a random number: %m");
}

/* ---- Rank 0 ---------------------------------------------------------------------------------- */

struct visitor {
    struct challenge challenge;
    struct response response;
    size_t received;
};

struct lobby {
    const struct meeting *meeting;
    int *sockets;
    admission_handler *admit; /* a service's, in place of `sockets` */
    void *user;
    int absent;
    unsigned refused;
    size_t count; /* of visitors, oldest first */
    struct visitor *visitors;
    struct pollfd *watches; /* theirs, and then the listener's */
};

static const struct patience at_once = {0};

static void dismiss(struct pollfd *watch)
{
    close(watch->fd);
    watch->fd = -1;
}

static void close_gaps(struct lobby *lobby)
{
    size_t kept = 0;
    for (size_t i = 0; i < lobby->count; i++) {
        if (lobby->watches[i].fd < 0) continue;
        lobby->watches[kept] = lobby->watches[i];
        lobby->visitors[kept++] = lobby->visitors[i];
    }
    lobby->count = kept;
}

static void dismiss_oldest(struct lobby *lobby)
{
    dismiss(&lobby->watches[0]);
    close_gaps(lobby);
}

static int greet(struct lobby *lobby, int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE)) {
        if (!lobby->count)
            return fail(SINEW_ERR_LAUNCHER,
                        "rank 0 needs a descriptor for each of %d ranks: raise ulimit -n",
                        lobby->meeting->size);
        dismiss_oldest(lobby);
    }
    if (fd < 0) return SINEW_OK;
    if (lobby->count >= (size_t)lobby->absent + STRANGERS_MAX) dismiss_oldest(lobby);

    struct visitor *visitor = &lobby->visitors[lobby->count];
    *visitor = (struct visitor){.challenge = {GREETING, lobby->meeting->torch_port, {0}}};
    int result = draw(visitor->challenge.nonce, sizeof visitor->challenge.nonce);
    if (result == SINEW_OK &&
        stream_write(fd, &visitor->challenge, sizeof visitor->challenge, &at_once))
        lobby->watches[lobby->count++] = (struct pollfd){.fd = fd, .events = POLLIN};
    else
        close(fd);
    return result;
}

static bool has_hung_up(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, 0) > 0;
}

/* A rank that was restarted takes the place of its former self. */
static int seat(struct lobby *lobby, const struct claim *claim, struct pollfd *watch)
{
    uint32_t size = lobby->meeting->size;
    int result = SINEW_OK;
    if (!lobby->sockets) {
        if (lobby->admit) lobby->admit(watch->fd, lobby->user);
        watch->fd = -1;
        return SINEW_OK;
    }
    if (claim->size != size || claim->rank == 0 || claim->rank >= size)
        result = fail(SINEW_ERR_LAUNCHER, "rank %u expects a job of %u ranks, but rank 0 one of %u",
                      claim->rank, claim->size, size);
    else if (lobby->sockets[claim->rank] >= 0 && !has_hung_up(lobby->sockets[claim->rank]))
        result = fail(SINEW_ERR_LAUNCHER, "two processes call themselves rank %u", claim->rank);
    int *place = &lobby->sockets[result == SINEW_OK ? claim->rank : 0];
    if (*place >= 0)
        close(*place);
    else if (result == SINEW_OK)
        lobby->absent--;
    *place = watch->fd;
    watch->fd = -1;
    return result;
}

static int hear(struct lobby *lobby, struct visitor *visitor, struct pollfd *watch)
{
    struct response *response = &visitor->response;
    ssize_t bytes = recv(watch->fd, (char *)response + visitor->received,
                         sizeof *response - visitor->received, 0);
    if (bytes == 0 || (bytes < 0 && errno != EAGAIN && errno != EINTR)) dismiss(watch);
    if (bytes <= 0) return SINEW_OK;
    visitor->received += bytes;
    if (visitor->received < sizeof *response) return SINEW_OK;

    struct hmac due = prove(lobby->meeting, BY_CALLER, &visitor->challenge, &response->claim);
    bool genuine = hmac_equal(&due, &response->proof);
    struct hmac answer = {0};
    if (genuine) answer = prove(lobby->meeting, BY_HOST, &visitor->challenge, &response->claim);
    lobby->refused += !genuine;
    if (stream_write(watch->fd, &answer, sizeof answer, &at_once) && genuine)
        return seat(lobby, &response->claim, watch);
    dismiss(watch);
    return SINEW_OK;
}

static int fail_absent(const struct lobby *lobby)
{
    const struct meeting *meeting = lobby->meeting;
    int first = 1;
    while (lobby->sockets[first] >= 0) first++;
    return fail(SINEW_ERR_LAUNCHER,
                "rank %d has not joined at %.200s:%s within %d s (SINEW_JOIN_TIMEOUT); %d of %d "
                "ranks are missing, and %u callers lacked the secret",
                first, meeting->endpoint.host, meeting->endpoint.port, meeting->seconds,
                lobby->absent, meeting->size, lobby->refused);
}

/* SINEW_ERR_CANCELLED if the listener has been shut down. */
static int take_turn(struct lobby *lobby, int listener, int timeout_ms)
{
    lobby->watches[lobby->count] = (struct pollfd){.fd = listener, .events = POLLIN};
    if (poll(lobby->watches, lobby->count + 1, timeout_ms) <= 0) return SINEW_OK;
    short knocking = lobby->watches[lobby->count].revents;
    int result = knocking & POLLHUP ? SINEW_ERR_CANCELLED : SINEW_OK;
    for (size_t i = 0; i < lobby->count && result == SINEW_OK; i++)
        if (lobby->watches[i].revents)
            result = hear(lobby, &lobby->visitors[i], &lobby->watches[i]);
    close_gaps(lobby);
    return result == SINEW_OK && knocking && lobby->absent ? greet(lobby, listener) : result;
}

static int admit_all(struct lobby *lobby, int listener)
{
    int64_t deadline = clock_now() + lobby->meeting->seconds * SECOND;
    int result = SINEW_OK;
    while (result == SINEW_OK && lobby->absent) {
        int left = milliseconds_until(deadline);
        result = left ? take_turn(lobby, listener, left) : fail_absent(lobby);
    }
    return result;
}

void admission_serve(const struct meeting *meeting, int listener, admission_handler *admit,
                     void *user)
{
    struct visitor visitors[CLIENTS_EXPECTED + STRANGERS_MAX];
    struct pollfd watches[COUNT_OF(visitors) + 1];
    struct lobby lobby = {.meeting = meeting,
                          .admit = admit,
                          .user = user,
                          .absent = CLIENTS_EXPECTED,
                          .visitors = visitors,
                          .watches = watches};
    /* Out of descriptors, it waits for some client to go. */
    for (int result = 0; (result = take_turn(&lobby, listener, -1)) != SINEW_ERR_CANCELLED;)
        if (result != SINEW_OK) poll(NULL, 0, SHORT_PAUSE_MS);
    for (size_t i = 0; i < lobby.count; i++) dismiss(&watches[i]);
}

/* Another job with the same derived port frees it once its own ranks are in. */
static int listen_in_turn(const struct meeting *meeting, int *listener)
{
    int64_t deadline = clock_now() + (int64_t)min_size(meeting->seconds * SECOND, LONGEST_TURN);
    for (;; poll(NULL, 0, SHORT_PAUSE_MS)) {
        int result = stream_listen(&meeting->endpoint, listener);
        if (result == SINEW_OK || errno != EADDRINUSE || !meeting->torch_port ||
            clock_now() >= deadline)
            return result;
    }
}

int admission_host(const struct meeting *meeting, int *sockets)
{
    int listener = -1;
    if (listen_in_turn(meeting, &listener) != SINEW_OK)
        return fail(SINEW_ERR_LAUNCHER,
                    "rank 0 cannot listen at %.200s:%s (SINEW_JOIN_ADDRESS): %s",
                    meeting->endpoint.host, meeting->endpoint.port, sinew_last_error());
    size_t room = (size_t)meeting->size + STRANGERS_MAX;
    struct lobby lobby = {.meeting = meeting,
                          .sockets = sockets,
                          .absent = meeting->size - 1,
                          .visitors = calloc(room, sizeof *lobby.visitors),
                          .watches = calloc(room, sizeof *lobby.watches)};
    int result = lobby.visitors && lobby.watches ? admit_all(&lobby, listener)
                                                 : fail_memory("the table of ranks");
    close(listener);
    for (size_t i = 0; i < lobby.count; i++) dismiss(&lobby.watches[i]);
    free(lobby.visitors);
    free(lobby.watches);
    return result;
}

/* ---- The other ranks ------------------------------------------------------------------------- */

/* SINEW_ERR_LAUNCHER means that another attempt may do better. */
static int introduce(const struct meeting *meeting, int fd, const struct patience *patience)
{
    struct challenge challenge;
    struct response response = {.claim = {.rank = meeting->rank, .size = meeting->size}};
    int result = draw(response.claim.nonce, sizeof response.claim.nonce);
    if (result != SINEW_OK) return result;
    if (!stream_read(fd, &challenge, sizeof challenge, patience))
        return fail(SINEW_ERR_LAUNCHER, "no greeting came: %m");
    if (memcmp(challenge.greeting, GREETING, sizeof GREETING) != 0)
        return fail(SINEW_ERR_LAUNCHER, "another program has that port");
    if (challenge.torch_port && meeting->torch_port && challenge.torch_port != meeting->torch_port)
        return fail(SINEW_ERR_LAUNCHER, "the job with MASTER_PORT=%d has that port",
                    challenge.torch_port);

    struct hmac answer;
    response.proof = prove(meeting, BY_CALLER, &challenge, &response.claim);
    if (!stream_write(fd, &response, sizeof response, patience) ||
        !stream_read(fd, &answer, sizeof answer, patience))
        return fail(SINEW_ERR_LAUNCHER, "no answer came: %m");
    struct hmac due = prove(meeting, BY_HOST, &challenge, &response.claim);
    if (hmac_equal(&due, &answer)) return SINEW_OK;
    return fail(SINEW_ERR_SETTING, "the process at %.200s:%s has another SINEW_SECRET",
                meeting->endpoint.host, meeting->endpoint.port);
}

int admission_call(const struct meeting *meeting, int64_t deadline, int *fd)
{
    int64_t start = clock_now();
    for (;;) {
        struct patience patience = {.deadline = (int64_t)min_size(clock_now() + ATTEMPT, deadline)};
        int result = stream_dial(&meeting->endpoint, patience.deadline, fd);
        if (result == SINEW_OK) result = introduce(meeting, *fd, &patience);
        if (result == SINEW_OK) return result;
        if (*fd >= 0) close(*fd);
        *fd = -1;
        if (result != SINEW_ERR_LAUNCHER) return result;

        int64_t now = clock_now();
        int64_t pause = (int64_t)min_size((now - start) / 4, LONGEST_PAUSE);
        if (now + pause >= deadline) return result;
        poll(NULL, 0, milliseconds_until(now + pause));
    }
}

int admission_seek(const struct meeting *meeting, int *fd)
{
    int result = admission_call(meeting, clock_now() + meeting->seconds * SECOND, fd);
    if (result != SINEW_ERR_LAUNCHER) return result;
    return fail(result, "cannot reach rank 0 at %.200s:%s within %d s (SINEW_JOIN_TIMEOUT): %s",
                meeting->endpoint.host, meeting->endpoint.port, meeting->seconds,
                sinew_last_error());
}
