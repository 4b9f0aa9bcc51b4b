#include "transport/shm/blocks.h"

#include "util/error.h"
#include "util/file_size.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A signal undoes a whole fallocate(), so under a profiler's timer a long one would never end. */
#define ALLOCATION_STEP (2 * MIB)

/* Places are aligned so that huge pages can serve, and so that no two blocks share one. */
#define PLACE_ALIGNMENT (2 * MIB)

static int map_place(int memory, uint64_t place, size_t bytes, void **data)
{
    *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, (off_t)place);
    if (*data != MAP_FAILED) return SINEW_OK;
    return fail(SINEW_ERR_MEMORY, "cannot map %zu bytes of shared memory: %m (see ulimit -v)",
                bytes);
}

int blocks_allocate(struct transport *transport, size_t bytes, uint64_t *place, void **data)
{
    struct shm *shm = shm_of(transport);
    size_t start = round_up(max_size(shm->blocks_end, transport->segment_bytes), PLACE_ALIGNMENT);
    int result = file_size_check(start + bytes);
    if (result != SINEW_OK) return result;
    for (size_t done = 0; result == SINEW_OK && done < bytes; done += ALLOCATION_STEP) {
        off_t step = (off_t)min_size(bytes - done, ALLOCATION_STEP);
        if (TEMP_FAILURE_RETRY(fallocate(shm->memory, 0, (off_t)(start + done), step)) != 0)
            result = fail(SINEW_ERR_MEMORY, "cannot allocate %zu bytes to share: %m", bytes);
    }
    if (result == SINEW_OK) result = map_place(shm->memory, start, bytes, data);
    if (result != SINEW_OK) {
        blocks_free(transport, start, bytes);
        return result;
    }
    shm->blocks_end = start + bytes;
    *place = start;
    return SINEW_OK;
}

void blocks_free(struct transport *transport, uint64_t place, size_t bytes)
{
    /* With no channel left the transport is closing, and a peer may be in the middle of a copy. */
    struct shm *shm = shm_of(transport);
    if (shm->has_disconnected && list_empty(&shm->watched) && list_empty(&shm->unwatched)) return;
    fallocate(shm->memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)place,
              (off_t)round_up(bytes, PLACE_ALIGNMENT));
}

int blocks_map(struct link *link, uint64_t place, size_t bytes, void **data)
{
    const struct channel *channel = channel_of(link);
    struct stat file;
    if (!channel->peer_segment || fstat(channel->peer_memory, &file) != 0 ||
        place > (uint64_t)file.st_size || bytes > file.st_size - place)
        return fail(SINEW_ERR_TRANSPORT, "rank %u shares no such memory", channel->peer);
    int result = map_place(channel->peer_memory, place, bytes, data);
    if (result == SINEW_OK) madvise(*data, bytes, MADV_DONTDUMP);
    return result;
}
