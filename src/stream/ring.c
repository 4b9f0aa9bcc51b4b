#include "stream/ring.h"

#include "util/error.h"
#include "util/file_size.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static int map_twice(struct stream_ring *ring, int file, uint64_t place)
{
    char *data = mmap(NULL, 2 * ring->capacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool mapped = data != MAP_FAILED;
    if (mapped) ring->data = data;
    for (size_t copy = 0; mapped && copy < 2; copy++)
        mapped = mmap(data + copy * ring->capacity, ring->capacity, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_FIXED, file, (off_t)place) != MAP_FAILED;
    if (mapped) return SINEW_OK;
    return fail(SINEW_ERR_MEMORY, "cannot map a stream of %zu bytes: %m", ring->capacity);
}

static int map_unshared(struct stream_ring *ring)
{
    int result = file_size_check(ring->capacity);
    if (result != SINEW_OK) return result;
    int file = memfd_create("sinew-stream", MFD_CLOEXEC);
    if (file < 0) return fail(SINEW_ERR_SYSTEM, "cannot open a memfd for a stream: %m");
    if (ftruncate(file, (off_t)ring->capacity) == 0)
        result = map_twice(ring, file, 0);
    else
        result =
            fail(SINEW_ERR_MEMORY, "cannot allocate a stream of %zu bytes: %m", ring->capacity);
    close(file);
    return result;
}

static int map_shared(struct stream_ring *ring, struct memory *memory)
{
    int result = area_allocate(memory, ring->capacity, &ring->area);
    if (result != SINEW_OK) return result;
    return map_twice(ring, memory->shm->ops->block_file(memory->shm), ring->area->place);
}

int ring_map(struct stream_ring *ring, struct memory *memory, size_t capacity)
{
    *ring = (struct stream_ring){.capacity = sysconf(_SC_PAGESIZE)};
    while (ring->capacity < capacity) ring->capacity *= 2;
    bool is_shared = memory->shm && memory->shm->ops->block_file;
    int result = is_shared ? map_shared(ring, memory) : map_unshared(ring);
    if (result != SINEW_OK) ring_unmap(ring, memory);
    return result;
}

void ring_unmap(struct stream_ring *ring, struct memory *memory)
{
    if (ring->data) munmap(ring->data, 2 * ring->capacity);
    if (ring->area && memory) area_destroy(memory, ring->area);
}
