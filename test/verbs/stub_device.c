/* The least device on which two ranks of one launcher can send small packets over rc and ud.
 * Preloaded, it lets callgrind count Sinew's instructions on a machine without RDMA. */
#include "util/compiler.h"

#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SLOTS = 1024, GRH_BYTES = 40, MESSAGE_MAX = 256 };

/* A queue pair's number ends in its rank. */
static struct mailbox {
    atomic_uint written, read;
    struct message {
        uint32_t from, to, offset, bytes;
        char data[MESSAGE_MAX];
    } messages[SLOTS];
} * mailboxes;

static unsigned rank, qp_count;
static char mailbox_name[64];
static struct ibv_recv_wr *receives[SLOTS]; /* the provider keeps them while they are posted */
static uint64_t sent[SLOTS];
static unsigned receive_count, sent_count, sent_reported;

struct stub_qp {
    struct ibv_qp qp;
    uint32_t peer;
};

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    (void)refused;
    if (request->send_flags & IBV_SEND_SIGNALED) sent[sent_count++ % SLOTS] = request->wr_id;
    if (request->opcode != IBV_WR_SEND) return 0;
    bool is_datagram = qp->qp_type == IBV_QPT_UD;
    uint32_t to = is_datagram ? request->wr.ud.remote_qpn : ((struct stub_qp *)qp)->peer;
    struct mailbox *mailbox = &mailboxes[to % 2];
    struct message *message = &mailbox->messages[mailbox->written % SLOTS];
    *message = (struct message){qp->qp_num, to, is_datagram ? GRH_BYTES : 0, 0, ""};
    for (struct ibv_sge *piece = request->sg_list; piece < request->sg_list + request->num_sge;
         message->bytes += piece++->length) {
        if (message->bytes + piece->length > MESSAGE_MAX) abort();
        memcpy(message->data + message->bytes, (void *)piece->addr, piece->length);
    }
    mailbox->written++;
    return 0;
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *completions)
{
    (void)cq;
    int count = 0;
    while (count < most && sent_reported != sent_count)
        completions[count++] = (struct ibv_wc){.wr_id = sent[sent_reported++ % SLOTS]};
    for (struct mailbox *own = &mailboxes[rank]; count < most && own->read != own->written;
         own->read++) {
        const struct message *message = &own->messages[own->read % SLOTS];
        const struct ibv_recv_wr *receive = receives[--receive_count];
        memcpy((char *)receive->sg_list->addr + message->offset, message->data, message->bytes);
        completions[count++] = (struct ibv_wc){.wr_id = receive->wr_id,
                                               .byte_len = message->offset + message->bytes,
                                               .qp_num = message->to,
                                               .src_qp = message->from};
    }
    return count;
}

static int post_recv(void *queue, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    (void)queue, (void)refused;
    for (; request; request = request->next) receives[receive_count++] = request;
    return 0;
}

/* There are no events, so a sleeper wakes only at its timeout. */
static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    (void)cq, (void)solicited_only;
    return 0;
}

static struct ibv_device device = {.name = "stub"};
static struct ibv_context context = {.device = &device,
                                     .ops = {.post_send = post_send,
                                             .poll_cq = poll_cq,
                                             .post_recv = (void *)post_recv,
                                             .post_srq_recv = (void *)post_recv,
                                             .req_notify_cq = req_notify_cq}};

/* ---- In place of libibverbs, under its names but with looser types --------------------------- */

#define REPLACE(name, type, ...)                                                                   \
    EXPORTED type stub_##name(__VA_ARGS__) __asm__(#name);                                         \
    type stub_##name(__VA_ARGS__)

#define ANSWER(name, type, answer)                                                                 \
    REPLACE(name, type, void)                                                                      \
    {                                                                                              \
        return answer;                                                                             \
    }

static struct ibv_cq only_cq = {.context = &context, .cqe = SLOTS};
static struct ibv_srq only_srq = {.context = &context};
static struct ibv_mr only_mr;

ANSWER(ibv_alloc_pd, void *, &context)
ANSWER(ibv_create_ah, void *, &context)
ANSWER(ibv_create_cq, void *, &only_cq)
ANSWER(ibv_create_srq, void *, &only_srq)
ANSWER(ibv_reg_mr, void *, &only_mr)
ANSWER(ibv_reg_mr_iova2, void *, &only_mr)
ANSWER(ibv_get_async_event, int, -1)
ANSWER(ibv_get_cq_event, int, -1)
ANSWER(ibv_free_device_list, int, 0)
ANSWER(ibv_dealloc_pd, int, 0)
ANSWER(ibv_dereg_mr, int, 0)
ANSWER(ibv_destroy_ah, int, 0)
ANSWER(ibv_destroy_comp_channel, int, 0)
ANSWER(ibv_destroy_cq, int, 0)
ANSWER(ibv_destroy_qp, int, 0)
ANSWER(ibv_destroy_srq, int, 0)
ANSWER(ibv_close_device, int, shm_unlink(mailbox_name))

REPLACE(ibv_get_device_list, void *, int *count)
{
    static struct ibv_device *list[] = {&device, NULL};
    *count = 1;
    return list;
}

REPLACE(ibv_open_device, void *, void)
{
    const char *number = getenv("PMI_RANK");
    rank = number && *number == '1';
    context.async_fd = eventfd(0, EFD_CLOEXEC);
    snprintf(mailbox_name, sizeof mailbox_name, "/sinew-stub-%d", getppid());
    int file = shm_open(mailbox_name, O_RDWR | O_CREAT, 0600);
    mailboxes = mmap(NULL, 2 * sizeof *mailboxes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    return mailboxes != MAP_FAILED && ftruncate(file, 2 * sizeof *mailboxes) == 0 ? &context : NULL;
}

REPLACE(ibv_query_device, int, void *unused, struct ibv_device_attr *attributes)
{
    (void)unused;
    *attributes = (struct ibv_device_attr){.max_qp_wr = SLOTS,
                                           .max_cqe = 8 * SLOTS,
                                           .max_srq = 1,
                                           .max_srq_wr = SLOTS,
                                           .phys_port_cnt = 1};
    return 0;
}

REPLACE(ibv_query_port, int, void *unused, uint8_t port, struct ibv_port_attr *attributes)
{
    (void)unused, (void)port;
    *attributes = (struct ibv_port_attr){.state = IBV_PORT_ACTIVE,
                                         .active_mtu = IBV_MTU_4096,
                                         .gid_tbl_len = 1,
                                         .max_msg_sz = MIB,
                                         .pkey_tbl_len = 1};
    return 0;
}

REPLACE(_ibv_query_gid_ex, int, void *unused, int port, int index, struct ibv_gid_entry *entry)
{
    (void)unused, (void)port, (void)index;
    *entry = (struct ibv_gid_entry){.gid_type = IBV_GID_TYPE_IB};
    return 0;
}

REPLACE(ibv_query_pkey, int, void *unused, uint8_t port, int index, uint16_t *key)
{
    (void)unused, (void)port, (void)index;
    *key = UINT16_MAX;
    return 0;
}

REPLACE(ibv_create_comp_channel, void *, void)
{
    static struct ibv_comp_channel channel;
    channel.fd = eventfd(0, EFD_CLOEXEC);
    return &channel;
}

REPLACE(ibv_create_qp, void *, void *unused, const struct ibv_qp_init_attr *wanted)
{
    (void)unused;
    static struct stub_qp qps[4];
    if (qp_count == COUNT_OF(qps)) return NULL;
    struct ibv_qp *qp = &qps[qp_count++].qp;
    *qp = (struct ibv_qp){
        .context = &context, .qp_num = 2 * qp_count + rank, .qp_type = wanted->qp_type};
    return qp;
}

REPLACE(ibv_modify_qp, int, struct stub_qp *qp, const struct ibv_qp_attr *attributes, int mask)
{
    if (mask & IBV_QP_DEST_QPN) qp->peer = attributes->dest_qp_num;
    return 0;
}
