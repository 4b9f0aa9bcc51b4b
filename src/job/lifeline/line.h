/* One lifeline: a TCP connection that carries short notes, and that the kernels keep watch on. */
#pragma once

#include "util/addresses.h"
#include "util/list.h"
#include "util/settings.h"

enum { LISTENERS_MAX = 6 };

/* Where a rank listens: the start of a struct address_list. */
struct lifeline_address {
    uint64_t identity;
    struct ip_address entries[LISTENERS_MAX];
};

enum note_kind {
    NOTE_HELLO = 1, /* `rank` is the sender, and `detail` proves that it is of the job */
    NOTE_GOODBYE,   /* every rank has finalized */
    /* These say that `rank` is lost, and `detail` is the rank that saw it. */
    NOTE_ENDED,
    NOTE_SILENT,
    NOTE_CUT,
};

struct note {
    uint32_t kind;
    uint32_t rank;
    uint64_t detail;
};

struct line {
    struct list link;
    int fd;
    int rank; /* -1 until a caller has said hello */
    enum { LINE_DIALING, LINE_GREETING, LINE_STANDING } state;
    bool is_outgoing;
    struct note note;
    size_t note_bytes;
};

/* Listens at the addresses that the settings allow. Returns how many, or an error. */
int lines_listen(const struct settings *settings, const struct ifaddrs *interfaces,
                 int listeners[LISTENERS_MAX], struct lifeline_address *address);

/* Both give NULL and set errno on failure. The line ends after about `timeout_seconds` in which the
 * other kernel answers nothing. */
struct line *line_dial(const struct ip_address *address, int timeout_seconds);
struct line *line_accept(int listener, int timeout_seconds);

void line_send(struct line *line, struct note note);

/* 0 with a note in `line->note`, EAGAIN if there is none yet, or the errno that ended the line. */
int line_receive(struct line *line);

/* Takes it off its list too. */
void line_close(struct line *line);
