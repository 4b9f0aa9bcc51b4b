/* PMI-1: the parser of both ends, and sinew-run's server. */
#include "boot/pmi_wire.h"
#include "fuzz/targets.h"
#include "run/pmi_server.h"
#include "util/compiler.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

const char *const pmi_words[] = {"cmd=init pmi_version=1\n",
                                 "cmd=put kvsname=job key=k value=",
                                 "cmd=get kvsname=job key=k",
                                 "cmd=barrier_in\n",
                                 "cmd=get_maxes\n",
                                 "cmd=get_my_kvsname\n",
                                 "cmd=finalize\n",
                                 " rc=",
                                 "2147483647",
                                 "00ff",
                                 "\n",
                                 "\n",
                                 NULL};

static void check_value(const char *value)
{
    int number = -1;
    if (pmi_number(value, &number)) PROMISE(strtoll(value, NULL, 10) == number);
    char decoded[PMI_LINE_MAX / 2], encoded[PMI_LINE_MAX + 1];
    if (!pmi_decode(value, decoded, strlen(value) / 2)) return;
    pmi_encode(decoded, strlen(value) / 2, encoded);
    PROMISE(strcmp(encoded, value) == 0);
}

/* The fields of a line that is accepted are all of that line, but for spaces. */
static void parse_line(const char *line, size_t length)
{
    char *copy = memcpy(malloc(length), line, length);
    struct pmi_message message;
    if (pmi_parse(copy, length, &message)) {
        for (size_t i = 0; i < message.count; i++) {
            const char *parts[] = {message.fields[i].name, "=", message.fields[i].value};
            line += strspn(line, " ");
            for (size_t part = 0; part < COUNT_OF(parts); line += strlen(parts[part++]))
                PROMISE(strncmp(line, parts[part], strlen(parts[part])) == 0);
            PROMISE(pmi_field(&message, parts[0]) == parts[2]);
            check_value(parts[2]);
        }
        PROMISE(line[strspn(line, " ")] == '\n');
    }
    free(copy);
}

static void expect_sound_answers(struct pmi_channel *channel)
{
    struct pmi_message answer;
    enum pmi_outcome outcome;
    while ((outcome = pmi_receive(channel, &answer)) == PMI_RECEIVED) continue;
    PROMISE(outcome != PMI_MALFORMED);
}

/* Whatever rank 0 says, and in whatever pieces, rank 1 is still served. */
static void talk_to_server(const uint8_t *data, size_t bytes)
{
    struct pmi_server *server = pmi_server_create(2);
    struct pmi_channel ranks[] = {{.fd = pmi_server_connect(server, 0)},
                                  {.fd = pmi_server_connect(server, 1)}};
    for (size_t done = 0, piece = 0; done < bytes; done += piece) {
        piece = min_size(bytes - done, 1 + data[done]);
        send(ranks[0].fd, data + done, piece, MSG_NOSIGNAL);
        pmi_server_serve(server);
        expect_sound_answers(&ranks[0]);
    }
    static const char question[] = "cmd=get_maxes\n";
    struct pmi_message answer;
    send(ranks[1].fd, question, strlen(question), MSG_NOSIGNAL);
    pmi_server_serve(server);
    PROMISE(pmi_receive(&ranks[1], &answer) == PMI_RECEIVED && pmi_is(&answer, "maxes"));
    pmi_server_destroy(server);
    close(ranks[0].fd);
    close(ranks[1].fd);
}

void fuzz_pmi(const uint8_t *data, size_t bytes)
{
    bytes = min_size(bytes, 2 * (size_t)PMI_LINE_MAX);
    for (size_t done = 0, length = 0; done < bytes; done += length) {
        const uint8_t *newline = memchr(data + done, '\n', bytes - done);
        length =
            min_size(newline ? (size_t)(newline + 1 - data) - done : bytes - done, PMI_LINE_MAX);
        parse_line((const char *)data + done, length);
    }
    talk_to_server(data, bytes);
}
