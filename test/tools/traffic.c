/* Makes known traffic from rank 0 to ranks 1 and 2, and checks what sinew_count_traffic() says of
 * it. Ranks 0 and 1 share a host. With the argument "off", the counts must stay 0. */
#include <err.h>
#include <sinew.h>
#include <stdbool.h>
#include <string.h>

#define EXPECT(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))
#define OK(call) EXPECT((call) == SINEW_OK)

enum { SMALL = 8, SMALL_COUNT = 100, LARGE = 3 << 20, PUT = 1000, GOT = 24, BLOCK = 500 };

static sinew_comm *world;
static int rank;
static _Alignas(8) char buffer[LARGE];

static sinew_traffic with(int peer)
{
    sinew_traffic traffic;
    OK(sinew_count_traffic(world, peer, &traffic));
    return traffic;
}

static void exchange_messages(int peer, bool is_on)
{
    sinew_traffic before = with(peer);
    for (int i = 0; i <= SMALL_COUNT; i++) {
        size_t bytes = i < SMALL_COUNT ? SMALL : LARGE;
        sinew_request *request = NULL;
        if (rank == 0) OK(sinew_send(world, peer, 7, buffer, bytes, &request));
        if (rank != 0) OK(sinew_recv(world, peer, 7, buffer, bytes, NULL, NULL));
        OK(sinew_wait(&request, SINEW_FOREVER));
    }
    sinew_message_counts counts = rank == 0 ? with(peer).sent : with(peer).received;
    EXPECT(rank != 0 || before.sent.messages == 0);
    EXPECT(counts.messages == is_on * (SMALL_COUNT + UINT64_C(1)));
    EXPECT(counts.bytes == is_on * (LARGE + (uint64_t)SMALL * SMALL_COUNT));
    EXPECT(counts.packets >= counts.messages);
}

/* Rank 2 is reached in packets, and rank 1 by loads and stores. */
static void access_a_window(int target, bool is_on)
{
    sinew_window *window = NULL;
    OK(sinew_window_alloc(world, PUT, &(void *){NULL}, &window));
    if (rank == 0) {
        OK(sinew_put(window, target, 0, buffer, PUT, NULL));
        OK(sinew_get(window, target, 0, buffer + PUT, GOT, NULL));
        OK(sinew_atomic(window, target, 0, SINEW_UINT64, SINEW_SUM, &(uint64_t){1}, NULL, NULL));
        sinew_traffic all = with(target == 1 ? SINEW_HOST_RANKS : SINEW_NETWORK_RANKS);
        EXPECT(all.bytes_put == (is_on ? PUT : 0) && all.bytes_got == (is_on ? GOT : 0));
        EXPECT(all.atomics == is_on);
    }
    OK(sinew_window_free(window));
}

int main(int argc, char **argv)
{
    bool is_on = argc < 2 || strcmp(argv[1], "off") != 0;
    OK(sinew_init(NULL, &world));
    rank = sinew_rank(world);
    EXPECT(strcmp(with(rank).transport, "self") == 0);
    EXPECT(rank != 0 || strcmp(with(1).transport, "shm") == 0);
    EXPECT(rank != 0 || (strcmp(with(2).transport, "tcp") == 0 && with(2).device));
    EXPECT(rank != 2 || !with(SINEW_HOST_RANKS).transport);
    EXPECT(sinew_count_traffic(world, 3, &(sinew_traffic){0}) == SINEW_ERR_ARGUMENT);

    for (int peer = 1; peer <= 2; peer++)
        if (rank == 0 || rank == peer) exchange_messages(peer - rank, is_on);
    /* Rank 0 sends nothing more until both have counted. */
    for (int peer = 1; peer <= 2; peer++) {
        if (rank == peer) OK(sinew_send(world, 0, 8, NULL, 0, NULL));
        if (rank == 0) OK(sinew_recv(world, peer, 8, NULL, 0, NULL, NULL));
    }
    for (int peer = 1; peer <= 2; peer++) {
        if (rank == 0) OK(sinew_send(world, peer, 9, NULL, 0, NULL));
        if (rank == peer) OK(sinew_recv(world, 0, 9, NULL, 0, NULL, NULL));
    }
    for (int peer = 1; peer <= 2; peer++) access_a_window(peer, is_on);

    sinew_comm *host = NULL;
    OK(sinew_comm_split(world, rank / 2, 0, &host));
    uint64_t before = with(SINEW_HOST_RANKS).sent.bytes;
    OK(sinew_alltoall(host, buffer, buffer + LARGE / 2, BLOCK, NULL));
    EXPECT(rank == 2 || (with(SINEW_HOST_RANKS).sent.bytes - before >= BLOCK) == is_on);
    OK(sinew_finalize(world));
}
