/* Sizes and offsets beyond 32 bits, on two ranks and with little real memory. */
#include "support/ranks.h"

#include <sys/mman.h>
#include <unistd.h>

#define FOUR_GIB (4096 * MIB)
#define TILE (2 * MIB)

static char *reserve(size_t bytes)
{
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT(memory != MAP_FAILED);
    return memory;
}

/* The first and last tiles are memory of their own, and all between are one and the same. */
static char *reserve_tiled(size_t bytes)
{
    char *data = reserve(bytes);
    int tile = memfd_create("tile", MFD_CLOEXEC);
    EXPECT_OK(ftruncate(tile, TILE));
    for (char *at = data + TILE; at + TILE <= data + bytes; at += TILE)
        EXPECT(mmap(at, TILE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, tile,
                    0) == at);
    close(tile);
    return data;
}

ON_RANKS(exchanges_a_block_beyond_two_gib)
{
    const size_t start = 2150 * MIB, tail = 12345, bytes = start + tail;
    char *data = reserve_tiled(bytes);
    const size_t sent[] = {0, rank == 0 ? bytes : 0}, expected[] = {rank == 1 ? bytes : 0, 0};
    if (rank == 0) {
        pattern_fill(data, 2 * TILE, 1);
        pattern_fill(data + start, tail, 2);
    }
    EXPECT_OK(sinew_alltoallv(world, rank == 0 ? data : NULL, sent, NULL, rank == 1 ? data : NULL,
                              expected, NULL, NULL));
    EXPECT_PATTERN(data, 2 * TILE, 1);
    EXPECT_PATTERN(data + start, tail, 2);
    munmap(data, bytes);
}

ON_RANKS(carries_a_message_beyond_four_gib)
{
    const size_t tail = 12345, bytes = FOUR_GIB + tail;
    char *data = reserve_tiled(bytes);
    if (rank == 0) {
        pattern_fill(data, TILE, 1);
        pattern_fill(data + TILE, TILE, 2);
        pattern_fill(data + FOUR_GIB, tail, 3);
        EXPECT_OK(sinew_send(world, 1, 0, data, bytes, NULL));
    } else {
        sinew_status status;
        EXPECT_OK(sinew_recv(world, 0, 0, data, bytes, &status, NULL));
        EXPECT_EQUAL(status.bytes, bytes);
    }
    EXPECT_PATTERN(data, TILE, 1);
    EXPECT_PATTERN(data + TILE, TILE, 2);
    EXPECT_PATTERN(data + FOUR_GIB, tail, 3);
    munmap(data, bytes);
}

ON_RANKS(exchanges_blocks_at_offsets_beyond_four_gib)
{
    const size_t span = 2 * FOUR_GIB + 4 * MIB;
    const size_t send_offsets[] = {FOUR_GIB + 7, FOUR_GIB / 2 + 1};
    const size_t recv_offsets[] = {2 * FOUR_GIB + 3, FOUR_GIB - 5};
    char *send = reserve(span), *recv = reserve(span);
    for (size_t each = 10; each < 4 * MIB; each *= 60) {
        const size_t bytes[] = {each, each};
        for (int to = 0; to < 2; to++)
            pattern_fill(send + send_offsets[to], each, each + 2 * (size_t)rank + to);
        EXPECT_OK(
            sinew_alltoallv(world, send, bytes, send_offsets, recv, bytes, recv_offsets, NULL));
        for (size_t from = 0; from < 2; from++)
            EXPECT_PATTERN(recv + recv_offsets[from], each, each + 2 * from + rank);
    }
    munmap(send, span);
    munmap(recv, span);
}
