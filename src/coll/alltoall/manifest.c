#include "coll/alltoall/manifest.h"

#include "coll/inbox.h"

static const char *stash(struct alltoall *alltoall, const struct entry *entry)
{
    void **link = malloc(sizeof *link + entry->bytes);
    if (!link) {
        flight_fail_memory(&alltoall->direct);
        return NULL;
    }
    *link = alltoall->stash;
    alltoall->stash = link;
    return memcpy(link + 1, entry->data, entry->bytes);
}

void manifest_accept(struct alltoall *alltoall, int source, struct cursor *cursor, bool lasts)
{
    struct entry entry;
    if (unlikely(!entry_read(cursor, &entry))) {
        flight_fail_malformed(&alltoall->direct, source);
        return;
    }
    struct correspondent *from = &workspace_of(alltoall->collective.comm)->correspondents[source];
    from->bytes = entry.bytes;
    from->is_heard = true;
    from->comes_direct = entry.is_direct;
    struct buffer sink;
    if (entry.is_direct) return;
    if (alltoall->inbox)
        from->held = lasts || !entry.bytes ? entry.data : stash(alltoall, &entry);
    else if (manifest_place(alltoall, source, entry.bytes, &sink))
        buffer_write(&sink, 0, entry.data, entry.bytes);
}

void manifest_complete(struct alltoall *alltoall)
{
    const sinew_comm *comm = alltoall->collective.comm;
    const struct correspondent *from = workspace_of(comm)->correspondents;
    alltoall->has_manifest = true;
    if (!alltoall->inbox) return;

    size_t *sizes = inbox_sizes(alltoall->inbox);
    for (int rank = 0; rank < comm->size; rank++) sizes[rank] = from[rank].bytes;
    sizes[comm->rank] = alltoall->send.bytes[comm->rank];
    inbox_lay_out(alltoall->inbox, &alltoall->collective, comm->size);
    alltoall->receive = inbox_blocks(alltoall->inbox);
    for (int rank = 0; rank < comm->size; rank++) {
        struct buffer place = block_of(&alltoall->receive, rank);
        if (from[rank].held && place.data) copy_bytes(place.data, from[rank].held, place.bytes);
    }
    for (void **link = NULL; (link = alltoall->stash); free(link)) alltoall->stash = *link;
}
