#include "rma/fixture.h"

#include <sys/mman.h>
#include <unistd.h>

static void send_round(const void *out, size_t bytes, void *in, size_t capacity, int result)
{
    sinew_request *send = NULL;
    EXPECT_OK(sinew_send(world, next, 1, out, bytes, &send));
    EXPECT_EQUAL(sinew_recv(world, previous, 1, in, capacity, NULL, NULL), result);
    EXPECT_OK(sinew_wait(&send, SINEW_FOREVER));
}

ON_RANKS(messages_go_between_any_kinds_of_memory)
{
    enum { MOST = MIB + 77, ROOM = 2 * MOST + 8 };
    static const size_t sizes[] = {8, 17000, 40001, 300000, MOST};
    char *kinds[3] = {allocate(ROOM), allocate(ROOM)};
    EXPECT_OK(sinew_register(world, kinds[1], ROOM, SINEW_HOST_MEMORY));
    EXPECT_OK(sinew_alloc(world, ROOM, (void **)&kinds[2]));
    EXPECT(is_zero(kinds[2], ROOM));
    for (size_t i = 0; i < 9 * COUNT_OF(sizes); i++) {
        size_t bytes = sizes[i / 9];
        size_t capacity = bytes - (i % 4 == 0 ? 5 : 0);
        char *out = kinds[i % 3] + 1;
        char *in = kinds[i / 3 % 3] + MOST + 3;
        pattern_fill(out, bytes, i + rank);
        memset(in - 1, 0, bytes + 2);
        send_round(out, bytes, in, capacity, capacity < bytes ? SINEW_ERR_TRUNCATED : SINEW_OK);
        EXPECT_PATTERN(in, capacity, i + previous);
        EXPECT(!in[-1] && !in[capacity]);
    }
    EXPECT_OK(sinew_deregister(world, kinds[1]));
    EXPECT_OK(sinew_free(world, kinds[2]));
    free(kinds[0]);
    free(kinds[1]);
}

/* With both ends waiting, both copy. */
ON_RANKS(allocated_buffers_bounce_intact)
{
    char *data = NULL;
    EXPECT_OK(sinew_alloc(world, MIB, (void **)&data));
    for (int turn = 0; ranks == 2 && turn < 30; turn++) {
        if (turn % 2 == rank) {
            pattern_fill(data, MIB, turn);
            EXPECT_OK(sinew_send(world, next, 1, data, MIB, NULL));
            memset(data, 0, MIB);
        } else {
            EXPECT_OK(sinew_recv(world, next, 1, data, MIB, NULL, NULL));
            EXPECT_PATTERN(data, MIB, turn);
        }
    }
    EXPECT_OK(sinew_free(world, data));
}

ON_RANKS(freeing_returns_the_pages_that_peers_mapped_too)
{
    char *in = allocate(4 * MIB);
    size_t before = memory_in_use("RssShmem");
    for (int round = 0; round < 10; round++) {
        void *out = NULL;
        EXPECT_OK(sinew_alloc(world, 4 * MIB, &out));
        pattern_fill(out, 4 * MIB, round + rank);
        send_round(out, 4 * MIB, in, 4 * MIB, SINEW_OK);
        EXPECT_PATTERN(in, 4 * MIB, round + previous);
        EXPECT_OK(sinew_free(world, out));
    }
    MEET();
    EXPECT(memory_in_use("RssShmem") < before + 4 * MIB);
    free(in);
}

static char *map_at(char *address, size_t bytes)
{
    char *data = mmap(address, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
    EXPECT(data != MAP_FAILED);
    return data;
}

/* An adapter that used a stale registration would move the old pages' bytes. */
ON_RANKS(transfers_see_the_pages_of_the_moment)
{
    size_t bytes = 256 * KIB;
    char *data = map_at(NULL, 2 * bytes);
    sinew_registration_counts before, after;
    EXPECT_OK(sinew_count_registrations(world, &before));
    for (int round = 0; round < 9; round++) {
        if (round == 3) map_at(data, 2 * bytes);
        if (round == 6) EXPECT_OK(madvise(data, 2 * bytes, MADV_DONTNEED));
        pattern_fill(data, bytes, round + rank);
        send_round(data, bytes, data + bytes, bytes, SINEW_OK);
        EXPECT_PATTERN(data + bytes, bytes, round + previous);
    }
    EXPECT_OK(munmap(data, 2 * bytes));
    EXPECT_OK(sinew_count_registrations(world, &after));
    if (after.hits > before.hits) EXPECT(after.invalidations >= before.invalidations + 3);
}

ON_RANKS(memory_that_is_read_only_can_be_sent)
{
    char *out = map_at(NULL, MIB);
    char *in = allocate(MIB);
    pattern_fill(out, MIB, rank);
    EXPECT_OK(mprotect(out, MIB, PROT_READ));
    send_round(out, MIB, in, MIB, SINEW_OK);
    EXPECT_PATTERN(in, MIB, previous);
    EXPECT_OK(munmap(out, MIB));
    free(in);
}

ON_RANKS(refuses_bad_memory_calls)
{
    static char own[64];
    void *data = own;
    EXPECT_ERROR(sinew_alloc(world, SIZE_MAX - 9, &data), SINEW_ERR_MEMORY, "the machine has");
    EXPECT(!data && sinew_alloc(world, 0, &data) == SINEW_OK && !data);
    EXPECT_OK(sinew_free(world, NULL));
    EXPECT_ERROR(sinew_free(world, own), SINEW_ERR_ARGUMENT, "sinew_alloc");
    EXPECT_ERROR(sinew_register(world, own, 8, 7), SINEW_ERR_UNSUPPORTED, "kind");

    EXPECT_OK(sinew_alloc(world, 100, &data));
    EXPECT((uintptr_t)data % getpagesize() == 0);
    EXPECT_ERROR(sinew_free(world, (char *)data + 1), SINEW_ERR_ARGUMENT, "start");
    EXPECT_ERROR(sinew_deregister(world, data), SINEW_ERR_ARGUMENT, "sinew_register");
    EXPECT_ERROR(sinew_register(world, data, 8, SINEW_HOST_MEMORY), SINEW_ERR_ARGUMENT, "overlap");
    sinew_key key;
    EXPECT_OK(sinew_grant(world, next, data, 8, SINEW_READ, &key));
    EXPECT_ERROR(sinew_free(world, data), SINEW_ERR_ARGUMENT, "still uses");
    EXPECT_OK(sinew_revoke(world, &key));
    EXPECT_OK(sinew_free(world, data));
    EXPECT_EQUAL(sinew_free(world, data), SINEW_ERR_ARGUMENT);
}
