#include "mem/monitor.h"

#include "mem/thread.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* EXACT_ADDRESS is of no use here, but marks a kernel that counts the changes under way. Older ones
 * keep a flag, which one of two concurrent changes clears too early. */
#define FEATURES                                                                                   \
    (UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP |             \
     UFFD_FEATURE_PAGEFAULT_FLAG_WP | UFFD_FEATURE_EXACT_ADDRESS)

enum { LOG_ENTRIES = 1024, REFUSALS_REMEMBERED = 64 };

/* A thread that unmaps watched memory waits for the monitor, which waits for `log_lock`. So whoever
 * holds that lock must not allocate, free or unmap, and fork() must not wait for it. */
static struct {
    pthread_mutex_t lock;
    unsigned users;
    atomic_uint_fast64_t generation;
    int faults;
    int stop;
    struct range sentinel; /* a page that is never watched */
    pthread_t thread;

    pthread_mutex_t log_lock;
    uint64_t events;
    struct range log[LOG_ENTRIES];
} monitor = {.lock = PTHREAD_MUTEX_INITIALIZER, .log_lock = PTHREAD_MUTEX_INITIALIZER};

static void log_events(void)
{
    /* The change goes on as soon as its event is read, so the lock is taken first. */
    pthread_mutex_lock(&monitor.log_lock);
    for (struct uffd_msg event; read(monitor.faults, &event, sizeof event) == sizeof event;) {
        struct range *entry = &monitor.log[monitor.events++ % LOG_ENTRIES];
        if (event.event == UFFD_EVENT_REMAP)
            *entry = range_of((void *)event.arg.remap.from, event.arg.remap.len);
        else
            *entry = (struct range){event.arg.remove.start, event.arg.remove.end};
    }
    pthread_mutex_unlock(&monitor.log_lock);
}

static void *run(void *unused)
{
    struct pollfd watches[] = {{monitor.faults, POLLIN, 0}, {monitor.stop, POLLIN, 0}};
    while (!watches[1].revents)
        if (poll(watches, COUNT_OF(watches), -1) > 0) log_events();
    /* Closed here because an ending thread discards its stack, which may be watched. */
    close(monitor.faults);
    return unused;
}

/* Write-protect mode with nothing protected gives the events, and no faults to answer. */
static bool enrol(struct range pages)
{
    struct uffdio_register request = {.range = {pages.start, range_bytes(pages)},
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    return ioctl(monitor.faults, UFFDIO_REGISTER, &request) == 0;
}

/* After `faults` has been closed. */
static void clear_away(void)
{
    if (monitor.stop >= 0) close(monitor.stop);
    munmap((void *)monitor.sentinel.start, range_bytes(monitor.sentinel));
    monitor.generation++;
}

/* A child has neither the thread nor the watching. */
static void forget_in_child(void)
{
    monitor.lock = monitor.log_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (!monitor.users) return;
    monitor.users = 0;
    close(monitor.faults);
    clear_away();
}

static bool start(void)
{
    if (monitor.generation == 0 && pthread_atfork(NULL, NULL, forget_in_child) != 0) return false;
    monitor.generation++;
    size_t page = getpagesize();
    void *sentinel = mmap(NULL, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (sentinel == MAP_FAILED) return false;
    monitor.sentinel = range_of(sentinel, page);
    monitor.stop = eventfd(0, EFD_CLOEXEC);
    monitor.faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    struct uffdio_api api = {.api = UFFD_API, .features = FEATURES};
    if (monitor.stop >= 0 && monitor.faults >= 0 && ioctl(monitor.faults, UFFDIO_API, &api) == 0 &&
        thread_start(&monitor.thread, "sinew-monitor", run, NULL) == SINEW_OK)
        return true;
    if (monitor.faults >= 0) close(monitor.faults);
    clear_away();
    return false;
}

bool watch_open(struct watch *watch)
{
    *watch = (struct watch){0};
    pthread_mutex_lock(&monitor.lock);
    if (monitor.users || start()) {
        monitor.users++;
        watch->generation = monitor.generation;
    }
    pthread_mutex_unlock(&monitor.lock);
    for (struct range changed; watch_next(watch, &changed);) continue;
    return watch->generation != 0;
}

static bool is_open(const struct watch *watch)
{
    return watch->generation && watch->generation == monitor.generation;
}

void watch_close(struct watch *watch)
{
    pthread_mutex_lock(&monitor.lock);
    if (is_open(watch) && --monitor.users == 0) {
        eventfd_write(monitor.stop, 1);
        pthread_join(monitor.thread, NULL);
        clear_away();
    }
    pthread_mutex_unlock(&monitor.lock);
    watch->generation = 0;
}

/* An address is free for reuse before its event is queued. From before the one until after the
 * other, the kernel answers this request with EAGAIN, and does not get as far as ENOENT. */
bool watch_is_current(const struct watch *watch)
{
    struct uffdio_writeprotect request = {
        .range = {monitor.sentinel.start, range_bytes(monitor.sentinel)},
        .mode = UFFDIO_WRITEPROTECT_MODE_DONTWAKE};
    return is_open(watch) &&
           (ioctl(monitor.faults, UFFDIO_WRITEPROTECT, &request) == 0 || errno == ENOENT);
}

bool watch_next(struct watch *watch, struct range *changed)
{
    if (!is_open(watch)) return false;
    pthread_mutex_lock(&monitor.log_lock);
    uint64_t unread = monitor.events - watch->events_read;
    if (unread > LOG_ENTRIES) {
        *changed = (struct range){0, UINT64_MAX};
        watch->events_read = monitor.events;
    } else if (unread) {
        *changed = monitor.log[watch->events_read++ % LOG_ENTRIES];
    }
    pthread_mutex_unlock(&monitor.log_lock);
    if (unread && range_overlaps(*changed, watch->watched)) watch->watched = (struct range){0};
    return unread > 0;
}

/* A line of /proc/self/maps: "START-END rw-p OFFSET DEVICE INODE NAME". */
static bool is_private_and_anonymous(const char *line, struct range *mapping)
{
    char *rest = NULL;
    mapping->start = strtoull(line, &rest, 16);
    mapping->end = strtoull(rest + 1, &rest, 16);
    const char *device = strchr(rest, ':');
    return device && rest[4] == 'p' && strncmp(device - 3, " 00:00 0", 8) == 0;
}

/* Finds the mappings that hold `pages`. False unless all are private and anonymous: a file or
 * shared memory can lose its pages with no event, to a truncation or to another process. */
static bool find_mappings(struct range pages, struct range *found)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    size_t capacity = 0;
    bool usable = maps != NULL;
    *found = (struct range){pages.start, pages.start};
    while (usable && found->end < pages.end) {
        struct range mapping = {0};
        usable = getline(&line, &capacity, maps) > 0;
        if (!usable) break;
        bool anonymous = is_private_and_anonymous(line, &mapping);
        if (mapping.end <= found->end) continue;
        usable = anonymous && mapping.start <= found->end;
        *found = (struct range){min_size(found->start, mapping.start), mapping.end};
    }
    free(line);
    if (maps) fclose(maps);
    return usable;
}

/* Whole mappings are watched, because watching a part would split one: the program's mremap() would
 * then fail, and it could run out of mappings. */
bool watch_add(struct watch *watch, struct range pages)
{
    if (range_contains(watch->watched, pages)) return true;
    if (range_contains(watch->refused, pages) && ++watch->refusals % REFUSALS_REMEMBERED)
        return false;
    /* Another thread may replace a neighbouring part meanwhile, so the extent is read again. */
    struct range found;
    bool added = find_mappings(pages, &found) && enrol(found) && find_mappings(pages, &found);
    *(added ? &watch->watched : &watch->refused) = found;
    return added;
}
