/* The public calls for memory. */
#include "core/buffer.h"
#include "core/comm.h"

int sinew_alloc(sinew_comm *comm, size_t bytes, void **data)
{
    if (!data) return fail_no_output("memory");
    *data = NULL;
    if (!comm) return fail_no_comm();
    if (!bytes) return SINEW_OK;
    struct memory *memory = &comm->context->memory;
    struct area *area = NULL;
    context_enter(comm->context);
    int result = area_allocate(memory, bytes, &area);
    if (result == SINEW_OK) {
        area_register_ahead(memory, area);
        *data = area_data(area);
    }
    context_leave(comm->context);
    return result;
}

static int give_up(sinew_comm *comm, void *data, bool is_allocated)
{
    if (!comm) return fail_no_comm();
    if (!data) return SINEW_OK;
    context_enter(comm->context);
    struct area *area = area_find(&comm->context->memory, data, 1);
    int result = SINEW_OK;
    if (!area || area_data(area) != data || area->is_allocated != is_allocated)
        result = fail(SINEW_ERR_ARGUMENT, "%p is not the start of memory from this context's %s",
                      data, is_allocated ? "sinew_alloc" : "sinew_register");
    else if (area->pin.users > 1)
        result = fail(SINEW_ERR_ARGUMENT, "a window, grant or transfer still uses %p", data);
    else
        area_destroy(&comm->context->memory, area);
    context_leave(comm->context);
    return result;
}

int sinew_free(sinew_comm *comm, void *data)
{
    return give_up(comm, data, true);
}

int sinew_register(sinew_comm *comm, void *data, size_t bytes, sinew_memory_kind kind)
{
    if (!comm) return fail_no_comm();
    if (kind != SINEW_HOST_MEMORY)
        return fail(SINEW_ERR_UNSUPPORTED, "%u is not a kind of memory that Sinew supports", kind);
    if (!bytes) return fail(SINEW_ERR_ARGUMENT, "there must be at least one byte to register");
    int result = buffer_check("registered", data, bytes);
    if (result != SINEW_OK) return result;
    context_enter(comm->context);
    result = area_register(&comm->context->memory, data, bytes);
    context_leave(comm->context);
    return result;
}

int sinew_deregister(sinew_comm *comm, void *data)
{
    return give_up(comm, data, false);
}

int sinew_count_registrations(sinew_comm *comm, sinew_registration_counts *counts)
{
    if (!comm) return fail_no_comm();
    if (!counts) return fail_no_output("counts");
    context_enter(comm->context);
    cache_tidy(&comm->context->memory.cache);
    *counts = comm->context->memory.cache.counts;
    context_leave(comm->context);
    return SINEW_OK;
}
