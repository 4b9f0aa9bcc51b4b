/* The survivors agree on who they are, make a communicator, and agree on how that went. They go on
 * until an attempt has passed with no loss, so that either all return a communicator or none does.
 */
#include "core/progress.h"
#include "core/service.h"
#include "job/census.h"
#include "job/convene.h"
#include "job/lifeline/vigil.h"
#include "util/hash.h"

#include <stdlib.h>

enum { KEY_OF_SHRINK = 0x5421 };

static int list_survivors(const sinew_comm *comm, const uint8_t *verdict, peer_id *members)
{
    int count = 0;
    for (int rank = 0; rank < comm->size; rank++)
        if (!marks_have(verdict, rank)) members[count++] = comm_member(comm, rank);
    return count;
}

static int check_verdict(const sinew_comm *comm, const uint8_t *verdict)
{
    if (marks_have(verdict, comm->rank))
        return fail(SINEW_ERR_PEER, "the other ranks have lost this one, and go on without it");
    if (marks_have(verdict, comm->size + CENSUS_LACKS_MEMORY))
        return fail(SINEW_ERR_MEMORY, "a rank is out of memory for a communicator");
    return SINEW_OK;
}

static enum census_flag flag_for(int result)
{
    if (result == SINEW_OK) return CENSUS_NO_FLAG;
    return result == SINEW_ERR_MEMORY ? CENSUS_LACKS_MEMORY : CENSUS_NEEDS_ANOTHER_TRY;
}

static bool is_settled(void *context)
{
    return vigil_is_settled(context);
}

/* Without `members` it still takes part, to tell the others. */
static int shrink(sinew_comm *comm, peer_id *members, sinew_comm **survivors)
{
    uint64_t key = hash_add(hash_add(comm->key, KEY_OF_SHRINK), comm->breach.shrinks++);
    const uint8_t *verdict = NULL;
    sinew_comm *made = NULL;
    for (int result = members ? SINEW_OK : SINEW_ERR_MEMORY;; key = hash_add(key, 0)) {
        progress_until(comm->context, is_settled, comm->context, SINEW_FOREVER);
        verdict = census_take(comm, key, verdict, flag_for(result));
        result = members ? check_verdict(comm, verdict) : fail_memory("a communicator");
        int count = result == SINEW_OK ? list_survivors(comm, verdict, members) : 0;
        if (made && made->size == count &&
            !marks_have(verdict, comm->size + CENSUS_NEEDS_ANOTHER_TRY)) {
            *survivors = made;
            return SINEW_OK;
        }
        if (made) comm_dissolve(made);
        if (result != SINEW_OK) return result;
        made = NULL;
        result =
            comm_convene(comm->context, &(struct convocation){members, count, .key = key}, &made);
    }
}

int sinew_comm_shrink(sinew_comm *comm, sinew_comm **survivors)
{
    if (!survivors) return fail_no_output("communicator");
    *survivors = NULL;
    if (!comm) return fail_no_comm();
    peer_id *members = calloc(comm->size, sizeof *members);
    struct context *context = comm->context;
    context_enter(context);
    int result = shrink(comm, members, survivors);
    /* After a further loss, a rank that is still in the census asks this one for the verdict. */
    if (context->offers_thread) service_take_on_requests(context);
    context_leave(context);
    free(members);
    return result;
}
