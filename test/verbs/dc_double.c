#include "dc_double.h"

#include "util/compiler.h"

#include <dlfcn.h>
#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

/* Marks the ids of requests on wires. The rest is the initiator's number, and a position. */
#define ON_WIRE (UINT64_C(1) << 63)

enum {
    ATOMICS = IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
    OPERATIONS =
        IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ | ATOMICS,
};

enum step { STARTED = 1, HAS_OPCODE = 2, HAS_ADDRESS = 4, HAS_DATA = 8, ALL_STEPS = 15 };

struct route {
    struct ibv_ah *handle;
    struct ibv_ah_attr attributes;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct dc_qp *initiators;
static uint32_t last_number;
static void *routes;
static int (*real_poll_cq)(struct ibv_cq *cq, int most, struct ibv_wc *completions);

int real_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask)
{
    return REAL(ibv_modify_qp)(qp, attributes, mask);
}

int real_destroy_qp(struct ibv_qp *qp)
{
    return REAL(ibv_destroy_qp)(qp);
}

static bool is_target(const struct dc_qp *qp)
{
    return qp->role.dc_type == MLX5DV_DCTYPE_DCT;
}

/* ---- Routes ---------------------------------------------------------------------------------- */

static int compare_routes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct ibv_ah *));
}

EXPORTED struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    struct ibv_ah *handle = REAL(ibv_create_ah)(pd, attr);
    struct route *route = handle ? malloc(sizeof *route) : NULL;
    if (!route) return handle;
    *route = (struct route){handle, *attr};
    pthread_mutex_lock(&lock);
    tsearch(route, &routes, compare_routes);
    pthread_mutex_unlock(&lock);
    return handle;
}

static struct route *find_route(struct ibv_ah *handle, bool forgets)
{
    pthread_mutex_lock(&lock);
    struct route **found = tfind(&handle, &routes, compare_routes), *route = found ? *found : NULL;
    if (forgets) tdelete(&handle, &routes, compare_routes);
    pthread_mutex_unlock(&lock);
    return route;
}

EXPORTED int ibv_destroy_ah(struct ibv_ah *ah)
{
    free(find_route(ah, true));
    return REAL(ibv_destroy_ah)(ah);
}

/* ---- Building requests ----------------------------------------------------------------------- */

static struct dc_qp *take_step(struct ibv_qp_ex *ex, unsigned step, unsigned after, bool is_valid)
{
    struct dc_qp *qp = (struct dc_qp *)ex;
    if (!is_valid || qp->steps & step || !(qp->steps & after)) qp->error = EINVAL;
    qp->steps |= step;
    return qp;
}

static void start(struct ibv_qp_ex *ex)
{
    struct dc_qp *qp = (struct dc_qp *)ex;
    qp->error = qp->steps ? EINVAL : 0;
    qp->steps = STARTED;
}

/* The id and flags count as they are now, and not as they are later. */
static struct ibv_send_wr *begin(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode)
{
    struct dc_qp *qp = (struct dc_qp *)ex;
    take_step(ex, HAS_OPCODE, STARTED, qp->created.send_ops_flags & 1U << opcode);
    qp->request = (struct ibv_send_wr){.wr_id = ex->wr_id,
                                       .sg_list = qp->pieces,
                                       .opcode = opcode,
                                       .send_flags = ex->wr_flags & ~IBV_SEND_INLINE};
    return &qp->request;
}

static void build_send(struct ibv_qp_ex *ex)
{
    begin(ex, IBV_WR_SEND);
}

static void aim(struct ibv_send_wr *request, uint32_t key, uint64_t address)
{
    request->wr.rdma.remote_addr = address;
    request->wr.rdma.rkey = key;
}

static void build_write(struct ibv_qp_ex *ex, uint32_t key, uint64_t address)
{
    aim(begin(ex, IBV_WR_RDMA_WRITE), key, address);
}

static void build_read(struct ibv_qp_ex *ex, uint32_t key, uint64_t address)
{
    aim(begin(ex, IBV_WR_RDMA_READ), key, address);
}

static void build_add(struct ibv_qp_ex *ex, uint32_t key, uint64_t address, uint64_t operand)
{
    struct ibv_send_wr *request = begin(ex, IBV_WR_ATOMIC_FETCH_AND_ADD);
    request->wr.atomic = (__typeof__(request->wr.atomic)){address, operand, 0, key};
}

static void build_swap(struct ibv_qp_ex *ex, uint32_t key, uint64_t address, uint64_t expected,
                       uint64_t operand)
{
    struct ibv_send_wr *request = begin(ex, IBV_WR_ATOMIC_CMP_AND_SWP);
    request->wr.atomic = (__typeof__(request->wr.atomic)){address, expected, operand, key};
}

static void set_address(struct mlx5dv_qp_ex *dv, struct ibv_ah *handle, uint32_t target,
                        uint64_t key)
{
    struct dc_qp *qp = container_of(dv, struct dc_qp, dv);
    const struct route *route = find_route(handle, false);
    take_step(&qp->ex, HAS_ADDRESS, HAS_OPCODE, route && handle->pd == qp->created.pd);
    if (route)
        qp->destination =
            (struct destination){route->attributes.grh.dgid, route->attributes.dlid, target, key};
}

static void set_piece(struct ibv_qp_ex *ex, uint32_t key, uint64_t address, uint32_t bytes)
{
    struct dc_qp *qp = take_step(ex, HAS_DATA, HAS_OPCODE, true);
    qp->pieces[0] = (struct ibv_sge){address, bytes, key};
    qp->request.num_sge = 1;
}

static void set_inline(struct ibv_qp_ex *ex, size_t count, const struct ibv_data_buf *list)
{
    enum ibv_wr_opcode opcode = ((struct dc_qp *)ex)->request.opcode;
    bool can_inline = opcode == IBV_WR_SEND || opcode == IBV_WR_RDMA_WRITE;
    struct dc_qp *qp = take_step(ex, HAS_DATA, HAS_OPCODE, can_inline && count <= DC_PIECES_MAX);
    size_t bytes = 0;
    for (size_t i = 0; i < count && !qp->error; bytes += list[i++].length)
        qp->pieces[i] = (struct ibv_sge){(uintptr_t)list[i].addr, list[i].length, 0};
    if (bytes > qp->created.cap.max_inline_data) qp->error = ENOMEM;
    qp->request.num_sge = (int)count;
    qp->request.send_flags |= IBV_SEND_INLINE;
}

static int complete(struct ibv_qp_ex *ex)
{
    struct dc_qp *qp = (struct dc_qp *)ex;
    uint32_t depth = qp->created.cap.max_send_wr;
    bool is_whole = qp->steps == ALL_STEPS;
    qp->steps = 0;
    if (qp->error) return qp->error;
    if (!is_whole || ex->qp_base.state < IBV_QPS_RTS) return EINVAL;
    if (qp->posted - qp->completed == depth) return ENOMEM;

    /* After an error everything is flushed, whoever it is for. */
    struct wire *wire = ex->qp_base.state == IBV_QPS_ERR ? qp->current : NULL;
    if (!wire) wire = wire_to(qp, &qp->destination);
    /* The device would take this, but two wires cannot keep one order. */
    if (qp->current && qp->current != wire && qp->posted != qp->completed) return ENOTSUP;
    qp->current = wire;
    qp->ids[qp->posted % depth] = qp->request.wr_id;
    qp->request.wr_id = ON_WIRE | (uint64_t)ex->qp_base.qp_num << 32 | qp->posted++;
    struct ibv_send_wr *refused = NULL;
    return ibv_post_send(wire->qp, &qp->request, &refused);
}

/* False for a completion that a reset has discarded. */
static bool translate(struct ibv_wc *completion)
{
    if (!(completion->wr_id & ON_WIRE)) return true;
    uint32_t number = (completion->wr_id & ~ON_WIRE) >> 32, position = (uint32_t)completion->wr_id;
    pthread_mutex_lock(&lock);
    struct dc_qp *qp = initiators;
    while (qp && qp->ex.qp_base.qp_num != number) qp = qp->next;
    pthread_mutex_unlock(&lock);
    if (!qp || position - qp->completed >= qp->posted - qp->completed) return false;
    qp->completed = position + 1;
    if (completion->status != IBV_WC_SUCCESS) qp->ex.qp_base.state = IBV_QPS_ERR;
    completion->wr_id = qp->ids[position % qp->created.cap.max_send_wr];
    completion->qp_num = number;
    return true;
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *completions)
{
    int kept = 0;
    for (int count; !kept && (count = real_poll_cq(cq, most, completions)) > 0;)
        for (int i = 0; i < count; i++)
            if (translate(&completions[i])) completions[kept++] = completions[i];
    return kept;
}

/* ---- Creation -------------------------------------------------------------------------------- */

EXPORTED bool mlx5dv_is_supported(struct ibv_device *device)
{
    return device->transport_type == IBV_TRANSPORT_IB;
}

static int check_creation(const struct ibv_qp_init_attr_ex *wanted,
                          const struct mlx5dv_qp_init_attr *dc)
{
    if (wanted->qp_type != IBV_QPT_DRIVER || dc->comp_mask != MLX5DV_QP_INIT_ATTR_MASK_DC ||
        !wanted->pd || !wanted->send_cq || !wanted->recv_cq)
        return EINVAL;
    if (dc->dc_init_attr.dc_type == MLX5DV_DCTYPE_DCT)
        return wanted->comp_mask == IBV_QP_INIT_ATTR_PD && wanted->srq ? 0 : EINVAL;
    if (dc->dc_init_attr.dc_type != MLX5DV_DCTYPE_DCI ||
        wanted->comp_mask != (IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) ||
        wanted->cap.max_recv_wr || wanted->cap.max_recv_sge || !wanted->cap.max_send_wr ||
        wanted->cap.max_inline_data > DC_INLINE_MAX)
        return EINVAL;
    return wanted->send_ops_flags & ~OPERATIONS ? EOPNOTSUPP : 0;
}

static void equip_initiator(struct dc_qp *qp)
{
    qp->ids = calloc(qp->created.cap.max_send_wr, sizeof *qp->ids);
    qp->ex.wr_start = start;
    qp->ex.wr_send = build_send;
    qp->ex.wr_rdma_write = build_write;
    qp->ex.wr_rdma_read = build_read;
    qp->ex.wr_atomic_fetch_add = build_add;
    qp->ex.wr_atomic_cmp_swp = build_swap;
    qp->ex.wr_set_sge = set_piece;
    qp->ex.wr_set_inline_data_list = set_inline;
    qp->ex.wr_complete = complete;
    qp->dv.wr_set_dc_addr = set_address;

    struct ibv_context_ops *ops = &qp->ex.qp_base.context->ops;
    pthread_mutex_lock(&lock);
    if (!real_poll_cq) real_poll_cq = ops->poll_cq;
    ops->poll_cq = poll_cq;
    qp->ex.qp_base.qp_num = ++last_number;
    qp->next = initiators;
    initiators = qp;
    pthread_mutex_unlock(&lock);
}

EXPORTED struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context,
                                         struct ibv_qp_init_attr_ex *qp_attr,
                                         struct mlx5dv_qp_init_attr *mlx5_qp_attr)
{
    if ((errno = check_creation(qp_attr, mlx5_qp_attr))) return NULL;
    struct dc_qp *qp = calloc(1, sizeof *qp);
    if (!qp) return NULL;
    qp->ex.qp_base = (struct ibv_qp){.context = context, .qp_type = IBV_QPT_DRIVER};
    qp->created = *qp_attr;
    qp->role = mlx5_qp_attr->dc_init_attr;
    if (!is_target(qp)) equip_initiator(qp);
    return &qp->ex.qp_base;
}

EXPORTED struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
    if (qp->qp_type != IBV_QPT_DRIVER) return REAL(ibv_qp_to_qp_ex)(qp);
    return is_target((struct dc_qp *)qp) ? NULL : (struct ibv_qp_ex *)qp;
}

EXPORTED struct mlx5dv_qp_ex *mlx5dv_qp_ex_from_ibv_qp_ex(struct ibv_qp_ex *qp)
{
    return &((struct dc_qp *)qp)->dv;
}

EXPORTED int ibv_destroy_qp(struct ibv_qp *qp)
{
    if (qp->qp_type != IBV_QPT_DRIVER) return real_destroy_qp(qp);
    struct dc_qp *dc = (struct dc_qp *)qp, **place = &initiators;
    pthread_mutex_lock(&lock);
    while (*place && *place != dc) place = &(*place)->next;
    if (*place) *place = dc->next;
    pthread_mutex_unlock(&lock);
    wires_destroy(dc);
    free(dc->ids);
    free(dc);
    return 0;
}

/* ---- States ---------------------------------------------------------------------------------- */

enum { ANY_STATE = IBV_QPS_UNKNOWN, PLACE = IBV_QP_PKEY_INDEX | IBV_QP_PORT };

/* Beside IBV_QP_STATE. A surplus bit is as wrong as a missing one. */
static const struct transition {
    bool of_target;
    unsigned from, to;
    int required, optional;
} transitions[] = {
    {true, IBV_QPS_RESET, IBV_QPS_INIT, PLACE | IBV_QP_ACCESS_FLAGS, 0},
    {true, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QP_MIN_RNR_TIMER | IBV_QP_AV | IBV_QP_PATH_MTU, 0},
    {false, IBV_QPS_RESET, IBV_QPS_INIT, PLACE, 0},
    {false, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QP_PATH_MTU, IBV_QP_PKEY_INDEX | IBV_QP_AV},
    {false, IBV_QPS_RTR, IBV_QPS_RTS,
     IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_SQ_PSN,
     IBV_QP_MIN_RNR_TIMER},
    {false, ANY_STATE, IBV_QPS_RESET, 0, 0},
    {false, ANY_STATE, IBV_QPS_ERR, 0, 0},
};

static bool allows(const struct dc_qp *qp, enum ibv_qp_state to, int mask)
{
    enum ibv_qp_state from = qp->ex.qp_base.state;
    if (from == IBV_QPS_RESET && to == IBV_QPS_ERR) return false;
    for (const struct transition *t = transitions; t < transitions + COUNT_OF(transitions); t++)
        if (t->of_target == is_target(qp) && t->to == to &&
            (t->from == from || t->from == ANY_STATE))
            return (mask & ~t->optional) == (t->required | IBV_QP_STATE);
    return false;
}

static void remember(struct ibv_qp_attr *kept, const struct ibv_qp_attr *given, int mask)
{
    if (mask & IBV_QP_ACCESS_FLAGS) kept->qp_access_flags = given->qp_access_flags;
    if (mask & IBV_QP_PKEY_INDEX) kept->pkey_index = given->pkey_index;
    if (mask & IBV_QP_PORT) kept->port_num = given->port_num;
    if (mask & IBV_QP_AV) kept->ah_attr = given->ah_attr;
    if (mask & IBV_QP_PATH_MTU) kept->path_mtu = given->path_mtu;
    if (mask & IBV_QP_MIN_RNR_TIMER) kept->min_rnr_timer = given->min_rnr_timer;
    if (mask & IBV_QP_TIMEOUT) kept->timeout = given->timeout;
    if (mask & IBV_QP_RETRY_CNT) kept->retry_cnt = given->retry_cnt;
    if (mask & IBV_QP_RNR_RETRY) kept->rnr_retry = given->rnr_retry;
    if (mask & IBV_QP_MAX_QP_RD_ATOMIC) kept->max_rd_atomic = given->max_rd_atomic;
}

EXPORTED int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    if (qp->qp_type != IBV_QPT_DRIVER) return real_modify_qp(qp, attr, attr_mask);
    struct dc_qp *dc = (struct dc_qp *)qp;
    if (!allows(dc, attr->qp_state, attr_mask)) return EINVAL;
    const char *lacks = getenv("DC_DOUBLE_LACKS");
    if (attr_mask & IBV_QP_ACCESS_FLAGS && attr->qp_access_flags & IBV_ACCESS_REMOTE_ATOMIC &&
        lacks && strcmp(lacks, "atomics") == 0)
        return EOPNOTSUPP;

    remember(&dc->attributes, attr, attr_mask);
    qp->state = attr->qp_state;
    if (qp->state == IBV_QPS_RESET) {
        wires_destroy(dc);
        dc->completed = dc->posted;
    }
    if (qp->state == IBV_QPS_ERR && dc->current)
        return real_modify_qp(dc->current->qp, attr, IBV_QP_STATE);
    return is_target(dc) && qp->state == IBV_QPS_RTR ? wires_listen(dc) : 0;
}
