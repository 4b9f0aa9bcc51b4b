#include "run/output.h"

#include "run/must.h"
#include "util/compiler.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define READ_BYTES (64 * KIB)
#define LONGEST_WHOLE_LINE MIB

struct source {
    int fd; /* -1 once closed */
    int destination;
    char *unfinished; /* the start of a line */
    size_t unfinished_bytes;
};

struct output {
    int epoll; /* reports sources in the order that they were written to, as poll would not */
    bool lost;
    bool refused[STDERR_FILENO + 1];
    int count;
    struct source sources[];
};

struct output *output_create(int max_sources)
{
    struct output *output =
        must_have(calloc(1, sizeof *output + (size_t)max_sources * sizeof(struct source)));
    output->epoll = must(epoll_create1(EPOLL_CLOEXEC), "watch the ranks' output");
    return output;
}

int output_add_source(struct output *output, int destination)
{
    static const char action[] = "make a pipe for each rank";
    int ends[2];
    must(pipe2(ends, O_CLOEXEC), action);
    must(fcntl(ends[0], F_SETFL, O_NONBLOCK), action);
    struct source *source = &output->sources[output->count++];
    *source = (struct source){.fd = ends[0], .destination = destination};
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = source};
    must(epoll_ctl(output->epoll, EPOLL_CTL_ADD, source->fd, &event), action);
    return ends[1];
}

static void write_all(struct output *output, int destination, const char *text, size_t bytes)
{
    while (bytes > 0 && !output->refused[destination]) {
        ssize_t written = write(destination, text, bytes);
        if (written >= 0) {
            text += written;
            bytes -= (size_t)written;
        } else if (errno == EAGAIN || errno == EINTR) {
            poll(&(struct pollfd){.fd = destination, .events = POLLOUT}, 1, -1);
        } else {
            output->refused[destination] = true;
            if (errno == EPIPE) return; /* the reader has all that it wants */
            warn("cannot write the ranks' output");
            output->lost = true;
        }
    }
}

static void write_unfinished(struct output *output, struct source *source)
{
    write_all(output, source->destination, source->unfinished, source->unfinished_bytes);
    free(source->unfinished);
    source->unfinished = NULL;
    source->unfinished_bytes = 0;
}

static void close_source(struct output *output, struct source *source)
{
    write_unfinished(output, source);
    epoll_ctl(output->epoll, EPOLL_CTL_DEL, source->fd, NULL);
    close(source->fd);
    source->fd = -1;
}

static void pass_on(struct output *output, struct source *source, const char *text, size_t bytes)
{
    const char *newline = memrchr(text, '\n', bytes);
    size_t whole = newline ? (size_t)(newline + 1 - text) : 0;
    if (!newline && source->unfinished_bytes + bytes > LONGEST_WHOLE_LINE) whole = bytes;
    if (whole > 0) {
        write_unfinished(output, source);
        write_all(output, source->destination, text, whole);
    }
    size_t rest = bytes - whole;
    if (rest == 0) return;
    source->unfinished = must_have(realloc(source->unfinished, source->unfinished_bytes + rest));
    memcpy(source->unfinished + source->unfinished_bytes, text + whole, rest);
    source->unfinished_bytes += rest;
}

/* True if there may be more to read at once. */
static bool relay_some(struct output *output, struct source *source)
{
    static char text[READ_BYTES];
    ssize_t bytes = read(source->fd, text, sizeof text);
    if (bytes < 0 && errno == EAGAIN) return false;
    if (bytes > 0) pass_on(output, source, text, (size_t)bytes);
    /* With nowhere to write, the rank gets the SIGPIPE that it would have got on its own. The first
     * source stays open, because its end means something. */
    bool unwanted = output->refused[source->destination] && source != output->sources;
    if (bytes <= 0 || unwanted) close_source(output, source);
    return source->fd >= 0;
}

void output_relay(struct output *output)
{
    while (output->sources[0].fd >= 0) {
        struct epoll_event ready[64];
        int count = epoll_wait(output->epoll, ready, COUNT_OF(ready), -1);
        for (int i = 0; i < count; i++) relay_some(output, ready[i].data.ptr);
    }
}

bool output_finish(struct output *output)
{
    for (struct source *source = output->sources; source < output->sources + output->count;
         source++) {
        while (source->fd >= 0 && relay_some(output, source)) continue;
        write_unfinished(output, source);
    }
    bool complete = !output->lost;
    output_abandon(output);
    return complete;
}

void output_abandon(struct output *output)
{
    for (int i = 0; i < output->count; i++)
        if (output->sources[i].fd >= 0) close(output->sources[i].fd);
    close(output->epoll);
    free(output);
}
