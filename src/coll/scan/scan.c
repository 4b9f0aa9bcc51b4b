/* Scans. Across hosts, each host scans by itself. Its last rank then learns what the hosts before
 * add up to, and tells its neighbours. If the ranks are not in the order of hosts, each counts as a
 * host of its own. */
#include "coll/run.h"

static bool has_neighbours(const struct run *run)
{
    return run_placement(run)->is_in_order && run_placement(run)->local_size > 1;
}

static bool is_on_first_host(const struct run *run)
{
    const struct placement *placement = run_placement(run);
    return (placement->is_in_order ? placement->host : run->call.comm->rank) == 0;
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

/* Whether the scan of its host alone gives this rank anything, */
static bool has_local_result(const struct run *run)
{
    return run_is(run, COLLECTIVE_SCAN) ||
           (has_neighbours(run) && run_placement(run)->local_rank > 0);
}

/* and where that is. For a rank by itself, it is the input. */
static const char *local_result(const struct run *run)
{
    return has_neighbours(run) ? run->call.recv : run->call.send;
}

/* An exclusive scan leaves out the last rank's input, which later hosts need. */
static bool must_add_input(const struct run *run)
{
    struct team team = team_of_lasts(run);
    return run_is(run, COLLECTIVE_EXSCAN) && has_neighbours(run) && team.place >= 0 &&
           team.place < team.size - 1;
}

/* Such a rank keeps its input in `partial`, since in place it would be lost. */
static void scan_host(struct run *run)
{
    run->partial = must_add_input(run) ? run_allocate(run, run->call.bytes) : NULL;
    if (run->partial) copy_bytes(run->partial, run->call.send, run->call.bytes);
    if (has_neighbours(run) && !collective_has_failed(&run->collective)) scan_only_host(run);
}

/* `prefix` gets the hosts before this one, if there are any. */
static void scan_across(struct run *run)
{
    const struct call *call = &run->call;
    struct team team = team_of_lasts(run);
    const char *local = local_result(run);
    if (is_on_first_host(run))
        run->prefix = NULL;
    else
        run->prefix = has_local_result(run) || call->send == call->recv
                          ? run_allocate(run, call->bytes)
                          : call->recv;
    if (team.place < 0 || collective_has_failed(&run->collective)) return;
    if (run->partial)
        reduction_apply(&call->reduction, run->partial, local, run->partial, call->count);
    team_scan(run, team, run->partial ? run->partial : local, run->prefix);
}

static void share_prefix(struct run *run)
{
    if (has_neighbours(run) && !is_on_first_host(run))
        host_broadcast(run, run_placement(run)->local_size - 1, run->prefix, run->call.bytes);
}

static void combine(struct run *run)
{
    const struct call *call = &run->call;
    const char *local = local_result(run);
    if (run->prefix && has_local_result(run))
        reduction_apply(&call->reduction, call->recv, run->prefix, local, call->count);
    else
        run_copy(call->recv, has_local_result(run) ? local : run->prefix, call->bytes);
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
