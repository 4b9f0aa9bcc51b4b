#include "transport/verbs/port.h"

#include "topo/nic.h"
#include "util/error.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { PORTS_MAX = 64 };

/* Gets each port with its verdict, and returns whether it keeps the port open. */
typedef bool port_visitor(const struct port *port, int result, void *user);

static int examine(struct port *port, const struct settings *settings, port_objection *objection)
{
    if ((errno = ibv_query_device(port->context, &port->device)) ||
        (errno = ibv_query_port(port->context, port->number, &port->attributes)))
        return fail(SINEW_ERR_UNSUPPORTED, "cannot query %s: %m", port->name);
    const char *problem = objection(port);
    if (port->attributes.state != IBV_PORT_ACTIVE) problem = "is not active";
    if (problem) return fail(SINEW_ERR_UNSUPPORTED, "%s %s", port->name, problem);
    return port_configure(port, settings);
}

static void visit_device(struct ibv_device *device, const struct settings *settings,
                         port_objection *objection, port_visitor *visit, void *user)
{
    /* A port that is kept takes the context. In switchdev mode a device has hundreds of others. */
    struct ibv_context *spare = NULL;
    for (int number = 1, count = 1; number <= count; number++) {
        struct port port = {.context = spare ? spare : ibv_open_device(device),
                            .number = (uint8_t)number};
        int result = port.context ? SINEW_OK
                                  : fail(SINEW_ERR_UNSUPPORTED, "cannot open %s: %m", device->name);
        snprintf(port.name, sizeof port.name, "%s:%u", device->name, port.number);
        if (port.context) result = examine(&port, settings, objection);
        count = port.device.phys_port_cnt;
        spare = visit(&port, result, user) ? NULL : port.context;
    }
    if (spare) ibv_close_device(spare);
}

static int fail_no_device(void)
{
    return fail(SINEW_ERR_UNSUPPORTED, "this machine has no RDMA device");
}

static int compare_devices(const void *a, const void *b)
{
    return strverscmp((*(struct ibv_device *const *)a)->name,
                      (*(struct ibv_device *const *)b)->name);
}

static int visit_ports(const struct settings *settings, port_objection *objection,
                       port_visitor *visit, void *user)
{
    int count = 0;
    struct ibv_device **devices = ibv_get_device_list(&count);
    if (!devices) return fail_no_device();
    /* Hosts pair their rails by position, and the library's order is that of detection. */
    qsort(devices, count, sizeof(struct ibv_device *), compare_devices);
    for (int i = 0; i < count; i++) visit_device(devices[i], settings, objection, visit, user);
    ibv_free_device_list(devices);
    return count ? SINEW_OK : fail_no_device();
}

/* ---- Choosing -------------------------------------------------------------------------------- */

/* In tenths of a gigabit per second. */
static long port_rate(const struct ibv_port_attr *attributes)
{
    static const int lanes[] = {1, 4, 8, 12, 2};
    static const int speeds[] = {25, 50, 100, 100, 140, 250, 500, 1000};
    size_t width = (size_t)ffs(attributes->active_width) - 1;
    size_t speed = (size_t)ffs(attributes->active_speed) - 1;
    return (long)lanes[width < COUNT_OF(lanes) ? width : 0] *
           speeds[speed < COUNT_OF(speeds) ? speed : 0];
}

/* A lesser port usually leads to another network, such as one for management. */
static long merit(const struct port *port)
{
    bool is_infiniband = port->attributes.link_layer != IBV_LINK_LAYER_ETHERNET;
    return port_rate(&port->attributes) + (is_infiniband ? INT32_MAX / 2 : 0);
}

struct candidates {
    struct port ports[PORTS_MAX];
    int count;
    bool are_named; /* by SINEW_DEVICES, and so all welcome */
    int result;     /* of the ports that were refused */
    char reasons[ERROR_TEXT_MAX];
};

static void note_refusal(struct candidates *candidates, int result)
{
    if (candidates->result == SINEW_ERR_SETTING) return;
    size_t used = result == SINEW_ERR_SETTING ? 0 : strlen(candidates->reasons);
    snprintf(candidates->reasons + used, sizeof candidates->reasons - used, "%s%s",
             used ? "; " : "", sinew_last_error());
    candidates->result = result;
}

static bool keep_if_best(const struct port *port, int result, void *user)
{
    struct candidates *candidates = user;
    if (result != SINEW_OK) {
        note_refusal(candidates, result);
        return false;
    }
    bool competes = candidates->count && !candidates->are_named;
    long lead = competes ? merit(port) - merit(candidates->ports) : 0;
    if (lead > 0) {
        ports_close(candidates->ports, candidates->count);
        candidates->count = 0;
    }
    if (lead < 0 || candidates->count == PORTS_MAX) return false;
    candidates->ports[candidates->count++] = *port;
    return true;
}

static int take_nearest(struct candidates *candidates, const struct transport_params *params,
                        struct port *ports)
{
    struct nic nics[PORTS_MAX];
    for (int i = 0; i < candidates->count; i++) {
        struct port *port = &candidates->ports[i];
        nics[i] = (struct nic){.name = port->context->device->name, .device = port};
    }
    nics_sort(nics, candidates->count, params->host_rank);
    int taken = 0, wanted = params->settings->rails ? params->settings->rails : RAILS_MAX;
    for (int i = 0; i < candidates->count; i++)
        if (taken < wanted && taken < RAILS_MAX)
            ports[taken++] = *(struct port *)nics[i].device;
        else
            ports_close(nics[i].device, 1);
    return taken;
}

int ports_open(const struct transport_params *params, port_objection *objection,
               struct port ports[RAILS_MAX])
{
    struct candidates *candidates = calloc(1, sizeof *candidates);
    if (!candidates) return fail_memory("the list of RDMA ports");
    candidates->result = SINEW_ERR_UNSUPPORTED;
    candidates->are_named = *params->settings->devices;
    int result = visit_ports(params->settings, objection, keep_if_best, candidates);
    if (result == SINEW_OK)
        result = candidates->count ? take_nearest(candidates, params, ports)
                                   : fail(candidates->result, "%s", candidates->reasons);
    free(candidates);
    return result;
}

void ports_close(struct port *ports, int count)
{
    for (int i = 0; i < count; i++) ibv_close_device(ports[i].context);
}

/* ---- Listing --------------------------------------------------------------------------------- */

struct listing {
    const char *name;
    transport_visitor *visit;
    void *user;
};

static bool list_port(const struct port *port, int result, void *user)
{
    const struct listing *listing = user;
    listing->visit(&(sinew_transport_info){.name = listing->name,
                                           .device = port ? port->name : NULL,
                                           .problem = result ? sinew_last_error() : NULL},
                   listing->user);
    return false;
}

void ports_list(const char *name, const struct settings *settings, port_objection *objection,
                transport_visitor *visit, void *user)
{
    struct listing listing = {name, visit, user};
    int result = visit_ports(settings, objection, list_port, &listing);
    if (result != SINEW_OK) list_port(NULL, result, &listing);
}
