/* Scans. Across hosts, each host scans by itself. Its last rank then learns what the hosts before
 * add up to, and tells its neighbours. If the ranks are not in the order of hosts, each counts as a
 * host of its own. */
#include "coll/run.h"

static bool has_neighbours(const struct run *run)
{
    return run_placement(run)->is_in_order && run_placement(run)->local_size > 1;
}

static struct team team_of_lasts(const struct run *run)
{
    const struct placement *placement = run_placement(run);
    if (!placement->is_in_order) return team_of_all(run->call.comm);
    struct team team = team_of_leaders(run->call.comm, NO_ROOT);
    team.member = -1;
    team.place = placement->local_rank == placement->local_size - 1 ? placement->host : -1;
    return team;
}

static void scan_only_host(struct run *run)
{
    host_scan(run, run->call.send, run->call.recv, run_is(run, COLLECTIVE_SCAN));
}

/* `partial` gets the neighbours before this rank, if there are any. */
static void scan_host(struct run *run)
{
    run->partial = NULL;
    if (!has_neighbours(run)) return;
    if (run_placement(run)->local_rank > 0) run->partial = run_allocate(run, run->call.bytes);
    if (!collective_has_failed(&run->collective))
        host_scan(run, run->call.send, run->partial, false);
}

/* `prefix` gets the hosts before this one, if there are any. */
static void scan_across(struct run *run)
{
    const struct call *call = &run->call;
    struct team team = team_of_lasts(run);
    bool is_first = (run_placement(run)->is_in_order ? run_placement(run)->host : team.place) == 0;
    run->prefix = is_first ? NULL : run_allocate(run, call->bytes);
    char *total = team.place >= 0 ? run_allocate(run, call->bytes) : NULL;
    if (!total || collective_has_failed(&run->collective)) return;
    if (run->partial)
        reduction_apply(&call->reduction, total, run->partial, call->send, call->count);
    else
        copy_bytes(total, call->send, call->bytes);
    team_scan(run, team, total, run->prefix);
}

static void share_prefix(struct run *run)
{
    if (has_neighbours(run) && run->prefix)
        host_broadcast(run, run_placement(run)->local_size - 1, run->prefix, run->call.bytes);
}

static void combine(struct run *run)
{
    const struct call *call = &run->call;
    const char *before = run->partial ? run->partial : run->prefix;
    if (run->partial && run->prefix)
        reduction_apply(&call->reduction, run->partial, run->prefix, run->partial, call->count);
    if (run_is(run, COLLECTIVE_EXSCAN)) {
        if (before) copy_bytes(call->recv, before, call->bytes);
    } else if (before) {
        reduction_apply(&call->reduction, call->recv, before, call->send, call->count);
    } else {
        run_copy(call->recv, call->send, call->bytes);
    }
}

static int describe(struct call *call, sinew_comm *comm, enum collective_kind kind,
                    const void *send, void *recv, size_t count, sinew_type type, sinew_op op)
{
    static stage *const on_only_host[] = {scan_only_host, NULL};
    static stage *const across_hosts[] = {scan_host, scan_across, share_prefix, combine, NULL};
    bool has_one_host = comm && comm->collectives->placement.host_count == 1;
    int result = call_init(call, comm, kind, has_one_host ? on_only_host : across_hosts);
    if (result == SINEW_OK) result = call_set_reduction(call, send, recv, count, type, op);
    if (result != SINEW_OK || (kind == COLLECTIVE_EXSCAN && comm->rank == 0)) return result;
    return call_check_buffer("receive", recv, call->bytes);
}

int sinew_scan(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
               sinew_op op, sinew_request **request)
{
    struct run run;
    return run_post(&run, describe(&run.call, comm, COLLECTIVE_SCAN, send, recv, count, type, op),
                    request);
}

int sinew_plan_scan(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
                    sinew_op op, sinew_plan **plan)
{
    struct call call;
    return call_plan(&call, describe(&call, comm, COLLECTIVE_SCAN, send, recv, count, type, op),
                     plan);
}

int sinew_exscan(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
                 sinew_op op, sinew_request **request)
{
    struct run run;
    return run_post(&run, describe(&run.call, comm, COLLECTIVE_EXSCAN, send, recv, count, type, op),
                    request);
}

int sinew_plan_exscan(sinew_comm *comm, const void *send, void *recv, size_t count, sinew_type type,
                      sinew_op op, sinew_plan **plan)
{
    struct call call;
    return call_plan(&call, describe(&call, comm, COLLECTIVE_EXSCAN, send, recv, count, type, op),
                     plan);
}
