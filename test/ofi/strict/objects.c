/* Fabrics, domains, address vectors, queues and endpoints. */
#include "ofi/strict/strict.h"

#include <rdma/fi_cm.h>
#include <sys/epoll.h>
#include <unistd.h>

/* Each object begins with its fid. */
static int close_plainly(struct fid *fid)
{
    free(fid);
    return 0;
}

static struct fi_ops plain_ops = {sizeof plain_ops, .close = close_plainly};

static struct domain *adopt(struct fid_domain *fid)
{
    struct domain *domain = (struct domain *)fid;
    domain->children++;
    return domain;
}

/* ---- Address vectors ------------------------------------------------------------------------- */

static int insert_names(struct fid_av *fid, const void *names, size_t count, fi_addr_t *numbers,
                        uint64_t flags, void *context)
{
    (void)flags, (void)context;
    struct vector *vector = (struct vector *)fid;
    struct strict_name *all = reallocarray(vector->names, vector->count + count, sizeof *all);
    if (!all) return -FI_ENOMEM;
    vector->names = all;
    memcpy(all + vector->count, names, count * sizeof *all);
    for (size_t i = 0; i < count; i++) numbers[i] = vector->count++;
    return (int)count;
}

static int close_vector(struct fid *fid)
{
    struct vector *vector = (struct vector *)fid;
    vector->domain->children--;
    free(vector->names);
    return close_plainly(fid);
}

static int open_vector(struct fid_domain *domain, struct fi_av_attr *attributes,
                       struct fid_av **fid, void *context)
{
    if (contract.has_only_maps && attributes->type != MAP_OF_ADDRESSES) return -FI_EINVAL;
    static struct fi_ops base = {sizeof base, .close = close_vector};
    static struct fi_ops_av ops = {sizeof ops, .insert = insert_names};
    struct vector *vector = zeroed(sizeof *vector);
    *vector = (struct vector){{{FI_CLASS_AV, context, &base}, &ops}, .domain = adopt(domain)};
    *fid = &vector->fid;
    return 0;
}

/* ---- Completion queues ----------------------------------------------------------------------- */

static struct request *first_finished(struct queue *queue)
{
    return list_empty(&queue->finished) ? NULL : list_first(&queue->finished, struct request, item);
}

static void take_finished(struct queue *queue, struct request *request)
{
    list_remove(&request->item);
    queue->count--;
    request_retire(queue->endpoint, request);
}

static ssize_t read_queue(struct fid_cq *fid, void *buffer, size_t capacity)
{
    struct queue *queue = (struct queue *)fid;
    struct fi_cq_msg_entry *entries = buffer;
    if (queue->endpoint && queue->endpoint->enabled) traffic_progress(queue->endpoint);
    size_t count = 0;
    list_for_each (item, &queue->finished) {
        struct request *request = container_of(item, struct request, item);
        if (count == capacity || request->error) break;
        entries[count++] = (struct fi_cq_msg_entry){request->context, .len = request->length};
        take_finished(queue, request);
    }
    if (count) return (ssize_t)count;
    return queue->count ? -FI_EAVAIL : -FI_EAGAIN;
}

static ssize_t read_queue_error(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
    (void)flags;
    struct queue *queue = (struct queue *)fid;
    struct request *request = first_finished(queue);
    if (!request || !request->error) return -FI_EAGAIN;
    entry->op_context = request->context;
    entry->err = request->error;
    take_finished(queue, request);
    return 1;
}

static int control_queue(struct fid *fid, int command, void *descriptor)
{
    struct queue *queue = (struct queue *)fid;
    if (command != FI_GETWAIT || !queue->waitable) return -FI_ENOSYS;
    *(int *)descriptor = queue->poller;
    return 0;
}

static int close_queue(struct fid *fid)
{
    struct queue *queue = (struct queue *)fid;
    if (queue->endpoint) return -FI_EBUSY;
    queue->domain->children--;
    close(queue->poller);
    return close_plainly(fid);
}

static bool has_descriptors(void)
{
    const char *value = contract.wait_switch ? getenv(contract.wait_switch) : "0";
    return contract.can_wait && value && strcmp(value, "0") == 0;
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **fid,
                      void *context)
{
    static struct fi_ops base = {sizeof base, .close = close_queue, .control = control_queue};
    static struct fi_ops_cq ops = {sizeof ops, .read = read_queue, .readerr = read_queue_error};
    bool waitable = attributes->wait_obj != FI_WAIT_NONE;
    if (attributes->format != FI_CQ_FORMAT_MSG) return -FI_ENOSYS;
    if (waitable && (attributes->wait_obj != FI_WAIT_FD || !has_descriptors())) return -FI_ENOSYS;
    struct queue *queue = zeroed(sizeof *queue);
    *queue = (struct queue){{{FI_CLASS_CQ, context, &base}, &ops},
                            .domain = adopt(domain),
                            .capacity = attributes->size ? attributes->size : SEND_QUEUE,
                            .poller = epoll_create1(EPOLL_CLOEXEC),
                            .waitable = waitable};
    list_init(&queue->finished);
    *fid = &queue->fid;
    return 0;
}

/* ---- Endpoints ------------------------------------------------------------------------------- */

static int bind_endpoint(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct endpoint *endpoint = (struct endpoint *)fid;
    if (endpoint->enabled) return -FI_EOPBADSTATE;
    if (other->fclass == FI_CLASS_AV) {
        endpoint->vector = (struct vector *)other;
    } else if (other->fclass == FI_CLASS_EQ) {
        endpoint->events = (struct events *)other;
    } else if (other->fclass == FI_CLASS_CQ && flags == (FI_TRANSMIT | FI_RECV)) {
        endpoint->queue = (struct queue *)other;
        endpoint->queue->endpoint = endpoint;
    } else {
        return -FI_EINVAL;
    }
    return 0;
}

static int control_endpoint(struct fid *fid, int command, void *argument)
{
    (void)argument;
    struct endpoint *endpoint = (struct endpoint *)fid;
    if (command != FI_ENABLE) return -FI_ENOSYS;
    if (!endpoint->queue) return -FI_ENOCQ;
    if (!endpoint->vector) return -FI_ENOAV;
    int status = traffic_open(endpoint);
    endpoint->enabled = status == 0;
    return status;
}

static int close_endpoint(struct fid *fid)
{
    struct endpoint *endpoint = (struct endpoint *)fid;
    if (endpoint->regions) return -FI_EBUSY;
    if (endpoint->enabled) traffic_close(endpoint);
    if (endpoint->queue) {
        list_for_each (item, &endpoint->queue->finished)
            request_free(container_of(item, struct request, item));
        list_init(&endpoint->queue->finished);
        endpoint->queue->count = 0;
        endpoint->queue->endpoint = NULL;
    }
    endpoint->domain->children--;
    return close_plainly(fid);
}

static int get_name(fid_t fid, void *name, size_t *bytes)
{
    struct endpoint *endpoint = (struct endpoint *)fid;
    size_t capacity = *bytes;
    *bytes = sizeof endpoint->name;
    if (!endpoint->enabled) return -FI_EOPBADSTATE;
    if (capacity < *bytes) return -FI_ETOOSMALL;
    memcpy(name, &endpoint->name, *bytes);
    return 0;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid,
                         void *context)
{
    static struct fi_ops base = {sizeof base, close_endpoint, bind_endpoint,
                                 .control = control_endpoint};
    static struct fi_ops_ep ops = {sizeof ops, .cancel = calls_cancel};
    static struct fi_ops_cm naming = {sizeof naming, .getname = get_name};
    struct endpoint *endpoint = zeroed(sizeof *endpoint);
    endpoint->fid = (struct fid_ep){{FI_CLASS_EP, context, &base}, &ops, .cm = &naming};
    calls_install(&endpoint->fid);
    endpoint->domain = adopt(domain);
    endpoint->name = (struct strict_name){.network = endpoint->domain->network,
                                          .device = device_index(endpoint->domain->info),
                                          .traffic_class = info->tx_attr->tclass};
    *fid = &endpoint->fid;
    return 0;
}

/* ---- Domains and fabrics --------------------------------------------------------------------- */

static int close_domain(struct fid *fid)
{
    struct domain *domain = (struct domain *)fid;
    if (domain->children) violation("a domain was closed before all that was opened in it");
    fi_freeinfo(domain->info);
    return close_plainly(fid);
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
                       void *context)
{
    (void)fabric;
    static struct fi_ops base = {sizeof base, .close = close_domain};
    static struct fi_ops_domain ops = {sizeof ops, open_vector, open_queue,
                                       .endpoint = open_endpoint};
    const char *monitor = getenv("FI_MR_CACHE_MONITOR");
    if (!monitor || strcmp(monitor, "memhooks") == 0)
        violation("the registration cache would patch the allocator");
    uint64_t network = 0;
    int status = device_index(info);
    if (status >= 0 && contract.admit) status = contract.admit(info, &network);
    if (status < 0) return status;
    struct domain *domain = zeroed(sizeof *domain);
    domain->fid = (struct fid_domain){{FI_CLASS_DOMAIN, context, &base}, &ops, &memory_ops};
    domain->info = fi_dupinfo(info);
    domain->network = network;
    list_init(&domain->regions);
    *fid = &domain->fid;
    return 0;
}

static ssize_t read_event_error(struct fid_eq *fid, struct fi_eq_err_entry *entry, uint64_t flags)
{
    (void)flags;
    struct events *events = (struct events *)fid;
    if (!events->errors) return -FI_EAGAIN;
    events->errors--;
    entry->err = FI_EINVAL;
    return sizeof *entry;
}

static int open_events(struct fid_fabric *fabric, struct fi_eq_attr *attributes,
                       struct fid_eq **fid, void *context)
{
    (void)fabric, (void)attributes;
    static struct fi_ops_eq ops = {sizeof ops, .readerr = read_event_error};
    struct events *events = zeroed(sizeof *events);
    events->fid = (struct fid_eq){{FI_CLASS_EQ, context, &plain_ops}, &ops};
    *fid = &events->fid;
    return 0;
}

static int try_wait(struct fid_fabric *fabric, struct fid **fids, int count)
{
    (void)fabric;
    struct queue *queue = (struct queue *)fids[0];
    if (count != 1 || !queue->waitable) return -FI_EINVAL;
    return queue->count || !list_empty(&queue->endpoint->arrived) ? -FI_EAGAIN : 0;
}

int open_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context)
{
    (void)attributes;
    static struct fi_ops_fabric ops = {sizeof ops, open_domain, .eq_open = open_events,
                                       .trywait = try_wait};
    *fabric = zeroed(sizeof **fabric);
    **fabric = (struct fid_fabric){{FI_CLASS_FABRIC, context, &plain_ops}, .ops = &ops};
    return 0;
}
