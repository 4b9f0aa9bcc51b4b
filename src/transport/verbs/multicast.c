#include "transport/verbs/multicast.h"

#include "transport/verbs/cm.h"
#include "transport/verbs/session.h"
#include "transport/verbs/siphash.h"
#include "util/error.h"

#include <errno.h>
#include <stdlib.h>

enum {
    MULTICAST_QP_NUMBER = 0xffffff,
    /* Each takes a descriptor, and an entry in the switches' tables, which all jobs share. */
    GROUPS_MAX = 16,
};

struct announcement {
    uint64_t proof; /* of the rest, so that a stranger can at most repeat it */
    uint64_t name;  /* groups may share an address */
    struct header header;
    char payload[TRANSPORT_MULTICAST_MAX];
};

_Static_assert(sizeof(struct announcement) <= KIB, "it fits in an MTU");

struct multicast_group {
    struct list item;
    struct endpoint *endpoint;
    uint64_t name;
    struct multicast_listener *listener;
    struct rdma_cm_id *id; /* the membership lasts as long as this */
    union ibv_gid gid;
    uint16_t lid;
    struct ibv_ah *route;
};

static struct multicast_group *group_at(struct list *item)
{
    return container_of(item, struct multicast_group, item);
}

/* In the range that each family leaves to a site: 239.192.0.0/14 or ff15::/16. */
static struct sockaddr_storage address_of(const struct multicast_group *group)
{
    struct sockaddr_storage address = {.ss_family = group->id->route.addr.src_addr.sa_family};
    uint32_t bits =
        (uint32_t)siphash(group->endpoint->multicast_key, &group->name, sizeof group->name);
    struct in6_addr *v6 = &((struct sockaddr_in6 *)&address)->sin6_addr;
    if (address.ss_family == AF_INET)
        ((struct sockaddr_in *)&address)->sin_addr.s_addr = htonl(0xefc00000 | bits >> 14);
    else
        *v6 = (struct in6_addr){.s6_addr32 = {htonl(0xff150000), 0, 0, bits}};
    return address;
}

/* For a group that is not on the endpoint's list. */
static bool needs_own_attachment(const struct multicast_group *group)
{
    list_for_each (item, &group->endpoint->groups)
        if (group_at(item)->listener &&
            !memcmp(&group_at(item)->gid, &group->gid, sizeof group->gid))
            return false;
    return group->listener;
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
    if (result != SINEW_OK || !needs_own_attachment(group)) return result;
    errno = ibv_attach_mcast(group->endpoint->sessions->queue.qp, &group->gid, group->lid);
    return errno ? rail_fail(rail, "listen to a multicast group") : SINEW_OK;
}

/* Destroying the id would leave the group too, but librdmacm would leak its record of it. */
static void discard(struct multicast_group *group)
{
    if (group->id) {
        struct sockaddr_storage address = address_of(group);
        if (group->id->event) rdma_ack_cm_event(group->id->event); /* leaving waits for that */
        group->id->event = NULL;
        rdma_leave_multicast(group->id, (struct sockaddr *)&address);
        rdma_destroy_id(group->id);
    }
    free(group);
}

int multicast_join(struct transport *transport, uint64_t name, struct multicast_listener *listener,
                   struct multicast_group **joined)
{
    struct endpoint *endpoint = (struct endpoint *)transport;
    int count = 0;
    list_for_each (item, &endpoint->groups) count++;
    if (count == GROUPS_MAX)
        return fail(SINEW_ERR_UNSUPPORTED, "a context joins %d multicast groups at most", count);
    struct multicast_group *group = malloc(sizeof *group);
    if (!group) return fail_memory("a multicast group");
    *group = (struct multicast_group){.endpoint = endpoint, .name = name, .listener = listener};
    int result = enter(group);
    if (result != SINEW_OK) {
        discard(group);
        return result;
    }
    list_append(&endpoint->groups, &group->item);
    *joined = group;
    return SINEW_OK;
}

void multicast_leave(struct multicast_group *group)
{
    list_remove(&group->item);
    if (needs_own_attachment(group))
        ibv_detach_mcast(group->endpoint->sessions->queue.qp, &group->gid, group->lid);
    discard(group);
}

/* `bytes` are those of the whole datagram. */
static uint64_t proof_of(const struct endpoint *endpoint, const struct announcement *announcement,
                         size_t bytes)
{
    return siphash(endpoint->multicast_key, &announcement->name,
                   bytes - sizeof announcement->proof);
}

void multicast_send(struct multicast_group *group, const struct header *header, const void *payload,
                    size_t bytes)
{
    struct announcement announcement;
    announcement.name = group->name;
    announcement.header = *header;
    if (bytes) memcpy(announcement.payload, payload, bytes);
    bytes += offsetof(struct announcement, payload);
    announcement.proof = proof_of(group->endpoint, &announcement, bytes);
    struct session destination = {.route = group->route, .remote_qp_number = MULTICAST_QP_NUMBER};
    session_send(group->endpoint->sessions, &destination, &announcement, bytes, NULL, 0);
}

void receive_datagram(struct endpoint *endpoint, const struct ibv_wc *arrival, const char *data)
{
    const struct announcement *announcement = (const struct announcement *)data;
    size_t bytes = (size_t)arrival->byte_len - GRH_BYTES;
    size_t payload_bytes = bytes - offsetof(struct announcement, payload);
    list_for_each (item, &endpoint->groups) {
        struct multicast_listener *listener = group_at(item)->listener;
        if (listener && payload_bytes <= TRANSPORT_MULTICAST_MAX &&
            announcement->name == group_at(item)->name &&
            announcement->proof == proof_of(endpoint, announcement, bytes))
            listener->hear(listener, &announcement->header, announcement->payload, payload_bytes);
    }
    sessions_receive(endpoint->sessions, arrival, data);
}
