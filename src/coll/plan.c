#include "coll/plan.h"

#include "coll/collective.h"
#include "util/error.h"

#include <stdlib.h>

int plan_check(sinew_plan **plan)
{
    if (!plan) return fail(SINEW_ERR_ARGUMENT, "the pointer that is to get the plan is NULL");
    *plan = NULL;
    return SINEW_OK;
}

void plan_enlist(sinew_plan *plan)
{
    list_append(&plan->comm->collectives->plans, &plan->link);
}

void plan_destroy(sinew_plan *plan)
{
    plan->release(plan);
    list_remove(&plan->link);
    free(plan);
}

void plans_destroy(sinew_comm *comm)
{
    list_for_each (item, &comm->collectives->plans)
        plan_destroy(container_of(item, sinew_plan, link));
}

int sinew_plan_run(sinew_plan *plan, sinew_request **request)
{
    if (request) *request = NULL;
    return plan ? plan->run(plan, request) : fail(SINEW_ERR_ARGUMENT, "the plan is NULL");
}

int sinew_plan_free(sinew_plan *plan)
{
    if (!plan) return SINEW_OK;
    struct context *context = plan->comm->context;
    int result = SINEW_OK;
    context_enter(context);
    if (plan->runs)
        result = fail(SINEW_ERR_ARGUMENT, "a run of the plan is unfinished: wait for it first");
    else
        plan_destroy(plan);
    context_leave(context);
    return result;
}
