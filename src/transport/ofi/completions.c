#include "transport/ofi/completions.h"

#include "transport/ofi/link.h"

#include <stdlib.h>

static int finish_failure(struct fabric *fabric)
{
    struct fi_cq_err_entry failure = {0};
    if (fi_cq_readerr(fabric->completions, &failure, 0) <= 0) return 0;
    struct operation *operation = failure.op_context;
    if (operation) operation_finish(operation, failure.err ? abs(failure.err) : FI_EOTHER, 0);
    return 1;
}

int completions_finish(struct fabric *fabric)
{
    /* A copy, since an upcall may send and so read ahead. */
    struct fi_cq_msg_entry entries[COMPLETIONS_PER_READ];
    ssize_t count = (ssize_t)fabric->completed_count;
    fabric->completed_count = 0;
    if (likely(count == 0))
        count = fi_cq_read(fabric->completions, entries, COUNT_OF(entries));
    else
        memcpy(entries, fabric->completed, count * sizeof *entries);
    fabric->is_drained = count == -FI_EAGAIN;
    fabric->has_finished_any |= count > 0;
    for (ssize_t i = 0; i < count; i++) operation_finish(entries[i].op_context, 0, entries[i].len);
    if (likely(count >= 0 || count == -FI_EAGAIN)) return count > 0 ? (int)count : 0;
    if (count == -FI_EAVAIL) return finish_failure(fabric);
    list_for_each (item, &fabric->links)
        link_end(container_of(item, struct fabric_link, all), (int)-count);
    return 0;
}

bool completions_read_ahead(struct fabric *fabric)
{
    size_t room = COMPLETIONS_PER_READ - fabric->completed_count;
    if (room == 0) return true;
    ssize_t count =
        fi_cq_read(fabric->completions, fabric->completed + fabric->completed_count, room);
    fabric->is_drained = count == -FI_EAGAIN;
    if (count > 0) fabric->completed_count += count;
    return fabric->completed_count > 0 || count == -FI_EAVAIL;
}
