/* The PMI-1 parser, and the client against launchers that misbehave. */
#include "boot/boot.h"
#include "boot/pmi_wire.h"
#include "support/testing.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static void write_text(int fd, const char *text)
{
    EXPECT_EQUAL(write(fd, text, strlen(text)), strlen(text));
}

/* ---- The parser ------------------------------------------------------------------------------ */

START_TEST(fields_are_found_by_name)
{
    char line[] = "cmd=get_result  value=a=b rc=0 msg= \n";
    struct pmi_message message;
    EXPECT(pmi_parse(line, strlen(line), &message));
    EXPECT(pmi_is(&message, "get_result") && !pmi_is(&message, "get"));
    ck_assert_str_eq(pmi_field(&message, "value"), "a=b");
    ck_assert_str_eq(pmi_field(&message, "msg"), "");
    EXPECT(!pmi_field(&message, "val"));
}
END_TEST

START_TEST(malformed_lines_are_refused)
{
    static const char *const lines[] = {
        "",           "\n",         "cmd=a",          "cmd\n",
        "cmd=a =b\n", "cmd=a b\n",  "key=k cmd=a\n",  "cmd=a cmd=b\n",
        "cmd=a\r\n",  "cmd=\xc3\n", "cmd=a\ncmd=b\n", "cmd=a b= c= d= e= f= g= h= i=\n",
    };
    struct pmi_message message;
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        char *line = strdup(lines[i]);
        EXPECT_THAT(!pmi_parse(line, strlen(lines[i]), &message), "accepted %s", lines[i]);
        free(line);
    }
    char with_nul[] = "cmd=a\0b\n";
    EXPECT(!pmi_parse(with_nul, sizeof with_nul - 1, &message));
}
END_TEST

START_TEST(damaged_lines_are_refused_or_parsed_soundly)
{
    static const char sound[] = "cmd=put kvsname=job key=k value=00ff\n";
    static const char damage[] = " =\n\0a\x80";
    uint64_t seed = 1;
    int accepted = 0;
    for (int trial = 0; trial < 20000; trial++) {
        char line[sizeof sound - 1];
        memcpy(line, sound, sizeof line);
        for (int i = 0; i < 2; i++)
            line[random_below(&seed, sizeof line)] = damage[random_below(&seed, sizeof damage - 1)];
        struct pmi_message message;
        if (!pmi_parse(line, sizeof line, &message)) continue;
        accepted++;
        for (size_t i = 0; i < message.count; i++) {
            const char *value = message.fields[i].value;
            EXPECT(pmi_field(&message, message.fields[i].name) == value);
            EXPECT(value + strlen(value) < line + sizeof line && !strpbrk(value, " \n\x80"));
        }
    }
    EXPECT(accepted > 0);
}
END_TEST

START_TEST(numbers_are_only_digits)
{
    static const char *const bad[] = {NULL, "", "-1", "+1", " 1", "1 ", "0x1", "2147483648"};
    int number = 0;
    for (size_t i = 0; i < COUNT_OF(bad); i++) EXPECT(!pmi_number(bad[i], &number));
    EXPECT(pmi_number("2147483647", &number));
    EXPECT_EQUAL(number, INT32_MAX);
}
END_TEST

START_TEST(bytes_survive_encoding)
{
    unsigned char data[1000];
    char text[2 * sizeof data + 1];
    pattern_fill(data, sizeof data, 1);
    pmi_encode(data, sizeof data, text);
    memset(data, 0, sizeof data);
    EXPECT(pmi_decode(text, data, sizeof data));
    EXPECT_PATTERN(data, sizeof data, 1);
    EXPECT(!pmi_decode("0", data, 1) && !pmi_decode("000", data, 1) && !pmi_decode("0g", data, 1));
}
END_TEST

START_TEST(lines_may_arrive_in_any_pieces)
{
    int ends[2];
    EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    struct pmi_channel channel = {.fd = ends[0]};
    struct pmi_message message;
    write_text(ends[1], "cmd=one\ncmd=t");
    EXPECT(pmi_receive(&channel, &message) == PMI_RECEIVED && pmi_is(&message, "one"));
    EXPECT_EQUAL(pmi_receive(&channel, &message), PMI_NOT_YET);
    write_text(ends[1], "wo\n");
    EXPECT(pmi_receive(&channel, &message) == PMI_RECEIVED && pmi_is(&message, "two"));
    EXPECT(dprintf(ends[1], "cmd=%0*d\n", PMI_LINE_MAX - 5, 0) == PMI_LINE_MAX);
    EXPECT_EQUAL(pmi_receive(&channel, &message), PMI_RECEIVED);
    EXPECT(dprintf(ends[1], "cmd=%0*d\n", PMI_LINE_MAX - 4, 0) > PMI_LINE_MAX);
    EXPECT_EQUAL(pmi_receive(&channel, &message), PMI_MALFORMED);
}
END_TEST

/* ---- The client ------------------------------------------------------------------------------ */

#define WELCOME "cmd=response_to_init rc=0\n"
#define STORE(limit) "cmd=maxes vallen_max=" #limit "\ncmd=my_kvsname kvsname=job\n"

static const struct settings settings;

static const struct {
    const char *rank;
    const char *answers;
    const char *error;
} bad_launchers[] = {
    {"x", "", "PMI_RANK is \"x\""},
    {"2", "", "rank 2 of only 2"},
    {"0", "", "hung up"},
    {"0", "hello\n", "not PMI-1's response_to_init"},
    {"0", "cmd=barrier_out\n", "not PMI-1's response_to_init"},
    {"0", "cmd=response_to_init rc=-1 msg=too_old\n", "too old"},
    {"0", WELCOME "cmd=maxes\n", "valid vallen_max"},
    {"0", WELCOME STORE(10), "only 10 bytes"},
};

static void expect_join_to_fail(const char *error)
{
    struct boot *boot = NULL;
    EXPECT_EQUAL(boot_join(&settings, &boot), SINEW_ERR_LAUNCHER);
    EXPECT_THAT(strstr(sinew_last_error(), error), "the error is: %s", sinew_last_error());
}

static void offer_descriptor(int fd, const char *rank)
{
    char text[16];
    snprintf(text, sizeof text, "%d", fd);
    setenv("PMI_FD", text, true);
    setenv("PMI_RANK", rank, true);
    setenv("PMI_SIZE", "2", true);
}

START_TEST(a_bad_launcher_fails_every_join)
{
    int ends[2];
    EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    offer_descriptor(ends[0], bad_launchers[_i].rank);
    write_text(ends[1], bad_launchers[_i].answers);
    EXPECT_OK(shutdown(ends[1], SHUT_WR));
    expect_join_to_fail(bad_launchers[_i].error);
    expect_join_to_fail(bad_launchers[_i].error);
}
END_TEST

START_TEST(a_file_in_place_of_the_socket_is_not_written_to)
{
    FILE *file = tmpfile();
    EXPECT(file);
    offer_descriptor(fileno(file), "0");
    expect_join_to_fail("not an open socket");
    EXPECT_EQUAL(lseek(fileno(file), 0, SEEK_END), 0);
    fclose(file);
}
END_TEST

static void *answer_at_port(void *listener)
{
    int client = accept(*(int *)listener, NULL, NULL);
    write_text(client,
               "cmd=initack\ncmd=set size=5\ncmd=set rank=3\ncmd=set debug=0\n" WELCOME STORE(
                   1024) "cmd=finalize_ack\n");
    return NULL;
}

START_TEST(a_launcher_may_offer_a_port)
{
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    EXPECT_OK(bind(listener, (struct sockaddr *)&address, sizeof address));
    EXPECT_OK(listen(listener, 1));
    EXPECT_OK(getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    char port[32];
    snprintf(port, sizeof port, "127.0.0.1:%d", ntohs(address.sin_port));
    setenv("PMI_PORT", port, true);
    setenv("PMI_ID", "3", true);

    pthread_t launcher;
    EXPECT_OK(pthread_create(&launcher, NULL, answer_at_port, &listener));
    struct boot *boot = NULL;
    EXPECT_OK(boot_join(&settings, &boot));
    EXPECT(boot->rank == 3 && boot->size == 5);
    boot->leave(boot);
    pthread_join(launcher, NULL);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("pmi");
    TCase *parser = tcase_create("parser");
    tcase_set_timeout(parser, 60);
    tcase_add_test(parser, fields_are_found_by_name);
    tcase_add_test(parser, malformed_lines_are_refused);
    tcase_add_test(parser, damaged_lines_are_refused_or_parsed_soundly);
    tcase_add_test(parser, numbers_are_only_digits);
    tcase_add_test(parser, bytes_survive_encoding);
    tcase_add_test(parser, lines_may_arrive_in_any_pieces);
    suite_add_tcase(suite, parser);

    TCase *client = tcase_create("client");
    tcase_set_timeout(client, 60);
    tcase_add_loop_test(client, a_bad_launcher_fails_every_join, 0, COUNT_OF(bad_launchers));
    tcase_add_test(client, a_file_in_place_of_the_socket_is_not_written_to);
    tcase_add_test(client, a_launcher_may_offer_a_port);
    suite_add_tcase(suite, client);
    return testing_run(srunner_create(suite));
}
