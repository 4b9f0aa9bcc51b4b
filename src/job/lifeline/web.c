#include "job/lifeline/web.h"

#include "util/clock.h"
#include "util/descriptors.h"
#include "util/error.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>

/* An address that has not answered by then is joined by the next. */
#define HEAD_START (250 * MILLISECOND)

/* The two ends of a broken link suspect each other. The lower rank speaks first, so that the job
 * loses only one of them; and both wait, in case the fault lies with themselves. */
#define PATIENCE_OF_LOWER (100 * MILLISECOND)
#define PATIENCE_OF_HIGHER (400 * MILLISECOND)

/* A rank that cannot reach several hosts is the likelier culprit, so it lets those speak first. */
#define PATIENCE_OF_ISOLATED (900 * MILLISECOND)

/* Long enough to hear that a rank which cannot be reached has died. */
#define TIME_BEFORE_WARNING SECOND
#define RETRY_PAUSE (100 * MILLISECOND)

enum { STRANGERS_MAX = 64 };

static struct line *line_at(struct list *link)
{
    return container_of(link, struct line, link);
}

static bool lives(const struct web *web, int rank)
{
    return !web->contacts[rank].fate.kind;
}

static bool has_line(const struct web *web, int rank, unsigned least_state)
{
    list_for_each (item, &web->lines)
        if (line_at(item)->rank == rank && line_at(item)->state >= least_state) return true;
    return false;
}

/* ---- Losses ---------------------------------------------------------------------------------- */

static void tell_all(struct web *web, struct note note)
{
    list_for_each (item, &web->lines)
        if (line_at(item)->state != LINE_DIALING && line_at(item)->rank >= 0)
            line_send(line_at(item), note);
}

static void set_unreachable(struct web *web, int rank, bool is_unreachable)
{
    web->unreachable += is_unreachable - web->contacts[rank].is_unreachable;
    web->contacts[rank].is_unreachable = is_unreachable;
    if (is_unreachable && !web->warning) web->warning = clock_now() + TIME_BEFORE_WARNING;
}

/* The lost rank is told too, in case it is running. */
static void learn(struct web *web, struct note fate)
{
    int rank = (int)fate.rank;
    if (!lives(web, rank) || web->is_over) return;
    web->contacts[rank].fate = fate;
    set_unreachable(web, rank, false);
    tell_all(web, fate);
    web->is_over = rank == web->self;
    web->lose(web, &fate);
}

static void witness(struct web *web, int rank, int error)
{
    bool has_ended = error == ECONNRESET || error == ECONNREFUSED || error == EPIPE;
    learn(web, (struct note){has_ended ? NOTE_ENDED : NOTE_SILENT, rank, web->self});
    /* Its neighbours on the host may be watched from there alone. */
    for (int other = 0; !has_ended && other < web->size; other++)
        if (web->host_of[other] == web->host_of[rank] &&
            web->host_of[other] != web->host_of[web->self])
            learn(web, (struct note){NOTE_SILENT, other, web->self});
}

void web_suspect(struct web *web, int rank)
{
    atomic_store(&web->contacts[rank].is_suspected, true);
    eventfd_write(web->alarm, 1);
}

static bool is_suspect(const struct web *web, int rank)
{
    return lives(web, rank) && atomic_load(&web->contacts[rank].is_suspected);
}

static bool suspects_several_hosts(const struct web *web)
{
    int own = web->host_of[web->self], first = own;
    for (int rank = 0; rank < web->size; rank++) {
        if (!is_suspect(web, rank) || web->host_of[rank] == own) continue;
        if (first != own && web->host_of[rank] != first) return true;
        first = web->host_of[rank];
    }
    return false;
}

static void review_suspects(struct web *web, int64_t now)
{
    bool is_isolated = suspects_several_hosts(web);
    web->next_accusation = NEVER;
    for (int rank = 0; rank < web->size; rank++) {
        struct contact *contact = &web->contacts[rank];
        if (!is_suspect(web, rank)) continue;
        if (!contact->suspected_since) contact->suspected_since = now;
        int64_t patience = web->self < rank ? PATIENCE_OF_LOWER : PATIENCE_OF_HIGHER;
        int64_t due = contact->suspected_since + (is_isolated ? PATIENCE_OF_ISOLATED : patience);
        if (now >= due)
            learn(web, (struct note){NOTE_CUT, rank, web->self});
        else if (due < web->next_accusation)
            web->next_accusation = due;
    }
}

/* ---- Calling --------------------------------------------------------------------------------- */

static size_t addresses_of(const struct web *web, int rank, struct ip_address *ranked)
{
    struct address_list list = {0};
    memcpy(&list, &web->addresses[rank], sizeof web->addresses[rank]);
    return addresses_rank(&list, web->interfaces, ranked);
}

/* Returns when to call again. */
static int64_t call(struct web *web, int rank, int64_t now)
{
    struct contact *contact = &web->contacts[rank];
    contact->is_called_first |= !web->has_called;
    if (has_line(web, rank, LINE_STANDING)) return NEVER;
    struct ip_address ranked[ADDRESSES_MAX];
    size_t count = addresses_of(web, rank, ranked);
    if (contact->tried < count && now >= contact->next_try) {
        contact->next_try = now + HEAD_START;
        struct line *line = line_dial(&ranked[contact->tried], web->timeout_seconds);
        /* What this rank lacks says nothing about the other. */
        if (!line && errno != EAFNOSUPPORT) return contact->next_try;
        contact->tried++;
        if (line) line->rank = rank;
        if (line) list_append(&web->lines, &line->link);
    }
    return contact->tried < count ? contact->next_try : NEVER;
}

static int64_t call_neighbours(struct web *web, int64_t now)
{
    int64_t next = NEVER;
    for (int64_t distance = 1; distance < web->size; distance *= 2)
        for (int64_t further = distance; further < web->size; further++) {
            int rank = (int)((web->self + further) % web->size);
            if (!lives(web, rank)) continue;
            int64_t again = call(web, rank, now);
            if (again < next) next = again;
            break;
        }
    web->has_called = true;
    return next;
}

/* A firewall refuses calls just as a dead rank does. So a refusal proves a loss only after the
 * job's first calls have all got through. */
static void fail_call(struct web *web, int rank, int error)
{
    struct contact *contact = &web->contacts[rank];
    struct ip_address ranked[ADDRESSES_MAX];
    contact->next_try = 0;
    if (contact->tried < addresses_of(web, rank, ranked) || has_line(web, rank, LINE_DIALING))
        return;
    if (contact->is_called_first || web->unreachable)
        set_unreachable(web, rank, true);
    else
        witness(web, rank, error);
}

static void warn_of_unreachable(struct web *web)
{
    int rank = 0;
    while (rank < web->size && !web->contacts[rank].is_unreachable) rank++;
    web->warning = rank < web->size ? NEVER : 0;
    if (rank < web->size)
        warning("rank %d has no TCP connection to rank %d, so a lost rank may go unnoticed: check "
                "the firewall and SINEW_LIFELINE_DEVICES",
                web->self, rank);
}

/* ---- Lines ----------------------------------------------------------------------------------- */

static uint64_t proof_for(const struct web *web, int rank)
{
    return web->secret ^ web->addresses[rank].identity;
}

static void greet(struct web *web, struct line *line)
{
    line_send(line, (struct note){NOTE_HELLO, web->self, proof_for(web, line->rank)});
    for (int rank = 0; rank < web->size; rank++)
        if (!lives(web, rank)) line_send(line, web->contacts[rank].fate);
}

static bool take_hello(struct web *web, struct line *line, const struct note *note)
{
    if (note->kind != NOTE_HELLO || note->detail != proof_for(web, web->self) ||
        (int)note->rank == web->self || (line->is_outgoing && (int)note->rank != line->rank))
        return false;
    line->rank = (int)note->rank;
    line->state = LINE_STANDING;
    set_unreachable(web, line->rank, false);
    if (!line->is_outgoing) greet(web, line);
    return true;
}

/* False for one that no rank would send. */
static bool take_note(struct web *web, struct line *line, struct note note)
{
    if (note.rank >= (uint32_t)web->size) return false;
    if (line->state != LINE_STANDING) return take_hello(web, line, &note);
    if (note.kind < NOTE_GOODBYE || note.kind > NOTE_CUT) return false;
    if (note.kind == NOTE_GOODBYE)
        web->is_over = true;
    else if (lives(web, line->rank))
        learn(web, note);
    return true;
}

static void end_line(struct web *web, struct line *line, int error)
{
    int rank = line->rank;
    bool stood = line->state == LINE_STANDING;
    line_close(line);
    if (rank < 0 || !lives(web, rank) || has_line(web, rank, LINE_STANDING)) return;
    if (stood)
        witness(web, rank, error);
    else
        fail_call(web, rank, error);
}

static void serve_line(struct web *web, struct line *line, short events)
{
    if (line->state == LINE_DIALING && events == POLLOUT) {
        line->state = LINE_GREETING;
        greet(web, line);
        return;
    }
    int error = 0;
    while (!error && (error = line_receive(line)) == 0)
        if (!take_note(web, line, line->note)) error = ECONNRESET;
    if (error != EAGAIN) end_line(web, line, error);
}

/* Callers that never say hello make way for later ones. */
static void drop_oldest_stranger(struct web *web)
{
    struct line *oldest = NULL;
    int count = 0;
    list_for_each (item, &web->lines)
        if (line_at(item)->rank < 0 && count++ == 0) oldest = line_at(item);
    if (count > STRANGERS_MAX) line_close(oldest);
}

static void answer(struct web *web, int listener)
{
    struct line *line = line_accept(listener, web->timeout_seconds);
    web->cannot_accept = !line && errno != EAGAIN && errno != ECONNABORTED;
    if (!line) return;
    list_append(&web->lines, &line->link);
    drop_oldest_stranger(web);
}

/* ---- Turns ----------------------------------------------------------------------------------- */

/* The alarm, the listeners, and then as many lines as there is memory for. */
static size_t set_watches(struct web *web)
{
    size_t count = 0;
    web->watches[count++] = (struct pollfd){.fd = web->alarm, .events = POLLIN};
    for (int i = 0; i < web->listener_count; i++)
        web->watches[count++] =
            (struct pollfd){web->cannot_accept ? -1 : web->listeners[i], POLLIN, 0};
    list_for_each (item, &web->lines) {
        if (count == web->watch_capacity) {
            struct pollfd *more = reallocarray(web->watches, 2 * count, sizeof *more);
            if (!more) break;
            web->watches = more;
            web->watch_capacity = 2 * count;
        }
        const struct line *line = line_at(item);
        web->watches[count++] =
            (struct pollfd){line->fd, line->state == LINE_DIALING ? POLLOUT : POLLIN, 0};
    }
    return count;
}

static int64_t earlier(int64_t a, int64_t b)
{
    return b && b < a ? b : a;
}

static void sleep_on(struct pollfd *watches, size_t count, int64_t deadline)
{
    int64_t left = deadline - clock_now();
    if (left < 0) left = 0;
    struct timespec length = {left / SECOND, left % SECOND};
    ppoll(watches, count, deadline == NEVER ? NULL : &length, NULL);
}

void web_turn(struct web *web, int64_t deadline)
{
    int64_t now = clock_now();
    if (!web->is_over) {
        deadline = earlier(deadline, call_neighbours(web, now));
        deadline = earlier(earlier(deadline, web->next_accusation), web->warning);
        if (web->cannot_accept) deadline = earlier(deadline, now + RETRY_PAUSE);
    }
    size_t count = set_watches(web);
    sleep_on(web->watches, web->is_over ? 1 : count, deadline);
    bool rang = eventfd_read(web->alarm, &(eventfd_t){0}) == 0;

    const struct pollfd *watch = web->watches + 1 + web->listener_count;
    list_for_each (item, &web->lines) {
        if (watch == web->watches + count) break;
        if (watch->revents) serve_line(web, line_at(item), watch->revents);
        watch++;
    }
    list_for_each (item, &web->lines)
        if (line_at(item)->rank >= 0 && !lives(web, line_at(item)->rank)) line_close(line_at(item));
    web->cannot_accept = false;
    for (int i = 0; i < web->listener_count; i++)
        if (web->watches[1 + i].revents) answer(web, web->listeners[i]);

    now = clock_now();
    if (rang || now >= web->next_accusation) review_suspects(web, now);
    if (web->warning && now >= web->warning && !web->is_over) warn_of_unreachable(web);
}

bool web_is_spun(const struct web *web)
{
    if (web->is_over) return true;
    for (int64_t distance = 1; distance < web->size; distance *= 2) {
        int rank = (int)((web->self + distance) % web->size);
        if (lives(web, rank) && !web->contacts[rank].is_unreachable &&
            !has_line(web, rank, LINE_GREETING))
            return false;
    }
    return true;
}

void web_say_goodbye(struct web *web)
{
    tell_all(web, (struct note){.kind = NOTE_GOODBYE});
}

/* ---- Opening and closing --------------------------------------------------------------------- */

int web_open(struct web *web, const struct settings *settings, struct lifeline_address *address)
{
    list_init(&web->lines);
    web->next_accusation = NEVER;
    web->alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (web->alarm < 0 || getifaddrs(&web->interfaces) != 0 ||
        getentropy(&address->identity, sizeof address->identity) != 0)
        return fail(SINEW_ERR_SYSTEM, "cannot set up the lifelines that tell of lost ranks: %m");
    web->contacts = calloc(web->size, sizeof *web->contacts);
    web->watch_capacity = 2 * (size_t)LISTENERS_MAX;
    web->watches = calloc(web->watch_capacity, sizeof *web->watches);
    if (!web->contacts || !web->watches) return fail_memory("the table of ranks");
    int count = lines_listen(settings, web->interfaces, web->listeners, address);
    if (count < 0) return count;
    web->listener_count = count;
    return SINEW_OK;
}

void web_close(struct web *web)
{
    list_for_each (item, &web->lines) line_close(line_at(item));
    for (int i = 0; i < web->listener_count; i++) descriptor_close(web->listeners[i]);
    if (web->alarm >= 0) close(web->alarm);
    if (web->interfaces) freeifaddrs(web->interfaces);
    free(web->watches);
    free(web->contacts);
    free(web->addresses);
}
