/* The notes on lifelines. The input is a script for the far ends of one rank's lines, which are
 * socket pairs. Only a caller that has proved the secret may be told anything, or be believed. */
#include "fuzz/script.h"
#include "fuzz/targets.h"
#include "job/lifeline/web.h"

#include <unistd.h>

enum { RANKS = 6, LINES = 4, STEPS_MAX = 60 };

const char *const lifeline_words[] = {NULL};

struct far_end {
    int fd; /* -1 while there is no line */
    bool was_called;
    bool has_proof;
};

static struct web web;
static struct far_end far_ends[LINES];
static bool has_any_proof;
static bool is_lost[RANKS];

static void lose(struct web *same, const struct note *fate)
{
    (void)same;
    PROMISE(has_any_proof && fate->rank < RANKS && !is_lost[fate->rank] && !is_lost[web.self]);
    PROMISE(fate->kind >= NOTE_ENDED && fate->kind <= NOTE_CUT);
    is_lost[fate->rank] = true;
}

static void hang_up(struct far_end *end)
{
    if (end->fd < 0) return;
    PROMISE(end->was_called || end->has_proof || recv(end->fd, &(char){0}, 1, 0) <= 0);
    close(end->fd);
    end->fd = -1;
}

/* The rank calls those at distances 1 and 2, as it would first. */
static void open_line(struct far_end *end, bool is_outgoing)
{
    int fds[2];
    struct line *line = malloc(sizeof *line);
    PROMISE(line && socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds) == 0);
    *line = (struct line){.fd = fds[0],
                          .rank = is_outgoing ? 1 + (int)take_byte() % 2 : -1,
                          .state = is_outgoing ? LINE_DIALING : LINE_GREETING,
                          .is_outgoing = is_outgoing};
    list_append(&web.lines, &line->link);
    *end = (struct far_end){fds[1], is_outgoing, false};
}

static void say(const struct far_end *end, const struct note *note, size_t bytes)
{
    send(end->fd, note, bytes, MSG_NOSIGNAL);
}

static void take_step(void)
{
    unsigned step = take_byte();
    struct far_end *end = &far_ends[step % LINES];
    if (end->fd < 0) open_line(end, take_byte() % 2);
    struct note note = {take_byte() % (NOTE_CUT + 2), take_byte() % RANKS, take_word()};
    switch (step / LINES % 8) {
    case 0:
        hang_up(end);
        break;
    case 1:
    case 2:
        end->has_proof = has_any_proof = true;
        say(end, &(struct note){NOTE_HELLO, note.rank, web.secret ^ web.addresses[0].identity},
            sizeof note);
        break;
    case 3:
        say(end, &note, take_byte() % sizeof note);
        break;
    case 4:
        alter(&note, sizeof note);
        /* fall through */
    default:
        say(end, &note, sizeof note);
    }
    if (step / 128) web_turn(&web, 1);
}

/* The other ranks have no addresses, so the web dials nobody. */
void fuzz_lifeline(const uint8_t *data, size_t bytes)
{
    static const int host_of[RANKS] = {0, 0, 1, 1, 2, 3};
    static const struct settings settings = {.lifeline_devices = "lo"};
    script = (struct script){data, bytes};
    web = (struct web){0,           RANKS,   UINT64_C(0x5ec7e75ec7e7),
                       30,          host_of, calloc(RANKS, sizeof *web.addresses),
                       .lose = lose};
    PROMISE(web.addresses && web_open(&web, &settings, &web.addresses[0]) == SINEW_OK);
    has_any_proof = false;
    memset(is_lost, 0, sizeof is_lost);
    for (int i = 0; i < LINES; i++) far_ends[i].fd = -1;

    for (int step = 0; step < STEPS_MAX && script.left; step++) take_step();
    web_turn(&web, 1);
    for (int i = 0; i < LINES; i++) hang_up(&far_ends[i]);
    web_turn(&web, 1);
    web_close(&web);
}
