#include "mpi/contexts.h"

#include "mpi/codes.h"
#include "util/clock.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list contexts = {&contexts, &contexts}; /* by birth */

static int allgather(const void *mine, void *all, size_t bytes, void *subject)
{
    const struct mpi_context *context = subject;
    if (bytes > INT_MAX) return MPI_ERR_COUNT;
    return PMPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE,
                          context->private_comm);
}

/* Another rank may need this one's part in a send before it can come to the collective. This runs
 * only in a thread that is inside an MPI call, so it suits every thread level. */
static void keep_mpi_moving(void *subject)
{
    const struct mpi_context *context = subject;
    PMPI_Iprobe(MPI_ANY_SOURCE, 0, context->private_comm, &(int){0}, MPI_STATUS_IGNORE);
}

static int join(struct mpi_context *context)
{
    int rank = 0;
    int size = 0;
    PMPI_Comm_rank(context->private_comm, &rank);
    PMPI_Comm_size(context->private_comm, &size);
    sinew_config *config = NULL;
    int result = sinew_config_create(&config);
    if (result == SINEW_OK)
        result = sinew_config_set_allgather(config, rank, size, allgather, context);
    if (result == SINEW_OK) result = sinew_config_set_idle(config, keep_mpi_moving, context);
    if (result == SINEW_OK) result = sinew_init(config, &context->world);
    sinew_config_free(config);
    return code_of(result);
}

static void enlist(struct mpi_context *context)
{
    pthread_mutex_lock(&lock);
    struct list *later = contexts.next;
    while (later != &contexts &&
           container_of(later, struct mpi_context, item)->birth <= context->birth)
        later = later->next;
    list_append(later, &context->item);
    pthread_mutex_unlock(&lock);
}

int mpi_context_open(MPI_Comm comm, struct mpi_context **context)
{
    struct mpi_context *self = malloc(sizeof *self);
    if (!self) return MPI_ERR_NO_MEM;
    *self = (struct mpi_context){.private_comm = MPI_COMM_NULL, .birth = clock_now()};
    /* A duplicate would run the callbacks of the program's attributes. */
    int code = PMPI_Comm_split(comm, 0, 0, &self->private_comm);
    if (code == MPI_SUCCESS) code = PMPI_Bcast(&self->birth, 1, MPI_INT64_T, 0, self->private_comm);
    if (code == MPI_SUCCESS) code = join(self);
    if (code == MPI_SUCCESS) {
        enlist(*context = self);
        return code;
    }
    if (self->private_comm != MPI_COMM_NULL) PMPI_Comm_free(&self->private_comm);
    free(self);
    return code;
}

int mpi_context_close(struct mpi_context *context)
{
    pthread_mutex_lock(&lock);
    list_remove(&context->item);
    pthread_mutex_unlock(&lock);
    int code = code_of(sinew_finalize(context->world));
    PMPI_Comm_free(&context->private_comm);
    free(context);
    return code;
}

int mpi_contexts_close(void)
{
    int code = MPI_SUCCESS;
    list_for_each (item, &contexts) {
        int closed = mpi_context_close(container_of(item, struct mpi_context, item));
        if (code == MPI_SUCCESS) code = closed;
    }
    return code;
}
