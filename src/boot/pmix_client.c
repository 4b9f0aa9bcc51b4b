/* The PMIx client, a module: Open MPI's mpirun, Slurm's pmix plugin and PALS serve it. */
#include "boot/launcher.h"
#include "util/error.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include <pmix.h>

enum { FENCE_PENDING = 1 };

static pmix_proc_t self;
static int job_size;

static int checked(pmix_status_t status, const char *action)
{
    if (status == PMIX_SUCCESS) return SINEW_OK;
    return fail(SINEW_ERR_LAUNCHER, "cannot %s through PMIx: %s", action,
                PMIx_Error_string(status));
}

static pmix_status_t get(pmix_rank_t rank, const char *key, pmix_value_t **value)
{
    pmix_proc_t owner = self;
    owner.rank = rank;
    return PMIx_Get(&owner, key, NULL, 0, value);
}

static void release(pmix_value_t *value)
{
    PMIX_VALUE_RELEASE(value);
}

static int pmix_connect(int *rank, int *size)
{
    static const pmix_key_t size_key = PMIX_JOB_SIZE;
    pmix_value_t *value = NULL;
    int result = checked(PMIx_Init(&self, NULL, 0), "reach the launcher");
    if (result == SINEW_OK)
        result = checked(get(PMIX_RANK_WILDCARD, size_key, &value), "learn the job's size");
    if (result != SINEW_OK) return result;
    job_size = value->type == PMIX_UINT32 ? (int)value->data.uint32 : 0;
    release(value);
    *rank = (int)self.rank;
    *size = job_size;
    if (*rank >= 0 && *rank < job_size) return SINEW_OK;
    return fail(SINEW_ERR_LAUNCHER, "PMIx calls this rank %d of only %d", *rank, job_size);
}

static int fetch(int rank, const char *key, void *block, size_t bytes)
{
    pmix_value_t *value = NULL;
    int result = checked(get((pmix_rank_t)rank, key, &value), "fetch a rank's start-up data");
    if (result != SINEW_OK) return result;
    if (value->type == PMIX_BYTE_OBJECT && value->data.bo.size == bytes)
        memcpy(block, value->data.bo.bytes, bytes);
    else
        result = fail(SINEW_ERR_LAUNCHER, LAUNCHER_SIZE_DIFFERS, rank);
    release(value);
    return result;
}

/* Barriers collect too: under Slurm 22.05, a rank can leave one that does not before the others
 * have reached it. */
static const pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                                    .value = {.type = PMIX_BOOL, .data.flag = true}};

static int pmix_allgather(unsigned round, const void *mine, void *all, size_t bytes)
{
    pmix_key_t key;
    snprintf(key, sizeof key, "sinew.%u", round);
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)mine, bytes}};
    pmix_status_t status = PMIx_Put(PMIX_GLOBAL, key, &value);
    if (status == PMIX_SUCCESS) status = PMIx_Commit();
    if (status == PMIX_SUCCESS) status = PMIx_Fence(NULL, 0, &collect, 1);
    int result = checked(status, "exchange start-up data");
    for (int rank = 0; all && rank < job_size && result == SINEW_OK; rank++)
        result = fetch(rank, key, (char *)all + (size_t)rank * bytes, bytes);
    return result;
}

/* Runs on PMIx's thread. */
static void fence_done(pmix_status_t status, void *outcome)
{
    atomic_store((atomic_int *)outcome, status);
}

static int pmix_barrier(void (*meanwhile)(void *user), void *user)
{
    atomic_int outcome = FENCE_PENDING;
    pmix_status_t status = meanwhile ? PMIx_Fence_nb(NULL, 0, &collect, 1, fence_done, &outcome)
                                     : PMIx_Fence(NULL, 0, &collect, 1);
    if (meanwhile && status == PMIX_SUCCESS)
        while ((status = atomic_load(&outcome)) == FENCE_PENDING) meanwhile(user);
    return status == PMIX_OPERATION_SUCCEEDED ? SINEW_OK : checked(status, "meet the other ranks");
}

static void pmix_finish(void)
{
    PMIx_Finalize(NULL, 0);
}

EXPORTED const struct launcher sinew_launcher = {
    .connect = pmix_connect,
    .allgather = pmix_allgather,
    .barrier = pmix_barrier,
    .finish = pmix_finish,
};
