#include "p2p/rma/grant.h"

#include "core/buffer.h"
#include "core/outbox.h"
#include "p2p/message.h"
#include "p2p/rma/exposure.h"
#include "p2p/rma/packets.h"

#include <stdlib.h>

/* Less than this is copied sooner than it is registered. */
#define REGISTERED_GRANT_MIN (32 * KIB)

/* The content of a sinew_key. */
struct terms {
    uint64_t serial;
    uint64_t bytes;
    int32_t owner;
    int32_t grantee;
    uint32_t access;
    uint32_t comm;
};

_Static_assert(sizeof(struct terms) <= sizeof(sinew_key), "a key holds its terms");
_Static_assert(SINEW_READ == (int)ACCESS_REMOTE_READ && SINEW_WRITE == (int)ACCESS_REMOTE_WRITE,
               "access is passed on as it is");

struct nic_grant {
    struct range serial;
    struct region_key key;
    uint64_t bytes;
    uint64_t access;
};

static struct nic_grant *find_nic_grant(const struct remote *remote, uint64_t serial)
{
    struct range *found = remote ? ranges_find(&remote->grants, range_at(serial)) : NULL;
    return found ? container_of(found, struct nic_grant, serial) : NULL;
}

/* With no payload, it revokes. */
static void on_grant(struct peer *peer, const struct header *header, const void *payload,
                     size_t bytes)
{
    struct remote *remote = remote_get(peer->context, peer->id);
    struct nic_grant *grant = find_nic_grant(remote, header->tag);
    if (grant) ranges_remove(&remote->grants, &grant->serial);
    free(grant);
    grant = remote && bytes ? malloc(sizeof *grant) : NULL;
    if (!grant) return;
    bool parsed = message_parse(peer, grant, sizeof *grant, payload, bytes);
    grant->serial = range_at(header->tag);
    if (!parsed || ranges_insert(&remote->grants, &grant->serial) != SINEW_OK) free(grant);
}

void grants_open(struct context *context)
{
    context->handlers[PACKET_GRANT] = on_grant;
}

void grants_forget(struct remote *remote)
{
    for (size_t i = 0; i < remote->grants.count; i++)
        free(container_of(remote->grants.items[i], struct nic_grant, serial));
    ranges_destroy(&remote->grants);
}

static void tell_grantee(struct context *context, const struct exposure *exposure, bool stands)
{
    if (!exposure->region) return;
    struct nic_grant grant = {
        .key = exposure->region->key, .bytes = exposure->bytes, .access = exposure->access};
    struct header header = {.route = route_make(PACKET_GRANT, 0), .tag = exposure->serial.start};
    struct peer *peer = context->peers[exposure->grantee];
    outbox_notify(peer, header, &grant, stands ? sizeof grant : 0);
    outbox_fence(peer);
}

static int make_grant(struct context *context, struct exposure wanted, uint64_t *serial)
{
    bool to_self = wanted.grantee == context->self;
    if (!to_self && !peer_get(context, wanted.grantee)) return fail_memory("a peer");
    bool for_nic = wanted.bytes >= REGISTERED_GRANT_MIN && !rma_is_on_host(context, wanted.grantee);
    struct exposure *exposure = NULL;
    int result = exposure_create(context, wanted, for_nic, &exposure);
    if (result != SINEW_OK) return result;
    if (!to_self) result = exposure_serve(context, exposure);
    if (result != SINEW_OK) {
        exposure_destroy(context, exposure);
        return result;
    }
    tell_grantee(context, exposure, true);
    *serial = exposure->serial.start;
    return SINEW_OK;
}

int sinew_grant(sinew_comm *comm, int to, void *data, size_t bytes, uint32_t access, sinew_key *key)
{
    if (!comm) return fail_no_comm();
    if (!key) return fail(SINEW_ERR_ARGUMENT, "the pointer that is to get the key is NULL");
    if (!comm_has_rank(comm, to)) return fail_rank(comm, "the grantee", to);
    if (!access || access & ~(uint32_t)(SINEW_READ | SINEW_WRITE))
        return fail(SINEW_ERR_ARGUMENT, "access %u is not SINEW_READ, SINEW_WRITE or both", access);
    int result = buffer_check("granted", data, bytes);
    if (result != SINEW_OK) return result;

    struct terms terms = {0, bytes, comm->rank, to, access, (uint32_t)comm->key};
    struct exposure wanted = {
        .data = data, .bytes = bytes, .access = access, .grantee = comm_member(comm, to)};
    context_enter(comm->context);
    result = make_grant(comm->context, wanted, &terms.serial);
    context_leave(comm->context);
    *key = (sinew_key){0};
    if (result == SINEW_OK) memcpy(key, &terms, sizeof terms);
    return result;
}

static int read_terms(const sinew_comm *comm, const sinew_key *key, struct terms *terms)
{
    if (!comm) return fail_no_comm();
    if (!key) return fail(SINEW_ERR_ARGUMENT, "the key is NULL");
    memcpy(terms, key, sizeof *terms);
    if (terms->serial && terms->comm == (uint32_t)comm->key && comm_has_rank(comm, terms->owner))
        return SINEW_OK;
    return fail(SINEW_ERR_ARGUMENT, "the key is not from sinew_grant on this communicator");
}

int sinew_revoke(sinew_comm *comm, const sinew_key *key)
{
    struct terms terms;
    int result = read_terms(comm, key, &terms);
    if (result != SINEW_OK) return result;
    struct context *context = comm->context;
    context_enter(context);
    struct exposure *exposure = exposure_find(context, terms.serial);
    if (exposure && exposure->grantee != ANY_PEER && terms.owner == comm->rank) {
        tell_grantee(context, exposure, false);
        exposure_destroy(context, exposure);
    } else {
        result = fail(SINEW_ERR_ARGUMENT, "the grant is not this rank's, or is revoked already");
    }
    context_leave(context);
    return result;
}

static int check_use(const sinew_comm *comm, const struct terms *terms, unsigned access,
                     sinew_piece piece)
{
    if (terms->grantee != comm->rank)
        return fail(SINEW_ERR_ACCESS, "the grant is for rank %d", terms->grantee);
    if (!(terms->access & access))
        return fail(SINEW_ERR_ACCESS, "the grant does not allow %s",
                    access == SINEW_READ ? "reading" : "writing");
    if (!span_fits(piece.offset, piece.bytes, terms->bytes))
        return fail(SINEW_ERR_ARGUMENT, "%zu bytes at offset %zu do not fit in a grant of %zu",
                    piece.bytes, piece.offset, (size_t)terms->bytes);
    return buffer_check("local", piece.data, piece.bytes);
}

static int move(struct context *context, struct target *target, unsigned access, sinew_piece piece,
                sinew_request **request)
{
    bool puts = access == SINEW_WRITE;
    if (target->peer == context->self) {
        char *granted = exposure_reach(context, context->self, target->serial, access, piece.offset,
                                       piece.bytes);
        if (!granted) return fail_access(context->self);
        memmove(puts ? granted : piece.data, puts ? piece.data : granted, piece.bytes);
        return SINEW_OK;
    }
    const struct nic_grant *grant =
        find_nic_grant(remote_find(context, target->peer), target->serial);
    target->has_key =
        grant && grant->access & access && span_fits(piece.offset, piece.bytes, grant->bytes);
    if (target->has_key) target->key = grant->key;
    struct order order = {.verb = puts ? VERB_PUT : VERB_GET,
                          .pattern = pattern_of(piece.data, piece.offset, piece.bytes),
                          .is_confirmed = puts};
    return operation_start(context, target, &order, request);
}

static int use_grant(sinew_comm *comm, const sinew_key *key, unsigned access, sinew_piece piece,
                     sinew_request **request)
{
    if (request) *request = NULL;
    struct terms terms;
    int result = read_terms(comm, key, &terms);
    if (result == SINEW_OK) result = check_use(comm, &terms, access, piece);
    if (result != SINEW_OK || !piece.bytes) return result;
    struct target target = {.peer = comm_member(comm, terms.owner), .serial = terms.serial};
    context_enter(comm->context);
    result = move(comm->context, &target, access, piece, request);
    context_leave(comm->context);
    return result;
}

int sinew_put_granted(sinew_comm *comm, const sinew_key *key, size_t offset, const void *data,
                      size_t bytes, sinew_request **request)
{
    return use_grant(comm, key, SINEW_WRITE, (sinew_piece){(void *)data, offset, bytes}, request);
}

int sinew_get_granted(sinew_comm *comm, const sinew_key *key, size_t offset, void *data,
                      size_t bytes, sinew_request **request)
{
    return use_grant(comm, key, SINEW_READ, (sinew_piece){data, offset, bytes}, request);
}
