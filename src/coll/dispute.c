#include "coll/dispute.h"

#include "coll/collective.h"
#include "p2p/arrival.h"
#include "p2p/breach.h"
#include "util/clock.h"

#include <stdio.h>
#include <stdlib.h>

/* The waits between inquiries double from this. */
#define FIRST_INQUIRY (250 * MILLISECOND)
enum { DOUBLINGS_MAX = 4, INQUIRIES_BEFORE_DIRECT = 2 };

struct verdict {
    struct list link;
    uint64_t sequence;
    int code;
    char text[NOTICE_PAYLOAD_MAX];
};

/* The tag of its packet is the sequence, and the value the signature. */
struct inquiry {
    enum { ROUND_THE_RING, DIRECT, HAS_FINISHED } purpose;
    int asker;
    /* For a direct one, which is answered even if the communicator has been freed. */
    int asked;
    uint32_t askers_id;
};

static struct disputes *disputes_of(const sinew_comm *comm)
{
    return &comm->collectives->disputes;
}

static struct collective *running_on(const sinew_comm *comm)
{
    return list_empty(&comm->collectives->queue)
               ? NULL
               : list_first(&comm->collectives->queue, struct collective, link);
}

static uint64_t first_unfinished(const sinew_comm *comm)
{
    const struct collective *running = running_on(comm);
    return running ? running->sequence : comm->collectives->sequence;
}

static bool is_forgotten(const sinew_comm *comm, uint64_t sequence)
{
    return sequence + SIGNATURES_KEPT < comm->collectives->sequence;
}

/* False if the rank is not there to hear it. */
static bool tell(const sinew_comm *comm, int rank, struct header header, const void *payload,
                 size_t bytes)
{
    struct peer *peer = peer_get(comm->context, comm_member(comm, rank));
    if (!peer || peer->state != PEER_OPEN) return false;
    header.route |= comm_origin(comm, rank);
    outbox_notify(peer, header, payload, bytes);
    return true;
}

static void refuse_before(sinew_comm *comm, uint64_t sequence)
{
    if (collective_tag(sequence) > comm->matchers[CLASS_COLLECTIVE].first_wanted)
        arrival_refuse_earlier(
            &(struct envelope){comm, CLASS_COLLECTIVE, .tag = collective_tag(sequence)});
}

/* ---- Verdicts -------------------------------------------------------------------------------- */

static struct verdict *find_verdict(const sinew_comm *comm, uint64_t sequence)
{
    list_for_each (item, &disputes_of(comm)->verdicts) {
        struct verdict *verdict = container_of(item, struct verdict, link);
        if (verdict->sequence == sequence) return verdict;
    }
    return NULL;
}

/* Keeps it and passes it on, unless that has been done. */
static void issue(sinew_comm *comm, uint64_t sequence, int code, const char *text)
{
    if (sequence + SIGNATURES_KEPT < first_unfinished(comm) || find_verdict(comm, sequence)) return;
    struct verdict *verdict = malloc(sizeof *verdict);
    if (!verdict) return; /* those that wait for this rank will ask */
    *verdict = (struct verdict){.sequence = sequence, .code = code};
    snprintf(verdict->text, sizeof verdict->text, "%s", text);
    struct disputes *disputes = disputes_of(comm);
    list_append(&disputes->verdicts, &verdict->link);
    if (sequence < disputes->first_called_off) disputes->first_called_off = sequence;

    struct header header = {route_make(PACKET_VERDICT, 0), sequence, -code};
    for (int64_t distance = 1; distance < comm->size; distance *= 2)
        tell(comm, ring_step(comm->rank, (int)distance, comm->size), header, verdict->text,
             strlen(verdict->text));

    struct verdict *oldest = list_first(&disputes->verdicts, struct verdict, link);
    if (oldest->sequence + SIGNATURES_KEPT >= first_unfinished(comm)) return;
    list_remove(&oldest->link);
    free(oldest);
}

/* A member that has yet to learn the others' ids cannot pass anything on. */
static sinew_comm *convened_comm_of(const struct peer *peer, uint64_t route)
{
    sinew_comm *comm = peer->context->state == PEER_OPEN ? comm_of_route(peer, route) : NULL;
    return comm && (!comm->ids || comm->ids[comm->rank]) ? comm : NULL;
}

static void on_verdict(struct peer *peer, const struct header *header, const void *payload,
                       size_t bytes)
{
    sinew_comm *comm = convened_comm_of(peer, header->route);
    if (!comm) return;
    char text[NOTICE_PAYLOAD_MAX] = "";
    copy_bytes(text, payload, min_size(bytes, sizeof text - 1));
    int code = header->value == -SINEW_ERR_MISMATCH ? SINEW_ERR_MISMATCH : SINEW_ERR_PEER;
    issue(comm, header->tag, code, text);
    refuse_before(comm, first_unfinished(comm));
}

void dispute_heed_verdicts(struct collective *collective)
{
    sinew_comm *comm = collective->comm;
    struct disputes *disputes = disputes_of(comm);
    disputes->first_called_off = UINT64_MAX;
    list_for_each (item, &disputes->verdicts) {
        const struct verdict *verdict = container_of(item, struct verdict, link);
        if (verdict->sequence > collective->sequence &&
            verdict->sequence < disputes->first_called_off)
            disputes->first_called_off = verdict->sequence;
        if (verdict->sequence != collective->sequence) continue;
        /* An all-to-all that stops halfway leaves the ranks' boards out of step for good. */
        if (signature_is_alltoall(collective->signature))
            breach_dispute(comm, collective_tag(collective->sequence), verdict->text);
        collective_keep_failure(collective, fail(verdict->code, "%s", verdict->text));
    }
}

/* All that are posted belong to the running collective. */
static void withdraw_receives(sinew_comm *comm, int from)
{
    list_for_each (item, &comm->matchers[CLASS_COLLECTIVE].receives.entries) {
        const struct match_entry *entry = container_of(item, struct match_entry, link);
        if (from == SINEW_ANY_RANK || entry->source == from)
            arrival_withdraw(
                &(struct envelope){comm, CLASS_COLLECTIVE, entry->source, entry->tag, 0},
                SINEW_ERR_MISMATCH);
    }
}

void dispute_call_off(struct collective *collective)
{
    sinew_comm *comm = collective->comm;
    const sinew_request *request = collective->request;
    if (request->result == SINEW_ERR_MISMATCH)
        sinew_private_describe("%s", request_failure_text(request));
    else
        sinew_private_describe("the collective failed on rank %d: %s", comm->rank,
                               request_failure_text(request));
    if (!collective_is_ended(collective))
        issue(comm, collective->sequence, request->result, sinew_last_error());
    withdraw_receives(comm, SINEW_ANY_RANK);
    refuse_before(comm, collective->sequence + 1);
}

/* ---- Inquiries ------------------------------------------------------------------------------- */

static void pass_round(const sinew_comm *comm, struct header header, const struct inquiry *inquiry)
{
    header.route = route_make(PACKET_INQUIRY, 0);
    int rank = comm->rank;
    do rank = ring_step(rank, 1, comm->size);
    while (rank != inquiry->asker && !tell(comm, rank, header, inquiry, sizeof *inquiry));
}

static void inquire(const struct collective *collective)
{
    const sinew_comm *comm = collective->comm;
    struct header header = {route_make(PACKET_INQUIRY, 0), collective->sequence,
                            collective->signature};
    pass_round(comm, header, &(struct inquiry){ROUND_THE_RING, .asker = comm->rank});
    if (disputes_of(comm)->inquiries < INQUIRIES_BEFORE_DIRECT ||
        signature_is_alltoall(collective->signature))
        return;
    /* The ring misses a rank that has freed the communicator, or has forgotten the collective. */
    list_for_each (item, &comm->matchers[CLASS_COLLECTIVE].receives.entries) {
        int source = container_of(item, struct match_entry, link)->source;
        struct inquiry inquiry = {DIRECT, comm->rank, source, comm->id};
        tell(comm, source, header, &inquiry, sizeof inquiry);
    }
}

void dispute_note_stall(struct collective *collective)
{
    const struct context *context = collective->comm->context;
    struct disputes *disputes = disputes_of(collective->comm);
    if (likely(disputes->stalled != collective->sequence + 1)) {
        disputes->stalled = collective->sequence + 1;
        disputes->last_tick = context->next_attendance;
        disputes->next_inquiry = disputes->inquiries = disputes->deserted_at = 0;
    }
    /* That changes every millisecond or so of waiting, and is cheaper than the clock. */
    if (likely(disputes->last_tick == context->next_attendance)) return;
    disputes->last_tick = context->next_attendance;
    int64_t now = clock_now();
    if (now < disputes->next_inquiry) return;
    if (disputes->next_inquiry && !collective_has_failed(collective)) {
        inquire(collective);
        disputes->inquiries++;
    }
    disputes->next_inquiry = now + (FIRST_INQUIRY << min_size(disputes->inquiries, DOUBLINGS_MAX));
}

bool dispute_has_stalled(const struct collective *collective)
{
    const struct disputes *disputes = disputes_of(collective->comm);
    return disputes->inquiries > INQUIRIES_BEFORE_DIRECT &&
           disputes->stalled == collective->sequence + 1;
}

bool dispute_has_heard_no_excuse(const struct collective *collective)
{
    struct disputes *disputes = disputes_of(collective->comm);
    if (!disputes->deserted_at) disputes->deserted_at = disputes->inquiries;
    return disputes->inquiries > disputes->deserted_at;
}

/* True if this rank has finished the collective, and knows of nothing wrong with it. */
static bool judge(sinew_comm *comm, uint64_t sequence, int asker, uint64_t signature)
{
    if (sequence >= comm->collectives->sequence) return false;
    uint64_t own = disputes_of(comm)->signatures[sequence % SIGNATURES_KEPT];
    if (is_forgotten(comm, sequence) || own == signature) return sequence < first_unfinished(comm);
    issue(comm, sequence, signature_explain(asker, signature, comm->rank, own), sinew_last_error());
    refuse_before(comm, first_unfinished(comm));
    return false;
}

static void on_inquiry(struct peer *peer, const struct header *header, const void *payload,
                       size_t bytes)
{
    struct inquiry inquiry;
    if (!message_parse(peer, &inquiry, sizeof inquiry, payload, bytes)) return;
    sinew_comm *comm = convened_comm_of(peer, header->route);
    if (comm && (!comm_has_rank(comm, inquiry.asker) || !comm_has_rank(comm, inquiry.asked)))
        return;
    if (inquiry.purpose == HAS_FINISHED) {
        const struct collective *running = comm ? running_on(comm) : NULL;
        if (!running || running->sequence != header->tag) return;
        /* Its messages came before this answer, so one that is still awaited was never sent. */
        (void)fail_left(inquiry.asked, running);
        withdraw_receives(comm, inquiry.asked);
        return;
    }
    const struct verdict *verdict = comm ? find_verdict(comm, header->tag) : NULL;
    if (verdict) {
        struct header answer = {route_make(PACKET_VERDICT, 0), header->tag, -verdict->code};
        tell(comm, inquiry.asker, answer, verdict->text, strlen(verdict->text));
        return;
    }
    bool has_finished = comm ? judge(comm, header->tag, inquiry.asker, header->value)
                             : !comm_of_route(peer, header->route);
    if (has_finished && inquiry.purpose == DIRECT) {
        uint64_t route =
            route_make(PACKET_INQUIRY, 0) | route_origin(inquiry.askers_id, inquiry.asked);
        inquiry.purpose = HAS_FINISHED;
        outbox_notify(peer, (struct header){route, header->tag, 0}, &inquiry, sizeof inquiry);
    } else if (has_finished && comm) {
        pass_round(comm, *header, &inquiry);
    }
}

void dispute_check_leftovers(struct collective *collective)
{
    sinew_comm *comm = collective->comm;
    const struct list *entries = &comm->matchers[CLASS_COLLECTIVE].arrivals.entries;
    if (likely(list_empty(entries))) return;
    const struct arrival *oldest = list_first(entries, struct arrival, entry.link);
    if (likely(oldest->entry.tag >= collective_tag(collective->sequence))) return;
    uint64_t sequence = oldest->entry.tag / collective_tag(1);
    uint64_t own = disputes_of(comm)->signatures[sequence % SIGNATURES_KEPT];
    if (!is_forgotten(comm, sequence) && !(oldest->signature >> SIGNATURE_END) &&
        oldest->signature != own) {
        int result = signature_explain(oldest->entry.source, oldest->signature, comm->rank, own);
        collective_fail(collective, fail(result, "earlier, %s", sinew_last_error()));
    }
    refuse_before(comm, collective->sequence);
}

void disputes_open(sinew_comm *comm)
{
    comm->context->handlers[PACKET_INQUIRY] = on_inquiry;
    comm->context->handlers[PACKET_VERDICT] = on_verdict;
    disputes_of(comm)->first_called_off = UINT64_MAX;
    list_init(&disputes_of(comm)->verdicts);
}

void disputes_close(sinew_comm *comm)
{
    list_for_each (item, &disputes_of(comm)->verdicts)
        free(container_of(item, struct verdict, link));
}
