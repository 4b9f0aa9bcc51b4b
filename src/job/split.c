/* The public calls that make communicators from communicators, and free them. */
#include "coll/collective.h"
#include "job/convene.h"
#include "util/error.h"
#include "util/hash.h"

#include <stdlib.h>

enum { KEY_OF_SPLIT, KEY_OF_GROUP };

static int check_call(const sinew_comm *comm, sinew_comm **made)
{
    if (!made) return fail_no_output("communicator");
    *made = NULL;
    return comm ? SINEW_OK : fail_no_comm();
}

static int convene_ranks(const struct envelope *summons, const int *ranks, int count, uint64_t key,
                         sinew_comm **made)
{
    sinew_comm *comm = summons->comm;
    peer_id *members = malloc(max_size(count, 1) * sizeof *members);
    if (!members) return fail_memory("a communicator");
    uint64_t digest = 0;
    for (int i = 0; i < count; i++) {
        members[i] = comm_member(comm, ranks[i]);
        digest = hash_add(digest, ranks[i]);
    }
    struct convocation convocation = {members, count, key, (uint32_t)digest, summons};
    context_enter(comm->context);
    int result = comm_convene(comm->context, &convocation, made);
    context_leave(comm->context);
    free(members);
    return result;
}

struct wish {
    int color;
    int key;
};

static int by_key_then_rank(const void *left, const void *right, void *wishes)
{
    int a = *(const int *)left, b = *(const int *)right;
    const struct wish *of = wishes;
    return of[a].key != of[b].key ? (of[a].key > of[b].key) - (of[a].key < of[b].key) : a - b;
}

int sinew_comm_split(sinew_comm *comm, int color, int key, sinew_comm **part)
{
    int result = check_call(comm, part);
    if (result != SINEW_OK) return result;
    if (color < SINEW_NO_COLOR)
        return fail(SINEW_ERR_ARGUMENT, "a color cannot be %d: it is 0 or more, or SINEW_NO_COLOR",
                    color);
    struct wish *wishes = malloc(comm->size * (sizeof *wishes + sizeof(int)));
    if (!wishes) return fail_memory("a communicator");
    wishes[comm->rank] = (struct wish){color, key};
    uint64_t name = hash_add(hash_add(comm->key, KEY_OF_SPLIT), comm->splits++);
    result = sinew_allgather(comm, SINEW_IN_PLACE, wishes, sizeof *wishes, NULL);
    if (result == SINEW_OK && color != SINEW_NO_COLOR) {
        int *ranks = (int *)(wishes + comm->size);
        int count = 0;
        for (int rank = 0; rank < comm->size; rank++)
            if (wishes[rank].color == color) ranks[count++] = rank;
        qsort_r(ranks, count, sizeof *ranks, by_key_then_rank, wishes);
        /* The allgather may have failed on others. */
        struct envelope summons = {comm, CLASS_COLLECTIVE,
                                   .tag = collective_tag(comm->collectives->sequence - 1)};
        result = convene_ranks(&summons, ranks, count, hash_add(name, color), part);
    }
    free(wishes);
    return result;
}

int sinew_comm_dup(sinew_comm *comm, sinew_comm **copy)
{
    return sinew_comm_split(comm, 0, 0, copy);
}

static int check_group(const sinew_comm *comm, const int *ranks, int count)
{
    if (!ranks || count < 1) return fail(SINEW_ERR_ARGUMENT, "a group needs at least one rank");
    bool *is_listed = calloc(comm->size, sizeof *is_listed);
    if (!is_listed) return fail_memory("a communicator");
    int result = SINEW_OK;
    for (int i = 0; result == SINEW_OK && i < count; i++) {
        if (!comm_has_rank(comm, ranks[i]))
            result = fail_rank(comm, "a member", ranks[i]);
        else if (is_listed[ranks[i]])
            result = fail(SINEW_ERR_ARGUMENT, "the group lists rank %d twice", ranks[i]);
        else
            is_listed[ranks[i]] = true;
    }
    if (result == SINEW_OK && !is_listed[comm->rank])
        result = fail(SINEW_ERR_ARGUMENT, "rank %d is not in the group, and only members make it",
                      comm->rank);
    free(is_listed);
    return result;
}

int sinew_comm_create_group(sinew_comm *comm, const int *ranks, int count, uint64_t tag,
                            sinew_comm **group)
{
    int result = check_call(comm, group);
    if (result == SINEW_OK) result = check_group(comm, ranks, count);
    if (result != SINEW_OK) return result;
    uint64_t key = hash_add(hash_add(comm->key, KEY_OF_GROUP), tag);
    return convene_ranks(&(struct envelope){comm, .traffic = CLASS_TAGGED}, ranks, count, key,
                         group);
}

int sinew_comm_free(sinew_comm *comm)
{
    if (!comm) return SINEW_OK;
    struct context *context = comm->context;
    int result = SINEW_OK;
    context_enter(context);
    if (!comm->ids)
        result = fail(SINEW_ERR_ARGUMENT, "the world is freed by sinew_finalize");
    else if (comm->dependents)
        result = fail(SINEW_ERR_ARGUMENT, "free the communicator's windows first");
    else
        comm_dissolve(comm);
    context_leave(context);
    return result;
}
