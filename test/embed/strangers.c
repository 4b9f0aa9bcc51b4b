/* Each rank has callers without the secret try the sockets that its own context listens on. */
#include "support/holdings.h"
#include "support/ranks.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DESCRIPTORS_MAX = 256, NOBODY = 65534 };

struct door {
    union {
        struct sockaddr any;
        struct sockaddr_in ip;
        struct sockaddr_storage room;
    };
    socklen_t bytes;
    int type;
};

static int option_of(int fd, int name)
{
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

/* Only what cannot be reached from outside this machine. */
static bool is_door(int fd, struct door *door)
{
    *door = (struct door){.bytes = sizeof door->room, .type = option_of(fd, SO_TYPE)};
    if (getsockname(fd, &door->any, &door->bytes) != 0) return false;
    if (door->any.sa_family == AF_UNIX) return option_of(fd, SO_ACCEPTCONN);
    return door->any.sa_family == AF_INET && door->ip.sin_addr.s_addr == htonl(INADDR_LOOPBACK) &&
           (option_of(fd, SO_ACCEPTCONN) || door->type == SOCK_DGRAM);
}

static int knock(const struct door *door)
{
    int fd = socket(door->any.sa_family, door->type | SOCK_CLOEXEC, 0);
    EXPECT_OK(connect(fd, &door->any, door->bytes));
    return fd;
}

static void keep_moving(sinew_comm *comm)
{
    EXPECT_EQUAL(sinew_probe(comm, SINEW_ANY_RANK, SINEW_ANY_TAG, NULL, 1), SINEW_ERR_TIMEOUT);
}

static void expect_good_health(sinew_comm *comm)
{
    char *out = pattern_new(MIB, rank), *in = allocate(MIB);
    sinew_request *receive = NULL;
    EXPECT_OK(sinew_barrier(world, NULL));
    EXPECT_OK(sinew_recv(comm, previous, 0, in, MIB, NULL, &receive));
    EXPECT_OK(sinew_send(comm, next, 0, out, MIB, NULL));
    EXPECT_OK(sinew_wait(&receive, SINEW_FOREVER));
    EXPECT_PATTERN(in, MIB, previous);
    EXPECT_OK(sinew_barrier(comm, NULL));
    free(out);
    free(in);
}

/* Opens a context, and lists the doors that came with it. */
static size_t open_with_doors(sinew_comm **comm, struct door *doors)
{
    bool was_open[DESCRIPTORS_MAX];
    for (int fd = 0; fd < DESCRIPTORS_MAX; fd++) was_open[fd] = fcntl(fd, F_GETFD) >= 0;
    *comm = world_open(NULL);
    size_t count = 0;
    for (int fd = 0; fd < DESCRIPTORS_MAX; fd++)
        count += !was_open[fd] && is_door(fd, &doors[count]);
    return count;
}

/* The lengths are those of the greetings, and some others. */
static void send_nonsense(sinew_comm *comm, const struct door *door)
{
    static const size_t lengths[] = {1, 16, 32, 56, 64, 4000};
    char nonsense[4000], answer = 0;
    for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
        int fd = knock(door);
        if (i % 2)
            pattern_fill(nonsense, sizeof nonsense, i);
        else
            memset(nonsense, 0, sizeof nonsense);
        send(fd, nonsense, lengths[i / 2], MSG_NOSIGNAL);
        keep_moving(comm);
        if (door->any.sa_family == AF_UNIX) {
            while (poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) == 0) keep_moving(comm);
            EXPECT_THAT(recv(fd, &answer, 1, 0) <= 0, "a stranger was answered");
        }
        close(fd);
    }
}

ON_RANKS(drops_callers_without_the_secret)
{
    sinew_comm *comm = NULL;
    static struct door doors[DESCRIPTORS_MAX + 1];
    int silent[DESCRIPTORS_MAX];
    size_t count = open_with_doors(&comm, doors);
    EXPECT(count > 0);
    for (size_t i = 0; i < count; i++) {
        silent[i] = knock(&doors[i]);
        send_nonsense(comm, &doors[i]);
    }
    expect_good_health(comm);
    /* First, since libfabric 1.17 never frees its note of a caller that is still waiting. */
    for (size_t i = 0; i < count; i++) close(silent[i]);
    for (int i = 0; i < 5; i++) keep_moving(comm);
    EXPECT_OK(sinew_barrier(comm, NULL));
    EXPECT_OK(sinew_finalize(comm));
}

static void try_as_nobody(pid_t owner, const bool *is_segment, const struct door *doors,
                          size_t count)
{
    EXPECT_OK(setresuid(NOBODY, NOBODY, NOBODY));
    for (int fd = 0; fd < DESCRIPTORS_MAX; fd++) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/fd/%d", owner, fd);
        if (is_segment[fd]) EXPECT(open(path, O_RDONLY) < 0 && errno == EACCES);
    }
    /* It is sent away before it has said a word. */
    for (const struct door *door = doors; door < doors + count; door++)
        if (door->any.sa_family == AF_UNIX) EXPECT(recv(knock(door), &(char){0}, 1, 0) <= 0);
}

ON_RANKS(shuts_out_other_users)
{
    if (geteuid() != 0) return;
    sinew_comm *comm = NULL;
    static struct door doors[DESCRIPTORS_MAX + 1];
    size_t count = open_with_doors(&comm, doors);
    bool is_segment[DESCRIPTORS_MAX];
    for (int fd = 0; fd < DESCRIPTORS_MAX; fd++) {
        int seals = fcntl(fd, F_GET_SEALS);
        is_segment[fd] = seals > 0 && seals & F_SEAL_SHRINK;
    }
    EXPECT_EQUAL(memchr(is_segment, true, sizeof is_segment) != NULL, count_mappings("memfd:") > 0);

    pid_t child = fork();
    if (child == 0) {
        try_as_nobody(getppid(), is_segment, doors, count);
        _exit(EXIT_SUCCESS);
    }
    int status = 1;
    while (waitpid(child, &status, WNOHANG) == 0) keep_moving(comm);
    EXPECT_EQUAL(status, 0);
    expect_good_health(comm);
    EXPECT_OK(sinew_finalize(comm));
}
