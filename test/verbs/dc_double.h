/* A stand-in for mlx5's DC, to be preloaded over any device that has RC.
 *
 * It refuses what the mlx5 library and kernel driver refuse (dc_double.c), and carries the traffic
 * over a hidden RC connection between each initiator and target (dc_wire.c). Both ends must be on
 * one machine. DC_DOUBLE_LACKS=atomics makes it a device without atomics on DC. */
#pragma once

#include <infiniband/mlx5dv.h>
#include <pthread.h>

enum { DC_PIECES_MAX = 4, DC_INLINE_MAX = 128 };

struct destination {
    union ibv_gid gid;
    uint16_t lid;
    uint32_t target;
    uint64_t key;
};

struct wire {
    struct wire *next;
    struct ibv_qp *qp;
    struct destination destination;
};

struct dc_qp {
    struct ibv_qp_ex ex;
    struct mlx5dv_qp_ex dv;
    struct dc_qp *next;
    struct ibv_qp_init_attr_ex created;
    struct mlx5dv_dc_init_attr role;
    struct ibv_qp_attr attributes; /* as they were set */
    struct wire *wires;

    struct ibv_qp *number_holder; /* these are a target's */
    int listener;
    pthread_t acceptor;

    struct ibv_send_wr request; /* and these an initiator's */
    struct ibv_sge pieces[DC_PIECES_MAX];
    struct destination destination;
    unsigned steps; /* of building the request */
    int error;
    struct wire *current;
    uint32_t posted, completed;
    uint64_t *ids;
};

/* The library's own, past the double. */
int real_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask);
int real_destroy_qp(struct ibv_qp *qp);

/* Numbers the target, and accepts wires that bring its key. Returns an errno value. */
int wires_listen(struct dc_qp *target);

/* Finds or makes the wire. Without such a target or key, it leads nowhere and times out. */
struct wire *wire_to(struct dc_qp *initiator, const struct destination *destination);

void wires_destroy(struct dc_qp *qp);
