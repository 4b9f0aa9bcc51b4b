#include "coll/placement.h"

#include "util/error.h"

#include <stdlib.h>

/* `numbers` starts zeroed, and gets each of the context's hosts' number here, from 1. */
static void number_hosts(struct placement *placement, const sinew_comm *comm, int *numbers)
{
    const struct context *context = comm->context;
    for (int rank = 0; rank < comm->size; rank++) {
        peer_id id = comm_member(comm, rank);
        int *number = &numbers[context->host_of[id]];
        if (!*number) *number = ++placement->host_count;
        placement->host_of[rank] = *number - 1;
    }
}

static void sort_by_host(struct placement *placement, const sinew_comm *comm)
{
    for (int rank = 0; rank < comm->size; rank++) placement->first[placement->host_of[rank]]++;
    for (int host = 0; host < placement->host_count; host++)
        placement->first[host + 1] += placement->first[host];
    for (int rank = comm->size - 1; rank >= 0; rank--)
        placement->ranks[--placement->first[placement->host_of[rank]]] = rank;
}

int placement_init(struct placement *placement, const sinew_comm *comm)
{
    size_t size = comm->size;
    int *tables = calloc(4 * size + 1, sizeof *tables);
    int *numbers = calloc(comm->context->peer_count, sizeof *numbers);
    if (!tables || !numbers) {
        free(tables);
        free(numbers);
        return fail_memory("a communicator");
    }
    *placement = (struct placement){.host_of = tables,
                                    .ranks = tables + size,
                                    .local_rank_of = tables + 2 * size,
                                    .first = tables + 3 * size};
    number_hosts(placement, comm, numbers);
    free(numbers);
    sort_by_host(placement, comm);
    placement->host = placement->host_of[comm->rank];
    placement->local_size = placement_size(placement, placement->host);
    placement->smallest_size = comm->size;
    for (int host = 0; host < placement->host_count; host++) {
        int ranks = placement_size(placement, host);
        if (ranks < placement->smallest_size) placement->smallest_size = ranks;
        if (ranks > placement->largest_size) placement->largest_size = ranks;
    }
    placement->is_in_order = true;
    for (int position = 0; position < comm->size; position++) {
        int rank = placement->ranks[position];
        placement->local_rank_of[rank] = position - placement->first[placement->host_of[rank]];
        placement->is_in_order &= rank == position;
    }
    placement->local_rank = placement->local_rank_of[comm->rank];
    return SINEW_OK;
}

void placement_destroy(struct placement *placement)
{
    free(placement->host_of);
}
