#include "p2p/rma/window.h"

#include "core/service.h"
#include "p2p/rma/nic.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static bool spans_hosts(const sinew_comm *comm)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (!rma_is_on_host(comm->context, comm_member(comm, rank))) return true;
    return false;
}

static int expose(sinew_window *window, void *data, size_t bytes, struct window_card *card)
{
    struct context *context = window->comm->context;
    bool for_nic = spans_hosts(window->comm);
    struct exposure wanted = {.data = data,
                              .bytes = bytes,
                              .access =
                                  ACCESS_REMOTE_READ | ACCESS_REMOTE_WRITE | ACCESS_REMOTE_ATOMIC,
                              .grantee = ANY_PEER};
    int result = exposure_create(context, wanted, for_nic, &window->exposure);
    if (result != SINEW_OK) return result;

    const struct region *region = window->exposure->region;
    *card = (struct window_card){.serial = window->exposure->serial.start,
                                 .bytes = bytes,
                                 .has_key = region != NULL,
                                 .misalignment = (uintptr_t)data % 8};
    if (region) card->key = region->key;
    for (size_t width = 4; width <= 8; width += 4)
        if (for_nic && (region || !bytes) && nic_has_atomics(context, width))
            card->nic_widths |= width;
    if (!bytes || window->size == 1) return SINEW_OK;
    bool is_shared = memory_locate(&context->memory, data, bytes, &card->locator);
    card->is_lent = is_shared && !window->own_area;
    if (card->is_lent) window->lent_serial = card->serial;
    return is_shared && !for_nic ? SINEW_OK : exposure_serve(context, window->exposure);
}

int window_prepare(sinew_comm *comm, void *data, size_t bytes, sinew_window **prepared,
                   struct window_card *card)
{
    struct memory *memory = &comm->context->memory;
    sinew_window *window = calloc(1, sizeof *window + comm->size * sizeof(struct target));
    if (!window) return fail_memory("a window");
    window->comm = comm;
    comm->dependents++;
    window->size = comm->size;
    window->unobserved_size = comm->context->statistics ? 0 : comm->size;
    list_append(&comm->context->rma->windows, &window->link);
    int result = data || !bytes ? SINEW_OK : area_allocate(memory, bytes, &window->own_area);
    if (window->own_area) data = area_data(window->own_area);
    if (result == SINEW_OK) result = expose(window, data, bytes, card);
    if (result != SINEW_OK) {
        window_destroy(window);
        return result;
    }
    /* Second, because the window has the better claim to the limit on locked memory. */
    if (window->own_area) area_register_ahead(memory, window->own_area);
    *prepared = window;
    return SINEW_OK;
}

static char *map_view(struct peer *peer, struct target *target, const struct locator *locator)
{
    target->view =
        view_acquire(&peer->context->memory.views, peer->link, peer->id, locator, target->bytes);
    return target->view ? target->view->block + locator->offset : NULL;
}

/* A view would be shared with other windows and transfers, and so could not be vacated. */
static char *map_pages(struct link *link, struct target *target, const struct locator *locator)
{
    size_t lead = locator->offset % sysconf(_SC_PAGESIZE);
    void *pages = NULL;
    if (!link || !span_fits(locator->offset, target->bytes, locator->block_bytes) ||
        link->transport->ops->map_block(link, locator->place + locator->offset - lead,
                                        lead + target->bytes, &pages) != SINEW_OK)
        return NULL;
    target->pages = (struct iovec){pages, lead + target->bytes};
    return (char *)pages + lead;
}

static int map(struct context *context, struct target *target, const struct window_card *card)
{
    struct peer *peer = peer_get(context, target->peer);
    if (peer)
        target->mapped = card->is_lent ? map_pages(peer->link, target, &card->locator)
                                       : map_view(peer, target, &card->locator);
    if (!target->mapped)
        return fail(SINEW_ERR_MEMORY, "cannot map the %zu bytes of rank %u (see ulimit -v)",
                    target->bytes, target->peer);
    /* Loads and stores take no turn of progress, so a rank that polls a word would never hear that
     * its owner has died or wants it back. */
    if (context->settings.progress_thread) service_watch(context);
    return SINEW_OK;
}

int window_connect(sinew_window *window, const struct window_card *cards)
{
    struct context *context = window->comm->context;
    window->nic_widths = 4 | 8;
    window->is_all_mapped = true;
    int result = SINEW_OK;
    for (int rank = 0; result == SINEW_OK && rank < window->size; rank++) {
        const struct window_card *card = &cards[rank];
        struct target *target = &window->targets[rank];
        *target = (struct target){.bytes = card->bytes,
                                  .misalignment = card->misalignment,
                                  .has_key = card->has_key,
                                  .is_vacated = target->is_vacated,
                                  .peer = comm_member(window->comm, rank),
                                  .serial = card->serial,
                                  .key = card->key};
        if (target->peer == context->self)
            target->mapped = window->exposure->data;
        else if (card->locator.place && peer_shares_memory(context, target->peer) &&
                 !target->is_vacated)
            result = map(context, target, card);
        window->nic_widths &= card->nic_widths;
        if (!target->mapped && target->bytes) window->is_all_mapped = false;
    }
    return result;
}

void window_destroy(sinew_window *window)
{
    struct context *context = window->comm->context;
    for (int rank = 0; rank < window->size; rank++) {
        const struct target *target = &window->targets[rank];
        if (target->view) view_release(target->view);
        if (target->pages.iov_base) munmap(target->pages.iov_base, target->pages.iov_len);
    }
    if (window->exposure) exposure_destroy(context, window->exposure);
    /* Memory that a grant or a transfer still uses lasts until the context's end. */
    if (window->own_area && window->own_area->pin.users == 1)
        area_destroy(&context->memory, window->own_area);
    window->comm->dependents--;
    list_remove(&window->link);
    free(window);
}
