/* The exchange with a block for every rank: an all-to-all whose manifest lays out the inbox. */
#include "coll/alltoall/alltoall.h"
#include "coll/inbox.h"

int sinew_exchange(sinew_comm *comm, const void *send, const size_t *send_bytes,
                   const size_t *send_offsets, sinew_inbox *inbox, sinew_request **request)
{
    if (request) *request = NULL;
    if (!comm) return fail_no_comm();
    if (send == SINEW_IN_PLACE) return fail(SINEW_ERR_ARGUMENT, "an exchange cannot be in place");
    struct alltoall alltoall;
    alltoall_init(&alltoall, comm, COLLECTIVE_EXCHANGE);
    alltoall.inbox = inbox;
    alltoall.send =
        (struct blocks){.base = (char *)send, .bytes = send_bytes, .offsets = send_offsets};
    alltoall.receive = (struct blocks){0};
    int result = blocks_check("send", &alltoall.send, comm->size);
    if (result == SINEW_OK) result = inbox_open(inbox, send, comm->size, false);
    if (result != SINEW_OK) return result;
    blocks_spell_out(&alltoall.send, comm->size, inbox_of(inbox)->sent.bytes, true);
    result = inbox_clear(inbox, comm->size);
    if (result != SINEW_OK) return inbox_posted(inbox, result);
    for (int rank = 0; rank < comm->size; rank++) inbox_sources(inbox)[rank] = rank;
    return inbox_posted(inbox, alltoall_post(&alltoall, request));
}
