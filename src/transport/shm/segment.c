#include "transport/shm/segment.h"

#include "util/descriptors.h"
#include "util/error.h"
#include "util/file_size.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

int segment_map(int memory, size_t bytes, char **segment)
{
    void *mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (mapping == MAP_FAILED)
        return fail(SINEW_ERR_SYSTEM, "cannot map shared memory: %m (see ulimit -v)");
    /* Dumping the core would otherwise allocate every page that is only reserved. */
    madvise(mapping, bytes, MADV_DONTDUMP);
    madvise(mapping, bytes, MADV_DONTFORK);
    *segment = mapping;
    return SINEW_OK;
}

int segment_create(struct shm *shm, size_t bytes)
{
    int result = file_size_check(bytes);
    if (result != SINEW_OK) return result;
    shm->memory = descriptor_withhold(memfd_create("sinew", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    /* Sealed, so that no holder of the descriptor can turn an access into SIGBUS. */
    if (shm->memory < 0 || ftruncate(shm->memory, (off_t)bytes) != 0 ||
        fchmod(shm->memory, S_IRUSR | S_IWUSR) != 0 ||
        fcntl(shm->memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0)
        return fail(
            SINEW_ERR_SYSTEM,
            "cannot create shared memory: %m (allow memfd_create, or set SINEW_TRANSPORTS=^shm)");
    struct transport *transport = &shm->transport;
    size_t offset = 0;
    transport->segment_bytes = bytes;
    result = segment_map(shm->memory, bytes, &transport->segment);
    if (result == SINEW_OK) result = segment_share(transport, sizeof(struct door), &offset);
    shm->door = (struct door *)transport->segment;
    return result;
}

void segment_destroy(struct shm *shm)
{
    if (shm->transport.segment) munmap(shm->transport.segment, shm->transport.segment_bytes);
    descriptor_close(shm->memory);
}

int segment_share(struct transport *transport, size_t bytes, size_t *offset)
{
    struct shm *shm = shm_of(transport);
    size_t start = round_up(shm->segment_used, _Alignof(struct ring));
    if (bytes > transport->segment_bytes - min_size(start, transport->segment_bytes))
        return fail(SINEW_ERR_MEMORY, "the shared segment of %zu bytes is full",
                    transport->segment_bytes);
    /* Allocating now turns what would be SIGBUS at the first touch into an error. */
    if (bytes && TEMP_FAILURE_RETRY(fallocate(shm->memory, 0, (off_t)start, (off_t)bytes)) != 0)
        return fail(SINEW_ERR_MEMORY,
                    "cannot allocate %zu bytes of shared memory: %m (raise the limit on memory, or "
                    "set SINEW_TRANSPORTS=^shm)",
                    bytes);
    shm->segment_used = start + bytes;
    *offset = start;
    return SINEW_OK;
}
