#include "core/trace.h"

#include "core/request.h"
#include "util/clock.h"
#include "util/error.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define ENDING "\n]\n"

enum { EVENT_MAX = 512, BUFFER_BYTES = 128 * EVENT_MAX };

struct span {
    const sinew_request *request;
    struct trace_subject subject;
    int64_t start;
    pid_t thread;
    bool blocks;
};

/* Not through stdio, whose buffer a forked child would write a second time. */
struct trace {
    int file; /* -1 once it is full */
    peer_id rank;
    int64_t epoch; /* the clock's reading in 1970 */
    int64_t flushed;
    size_t room; /* in the file */
    uint64_t serial;
    void *spans; /* a tree of those that are open */
    size_t length;
    char buffer[BUFFER_BYTES];
};

static void end_file(struct trace *trace)
{
    if (trace->file < 0) return;
    (void)!write(trace->file, ENDING, strlen(ENDING));
    close(trace->file);
    trace->file = -1;
}

static void flush(struct trace *trace)
{
    bool fits = trace->length + strlen(ENDING) <= trace->room;
    if (trace->file >= 0 &&
        (!fits || write(trace->file, trace->buffer, trace->length) != (ssize_t)trace->length)) {
        warning("the trace of rank %u ends here: %s", trace->rank,
                fits ? "its file cannot be written"
                     : "it has reached SINEW_TRACE_LIMIT or ulimit -f");
        end_file(trace);
    }
    trace->room -= fits ? trace->length : 0;
    trace->length = 0;
}

static PRINTF_LIKE(2) void append(struct trace *trace, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    trace->length +=
        vsnprintf(trace->buffer + trace->length, BUFFER_BYTES - trace->length, format, arguments);
    va_end(arguments);
}

/* Viewers read times as doubles, which hold no fraction of a microsecond this far from 1970. */
static int64_t microseconds(const struct trace *trace, int64_t time)
{
    return (time - trace->epoch) / MICROSECOND;
}

/* Leaves the event open for more fields. The file only ever gets whole events, so that it can be
 * read even if the process is killed. */
static void begin_event(struct trace *trace, const char *phase, const char *category,
                        const struct span *span, int64_t time)
{
    if (trace->length + EVENT_MAX > BUFFER_BYTES || time - trace->flushed > SECOND) {
        flush(trace);
        trace->flushed = time;
    }
    append(trace,
           ",\n{\"name\":\"%s\",\"cat\":\"%s\",\"ph\":\"%s\",\"pid\":%u,\"tid\":%d,\"ts\":%" PRId64,
           span->subject.name, category, phase, trace->rank, span->thread,
           microseconds(trace, time));
}

static void end_event(struct trace *trace, const struct span *span, int64_t duration, int result)
{
    const struct trace_subject *subject = &span->subject;
    append(trace, ",\"args\":{\"ns\":%" PRId64, duration);
    if (subject->peer >= 0) append(trace, ",\"peer\":%" PRId64, subject->peer);
    if (subject->tag != SINEW_ANY_TAG) append(trace, ",\"tag\":\"%" PRIu64 "\"", subject->tag);
    if (subject->bytes >= 0) append(trace, ",\"bytes\":%" PRId64, subject->bytes);
    if (result != SINEW_OK) append(trace, ",\"error\":\"%s\"", sinew_strerror(result));
    append(trace, "}}");
}

void trace_instant(struct context *context, const char *category, struct trace_subject subject)
{
    struct trace *trace = context->trace;
    if (trace->file < 0) return;
    struct span span = {.subject = subject, .thread = gettid()};
    begin_event(trace, "i", category, &span, clock_now());
    end_event(trace, &span, 0, SINEW_OK);
}

static int by_request(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct span *)left)->request;
    uintptr_t b = (uintptr_t)((const struct span *)right)->request;
    return (a > b) - (a < b);
}

void trace_begin(sinew_request *request, bool blocks, struct trace_subject subject)
{
    struct trace *trace = request->context->trace;
    struct span *span = trace->file >= 0 ? malloc(sizeof *span) : NULL;
    if (!span) return;
    *span = (struct span){request, subject, clock_now(), gettid(), blocks};
    struct span **kept = tsearch(span, &trace->spans, by_request);
    request->is_traced = kept != NULL;
    if (kept && *kept == span) return;
    if (kept) **kept = *span; /* the request's last use never completed */
    free(span);
}

/* A blocking call goes on its thread's track. The others overlap, and so need tracks of their own.
 */
static void write_span(struct trace *trace, const struct span *span, int result)
{
    int64_t now = clock_now();
    begin_event(trace, span->blocks ? "X" : "b", "operation", span, span->start);
    if (span->blocks)
        append(trace, ",\"dur\":%" PRId64,
               microseconds(trace, now) - microseconds(trace, span->start));
    else
        append(trace, ",\"id2\":{\"local\":%" PRIu64 "}", ++trace->serial);
    end_event(trace, span, now - span->start, result);
    if (span->blocks) return;
    begin_event(trace, "e", "operation", span, now);
    append(trace, ",\"id2\":{\"local\":%" PRIu64 "}}", trace->serial);
}

void trace_end(sinew_request *request)
{
    struct trace *trace = request->context->trace;
    struct span **found = tfind(&(struct span){.request = request}, &trace->spans, by_request);
    request->is_traced = false;
    if (!found) return;
    struct span *span = *found;
    tdelete(span, &trace->spans, by_request);
    write_span(trace, span, request->result);
    free(span);
}

/* Another context, or an earlier run, keeps its file. */
static int create_file(const char *folder, peer_id rank)
{
    if (mkdir(folder, ACCESSPERMS) != 0 && errno != EEXIST) return -1;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/rank-%u.json", folder, rank);
    for (unsigned number = 2;; number++) {
        int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
        if (file >= 0 || errno != EEXIST) return file;
        snprintf(path, sizeof path, "%s/rank-%u.%u.json", folder, rank, number);
    }
}

int trace_open(struct context *context)
{
    const char *folder = context->settings.trace;
    if (!*folder) return SINEW_OK;
    struct trace *trace = context->trace = calloc(1, sizeof *trace);
    if (!trace) return fail_memory("a trace");
    trace->rank = context->self;
    trace->file = create_file(folder, trace->rank);
    if (trace->file < 0)
        return fail(SINEW_ERR_SETTING, "SINEW_TRACE: cannot make a file in %.300s: %m", folder);

    struct timespec now;
    struct rlimit limit;
    clock_gettime(CLOCK_REALTIME, &now);
    trace->epoch = clock_now() - now.tv_sec * SECOND - now.tv_nsec;
    getrlimit(RLIMIT_FSIZE, &limit);
    trace->room = min_size(context->settings.trace_limit, limit.rlim_cur);
    append(trace,
           "[{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":%u,\"args\":{\"name\":\"rank %u\"}}",
           trace->rank, trace->rank);
    flush(trace);
    return SINEW_OK;
}

void trace_close(struct context *context)
{
    struct trace *trace = context->trace;
    if (!trace) return;
    flush(trace);
    end_file(trace);
    tdestroy(trace->spans, free);
    free(trace);
}
