#include "transport/verbs/buffers.h"

#include "util/error.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { RESERVE_MIN = 48, RECEIVE_BATCH = 16 };

int slab_open(struct slab *slab, struct rail *rail, size_t bytes, unsigned access)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return fail_memory("packet buffers");
    *slab = (struct slab){.memory = memory, .bytes = bytes};
    return rail_register(rail, memory, bytes, access | IBV_ACCESS_LOCAL_WRITE, &slab->mr);
}

void slab_close(struct slab *slab)
{
    if (slab->mr) ibv_dereg_mr(slab->mr);
    if (slab->memory) munmap(slab->memory, slab->bytes);
}

int send_buffers_open(struct send_buffers *buffers, struct rail *rail, size_t count, size_t bytes)
{
    size_t stride = round_up(bytes, CACHE_LINE);
    int result = slab_open(&buffers->slab, rail, count * stride, 0);
    if (result != SINEW_OK) return result;
    buffers->all = calloc(count, sizeof *buffers->all);
    if (!buffers->all) return fail_memory("packet buffers");
    buffers->key = buffers->slab.mr->lkey;
    buffers->reserve = max_size(count / 2, RESERVE_MIN);
    for (size_t i = count; i--;) {
        buffers->all[i] = (struct buffer){.data = buffers->slab.memory + i * stride, .holders = 1};
        buffer_release(buffers, &buffers->all[i]);
    }
    return SINEW_OK;
}

void send_buffers_close(struct send_buffers *buffers)
{
    slab_close(&buffers->slab);
    free(buffers->all);
}

int receives_open(struct receives *receives, struct rail *rail, size_t count, size_t bytes)
{
    size_t stride = round_up(bytes, CACHE_LINE);
    int result = slab_open(&receives->slab, rail, count * stride, 0);
    if (result != SINEW_OK) return result;
    receives->all = calloc(count, sizeof *receives->all);
    if (!receives->all) return fail_memory("packet buffers");
    receives->count = count;
    receives->batch = min_size(RECEIVE_BATCH, count / 8);
    for (size_t i = count; i--;) {
        struct receive *receive = &receives->all[i];
        receive->piece = (struct ibv_sge){(uintptr_t)(receives->slab.memory + i * stride), bytes,
                                          receives->slab.mr->lkey};
        receive->request = (struct ibv_recv_wr){
            .wr_id = (uintptr_t)receive | RECEIVE_BIT, .sg_list = &receive->piece, .num_sge = 1};
        receive_spend(receives, receive);
    }
    return SINEW_OK;
}

void receives_close(struct receives *receives)
{
    if (receives->srq) ibv_destroy_srq(receives->srq);
    slab_close(&receives->slab);
    free(receives->all);
}

int receives_share(struct receives *receives, struct rail *rail)
{
    struct ibv_srq_init_attr wanted = {.attr = {.max_wr = receives->count, .max_sge = 1}};
    receives->srq = ibv_create_srq(rail->pd, &wanted);
    if (receives->srq && !(errno = receives_post(receives))) return SINEW_OK;
    return rail_fail(rail, "create a shared receive queue");
}

int receives_post(struct receives *receives)
{
    struct ibv_recv_wr *refused = receives->spent;
    int error = ENOTCONN;
    if (receives->srq)
        error = ibv_post_srq_recv(receives->srq, receives->spent, &refused);
    else if (receives->qp)
        error = ibv_post_recv(receives->qp, receives->spent, &refused);
    receives->spent = error ? refused : NULL;
    if (!error) receives->spent_count = 0;
    return error;
}
