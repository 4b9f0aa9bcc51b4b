#include "run/descendants.h"

#include "run/must.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

bool descendants_exist(void)
{
    siginfo_t child;
    return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void descendants_adopt(void)
{
    must(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt the job's processes");
}

/* A child keeps its id until it is reaped, so no stranger can take the id before the kill. */
static bool is_child(pid_t process)
{
    siginfo_t child;
    return waitid(P_PID, (id_t)process, &child, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static int kill_children(void)
{
    DIR *processes = opendir("/proc");
    if (!processes) return 0;
    int killed = 0;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t process = (pid_t)strtol(entry->d_name, NULL, 10);
        if (process > 0 && is_child(process) && kill(process, SIGKILL) == 0) killed++;
    }
    closedir(processes);
    return killed;
}

void descendants_kill(void)
{
    for (int killed; descendants_exist() && (killed = kill_children()) > 0;)
        while (killed-- > 0) wait(NULL);
}
