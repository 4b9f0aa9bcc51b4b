/* The double bites: each test breaks one rule of DC. Needs an RDMA device. */
#include "dc_double.h"
#include "support/testing.h"
#include "transport/verbs/port.h"

#include <errno.h>

enum {
    DEPTH = 2,
    KEY = 42,
    PLACE = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    PATH = IBV_QP_STATE | IBV_QP_PATH_MTU | IBV_QP_AV,
    RETRIES = IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
              IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_SQ_PSN,
};

static struct port ports[RAILS_MAX];
static struct ibv_qp_attr attributes;
static struct ibv_qp_init_attr_ex for_target, for_initiator;
static struct ibv_qp *target, *initiator;
static struct ibv_ah *route;

static const char *no_objection(const struct port *port)
{
    (void)port;
    return NULL;
}

static struct ibv_qp *create(struct ibv_qp_init_attr_ex wanted, enum mlx5dv_dc_type type)
{
    struct mlx5dv_qp_init_attr dc = {.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
                                     .dc_init_attr = {.dc_type = type, .dct_access_key = KEY}};
    return mlx5dv_create_qp(ports->context, &wanted, &dc);
}

static int enter(struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
    attributes.qp_state = state;
    return ibv_modify_qp(qp, &attributes, mask);
}

static void create_both(void)
{
    static struct settings settings;
    EXPECT_OK(settings_load(NULL, &settings));
    EXPECT(ports_open(&(struct transport_params){.settings = &settings}, no_objection, ports) > 0);
    attributes = (struct ibv_qp_attr){.path_mtu = IBV_MTU_1024,
                                      .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                                      .ah_attr = port_route(ports, &ports->address),
                                      .port_num = ports->number,
                                      .timeout = 18};
    struct ibv_pd *pd = ibv_alloc_pd(ports->context);
    struct ibv_cq *cq = ibv_create_cq(ports->context, 16, NULL, NULL, 0);
    route = ibv_create_ah(pd, &attributes.ah_attr);
    for_target = for_initiator = (struct ibv_qp_init_attr_ex){.send_cq = cq,
                                                              .recv_cq = cq,
                                                              .qp_type = IBV_QPT_DRIVER,
                                                              .comp_mask = IBV_QP_INIT_ATTR_PD,
                                                              .pd = pd};
    for_target.srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {1, 1, 0}});
    for_initiator.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    for_initiator.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE;
    for_initiator.cap = (struct ibv_qp_cap){.max_send_wr = DEPTH, .max_send_sge = 1};
    target = create(for_target, MLX5DV_DCTYPE_DCT);
    initiator = create(for_initiator, MLX5DV_DCTYPE_DCI);
    EXPECT(target && initiator);
}

static void start_initiator(void)
{
    EXPECT_OK(enter(initiator, IBV_QPS_INIT, PLACE));
    EXPECT_OK(enter(initiator, IBV_QPS_RTR, PATH));
    EXPECT_OK(enter(initiator, IBV_QPS_RTS, RETRIES));
}

static void start_target(void)
{
    EXPECT_OK(enter(target, IBV_QPS_INIT, PLACE | IBV_QP_ACCESS_FLAGS));
    EXPECT_EQUAL(target->qp_num, 0);
    EXPECT_OK(enter(target, IBV_QPS_RTR, PATH | IBV_QP_MIN_RNR_TIMER));
}

enum mistake { NONE, UNDECLARED_OPCODE, NO_ADDRESS, WRONG_KEY };

/* A write of no bytes. */
static int post(enum mistake mistake)
{
    struct ibv_qp_ex *ex = ibv_qp_to_qp_ex(initiator);
    ibv_wr_start(ex);
    ex->wr_flags = IBV_SEND_SIGNALED;
    (mistake == UNDECLARED_OPCODE ? ibv_wr_rdma_read : ibv_wr_rdma_write)(ex, 0, 0);
    if (mistake != NO_ADDRESS)
        mlx5dv_wr_set_dc_addr(mlx5dv_qp_ex_from_ibv_qp_ex(ex), route, target->qp_num,
                              KEY + (mistake == WRONG_KEY));
    ibv_wr_set_inline_data_list(ex, 0, NULL);
    return ibv_wr_complete(ex);
}

static enum ibv_wc_status outcome(enum mistake mistake)
{
    EXPECT_OK(post(mistake));
    struct ibv_wc completion;
    while (ibv_poll_cq(for_initiator.send_cq, 1, &completion) == 0) sched_yield();
    return completion.status;
}

START_TEST(refuses_bad_queue_pairs)
{
    struct ibv_qp_init_attr_ex wanted[] = {for_target, for_target, for_initiator, for_initiator};
    wanted[0].srq = NULL;
    wanted[1].comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    wanted[2].qp_type = IBV_QPT_RC;
    wanted[3].cap.max_recv_wr = 1;
    for (int i = 0; i < 4; i++)
        EXPECT(!create(wanted[i], i < 2 ? MLX5DV_DCTYPE_DCT : MLX5DV_DCTYPE_DCI));
}

START_TEST(refuses_bad_transitions)
{
    EXPECT_EQUAL(enter(initiator, IBV_QPS_INIT, PLACE | IBV_QP_ACCESS_FLAGS), EINVAL);
    EXPECT_EQUAL(enter(initiator, IBV_QPS_RTS, RETRIES), EINVAL);
    EXPECT_EQUAL(enter(target, IBV_QPS_INIT, PLACE), EINVAL);
    start_target();
    EXPECT_EQUAL(enter(target, IBV_QPS_RTS, RETRIES), EINVAL);
}

START_TEST(refuses_bad_requests)
{
    start_target();
    EXPECT_EQUAL(post(NONE), EINVAL);
    start_initiator();
    EXPECT_EQUAL(post(UNDECLARED_OPCODE), EINVAL);
    EXPECT_EQUAL(post(NO_ADDRESS), EINVAL);
    for (int i = 0; i < DEPTH; i++) EXPECT_OK(post(NONE));
    EXPECT_EQUAL(post(NONE), ENOMEM);
}

START_TEST(flushes_after_an_error_until_it_is_reset)
{
    start_target();
    start_initiator();
    EXPECT_EQUAL(outcome(NONE), IBV_WC_SUCCESS);
    EXPECT_EQUAL(outcome(WRONG_KEY), IBV_WC_RETRY_EXC_ERR);
    EXPECT_EQUAL(outcome(NONE), IBV_WC_WR_FLUSH_ERR);
    EXPECT_OK(enter(initiator, IBV_QPS_RESET, IBV_QP_STATE));
    start_initiator();
    EXPECT_EQUAL(outcome(NONE), IBV_WC_SUCCESS);
}

int main(void)
{
    TCase *tests = tcase_create("rules");
    tcase_set_timeout(tests, 60);
    tcase_add_checked_fixture(tests, create_both, NULL);
    tcase_add_test(tests, refuses_bad_queue_pairs);
    tcase_add_test(tests, refuses_bad_transitions);
    tcase_add_test(tests, refuses_bad_requests);
    tcase_add_test(tests, flushes_after_an_error_until_it_is_reset);
    Suite *suite = suite_create("dc double");
    suite_add_tcase(suite, tests);
    return testing_run(srunner_create(suite));
}
