/* Broadcasts with SINEW_MULTICAST, over the link of rxe-guest. scripts/test-verbs makes that lose,
 * repeat and reorder multicast datagrams, and nothing else. */
#include "core/comm.h"

#undef fail /* Check has its own */
#include "support/ranks.h"

#include <stdlib.h>

/* On so slow a network, seven hosts form a binary tree, and join at their first broadcast. */
#define SETTINGS "multicast=yes network_latency=25000000 network_overhead=40000000 devices="

/* With rank 0 as the root, RELAY is the parent of the leader of LEAF's host. */
enum { RELAY = 5, LEAF = 8, FIRST_ACROSS = 2, LAST_ACROSS = RELAY };
enum { ROUNDS = 60, COMMUNICATORS = 18, TAPS_MAX = 2 * COMMUNICATORS };

static bool is_across_the_link(void)
{
    return rank >= FIRST_ACROSS && rank <= LAST_ACROSS;
}

/* ---- A tap between the provider and the library ---------------------------------------------- */

static struct tap {
    struct multicast_listener listener;
    struct multicast_listener *library;
    bool has_heard[ROUNDS]; /* by sequence */
} taps[TAPS_MAX], *last_tap = taps;

static const struct transport_ops *provider;
static int groups;
static bool garbles;

static void hear(struct multicast_listener *listener, const struct header *header,
                 const void *payload, size_t bytes)
{
    static const char nonsense[4 * KIB] = "nonsense";
    struct tap *tap = (struct tap *)listener;
    struct header forged = *header;
    if (header->tag < ROUNDS) tap->has_heard[header->tag] = true;
    if (garbles) {
        size_t sizes[] = {bytes + 1, sizeof nonsense, bytes, bytes};
        forged.value += header->tag % 4 == 2;
        forged.tag += header->tag % 4 == 3 ? UINT64_C(1) << 40 : 0;
        tap->library->hear(tap->library, &forged, nonsense, sizes[header->tag % 4]);
    }
    tap->library->hear(tap->library, header, payload, bytes);
}

static int join(struct transport *transport, uint64_t name, struct multicast_listener *listener,
                struct multicast_group **group)
{
    EXPECT(++last_tap < taps + TAPS_MAX);
    *last_tap = (struct tap){.listener.hear = hear, .library = listener};
    int result = provider->join(transport, name, listener ? &last_tap->listener : NULL, group);
    groups += result == SINEW_OK;
    return result;
}

static void leave(struct multicast_group *group)
{
    groups--;
    provider->leave(group);
}

/* ---- Checks ---------------------------------------------------------------------------------- */

static void broadcast(sinew_comm *comm, int root, size_t bytes, uint64_t seed)
{
    char data[2 * TRANSPORT_MULTICAST_MAX] = "";
    if (rank == root) pattern_fill(data, bytes, seed);
    sinew_request *request = NULL;
    EXPECT_OK(sinew_bcast(comm, bytes ? data : NULL, bytes, root, seed % 2 ? &request : NULL));
    EXPECT_OK(sinew_wait(&request, SINEW_FOREVER));
    EXPECT_PATTERN(data, bytes, seed);
    EXPECT_EQUAL(data[bytes], 0);
}

static sinew_comm *copy_of_world(void)
{
    sinew_comm *comm = NULL;
    EXPECT_OK(sinew_comm_dup(world, &comm));
    broadcast(comm, 0, 8, 0);
    return comm;
}

ON_RANKS(opens_with_a_tap)
{
    static struct transport_ops tapped;
    world = world_open(is_across_the_link() ? SETTINGS "rxe2" : SETTINGS "rxe1");
    struct context *context = world->context;
    provider = context->network.transport->ops;
    tapped = *provider;
    tapped.join = join;
    tapped.leave = leave;
    context->network.transport->ops = &tapped;
}

ON_RANKS(repairs_what_the_link_loses)
{
    sinew_comm *comm = copy_of_world();
    EXPECT_OK(sinew_barrier(world, NULL));
    uint64_t seed = 1;
    for (int round = 1; round < ROUNDS; round++)
        broadcast(comm, 0, random_below(&seed, TRANSPORT_MULTICAST_MAX + 1), round);
    EXPECT_OK(sinew_barrier(world, NULL));
    int heard = 0;
    for (int round = 1; round < ROUNDS; round++) heard += last_tap->has_heard[round];
    if (is_across_the_link())
        EXPECT_THAT(heard > 0 && heard < ROUNDS - 1, "it heard %d of %d", heard, ROUNDS - 1);
    EXPECT_OK(sinew_comm_free(comm));
}

/* The tree alone could not get the data past a rank that has yet to enter the broadcast. */
ON_RANKS(overtakes_a_late_relay)
{
    sinew_comm *comm = copy_of_world();
    for (int tries = 0, overtook = false; !overtook; tries++) {
        EXPECT(tries < 10);
        EXPECT_OK(sinew_barrier(world, NULL));
        int patience = (int)testing_patience(1000);
        if (rank == RELAY) overtook = sinew_probe(world, LEAF, 0, NULL, patience) == SINEW_OK;
        broadcast(comm, 0, TRANSPORT_MULTICAST_MAX, tries);
        if (rank == LEAF) EXPECT_OK(sinew_send(world, RELAY, 0, NULL, 0, NULL));
        if (rank == RELAY) EXPECT_OK(sinew_recv(world, LEAF, 0, NULL, 0, NULL, NULL));
        EXPECT_OK(
            sinew_allreduce(world, SINEW_IN_PLACE, &overtook, 1, SINEW_INT32, SINEW_MAX, NULL));
    }
    EXPECT_OK(sinew_comm_free(comm));
}

ON_RANKS(takes_any_root_and_size_and_no_nonsense)
{
    static const size_t sizes[] = {0, 1, 513, TRANSPORT_MULTICAST_MAX, TRANSPORT_MULTICAST_MAX + 1};
    sinew_comm *comm = copy_of_world();
    for (int round = 0; round < 2 * ranks * (int)COUNT_OF(sizes) / 3; round++) {
        garbles = round >= ranks;
        broadcast(comm, round % ranks, sizes[round % COUNT_OF(sizes)], round);
    }
    garbles = false;
    EXPECT_OK(sinew_comm_free(comm));
}

/* RELAY disagrees. Those that succeed all the same must have the root's data. */
static void disagree(int root, size_t bytes, const char *mention)
{
    enum { BYTES = 100 };
    sinew_comm *comm = copy_of_world();
    char data[2 * BYTES];
    pattern_fill(data, sizeof data, rank);
    int result = rank == RELAY ? sinew_bcast(comm, data, bytes, root, NULL)
                               : sinew_bcast(comm, data, BYTES, 0, NULL);
    if (rank == RELAY || result != SINEW_OK)
        EXPECT_ERROR(result, SINEW_ERR_MISMATCH, "%s", mention);
    else
        EXPECT_PATTERN(data, BYTES, 0);
    EXPECT_OK(sinew_barrier(world, NULL));
    EXPECT_OK(sinew_comm_free(comm));
}

ON_RANKS(names_a_disagreement)
{
    disagree(0, 101, "101");
    disagree(1, 100, "root");
}

/* There are more of them than a context joins groups. */
ON_RANKS(leaves_the_groups_of_freed_communicators)
{
    sinew_comm *comms[COMMUNICATORS];
    int descriptors = open_descriptors();
    for (int i = 0; i < COMMUNICATORS; i++) comms[i] = copy_of_world();
    EXPECT(groups < COMMUNICATORS && (groups > 0 || !is_across_the_link()));
    for (int i = 0; i < COMMUNICATORS; i++) broadcast(comms[i], 0, 100, i);
    for (int i = 0; i < COMMUNICATORS; i++) EXPECT_OK(sinew_comm_free(comms[i]));
    EXPECT_EQUAL(groups, 0);
    EXPECT_EQUAL(open_descriptors(), descriptors);
    broadcast(world, 0, 100, 0); /* and sinew_finalize leaves this one */
}

int main(int argc, char **argv)
{
    static const struct job jobs[] = {{"multicast", "aabcdefgg", .without_world = true}};
    return run_jobs(argc, argv, jobs, COUNT_OF(jobs));
}
