#include "p2p/rma/exposure.h"

#include "core/outbox.h"
#include "core/service.h"
#include "p2p/message.h"
#include "p2p/rma/packets.h"
#include "util/copy.h"

#include <stdlib.h>

int exposure_create(struct context *context, struct exposure wanted, bool for_nic,
                    struct exposure **created)
{
    struct exposure *exposure = malloc(sizeof *exposure);
    if (!exposure) return fail_memory("a window or a grant");
    *exposure = wanted;
    exposure->serial = range_at(++context->rma->last_serial);
    int result = ranges_insert(&context->rma->exposures, &exposure->serial);
    if (result != SINEW_OK) {
        free(exposure);
        return result;
    }
    exposure->area = wanted.bytes ? area_find(&context->memory, wanted.data, wanted.bytes) : NULL;
    if (exposure->area) exposure->area->pin.users++;
    const struct transport *nic = for_nic && wanted.bytes ? rma_nic(context) : NULL;
    if (nic)
        cache_register(&context->memory.cache, range_of(wanted.data, wanted.bytes),
                       wanted.access & ~(nic->ops->atomic ? 0 : ACCESS_REMOTE_ATOMIC),
                       &exposure->region);
    *created = exposure;
    return SINEW_OK;
}

int exposure_serve(struct context *context, struct exposure *exposure)
{
    int result = service_hold(context);
    exposure->is_served = result == SINEW_OK;
    return result;
}

void exposure_destroy(struct context *context, struct exposure *exposure)
{
    cache_deregister(&context->memory.cache, exposure->region);
    if (exposure->area) exposure->area->pin.users--;
    if (exposure->is_served) service_release(context);
    ranges_remove(&context->rma->exposures, &exposure->serial);
    free(exposure);
}

struct exposure *exposure_find(const struct context *context, uint64_t serial)
{
    struct range *found = ranges_find(&context->rma->exposures, range_at(serial));
    return found ? container_of(found, struct exposure, serial) : NULL;
}

char *exposure_reach(const struct context *context, peer_id peer, uint64_t serial, unsigned access,
                     uint64_t offset, uint64_t bytes)
{
    const struct exposure *exposure = exposure_find(context, serial);
    bool allowed = exposure && (exposure->grantee == ANY_PEER || exposure->grantee == peer) &&
                   (exposure->access & access) && bytes &&
                   span_fits(offset, bytes, exposure->bytes);
    return allowed ? exposure->data + offset : NULL;
}

static char *reach(const struct peer *peer, const struct header *request, unsigned access,
                   uint64_t bytes)
{
    return exposure_reach(peer->context, peer->id, request->tag, access, request->value, bytes);
}

static struct header answer_header(const struct header *request, bool allowed)
{
    return (struct header){route_make(PACKET_ANSWER, 0), route_question(request->route), !allowed};
}

static void on_put(struct peer *peer, const struct header *header, const void *payload,
                   size_t bytes)
{
    char *to = reach(peer, header, ACCESS_REMOTE_WRITE, bytes);
    if (likely(to)) copy_bytes(to, payload, bytes);
}

static void on_flush(struct peer *peer, const struct header *header, const void *payload,
                     size_t bytes)
{
    uint64_t put = 0;
    if (!message_parse(peer, &put, sizeof put, payload, bytes)) return;
    bool allowed = !put || reach(peer, header, ACCESS_REMOTE_WRITE, put);
    outbox_notify(peer, answer_header(header, allowed), NULL, 0);
}

static void on_atomic(struct peer *peer, const struct header *header, const void *payload,
                      size_t bytes)
{
    struct change change;
    if (!message_parse(peer, &change, sizeof change, payload, bytes)) return;
    size_t width = atomic_width(change.type);
    char *word = reach(peer, header, ACCESS_REMOTE_ATOMIC, width);
    bool allowed = word && ((uintptr_t)word & (width - 1)) == 0;
    union word old = allowed ? atomic_apply(word, &change) : (union word){0};
    if (route_question(header->route) != NO_QUESTION)
        outbox_notify(peer, answer_header(header, allowed), &old, allowed ? width : 0);
}

/* What is left of the answer to a get. */
struct answer {
    struct outgoing outgoing;
    struct pool *pool;
    struct header request;
    uint64_t bytes;
};

/* The memory is looked up for each packet, because it may be revoked between them. */
static int push_answer(struct outgoing *outgoing, struct peer *peer)
{
    struct answer *answer = container_of(outgoing, struct answer, outgoing);
    for (;;) {
        const char *from = reach(peer, &answer->request, ACCESS_REMOTE_READ, answer->bytes);
        struct packet packet = {.header = answer_header(&answer->request, from != NULL),
                                .payload = from,
                                .bytes = from ? answer->bytes : 0,
                                .flags = from ? PACKET_DIVISIBLE : 0};
        int result = outbox_transmit(peer, &packet);
        if (result != TRANSPORT_DONE || !from || packet.bytes == answer->bytes) return result;
        answer->request.value += packet.bytes;
        answer->bytes -= packet.bytes;
        peer->context->stirred = true;
    }
}

static void settle_answer(struct outgoing *outgoing, int result)
{
    (void)result;
    struct answer *answer = container_of(outgoing, struct answer, outgoing);
    pool_put(answer->pool, answer);
}

static void on_get(struct peer *peer, const struct header *header, const void *payload,
                   size_t bytes)
{
    uint64_t wanted = 0;
    if (!message_parse(peer, &wanted, sizeof wanted, payload, bytes)) return;
    struct pool *pool = &peer->context->rma->answers;
    struct answer *answer = pool_get(pool);
    if (!answer) {
        peer_lose(peer, "this rank is out of memory");
        return;
    }
    *answer =
        (struct answer){{.push = push_answer, .settle = settle_answer}, pool, *header, wanted};
    outbox_submit(peer, QUEUE_BULK, &answer->outgoing);
}

void exposures_open(struct context *context)
{
    pool_init(&context->rma->answers, sizeof(struct answer));
    context->handlers[PACKET_PUT] = on_put;
    context->handlers[PACKET_GET] = on_get;
    context->handlers[PACKET_ATOMIC] = on_atomic;
    context->handlers[PACKET_FLUSH] = on_flush;
}

void exposures_close(struct context *context)
{
    struct ranges *exposures = &context->rma->exposures;
    while (exposures->count)
        exposure_destroy(
            context, container_of(exposures->items[exposures->count - 1], struct exposure, serial));
    ranges_destroy(exposures);
    pool_destroy(&context->rma->answers);
}
