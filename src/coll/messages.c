#include "coll/messages.h"

#include "p2p/arrival.h"
#include "p2p/send.h"

/* In place of a signature: the sender had failed. The code and the first rank to fail follow. */
#define FAILED (UINT64_C(1) << 63)

static struct envelope envelope_of(const struct collective *collective, enum channel_id channel,
                                   int rank)
{
    return (struct envelope){collective->comm, CLASS_COLLECTIVE, rank,
                             collective->sequence * CHANNELS + channel, collective->signature};
}

static void on_sent(sinew_request *request)
{
    struct collective *collective = request->user;
    int result = request_reap(request);
    if (unlikely(result != SINEW_OK)) collective_fail(collective, result);
    collective->sends--;
    collective->moved = true;
}

static bool adopt(struct collective *collective, sinew_request *request, struct pool *pool,
                  void (*on_done)(sinew_request *))
{
    if (unlikely(!request)) {
        collective_fail(collective, fail_memory("a collective"));
        return false;
    }
    request_init(request, collective->comm->context, pool);
    request->on_done = on_done;
    request->user = collective;
    return true;
}

void collective_send(struct collective *collective, enum channel_id channel, int to,
                     const void *data, size_t bytes)
{
    struct envelope envelope = envelope_of(collective, channel, to);
    if (unlikely(collective->relays && collective_has_failed(collective))) {
        envelope.signature = FAILED | (uint64_t)-collective->request->result << 32 |
                             (uint32_t)collective->failed_rank;
        bytes = 0;
    }
    collective->moved = true;
    if (send_at_once(&envelope, data, bytes, false)) return;
    struct pool *pool = &collective->comm->context->p2p->sends;
    struct send *send = pool_get(pool);
    if (!adopt(collective, (sinew_request *)send, pool, on_sent)) return;
    collective->sends++;
    send_start(send, &envelope, buffer_of(data, bytes), false);
}

static COLD void fail_after(struct collective *collective, uint64_t signature)
{
    if (collective_has_failed(collective)) return;
    int rank = (int)(uint32_t)signature;
    int code =
        (uint8_t)(signature >> 32) == -SINEW_ERR_MISMATCH ? SINEW_ERR_MISMATCH : SINEW_ERR_PEER;
    collective_fail(collective,
                    fail(code, "the collective failed first on rank %d (%s), whose error says why",
                         rank, sinew_strerror(-(uint8_t)(signature >> 32))));
    collective->failed_rank = rank;
}

static void on_received(sinew_request *request)
{
    struct collective *collective = request->user;
    const struct receive *receive = (struct receive *)request;
    bool matched = request->result == SINEW_OK || request->result == SINEW_ERR_TRUNCATED;
    if (matched && unlikely(receive->signature & FAILED))
        fail_after(collective, receive->signature);
    else if (matched && unlikely(receive->signature != collective->signature))
        collective_fail_signature(collective, receive->source, receive->signature);
    else if (matched && unlikely(receive->bytes != receive->sink.bytes))
        collective_fail_size(collective, receive->source, receive->bytes, receive->sink.bytes);
    int result = request_reap(request);
    if (unlikely(!matched)) collective_fail(collective, result);
    collective->receives--;
    collective->moved = true;
}

void collective_receive(struct collective *collective, enum channel_id channel, int from,
                        void *data, size_t bytes)
{
    struct pool *pool = &collective->comm->context->p2p->receives;
    struct receive *receive = pool_get(pool);
    if (!adopt(collective, (sinew_request *)receive, pool, on_received)) return;
    collective->receives++;
    receive_init(receive, buffer_of(data, bytes), NULL, NULL);
    struct envelope envelope = envelope_of(collective, channel, from);
    arrival_expect(receive, &envelope);
}
