#include "coll/run.h"

/* The first round's operand lands in `before`. */
static void combine(struct run *run, struct prefix *scan)
{
    const struct call *call = &run->call;
    const char *operand = scan->distance == 1 ? scan->before : scan->operand;
    if (scan->distance > 1)
        reduction_apply(&call->reduction, scan->before, operand, scan->before, call->count);
    if (2L * scan->distance >= scan->team.size - scan->team.place) return;
    reduction_apply(&call->reduction, scan->sum, operand, scan->running, call->count);
    scan->running = scan->sum;
}

static bool move(struct run *run)
{
    struct prefix *scan = &run->team_scan;
    const struct team *team = &scan->team;
    while (run_has_landed(run)) {
        if (scan->distance && team->place >= scan->distance) combine(run, scan);
        if (2L * scan->distance >= team->size) return true;
        scan->distance = scan->distance ? 2 * scan->distance : 1;
        if (team->place >= scan->distance)
            run_receive(run, team_rank(team, team->place - scan->distance),
                        scan->distance == 1 ? scan->before : scan->operand, run->call.bytes);
        if (scan->distance < team->size - team->place)
            run_send(run, team_rank(team, team->place + scan->distance), scan->running,
                     run->call.bytes);
    }
    return false;
}

void team_scan(struct run *run, struct team team, const char *input, char *before)
{
    char *operand = team.place > 1 ? run_allocate(run, run->call.bytes) : NULL;
    char *sum =
        team.place > 0 && team.place + 2 < team.size ? run_allocate(run, run->call.bytes) : NULL;
    run->team_scan = (struct prefix){team, 0, input, sum, before, operand};
    run->move = move;
}
