#include "core/comm.h"

#include "util/error.h"

#include <stdlib.h>
#include <string.h>

/* Ids that differ in the old mask's bits differ in the new one's. */
static bool grow(struct comm_table *table)
{
    uint32_t mask = 2 * table->mask + 1;
    sinew_comm **slots = mask < COMM_IDS ? calloc(mask + 1L, sizeof(sinew_comm *)) : NULL;
    if (!slots) return false;
    for (uint32_t i = 0; table->slots && i <= table->mask; i++)
        if (table->slots[i]) slots[table->slots[i]->id & mask] = table->slots[i];
    free(table->slots);
    table->slots = slots;
    table->mask = mask;
    return true;
}

/* Ids go round, so a packet for a freed communicator finds no other for millions of makings. */
static bool enrol(struct comm_table *table, sinew_comm *comm)
{
    if (2 * table->count >= table->mask && !grow(table)) return false;
    while (table->slots[table->next_id & table->mask]) table->next_id++;
    comm->id = table->next_id++ % COMM_IDS;
    table->slots[comm->id & table->mask] = comm;
    table->count++;
    return true;
}

int comm_create(struct context *context, const peer_id *members, int size, sinew_comm **created)
{
    size_t tables = members ? size * (sizeof(peer_id) + sizeof(uint32_t)) : 0;
    sinew_comm *comm = calloc(1, sizeof *comm + tables);
    if (!comm || !enrol(&context->comm_table, comm)) {
        free(comm);
        return fail_memory("a communicator");
    }
    comm->context = context;
    comm->size = size;
    if (members) {
        comm->members = memcpy(comm + 1, members, size * sizeof *members);
        comm->ids = comm->members + size;
    }
    comm->rank = comm_rank_of(comm, context->self);
    list_append(&context->comms, &comm->link);
    *created = comm;
    return SINEW_OK;
}

void comm_destroy(sinew_comm *comm)
{
    struct comm_table *table = &comm->context->comm_table;
    table->slots[comm->id & table->mask] = NULL;
    table->count--;
    list_remove(&comm->link);
    free(comm->handlers);
    free(comm);
}

int comm_rank_of(const sinew_comm *comm, peer_id id)
{
    if (!comm->members) return id < (peer_id)comm->size ? (int)id : -1;
    for (int rank = 0; rank < comm->size; rank++)
        if (comm->members[rank] == id) return rank;
    return -1;
}

int sinew_rank(const sinew_comm *comm)
{
    return comm ? comm->rank : fail_no_comm();
}

int sinew_size(const sinew_comm *comm)
{
    return comm ? comm->size : fail_no_comm();
}
