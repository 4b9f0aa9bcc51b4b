#include "dc_double.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { NOWHERE = 0xfffff0, BRIEF_TIMEOUT = 12 };

static struct sockaddr_un address_of(const struct destination *target)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "dc-double/%llx/%x/%x",
             (unsigned long long)target->gid.global.interface_id, target->lid, target->target);
    return address;
}

static struct destination whereabouts(const struct dc_qp *qp, uint32_t number, uint64_t key)
{
    struct destination self = {.target = number, .key = key};
    struct ibv_port_attr port;
    ibv_query_gid(qp->ex.qp_base.context, qp->attributes.port_num,
                  qp->attributes.ah_attr.grh.sgid_index, &self.gid);
    if (ibv_query_port(qp->ex.qp_base.context, qp->attributes.port_num, &port) == 0)
        self.lid = port.lid;
    return self;
}

static struct ibv_qp *create_rc(const struct dc_qp *qp)
{
    struct ibv_qp_init_attr wanted = {.send_cq = qp->created.send_cq,
                                      .recv_cq = qp->created.recv_cq,
                                      .srq = qp->created.srq,
                                      .cap = qp->created.cap,
                                      .qp_type = IBV_QPT_RC};
    wanted.cap.max_send_wr++;
    return ibv_create_qp(qp->created.pd, &wanted);
}

static struct wire *add_wire(struct dc_qp *qp)
{
    struct wire *wire = calloc(1, sizeof *wire);
    if (!wire || !(wire->qp = create_rc(qp))) abort();
    wire->next = qp->wires;
    return qp->wires = wire;
}

static void connect_wire(const struct dc_qp *qp, struct wire *wire, const struct destination *to)
{
    struct ibv_qp_attr wanted = qp->attributes;
    wanted.ah_attr.grh.dgid = to->gid;
    wanted.ah_attr.dlid = to->lid;
    wanted.dest_qp_num = to->target;
    wanted.sq_psn = wanted.rq_psn = 0;
    wanted.max_dest_rd_atomic = 16;
    if (to->target == NOWHERE) wanted.timeout = BRIEF_TIMEOUT;
    static const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC};
    for (wanted.qp_state = IBV_QPS_INIT; wanted.qp_state <= IBV_QPS_RTS; wanted.qp_state++)
        if (real_modify_qp(wire->qp, &wanted, IBV_QP_STATE | masks[wanted.qp_state]) != 0) abort();
}

static void *accept_wires(void *argument)
{
    struct dc_qp *target = argument;
    for (int caller;
         (caller = accept4(target->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0 || errno == EINTR;
         close(caller)) {
        struct destination from;
        if (recv(caller, &from, sizeof from, 0) != sizeof from ||
            from.key != target->role.dct_access_key)
            continue;
        struct wire *wire = add_wire(target);
        connect_wire(target, wire, &from);
        send(caller, &wire->qp->qp_num, sizeof wire->qp->qp_num, MSG_NOSIGNAL);
    }
    return NULL;
}

int wires_listen(struct dc_qp *target)
{
    target->number_holder = create_rc(target);
    if (!target->number_holder) return errno;
    target->ex.qp_base.qp_num = target->number_holder->qp_num;
    struct destination self = whereabouts(target, target->ex.qp_base.qp_num, 0);
    struct sockaddr_un address = address_of(&self);
    target->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (bind(target->listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(target->listener, SOMAXCONN) != 0)
        abort();
    /* A device would take none of the program's signals. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&target->acceptor, NULL, accept_wires, target);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

struct wire *wire_to(struct dc_qp *initiator, const struct destination *destination)
{
    for (struct wire *wire = initiator->wires; wire; wire = wire->next)
        if (memcmp(wire->destination.gid.raw, destination->gid.raw, sizeof destination->gid) == 0 &&
            wire->destination.target == destination->target &&
            wire->destination.key == destination->key)
            return wire;

    struct wire *wire = add_wire(initiator);
    struct destination self = whereabouts(initiator, wire->qp->qp_num, destination->key);
    struct destination far_end = wire->destination = *destination;
    struct sockaddr_un address = address_of(destination);
    int line = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connect(line, (struct sockaddr *)&address, sizeof address) != 0 ||
        send(line, &self, sizeof self, MSG_NOSIGNAL) < 0 ||
        TEMP_FAILURE_RETRY(recv(line, &far_end.target, sizeof far_end.target, 0)) <= 0)
        far_end.target = NOWHERE;
    close(line);
    connect_wire(initiator, wire, &far_end);
    return wire;
}

void wires_destroy(struct dc_qp *qp)
{
    if (qp->number_holder) {
        shutdown(qp->listener, SHUT_RDWR);
        pthread_join(qp->acceptor, NULL);
        close(qp->listener);
        real_destroy_qp(qp->number_holder);
    }
    for (struct wire *wire; (wire = qp->wires); free(wire)) {
        qp->wires = wire->next;
        real_destroy_qp(wire->qp);
    }
    qp->current = NULL;
}
