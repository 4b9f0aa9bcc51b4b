/* The module's entry: rc, ud and dc by name. */
#include "transport/verbs/kinds.h"
#include "util/error.h"

#include <pthread.h>

/* libfabric serves the others, such as EFA. */
static const char *ud_objection(const struct port *port)
{
    if (port_is_iwarp(port)) return "is iWARP, which has only rc";
    bool is_standard = port->context->device->transport_type == IBV_TRANSPORT_IB;
    return is_standard ? NULL : "is neither InfiniBand, RoCE nor iWARP";
}

static const char *rc_objection(const struct port *port)
{
    if (!port_is_iwarp(port) && ud_objection(port)) return ud_objection(port);
    return port->device.max_srq ? NULL : "has no shared receive queues";
}

static const char *dc_objection(const struct port *port)
{
    return dc_may_work(port) ? NULL : "has no DC, which needs an mlx5 device";
}

static const struct choice {
    const char *name;
    port_objection *objection;
    const struct kind *kind;
} choices[] = {
    {"rc", rc_objection, &rc_kind}, {"ud", ud_objection, &ud_kind}, {"dc", dc_objection, &dc_kind}};

/* The catalog asks for no other names. */
static const struct choice *choice_named(const char *name)
{
    const struct choice *choice = &choices[COUNT_OF(choices) - 1];
    while (choice > choices && strcmp(choice->name, name) != 0) choice--;
    return choice;
}

/* Before Linux 5.12, a fork would otherwise part the process from its registered pages. */
static void prepare_for_forks(void)
{
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) ibv_fork_init();
}

static int open_transport(const struct transport_params *params, struct transport **transport)
{
    /* ibv_fork_init() takes no lock, and threads may open their contexts together. */
    static pthread_once_t prepared = PTHREAD_ONCE_INIT;
    pthread_once(&prepared, prepare_for_forks);

    const struct choice *choice = choice_named(params->name);
    struct port ports[RAILS_MAX];
    int count = ports_open(params, choice->objection, ports);
    if (count < 0) return count;

    const struct kind *kind = choice->kind;
    if (kind == &rc_kind && (params->settings->rdma_cm || port_is_iwarp(ports))) kind = &rc_cm_kind;
    return endpoint_open(kind, params, ports, count, transport);
}

static void list_devices(const char *name, const struct settings *settings,
                         transport_visitor *visit, void *user)
{
    ports_list(name, settings, choice_named(name)->objection, visit, user);
}

EXPORTED const struct provider sinew_provider = {open_transport, list_devices};
