#include "coll/messages.h"

#include "p2p/arrival.h"
#include "p2p/send.h"

/* In place of a signature: the sender had failed. The code and the first rank to fail follow. */
#define FAILED (UINT64_C(1) << 63)

static struct envelope envelope_of(const struct flight *flight, unsigned channel, int rank)
{
    const struct collective *collective = flight->collective;
    return (struct envelope){collective->comm, CLASS_COLLECTIVE, rank,
                             collective_tag(collective->sequence) + channel, collective->signature};
}

static void flight_fail(struct flight *flight, int result)
{
    flight->has_failed = true;
    collective_fail(flight->collective, result);
}

void flight_fail_malformed(struct flight *flight, int source)
{
    flight_fail(flight, fail(SINEW_ERR_PEER, "the data of rank %d came malformed", source));
}

void flight_fail_memory(struct flight *flight)
{
    flight_fail(flight, fail_memory("a collective"));
}

static void on_sent(sinew_request *request)
{
    struct flight *flight = request->user;
    int result = request_reap(request);
    if (unlikely(result != SINEW_OK)) flight_fail(flight, result);
    flight->sends--;
    flight->collective->moved = true;
}

static void *adopt(struct flight *flight, struct pool *pool, void (*on_done)(sinew_request *))
{
    sinew_request *request = pool_get(pool);
    if (unlikely(!request)) {
        flight_fail_memory(flight);
        return NULL;
    }
    request_init(request, flight->collective->comm->context, pool);
    request->on_done = on_done;
    request->user = flight;
    return request;
}

void flight_send_buffer(struct flight *flight, unsigned channel, int to, struct buffer source)
{
    struct collective *collective = flight->collective;
    struct envelope envelope = envelope_of(flight, channel, to);
    if (unlikely(flight->has_failed) && flight->relays) {
        envelope.signature = FAILED | (uint64_t)-collective->request->result << 32 |
                             (uint32_t)collective->failed_rank;
        source = buffer_of(NULL, 0);
    }
    collective->moved = true;
    if (!source.pieces && send_at_once(&envelope, source.data, source.bytes, false)) return;
    struct send *send = adopt(flight, &collective->comm->context->p2p->sends, on_sent);
    if (!send) return;
    flight->sends++;
    send_start(send, &envelope, source, false);
}

/* False if the message is not the one expected. */
static bool check_match(struct collective *collective, const struct receive *receive)
{
    bool is_parcel = receive->status;
    if (unlikely(receive->signature & FAILED))
        collective_fail_after(collective, (int)(uint32_t)receive->signature,
                              -(uint8_t)(receive->signature >> 32));
    else if (unlikely(receive->signature != collective->signature))
        collective_fail_signature(collective, receive->source, receive->signature);
    else if (unlikely(is_parcel ? receive->bytes > receive->sink.bytes
                                : receive->bytes != receive->sink.bytes))
        collective_fail_size(collective, receive->source, receive->bytes, receive->sink.bytes);
    else
        return true;
    return false;
}

static void on_received(sinew_request *request)
{
    struct flight *flight = request->user;
    bool matched = request->result == SINEW_OK || request->result == SINEW_ERR_TRUNCATED;
    if (matched && !check_match(flight->collective, (struct receive *)request))
        flight->has_failed = true;
    int result = request_reap(request);
    if (unlikely(!matched)) flight_fail(flight, result);
    flight->receives--;
    flight->collective->moved = true;
}

static void expect(struct flight *flight, unsigned channel, int from, struct buffer sink,
                   sinew_status *status, void **allocation)
{
    struct receive *receive =
        adopt(flight, &flight->collective->comm->context->p2p->receives, on_received);
    if (!receive) return;
    flight->receives++;
    receive_init(receive, sink, status, allocation);
    struct envelope envelope = envelope_of(flight, channel, from);
    arrival_expect(receive, &envelope);
}

void flight_receive_buffer(struct flight *flight, unsigned channel, int from, struct buffer sink)
{
    expect(flight, channel, from, sink, NULL, NULL);
}

void flight_receive_parcel(struct flight *flight, unsigned channel, int from, struct iovec place,
                           struct parcel *parcel)
{
    *parcel = (struct parcel){.data = place.iov_base, .status.source = from};
    expect(flight, channel, from, buffer_of(place.iov_base, place.iov_len), &parcel->status,
           place.iov_base ? NULL : &parcel->data);
}

int flight_probe(struct flight *flight, unsigned channel)
{
    struct envelope envelope = envelope_of(flight, channel, SINEW_ANY_RANK);
    struct arrival *arrival = NULL;
    arrival_find(&envelope, &arrival);
    return arrival ? arrival->entry.source : -1;
}

void flight_withdraw(struct flight *flight, unsigned channel, int from)
{
    struct envelope envelope = envelope_of(flight, channel, from);
    arrival_withdraw(&envelope, SINEW_ERR_MISMATCH);
}
