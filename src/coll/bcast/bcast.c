/* The root reaches a leader on each other host, and each leader its host, as the data comes. */
#include "coll/bcast/multicast.h"
#include "coll/run.h"

static void cross_hosts(struct run *run)
{
    const struct call *call = &run->call;
    struct team leaders = team_of_leaders(call->comm, call->root);
    if (leaders.place >= 0) multicast_broadcast(run, leaders);
    if (run->bulletin)
        host_relay(run, team_leader(call->comm, call->root), call->recv, call->bytes, 0);
}

static void reach_host(struct run *run)
{
    const struct call *call = &run->call;
    bool is_relayed = run->bulletin && run_placement(run)->host_count > 1;
    if (!is_relayed)
        host_broadcast(run, team_leader(call->comm, call->root), call->recv, call->bytes);
}

static int describe_bcast(struct call *call, sinew_comm *comm, void *data, size_t bytes, int root)
{
    static stage *const stages[] = {cross_hosts, reach_host, NULL};
    bool has_one_host = comm && comm->collectives->placement.host_count == 1;
    int result = call_init(call, comm, COLLECTIVE_BCAST, stages + has_one_host);
    if (result == SINEW_OK) result = call_set_root(call, root);
    call->recv = data;
    call->bytes = bytes;
    call->signature ^= signature_of_size(bytes);
    return result == SINEW_OK ? call_check_buffer("broadcast", data, bytes) : result;
}

int sinew_bcast(sinew_comm *comm, void *data, size_t bytes, int root, sinew_request **request)
{
    struct run run;
    return run_post(&run, describe_bcast(&run.call, comm, data, bytes, root), request);
}

int sinew_plan_bcast(sinew_comm *comm, void *data, size_t bytes, int root, sinew_plan **plan)
{
    struct call call;
    return call_plan(&call, describe_bcast(&call, comm, data, bytes, root), plan);
}
