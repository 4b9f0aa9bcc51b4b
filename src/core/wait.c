/* The public calls that wait for requests. */
#include "core/poller.h"
#include "core/progress.h"
#include "core/stall.h"
#include "util/clock.h"

struct batch {
    sinew_request **requests;
    size_t count;
};

static int check(sinew_request **requests, size_t count, int timeout_ms)
{
    if (!requests && count) return fail(SINEW_ERR_ARGUMENT, "the array of requests is NULL");
    return progress_check_timeout(timeout_ms);
}

struct survey {
    size_t alive;
    struct context *first;
    bool has_several_contexts;
};

static struct survey survey_of(struct batch batch)
{
    struct survey survey = {0};
    for (size_t i = 0; i < batch.count; i++) {
        if (!batch.requests[i]) continue;
        if (survey.alive++ == 0) survey.first = batch.requests[i]->context;
        survey.has_several_contexts |= batch.requests[i]->context != survey.first;
    }
    return survey;
}

/* Trades the lock of `*held` for that of `wanted`. Either may be NULL. */
static void trade_lock(struct context **held, struct context *wanted)
{
    if (*held == wanted) return;
    if (*held) context_leave(*held);
    if (wanted) context_enter(wanted);
    *held = wanted;
}

/* ---- Requests of several contexts, each of which may depend on the others' moving ------------ */

static void tell_poller(sinew_request *request)
{
    struct poller *poller = request->user;
    lock_acquire(&poller->lock);
    poller->news++;
    poller_settle(poller);
    lock_release(&poller->lock);
}

/* With a NULL `poller`, undoes it. */
static int report_to(struct poller *poller, struct batch batch)
{
    int result = SINEW_OK;
    for (size_t i = 0; result == SINEW_OK && i < batch.count; i++) {
        sinew_request *request = batch.requests[i];
        if (!request) continue;
        context_enter(request->context);
        request->user = poller;
        request->on_done = poller ? tell_poller : NULL;
        if (poller && request->done)
            tell_poller(request);
        else if (poller)
            result = poller_seat(poller, request->context, &(struct poller_seat *){NULL});
        context_leave(request->context);
    }
    return result;
}

/* Until `wanted` of them have finished, or the time is up. */
static COLD int await_several(struct batch batch, size_t wanted, int timeout_ms)
{
    struct poller poller;
    poller_init(&poller);
    int result = report_to(&poller, batch);
    int64_t deadline = progress_deadline(timeout_ms);
    lock_acquire(&poller.lock);
    while (result == SINEW_OK && poller_wait(&poller, timeout_ms) && poller.news < wanted) {
        wanted -= poller.news;
        poller.news = 0;
        if (timeout_ms > 0) timeout_ms = milliseconds_until(deadline);
    }
    lock_release(&poller.lock);
    report_to(NULL, batch);
    poller_destroy(&poller);
    return result;
}

/* ---- All ------------------------------------------------------------------------------------- */

/* Backwards, because requests tend to finish in order: then progress runs through to the last. */
static bool are_all_done(void *subject)
{
    for (struct batch *batch = subject; batch->count > 0; batch->count--) {
        sinew_request *request = batch->requests[batch->count - 1];
        if (!request) continue;
        request->awaited = true;
        if (!request->done) return false;
    }
    return true;
}

/* The text is kept because reaping may describe later failures. */
struct verdict {
    int result;
    bool explains; /* a mere test has no time for that */
    char text[ERROR_TEXT_MAX];
};

static void reap_if_done(sinew_request **request, int *own_result, struct verdict *verdict)
{
    int result = SINEW_ERR_TIMEOUT;
    bool is_done = (*request)->done;
    if (likely(is_done)) {
        result = request_reap(*request);
        *request = NULL;
    }
    if (own_result) *own_result = result;
    if (likely(result == SINEW_OK)) return;
    if (verdict->result == SINEW_OK || (is_done && verdict->result == SINEW_ERR_TIMEOUT)) {
        if (!is_done && verdict->explains)
            stall_explain(*request);
        else if (!is_done)
            sinew_private_describe("the operation has not finished yet");
        verdict->result = result;
        memcpy(verdict->text, sinew_last_error(), sizeof verdict->text);
    }
}

int sinew_wait_all(sinew_request **requests, size_t count, int *results, int timeout_ms)
{
    int result = check(requests, count, timeout_ms);
    if (result != SINEW_OK) return result;
    for (size_t i = 0; results && i < count; i++)
        results[i] = requests[i] ? SINEW_ERR_TIMEOUT : SINEW_OK;

    struct batch batch = {requests, count};
    struct context *context = NULL;
    struct survey survey = survey_of(batch);
    if (!survey.alive) return SINEW_OK;
    if (likely(!survey.has_several_contexts)) {
        context_enter(context = survey.first);
        for (size_t i = 0; stall_is_watched(context, timeout_ms) && i < count; i++)
            if (requests[i]) request_await(requests[i], SINEW_FOREVER);
        progress_until(context, are_all_done, &batch, timeout_ms);
    } else if ((result = await_several(batch, survey.alive, timeout_ms)) != SINEW_OK) {
        return result;
    }

    struct verdict verdict;
    verdict.result = SINEW_OK;
    verdict.explains = timeout_ms != 0;
    for (size_t i = 0; i < count; i++) {
        if (!requests[i]) continue;
        trade_lock(&context, requests[i]->context);
        reap_if_done(&requests[i], results ? &results[i] : NULL, &verdict);
    }
    trade_lock(&context, NULL);
    return verdict.result == SINEW_OK ? SINEW_OK : fail(verdict.result, "%s", verdict.text);
}

int sinew_wait(sinew_request **request, int timeout_ms)
{
    if (!request) return fail(SINEW_ERR_ARGUMENT, "the pointer to the request is NULL");
    return sinew_wait_all(request, 1, NULL, timeout_ms);
}

/* ---- Any ------------------------------------------------------------------------------------- */

static bool is_any_done(void *subject)
{
    const struct batch *batch = subject;
    for (size_t i = 0; i < batch->count; i++) {
        if (!batch->requests[i]) continue;
        batch->requests[i]->awaited = true;
        if (batch->requests[i]->done) return true;
    }
    return false;
}

int sinew_wait_any(sinew_request **requests, size_t count, size_t *index, int timeout_ms)
{
    if (!index) return fail_no_output("index");
    *index = count;
    int result = check(requests, count, timeout_ms);
    struct batch batch = {requests, count};
    struct context *context = NULL;
    if (result != SINEW_OK) return result;
    struct survey survey = survey_of(batch);
    if (!survey.alive) return SINEW_OK;
    if (likely(!survey.has_several_contexts)) {
        context_enter(context = survey.first);
        for (size_t i = 0; stall_is_watched(context, timeout_ms) && i < count; i++)
            if (requests[i]) stall_watch(requests[i], is_any_done, &batch);
        progress_until(context, is_any_done, &batch, timeout_ms);
    } else if ((result = await_several(batch, 1, timeout_ms)) != SINEW_OK) {
        return result;
    }

    for (size_t i = 0; i < count && *index == count; i++) {
        if (!requests[i]) continue;
        trade_lock(&context, requests[i]->context);
        if (!requests[i]->done) continue;
        result = request_reap(requests[i]);
        requests[i] = NULL;
        *index = i;
    }
    trade_lock(&context, NULL);
    return *index < count ? result : fail(SINEW_ERR_TIMEOUT, "no operation has finished yet");
}
