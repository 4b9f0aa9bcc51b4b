/* Finds the launcher, and shares the process's one session with it among contexts. */
#include "boot/boot.h"

#include "boot/caller.h"
#include "boot/launcher.h"
#include "boot/pmi_wire.h"
#include "boot/star.h"
#include "util/error.h"
#include "util/module.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* ---- The session ----------------------------------------------------------------------------- */

/* A launcher cannot be joined twice, so this lasts until the process exits. */
static struct {
    /* Set before the lock is first taken, so that a forked child never waits for a lock whose
     * holder it does not have. */
    _Atomic pid_t owner;
    pthread_mutex_t lock;
    const struct launcher *launcher; /* NULL until connected */
    struct boot boot;                /* every context gets this one */
    unsigned round;
    int members;
    bool exiting;
    char failure[ERROR_TEXT_MAX]; /* once set, the session is out of step for good */
} session = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool in_forked_child(void)
{
    pid_t self = getpid();
    pid_t owner = 0;
    return !atomic_compare_exchange_strong(&session.owner, &owner, self) && owner != self;
}

/* Holds the lock only on success. */
static int enter_session(void)
{
    if (in_forked_child())
        return fail(SINEW_ERR_LAUNCHER, "a process forked from a rank cannot take part in its job");
    pthread_mutex_lock(&session.lock);
    if (!*session.failure) return SINEW_OK;
    sinew_private_describe("%s", session.failure);
    pthread_mutex_unlock(&session.lock);
    return SINEW_ERR_LAUNCHER;
}

static int exit_session(int result)
{
    if (result == SINEW_ERR_LAUNCHER)
        snprintf(session.failure, sizeof session.failure, "%s", sinew_last_error());
    pthread_mutex_unlock(&session.lock);
    return result;
}

static int session_allgather(struct boot *boot, const void *mine, void *all, size_t bytes)
{
    (void)boot;
    int result = bytes ? enter_session() : SINEW_OK;
    if (result != SINEW_OK || !bytes) return result;
    return exit_session(session.launcher->allgather(session.round++, mine, all, bytes));
}

static int session_barrier(struct boot *boot, void (*meanwhile)(void *user), void *user)
{
    (void)boot;
    int result = enter_session();
    return result == SINEW_OK ? exit_session(session.launcher->barrier(meanwhile, user)) : result;
}

/* A launcher ends the job when a rank exits without finishing. That is just what must happen if
 * the rank has failed or still has a context, since the others may be waiting for it. */
static void finish_if_done(void)
{
    if (!session.exiting || session.members > 0 || *session.failure) return;
    session.launcher->finish();
    strcpy(session.failure, "this process is exiting, and has left its launcher");
}

static void at_exit(int status, void *unused)
{
    (void)unused;
    if (status != 0 || in_forked_child() || pthread_mutex_trylock(&session.lock) != 0) return;
    session.exiting = true;
    finish_if_done();
    pthread_mutex_unlock(&session.lock);
}

static void session_leave(struct boot *boot)
{
    (void)boot;
    if (in_forked_child()) return;
    pthread_mutex_lock(&session.lock);
    session.members--;
    finish_if_done(); /* the program's own exit handlers may run after ours */
    pthread_mutex_unlock(&session.lock);
}

static int connect_session(const struct settings *settings, bool through_pmix)
{
    const void *found = &pmi_launcher;
    if (through_pmix && module_load(settings, "pmix", "sinew_launcher", &found) != SINEW_OK)
        return fail(SINEW_ERR_LAUNCHER, "the launcher offers only PMIx, but %s",
                    sinew_last_error());
    const struct launcher *launcher = found;
    session.boot = (struct boot){
        .allgather = session_allgather, .barrier = session_barrier, .leave = session_leave};
    int result = launcher->connect(&session.boot.rank, &session.boot.size);
    if (result != SINEW_OK) return result;
    session.launcher = launcher;
    return on_exit(at_exit, NULL) == 0 ? SINEW_OK : fail_memory("an exit handler");
}

static int join_session(const struct settings *settings, bool through_pmix, struct boot **boot)
{
    int result = enter_session();
    if (result != SINEW_OK) return result;
    if (!session.launcher) result = connect_session(settings, through_pmix);
    if (result == SINEW_OK) {
        session.members++;
        *boot = &session.boot;
    }
    return exit_session(result);
}

/* ---- Without a launcher ---------------------------------------------------------------------- */

static int alone_allgather(struct boot *boot, const void *mine, void *all, size_t bytes)
{
    (void)boot;
    if (all && bytes) memmove(all, mine, bytes);
    return SINEW_OK;
}

static int alone_barrier(struct boot *boot, void (*meanwhile)(void *user), void *user)
{
    (void)boot, (void)meanwhile, (void)user;
    return SINEW_OK;
}

static void alone_leave(struct boot *boot)
{
    (void)boot;
}

/* Several one-rank jobs would each give a wrong answer, and nothing would say so. */
static int check_alone(void)
{
    static const char slurm[] = "use srun --mpi=pmix or --mpi=pmi2";
    static const char pals[] = "use mpiexec --pmi=pmix";
    static const char other[] = "use a launcher that offers PMI-1 or PMIx, or SINEW_JOIN_ADDRESS";
    /* Not SLURM_NTASKS, which a batch script's own commands see too. */
    static const struct {
        const char *variable;
        int when_alone;
        const char *remedy; /* NULL if many launchers set it */
    } signs[] = {
        {"SLURM_STEP_NUM_TASKS", 1, slurm},
        {"SLURM_PROCID", 0, slurm},
        {"PALS_LOCAL_SIZE", 1, pals},
        {"PALS_RANKID", 0, pals},
        {"PMI_SIZE", 1, NULL},
        {"PMI_RANK", 0, NULL},
        {"OMPI_COMM_WORLD_SIZE", 1, other},
        {"FLUX_JOB_SIZE", 1, other},
        {"WORLD_SIZE", 1, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        const char *remedy = signs[i].remedy ?: secure_getenv("PALS_RANKID") ? pals : other;
        int value = 0;
        if (pmi_number(secure_getenv(signs[i].variable), &value) && value > signs[i].when_alone)
            return fail(SINEW_ERR_LAUNCHER,
                        "this is one of several tasks (%s=%d), but their launcher offers no way to "
                        "join them: %s (or SINEW_SIZE=1, to run each alone)",
                        signs[i].variable, value, remedy);
    }
    return SINEW_OK;
}

static struct boot alone = {
    .size = 1, .allgather = alone_allgather, .barrier = alone_barrier, .leave = alone_leave};

static int join_meeting(const struct settings *settings, struct boot **boot)
{
    struct meeting meeting;
    int result = meeting_describe(settings, &meeting);
    if (result == SINEW_OK && meeting.size > 1) return star_join(&meeting, boot);
    if (result == SINEW_OK) *boot = &alone;
    return result;
}

int boot_join(const struct settings *settings, struct boot **boot)
{
    *boot = NULL;
    if (settings->hooks.allgather) return caller_join(&settings->hooks, boot);
    if (meeting_is_demanded(settings)) return join_meeting(settings, boot);
    bool offers_pmi = secure_getenv("PMI_FD") || secure_getenv("PMI_PORT");
    if (offers_pmi || secure_getenv("PMIX_RANK") || atomic_load(&session.owner))
        return join_session(settings, !offers_pmi, boot);
    if (meeting_is_offered()) return join_meeting(settings, boot);
    int result = check_alone();
    if (result == SINEW_OK) *boot = &alone;
    return result;
}
