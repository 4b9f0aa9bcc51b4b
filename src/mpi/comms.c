#include "mpi/comms.h"

#include <stdatomic.h>
#include <stdlib.h>

struct comm *comm_world;

/* A struct comm is an attribute of its communicator, so that it ends with that. */
static int keyval = MPI_KEYVAL_INVALID;
static struct comm kept_by_mpi;

/* Asking MPI for the attribute takes a lock and a search, so a communicator also takes its slot
 * here if that is vacant. A thread reads `own` only under a handle that it is using, which
 * therefore cannot leave meanwhile. */
enum { VACANT = 0, FILLING = 1 };
static struct shortcut {
    _Atomic uintptr_t handle;
    struct comm *own;
} shortcuts[HANDLE_SLOTS];

/* The communicators that this thread is freeing, whose attributes' callbacks may still use them. */
static _Thread_local struct dying {
    MPI_Comm comm;
    struct dying *outer;
} * dying;

static struct comm *comm_new(int rank, int size)
{
    struct comm *own = malloc(sizeof *own + 4 * sizeof *own->arrays * size);
    if (own) *own = (struct comm){.rank = rank, .size = size};
    return own;
}

static int forget(MPI_Comm comm, int key, void *attribute, void *unused)
{
    (void)key, (void)unused;
    struct comm *own = attribute;
    uintptr_t handle = (uintptr_t)comm;
    atomic_compare_exchange_strong(&shortcuts[slot_of(handle)].handle, &handle, VACANT);
    if (own == &kept_by_mpi) return MPI_SUCCESS;
    int code = MPI_SUCCESS;
    if (comm_world)
        code =
            own->context ? mpi_context_close(own->context) : code_of(sinew_comm_free(own->sinew));
    free(own);
    return code;
}

int comms_open(sinew_comm *world)
{
    int code = PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget, &keyval, NULL);
    if (code != MPI_SUCCESS) return code;
    comm_world = comm_new(sinew_rank(world), sinew_size(world));
    if (!comm_world) return MPI_ERR_NO_MEM;
    comm_world->sinew = world;
    return MPI_SUCCESS;
}

void comms_close(void)
{
    free(comm_world);
    comm_world = NULL;
    for (size_t i = 0; i < HANDLE_SLOTS; i++) shortcuts[i].handle = VACANT;
    PMPI_Comm_free_keyval(&keyval);
}

/* `ranks` has room for twice `size`. If one member finds a process of another world, all do. */
static int find_in_world(MPI_Comm comm, int size, int *ranks, bool *found)
{
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Group world = MPI_GROUP_NULL;
    for (int rank = 0; rank < size; rank++) ranks[size + rank] = rank;
    int code = PMPI_Comm_group(comm, &group);
    if (code == MPI_SUCCESS) code = PMPI_Comm_group(MPI_COMM_WORLD, &world);
    if (code == MPI_SUCCESS)
        code = PMPI_Group_translate_ranks(group, size, ranks + size, world, ranks);
    if (group != MPI_GROUP_NULL) PMPI_Group_free(&group);
    if (world != MPI_GROUP_NULL) PMPI_Group_free(&world);
    *found = code == MPI_SUCCESS;
    for (int rank = 0; rank < size && *found; rank++) *found = ranks[rank] != MPI_UNDEFINED;
    return code;
}

/* Threads may be making other groups of the same ranks, so rank 0 picks a tag that is new. */
static int form_group(MPI_Comm comm, struct comm *own, const int *ranks)
{
    static atomic_uint tags_used;
    uint64_t tag = (uint64_t)comm_world->rank << 32 | tags_used++;
    int code = PMPI_Bcast(&tag, 1, MPI_UINT64_T, 0, comm);
    if (code != MPI_SUCCESS) return code;
    return code_of(sinew_comm_create_group(comm_world->sinew, ranks, own->size, tag, &own->sinew));
}

static int form(MPI_Comm comm, struct comm **formed)
{
    int rank = 0;
    int size = 0;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_size(comm, &size);
    struct comm *own = comm_new(rank, size);
    if (!own) return MPI_ERR_NO_MEM;
    *formed = own;
    int *ranks = (int *)own->arrays;
    bool found = false;
    int code = find_in_world(comm, size, ranks, &found);
    if (found) return form_group(comm, own, ranks);
    if (code == MPI_SUCCESS) code = mpi_context_open(comm, &own->context);
    if (code == MPI_SUCCESS) own->sinew = own->context->world;
    return code;
}

/* A rank that fails here cannot just pass the call on, since the others may have taken it. */
static COLD struct comm *adopt(MPI_Comm comm)
{
    int inter = 0;
    PMPI_Comm_test_inter(comm, &inter);
    struct comm *own = &kept_by_mpi;
    int code = inter ? MPI_SUCCESS : form(comm, &own);
    if (code == MPI_SUCCESS) code = PMPI_Comm_set_attr(comm, keyval, own);
    if (code == MPI_SUCCESS) return own;
    PMPI_Abort(comm, code_raise(comm, code));
    abort();
}

static __attribute__((noinline)) struct comm *look_up(MPI_Comm comm, struct shortcut *shortcut)
{
    if (!comm_world || !comm || comm == MPI_COMM_NULL) return NULL;
    for (const struct dying *at = dying; at; at = at->outer)
        if (at->comm == comm) return NULL;
    struct comm *own = NULL;
    int found = 0;
    if (PMPI_Comm_get_attr(comm, keyval, &own, &found) != MPI_SUCCESS) return NULL;
    if (!found) own = adopt(comm);
    if (own == &kept_by_mpi) own = NULL;
    if (atomic_compare_exchange_strong(&shortcut->handle, &(uintptr_t){VACANT}, FILLING)) {
        shortcut->own = own;
        shortcut->handle = (uintptr_t)comm;
    }
    return own;
}

struct comm *comm_find_other(MPI_Comm comm)
{
    struct shortcut *shortcut = &shortcuts[slot_of((uintptr_t)comm)];
    return likely(comm && shortcut->handle == (uintptr_t)comm) ? shortcut->own
                                                               : look_up(comm, shortcut);
}

int comm_release(MPI_Comm *comm, int (*release)(MPI_Comm *comm))
{
    if (!comm_world || !comm || *comm == MPI_COMM_NULL) return release(comm);
    /* Ours goes first: MPI deletes attributes in an order that may differ between ranks. */
    void *own = NULL;
    int found = 0;
    int code = PMPI_Comm_get_attr(*comm, keyval, &own, &found);
    if (code == MPI_SUCCESS && found) code = PMPI_Comm_delete_attr(*comm, keyval);
    if (code != MPI_SUCCESS) return code;
    struct dying self = {*comm, dying};
    dying = &self;
    code = release(comm);
    dying = self.outer;
    return code;
}
