#include "transport/verbs/multicast.h"

#include "transport/verbs/cm.h"
#include "transport/verbs/session.h"
#include "util/error.h"

#include <errno.h>
#include <stdlib.h>

enum { MULTICAST_QP_NUMBER = 0xffffff };

struct announcement {
    uint64_t mark; /* the secret inverted, which tells it from a greeting */
    uint64_t name; /* groups may share an address */
    struct record record;
};

_Static_assert(sizeof(struct announcement) + TRANSPORT_MULTICAST_MAX <= KIB, "it fits in an MTU");

struct multicast_group {
    struct list item;
    struct endpoint *endpoint;
    uint64_t name;
    peer_id self;
    struct rdma_cm_id *id; /* the membership lasts as long as this */
    union ibv_gid gid;
    uint16_t lid;
    struct ibv_ah *route;
};

/* In the range that each family leaves to a site: 239.192.0.0/14 or ff15::/16. */
static struct sockaddr_storage address_of(const struct multicast_group *group)
{
    struct sockaddr_storage address = {.ss_family = group->id->route.addr.src_addr.sa_family};
    uint32_t bits = (group->endpoint->params.secret ^ group->name) * 0x9e3779b97f4a7c15 >> 32;
    struct in6_addr *v6 = &((struct sockaddr_in6 *)&address)->sin6_addr;
    if (address.ss_family == AF_INET)
        ((struct sockaddr_in *)&address)->sin_addr.s_addr = htonl(0xefc00000 | bits >> 14);
    else
        *v6 = (struct in6_addr){.s6_addr32 = {htonl(0xff150000), 0, 0, bits}};
    return address;
}

static bool shares_attachment(const struct multicast_group *group)
{
    list_for_each (item, &group->endpoint->groups)
        if (!memcmp(&container_of(item, struct multicast_group, item)->gid, &group->gid,
                    sizeof group->gid))
            return true;
    return false;
}

static int enter(struct multicast_group *group)
{
    struct rail *rail = group->endpoint->rails;
    if (mtu_bytes(rail->port.address.mtu) < KIB)
        return fail(SINEW_ERR_UNSUPPORTED, "the MTU of %s is too small", rail->port.name);
    int result = cm_bind(&rail->port, NULL, RDMA_PS_UDP, &group->id);
    if (result != SINEW_OK) return result;
    struct sockaddr_storage address = address_of(group);
    if (rdma_join_multicast(group->id, (struct sockaddr *)&address, NULL) != 0)
        return rail_fail(rail, "join a multicast group");
    const struct ibv_ah_attr *granted = &group->id->event->param.ud.ah_attr;
    group->gid = granted->grh.dgid;
    group->lid = granted->dlid;

    struct port_address destination = {.lid = group->lid, .needs_grh = true};
    memcpy(destination.gid, &group->gid, sizeof destination.gid);
    result = rail_route(rail, &destination, &group->route);
    if (result != SINEW_OK || shares_attachment(group)) return result;
    errno = ibv_attach_mcast(group->endpoint->sessions->queue.qp, &group->gid, group->lid);
    return errno ? rail_fail(rail, "listen to a multicast group") : SINEW_OK;
}

static void discard(struct multicast_group *group)
{
    if (group->id) rdma_destroy_id(group->id);
    free(group);
}

int multicast_join(struct transport *transport, uint64_t name, peer_id self,
                   struct multicast_group **joined)
{
    struct multicast_group *group = malloc(sizeof *group);
    if (!group) return fail_memory("a multicast group");
    *group = (struct multicast_group){
        .endpoint = (struct endpoint *)transport, .name = name, .self = self};
    int result = enter(group);
    if (result != SINEW_OK) {
        discard(group);
        return result;
    }
    list_append(&group->endpoint->groups, &group->item);
    *joined = group;
    return SINEW_OK;
}

void multicast_leave(struct multicast_group *group)
{
    list_remove(&group->item);
    if (!shares_attachment(group))
        ibv_detach_mcast(group->endpoint->sessions->queue.qp, &group->gid, group->lid);
    discard(group);
}

int multicast_send(struct multicast_group *group, const struct packet *packet)
{
    if (packet->bytes > TRANSPORT_MULTICAST_MAX)
        return fail(SINEW_ERR_ARGUMENT, "%zu bytes are too many to multicast", packet->bytes);
    struct announcement announcement = {~group->endpoint->params.secret,
                                        group->name,
                                        {packet->header, group->self, (uint32_t)packet->bytes}};
    struct sessions *sessions = group->endpoint->sessions;
    if (sessions->queue.why)
        return fail(SINEW_ERR_TRANSPORT, "cannot multicast: %s", sessions->queue.why);
    struct session destination = {.route = group->route, .remote_qp_number = MULTICAST_QP_NUMBER};
    return session_send(sessions, &destination, &announcement, sizeof announcement, packet->payload,
                        packet->bytes)
               ? TRANSPORT_DONE
               : TRANSPORT_RETRY;
}

void receive_datagram(struct endpoint *endpoint, const struct ibv_wc *arrival, const char *data)
{
    const struct announcement *announcement = (const struct announcement *)data;
    if (arrival->byte_len < GRH_BYTES + sizeof *announcement ||
        announcement->mark != ~endpoint->params.secret) {
        sessions_receive(endpoint->sessions, arrival, data);
        return;
    }
    const struct record *record = &announcement->record;
    list_for_each (item, &endpoint->groups) {
        const struct multicast_group *group = container_of(item, struct multicast_group, item);
        if (group->name != announcement->name) continue;
        /* The sender is a member too, and so gets its own. */
        if (record->from != group->self)
            endpoint_deliver(endpoint, record->from, (const char *)record,
                             arrival->byte_len - GRH_BYTES - offsetof(struct announcement, record));
        return;
    }
}
