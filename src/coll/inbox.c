#include "coll/inbox.h"

enum { BYTES_PER_BLOCK = 2 * sizeof(size_t) + sizeof(int) };

static bool lies_in(const void *address, const void *data, size_t bytes)
{
    return (uintptr_t)address - (uintptr_t)data < bytes;
}

static bool resize_for_blocks(struct scratch *scratch, size_t count)
{
    return count < PTRDIFF_MAX / BYTES_PER_BLOCK &&
           scratch_resize(scratch, count * BYTES_PER_BLOCK);
}

int inbox_open(sinew_inbox *inbox, const void *send, size_t sent_count, bool is_sparse)
{
    if (!inbox) return fail(SINEW_ERR_ARGUMENT, "the inbox is NULL");
    int result = buffer_check("inbox's", inbox->storage, inbox->capacity);
    if (result != SINEW_OK) return result;
    if (!inbox_of(inbox)) inbox->reserved[0] = (uintptr_t)calloc(1, sizeof(struct inbox));
    struct inbox *own = inbox_of(inbox);
    if (own && own->is_filling)
        return fail(SINEW_ERR_ARGUMENT, "the inbox belongs to an exchange that has not finished");
    if (own) own->comm = NULL;
    if (!own || !resize_for_blocks(&own->route, sent_count)) return fail_memory("an inbox");

    size_t *arrays = (size_t *)own->route.data;
    own->sent = (struct sent_blocks){sent_count, arrays, arrays + sent_count,
                                     is_sparse ? (int *)(arrays + 2 * sent_count) : NULL};
    /* An exchange may pass on what the one before delivered. */
    own->avoids_storage = lies_in(send, inbox->storage, inbox->capacity);
    if (lies_in(send, own->data.data, own->data.bytes)) {
        struct scratch in_use = own->data;
        own->data = own->spare;
        own->spare = in_use;
    }
    own->is_filling = true;
    return SINEW_OK;
}

int inbox_clear(sinew_inbox *inbox, size_t count)
{
    struct scratch *results = &inbox_of(inbox)->results;
    inbox->data = NULL;
    inbox->bytes = inbox->count = 0;
    inbox->sizes = inbox->offsets = NULL;
    inbox->sources = NULL;
    if (!resize_for_blocks(results, count)) return fail_memory("an inbox");
    inbox->sizes = (size_t *)results->data;
    inbox->offsets = inbox->sizes + count;
    inbox->sources = (const int *)(inbox->offsets + count);
    return SINEW_OK;
}

void inbox_lay_out(sinew_inbox *inbox, struct collective *collective, size_t count)
{
    struct inbox *own = inbox_of(inbox);
    size_t *offsets = (size_t *)inbox->offsets;
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        offsets[i] = total;
        total = min_size(total + inbox->sizes[i], PTRDIFF_MAX);
    }
    inbox->count = count;
    inbox->bytes = total;
    if (inbox->storage && total <= inbox->capacity && !own->avoids_storage) {
        inbox->data = inbox->storage;
    } else if (scratch_resize(&own->data, total)) {
        inbox->data = own->data.data;
    } else {
        collective_fail(collective, fail(SINEW_ERR_MEMORY,
                                         "out of memory for the %zu bytes of an exchange", total));
        memset(inbox_sizes(inbox), 0, count * sizeof(size_t));
    }
}

void inbox_close(sinew_inbox *inbox, const struct collective *collective)
{
    inbox_of(inbox)->is_filling = false;
    inbox_of(inbox)->sequence = collective->sequence;
    if (collective_has_failed(collective))
        inbox->bytes = inbox->count = 0;
    else
        inbox_of(inbox)->comm = collective->comm;
}

void sinew_inbox_free(sinew_inbox *inbox)
{
    struct inbox *own = inbox ? inbox_of(inbox) : NULL;
    if (!own) return;
    scratch_free(&own->data);
    scratch_free(&own->spare);
    scratch_free(&own->results);
    scratch_free(&own->route);
    free(own);
    *inbox = (sinew_inbox){.storage = inbox->storage, .capacity = inbox->capacity};
}
