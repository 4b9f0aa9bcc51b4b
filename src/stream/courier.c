#include "stream/courier.h"

static struct courier *courier_of(struct outlet *outlet)
{
    return container_of(outlet, struct courier, outlet);
}

static struct parcel *first(const struct list *parcels)
{
    return list_empty(parcels) ? NULL : list_first(parcels, struct parcel, link);
}

static void drop(struct courier *courier, struct parcel *parcel, int result)
{
    struct errand *errand = parcel->errand;
    list_remove(&parcel->link);
    pool_put(&courier->outlet.streams->parcels, parcel);
    errand_release(errand, result);
}

static int supply(struct outlet *outlet, struct piece *piece)
{
    const struct courier *courier = courier_of(outlet);
    const struct parcel *parcel = first(&courier->unsent);
    if (!parcel) return courier->is_ending ? fault_raise(&courier->ending) : SUPPLY_LATER;
    *piece = parcel->message;
    size_t done = outlet->sent - courier->start;
    if (done) piece->data += done;
    piece->bytes -= done;
    return parcel->message.bytes & outlet->grant.item_mask ? SUPPLY_LATER : SUPPLY_PIECE;
}

static void advance(struct outlet *outlet, bool ends)
{
    struct courier *courier = courier_of(outlet);
    struct parcel *parcel = first(&courier->unsent);
    if (ends && parcel) {
        courier->start = parcel->end = outlet->sent;
        list_remove(&parcel->link);
        list_append(&courier->sent, &parcel->link);
    }
    while ((parcel = first(&courier->sent)) && parcel->end <= outlet_freed(outlet))
        drop(courier, parcel, SINEW_OK);
    while ((parcel = first(&courier->unsent)) && parcel->message.bytes & outlet->grant.item_mask)
        drop(courier, parcel,
             fail(SINEW_ERR_MISMATCH, "the stream of rank %d has %zu-byte items, so not %zu bytes",
                  outlet->rank, (size_t)outlet->grant.item_mask + 1, parcel->message.bytes));
}

static void finish(struct outlet *outlet, int result)
{
    struct courier *courier = courier_of(outlet);
    if (courier->report) courier->report(courier->user, result);
    for (struct parcel *parcel;
         (parcel = first(&courier->sent)) || (parcel = first(&courier->unsent));)
        drop(courier, parcel, fault_raise(&outlet->fault));
    streams_free(courier);
}

static const struct outlet_kind kind = {supply, advance, finish, .is_single = false};

static bool has_parcel_of(const struct list *parcels, const sinew_request *request)
{
    list_for_each (item, parcels)
        if (&container_of(item, struct parcel, link)->errand->request == request) return true;
    return false;
}

/* Several couriers may have had the errand, and some may have gone. */
static void explain(const sinew_request *request)
{
    const struct handles *outlets = &request->context->streams->outlets;
    for (uint32_t i = 0; i < outlets->count; i++) {
        struct outlet *outlet = outlets->slots[i].object;
        if (!outlet || outlet->kind != &kind) continue;
        const struct courier *courier = courier_of(outlet);
        if (has_parcel_of(&courier->sent, request) || has_parcel_of(&courier->unsent, request)) {
            outlet_explain(outlet, "a put or packet");
            return;
        }
    }
}

int courier_create(sinew_comm *comm, int to, struct courier **created)
{
    struct courier *courier = streams_allocate(comm->context->streams, sizeof *courier, 0);
    int result = courier ? outlet_init_to(&courier->outlet, &kind, comm, to) : SINEW_ERR_MEMORY;
    if (result != SINEW_OK) {
        streams_free(courier);
        return result;
    }
    list_init(&courier->unsent);
    list_init(&courier->sent);
    *created = courier;
    return SINEW_OK;
}

void courier_send(struct courier *courier, struct errand *errand, uint64_t tag, const void *data,
                  size_t bytes)
{
    static const struct request_ops ops = {.explain = explain};
    struct outlet *outlet = &courier->outlet;
    errand_bind(errand, &ops, NULL);
    struct parcel *parcel = pool_get(&outlet->streams->parcels);
    errand->holds++;
    if (!parcel) {
        errand_release(errand, fail_memory("a request"));
        return;
    }
    *parcel = (struct parcel){.errand = errand, .message = {data, bytes, tag, true}};
    list_append(&courier->unsent, &parcel->link);
    if (bytes & outlet->grant.item_mask) advance(outlet, false);
    outlet_push(outlet);
}

void courier_end(struct courier *courier, int result)
{
    courier->is_ending = true;
    fault_keep(&courier->ending, result);
    outlet_push(&courier->outlet);
}
