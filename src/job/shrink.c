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

/* The census's flags. */
enum { NEEDS_ANOTHER_TRY, LACKS_MEMORY };

enum { KEY_OF_SHRINK = 0x5421 };

static int list_survivors(const sinew_comm *comm, const uint8_t *marks, peer_id *members)
{
    int count = 0;
    for (int rank = 0; rank < comm->size; rank++)
        if (!marks_have(marks, rank)) members[count++] = comm_member(comm, rank);
    return count;
}

/* Leaves this rank's flags in `marks`, in place of the last verdict's. */
static sinew_comm *try_to_convene(sinew_comm *comm, uint8_t *marks,
                                  const struct convocation *convocation)
{
    sinew_comm *made = NULL;
    int result = comm_convene(comm->context, convocation, &made);
    int flag = comm->size + NEEDS_ANOTHER_TRY;
    marks[flag / 8] &= ~(1 << flag % 8);
    if (result != SINEW_OK)
        marks_add(marks, result == SINEW_ERR_MEMORY ? comm->size + LACKS_MEMORY : flag);
    return made;
}

static bool is_settled(void *context)
{
    return vigil_is_settled(context);
}

static int shrink(sinew_comm *comm, uint8_t *marks, peer_id *members, sinew_comm **survivors)
{
    uint64_t key = hash_add(hash_add(comm->key, KEY_OF_SHRINK), comm->breach.shrinks++);
    for (sinew_comm *made = NULL;; key = hash_add(key, 0)) {
        progress_until(comm->context, is_settled, comm->context, SINEW_FOREVER);
        int result = census_take(comm, key, marks);
        if (result == SINEW_OK && marks_have(marks, comm->rank))
            result =
                fail(SINEW_ERR_PEER, "the other ranks have lost this one, and go on without it");
        if (result == SINEW_OK && marks_have(marks, comm->size + LACKS_MEMORY))
            result = fail(SINEW_ERR_MEMORY, "a rank is out of memory for a communicator");
        int count = list_survivors(comm, marks, members);
        if (result == SINEW_OK && made && made->size == count &&
            !marks_have(marks, comm->size + NEEDS_ANOTHER_TRY)) {
            *survivors = made;
            return SINEW_OK;
        }
        if (made) comm_dissolve(made);
        if (result != SINEW_OK) return result;
        made = try_to_convene(comm, marks, &(struct convocation){members, count, .key = key});
    }
}

int sinew_comm_shrink(sinew_comm *comm, sinew_comm **survivors)
{
    if (!survivors)
        return fail(SINEW_ERR_ARGUMENT, "the pointer that is to get the communicator is NULL");
    *survivors = NULL;
    if (!comm) return fail_no_comm();
    peer_id *members = calloc(1, comm->size * sizeof *members + marks_bytes(comm));
    if (!members) return fail_memory("a communicator");
    struct context *context = comm->context;
    context_enter(context);
    int result = shrink(comm, (uint8_t *)(members + comm->size), members, survivors);
    /* After a further loss, a rank that is still in the census asks this one for the verdict. */
    if (context->offers_thread) service_take_on_requests(context);
    context_leave(context);
    free(members);
    return result;
}
