/* Joining with no launcher. Each rank is a thread, and every port is one that the test holds. */
#include "boot/stream.h"
#include "support/testing.h"
#include "util/hmac.h"

#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <sinew.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define SECRET "open sesame, if you please"

enum { RANKS_MAX = 4, CHALLENGE_BYTES = 32, RESPONSE_BYTES = 56, PROOF_BYTES = 32 };

static int port;

static struct sockaddr_in loopback(int number)
{
    return (struct sockaddr_in){AF_INET, htons(number), {htonl(INADDR_LOOPBACK)}, {0}};
}

/* Keeps the port from everyone who does not ask to share it. Gives -1 if it is taken. */
static int reserve(int *number)
{
    struct sockaddr_in address = loopback(*number);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(fd, &address, sizeof address) != 0) return close(fd), -1;
    EXPECT_OK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    EXPECT_OK(getsockname(fd, &address, &(socklen_t){sizeof address}));
    *number = ntohs(address.sin_port);
    return fd;
}

static void set_up(void)
{
    setenv("SINEW_SECRET", SECRET, true);
    setenv("SINEW_DEVICES", "lo", true);
    EXPECT(reserve(&port) >= 0);
}

static int call_rank_0(void)
{
    for (;; usleep(1000)) {
        struct sockaddr_in address = loopback(port);
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(fd, &address, sizeof address) == 0) return fd;
        close(fd);
    }
}

struct member {
    sinew_config *config;
    int contexts;
    pthread_t thread;
    int result;
    char error[512];
};

static void *take_part(void *subject)
{
    struct member *member = subject;
    for (int i = 0; i < member->contexts && member->result == SINEW_OK; i++) {
        sinew_comm *world = NULL;
        member->result = sinew_init(member->config, &world);
        if (member->result != SINEW_OK) break;
        int32_t sum = 1 << sinew_rank(world);
        EXPECT_OK(sinew_allreduce(world, SINEW_IN_PLACE, &sum, 1, SINEW_INT32, SINEW_SUM, NULL));
        EXPECT(sum > 1 && sum == (1 << sinew_size(world)) - 1);
        member->result = sinew_finalize(world);
    }
    snprintf(member->error, sizeof member->error, "%s", sinew_last_error());
    return NULL;
}

static void set_number(struct member *member, const char *name, const char *prefix, int number)
{
    char text[64];
    snprintf(text, sizeof text, "%s%d", prefix, number);
    EXPECT_OK(sinew_config_set(member->config, name, text));
}

/* A size or port of 0 is left out. */
static struct member *prepare(int rank, int size, int at)
{
    struct member *member = allocate(sizeof *member);
    member->contexts = 1;
    EXPECT_OK(sinew_config_create(&member->config));
    set_number(member, "rank", "", rank);
    set_number(member, "size", "", size);
    if (at) set_number(member, "join_address", "127.0.0.1:", at);
    return member;
}

static struct member *start(struct member *member)
{
    EXPECT_OK(pthread_create(&member->thread, NULL, take_part, member));
    return member;
}

static void finish(struct member *member, int result, const char *mention)
{
    EXPECT_OK(pthread_join(member->thread, NULL));
    EXPECT_THAT(member->result == result && strstr(member->error, mention), "got %d: %s",
                member->result, member->error);
    sinew_config_free(member->config);
    free(member);
}

/* ---- By address ------------------------------------------------------------------------------ */

/* Rank 0 comes last. On two hosts, finalizing needs the barrier too. */
START_TEST(ranks_meet_again_and_again)
{
    struct member *members[RANKS_MAX];
    int descriptors = open_descriptors();
    for (int rank = RANKS_MAX; rank-- > 0; usleep(5000)) {
        members[rank] = prepare(rank, RANKS_MAX, port);
        members[rank]->contexts = 3;
        if (_i && network_is_built()) set_number(members[rank], "host_name", "host", rank / 2);
        start(members[rank]);
    }
    for (int rank = 0; rank < RANKS_MAX; rank++) finish(members[rank], SINEW_OK, "");
    if (!_i) EXPECT_EQUAL(open_descriptors(), descriptors);
}
END_TEST

START_TEST(strangers_do_no_harm)
{
    struct member *host = start(prepare(0, 2, port));
    char noise[200];
    int strangers[200];
    for (size_t i = 0; i < COUNT_OF(strangers); i++) {
        strangers[i] = call_rank_0();
        pattern_fill(noise, sizeof noise, i);
        send(strangers[i], noise, i % 2 * i, MSG_NOSIGNAL);
        if (i % 5 == 0) shutdown(strangers[i], SHUT_RDWR);
    }
    struct member *impostor = prepare(1, 2, port);
    EXPECT_OK(sinew_config_set(impostor->config, "secret", "open barley, if you please"));
    finish(start(impostor), SINEW_ERR_SETTING, "another SINEW_SECRET");

    /* As a secret comes from a file. */
    struct member *guest = prepare(1, 2, port);
    EXPECT_OK(sinew_config_set(guest->config, "secret", SECRET "\r\n"));
    finish(start(guest), SINEW_OK, "");
    finish(host, SINEW_OK, "");
    for (size_t i = 0; i < COUNT_OF(strangers); i++) close(strangers[i]);
}
END_TEST

struct recording {
    char data[1 << 16];
    size_t bytes;
};

static void relay(int guest, int host, struct recording recordings[2])
{
    struct pollfd ends[] = {{guest, POLLIN, 0}, {host, POLLIN, 0}};
    while (poll(ends, 2, -1) > 0) {
        int from = !ends[0].revents;
        struct recording *tape = &recordings[from];
        ssize_t bytes = read(ends[from].fd, tape->data + tape->bytes, 4096);
        if (bytes <= 0) break;
        EXPECT_EQUAL(send(ends[!from].fd, tape->data + tape->bytes, bytes, MSG_NOSIGNAL), bytes);
        tape->bytes += bytes;
    }
    close(guest);
    close(host);
}

START_TEST(the_wire_has_no_secret_and_nothing_to_replay)
{
    static struct recording recordings[2];
    int relay_port = 0;
    int listener = reserve(&relay_port);
    EXPECT_OK(listen(listener, 1));
    struct member *host = start(prepare(0, 2, port));
    struct member *guest = start(prepare(1, 2, relay_port));
    relay(accept(listener, NULL, NULL), call_rank_0(), recordings);
    finish(host, SINEW_OK, "");
    finish(guest, SINEW_OK, "");
    for (int i = 0; i < 2; i++)
        EXPECT(recordings[i].bytes > RESPONSE_BYTES &&
               !memmem(recordings[i].data, recordings[i].bytes, SECRET, 8));

    guest = start(prepare(1, 2, relay_port));
    int fd = accept(listener, NULL, NULL);
    EXPECT(send(fd, recordings[1].data, recordings[1].bytes, 0) > 0);
    finish(guest, SINEW_ERR_SETTING, "another SINEW_SECRET");

    host = prepare(0, 2, port);
    set_number(host, "join_timeout", "", 1);
    start(host);
    EXPECT_EQUAL(send(call_rank_0(), recordings[0].data, RESPONSE_BYTES, 0), RESPONSE_BYTES);
    finish(host, SINEW_ERR_LAUNCHER, "1 callers lacked the secret");
}
END_TEST

static void carry(int from, int to, size_t bytes)
{
    char data[RESPONSE_BYTES];
    EXPECT_EQUAL(recv(from, data, bytes, MSG_WAITALL), bytes);
    EXPECT_EQUAL(send(to, data, bytes, 0), bytes);
}

START_TEST(a_restarted_rank_takes_its_old_place)
{
    static struct recording recordings[2];
    int relay_port = 0;
    int listener = reserve(&relay_port);
    EXPECT_OK(listen(listener, 1));
    struct member *host = start(prepare(0, 3, port));
    for (int life = 0; life < 2; life++) {
        struct member *guest = start(prepare(1, 3, relay_port));
        int to_guest = accept(listener, NULL, NULL);
        int to_host = call_rank_0();
        carry(to_host, to_guest, CHALLENGE_BYTES);
        carry(to_guest, to_host, RESPONSE_BYTES);
        carry(to_host, to_guest, PROOF_BYTES);
        struct member *last = life ? start(prepare(2, 3, port)) : NULL;
        if (!last) shutdown(to_guest, SHUT_RDWR);
        relay(to_guest, to_host, recordings);
        finish(guest, last ? SINEW_OK : SINEW_ERR_LAUNCHER, "");
        if (last) finish(last, SINEW_OK, "");
    }
    finish(host, SINEW_OK, "");
}
END_TEST

START_TEST(an_absent_rank_is_named)
{
    int unused_port = 0;
    EXPECT(reserve(&unused_port) >= 0);
    setenv("SINEW_JOIN_TIMEOUT", "1", true);
    struct member *host = start(prepare(0, 3, port));
    struct member *guest = start(prepare(1, 3, port));
    finish(start(prepare(2, 3, unused_port)), SINEW_ERR_LAUNCHER, "cannot reach rank 0");
    finish(host, SINEW_ERR_LAUNCHER, "rank 2 has not joined");
    finish(guest, SINEW_ERR_LAUNCHER, "rank 2 has not joined");
}
END_TEST

START_TEST(ranks_that_disagree_fail)
{
    struct member *members[] = {start(prepare(0, 3, port)), start(prepare(1, 3, port)),
                                start(prepare(1, 3, port))};
    for (int i = 0; i < 3; i++) finish(members[i], SINEW_ERR_LAUNCHER, "call themselves rank 1");

    members[0] = start(prepare(0, 2, port));
    finish(start(prepare(1, 3, port)), SINEW_ERR_LAUNCHER, "expects a job of 3");
    finish(members[0], SINEW_ERR_LAUNCHER, "expects a job of 3");
}
END_TEST

START_TEST(bad_settings_are_named)
{
    finish(start(prepare(1, 0, port)), SINEW_ERR_SETTING, "needs SINEW_SIZE");
    finish(start(prepare(2, 2, port)), SINEW_ERR_SETTING, "no rank 2 in a job of 2");
    finish(start(prepare(1, 2, 0)), SINEW_ERR_SETTING, "SINEW_JOIN_ADDRESS");
    finish(start(prepare(1, 2, 65536)), SINEW_ERR_SETTING, "HOST:PORT");
    int taken = 0;
    EXPECT_OK(listen(reserve(&taken), 1));
    finish(start(prepare(0, 2, taken)), SINEW_ERR_LAUNCHER, "already in use");
    setenv("SINEW_SECRET", "short", true);
    finish(start(prepare(1, 2, port)), SINEW_ERR_SETTING, "needs SINEW_SECRET");

    struct endpoint endpoint;
    EXPECT(endpoint_parse("[::1]:7", &endpoint) && strcmp(endpoint.host, "::1") == 0);
    EXPECT(!endpoint_parse(":7", &endpoint) && !endpoint_parse("host:", &endpoint));
}
END_TEST

static void expect_no_secret(const sinew_setting_info *info, void *seen)
{
    EXPECT(!strstr(info->value, "sesame"));
    *(bool *)seen |= strcmp(info->name, "secret") == 0 && *info->value;
}

START_TEST(the_secret_is_not_shown)
{
    bool seen = false;
    EXPECT_OK(sinew_list_settings(NULL, expect_no_secret, &seen));
    EXPECT(seen);
    char long_secret[2000];
    snprintf(long_secret, sizeof long_secret, "sesame%01500d", 0);
    setenv("SINEW_SECRET", long_secret, true);
    EXPECT_EQUAL(sinew_list_settings(NULL, expect_no_secret, &seen), SINEW_ERR_SETTING);
    EXPECT(!strstr(sinew_last_error(), "sesame"));
}
END_TEST

static void set_master_port(int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    setenv("MASTER_PORT", text, true);
}

/* torchrun under srun: torch has MASTER_PORT, and the outer launcher's variables are stale. */
START_TEST(torchrun_is_understood)
{
    int ours = 0;
    int torchs = 0;
    int listener = -1;
    for (int i = 0; listener < 0; i++) {
        ours = 22500 + i, torchs = 29500 + i;
        if (reserve(&ours) >= 0) listener = reserve(&torchs);
    }
    EXPECT_OK(listen(listener, 1));
    set_master_port(torchs);
    setenv("MASTER_ADDR", "localhost", true);
    setenv("WORLD_SIZE", "2", true);
    setenv("RANK", "1", true);
    if (_i) setenv("TORCHELASTIC_RUN_ID", "none", true), setenv("PMIX_RANK", "0", true);

    struct member *guest = allocate(sizeof *guest);
    guest->contexts = 1;
    struct member *host = start(prepare(0, 2, ours));
    finish(start(guest), SINEW_OK, "");
    finish(host, SINEW_OK, "");
    EXPECT_EQUAL(poll(&(struct pollfd){listener, POLLIN, 0}, 1, 0), 0);
}
END_TEST

/* Their ports differ by 9000, and they have one secret. The second job is a child process, whose
 * rank 1 calls while the first job is waiting for its own. */
START_TEST(torchrun_jobs_with_one_port_take_turns)
{
    for (port = 22500; reserve(&port) < 0;) port++;
    setenv("MASTER_ADDR", "localhost", true);
    int go[2];
    EXPECT_OK(pipe(go));
    pid_t child = fork();
    set_master_port(port + (child ? 7000 : 16000));
    if (child == 0) {
        close(go[1]);
        EXPECT_EQUAL(read(go[0], &(char){0}, 1), 0);
        struct member *host = start(prepare(0, 2, 0));
        finish(start(prepare(1, 2, 0)), SINEW_OK, "");
        finish(host, SINEW_OK, "");
        _exit(EXIT_SUCCESS);
    }
    struct member *host = start(prepare(0, 2, 0));
    close(call_rank_0());
    close(go[1]);
    usleep(100000);
    finish(start(prepare(1, 2, 0)), SINEW_OK, "");
    finish(host, SINEW_OK, "");
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}
END_TEST

/* RFC 4231, cases 2 and 6. */
START_TEST(hmac_is_the_standard_one)
{
    static const char text[] = "Test Using Larger Than Block-Size Key - Hash Key First";
    char key[131];
    memset(key, 0xaa, sizeof key);
    struct hmac first = hmac_of("Jefe", 4, "what do ya want for nothing?", 28);
    struct hmac second = hmac_of(key, sizeof key, text, strlen(text));
    EXPECT(memcmp(&first, "\x5b\xdc\xc1\x46\xbf\x60\x75\x4e\x6a\x04\x24\x26\x08\x95\x75\xc7", 16) ==
           0);
    EXPECT(memcmp(&second, "\x60\xe4\x31\x59\x1e\xe0\xb6\x7f\x0d\x8a\x26\xaa\xcb\xf5\xb7\x7f",
                  16) == 0);
    second = first;
    EXPECT(hmac_equal(&first, &second));
    second.bytes[31] ^= 1;
    EXPECT(!hmac_equal(&first, &second));
}
END_TEST

/* ---- Through the caller's function ----------------------------------------------------------- */

static pthread_barrier_t gate;
static const void *offers[RANKS_MAX];

static int gather_among_threads(const void *mine, void *all, size_t bytes, void *offer)
{
    *(const void **)offer = mine;
    pthread_barrier_wait(&gate);
    for (int rank = 0; rank < RANKS_MAX; rank++)
        memcpy((char *)all + rank * bytes, offers[rank], bytes);
    pthread_barrier_wait(&gate);
    return 0;
}

static int refuse(const void *mine, void *all, size_t bytes, void *user)
{
    (void)mine, (void)all, (void)bytes, (void)user;
    return 42;
}

START_TEST(the_callers_allgather_joins)
{
    struct member *members[RANKS_MAX];
    EXPECT_OK(pthread_barrier_init(&gate, NULL, RANKS_MAX));
    for (int rank = 0; rank < RANKS_MAX; rank++) {
        members[rank] = prepare(0, 0, 0);
        members[rank]->contexts = 2;
        if (_i && network_is_built()) set_number(members[rank], "host_name", "host", rank / 2);
        EXPECT_OK(sinew_config_set_allgather(members[rank]->config, rank, RANKS_MAX,
                                             gather_among_threads, &offers[rank]));
        start(members[rank]);
    }
    for (int rank = 0; rank < RANKS_MAX; rank++) finish(members[rank], SINEW_OK, "");

    struct member *member = prepare(0, 0, 0);
    EXPECT_EQUAL(sinew_config_set_allgather(member->config, 2, 2, refuse, NULL),
                 SINEW_ERR_ARGUMENT);
    EXPECT_OK(sinew_config_set_allgather(member->config, 0, 2, refuse, NULL));
    finish(start(member), SINEW_ERR_LAUNCHER, "returned 42");
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("join");
    tcase_add_checked_fixture(cases, set_up, NULL);
    tcase_set_timeout(cases, 30);
    tcase_add_loop_test(cases, ranks_meet_again_and_again, 0, 2);
    tcase_add_test(cases, strangers_do_no_harm);
    tcase_add_test(cases, the_wire_has_no_secret_and_nothing_to_replay);
    tcase_add_test(cases, a_restarted_rank_takes_its_old_place);
    tcase_add_test(cases, an_absent_rank_is_named);
    tcase_add_test(cases, ranks_that_disagree_fail);
    tcase_add_test(cases, bad_settings_are_named);
    tcase_add_test(cases, the_secret_is_not_shown);
    tcase_add_loop_test(cases, torchrun_is_understood, 0, 2);
    tcase_add_test(cases, torchrun_jobs_with_one_port_take_turns);
    tcase_add_test(cases, hmac_is_the_standard_one);
    tcase_add_loop_test(cases, the_callers_allgather_joins, 0, 2);
    Suite *suite = suite_create("join");
    suite_add_tcase(suite, cases);
    return testing_run(srunner_create(suite));
}
