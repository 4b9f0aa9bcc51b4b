/* What the all-to-all algorithms pack and relay among several hosts. The input chooses the hosts,
 * the algorithm and the sizes, and alters packets between hosts. Nothing may crash, outlast an
 * abort, or write outside a buffer; and until a packet is altered, all results must be right.
 *
 * The ranks are contexts of this process. All use shared memory, but are told of several hosts. */
#include "fuzz/script.h"
#include "fuzz/targets.h"
#include "job/layers.h"

enum { RANKS = 6, ROUNDS = 3, BLOCK_MAX = 3000, GUARD_BYTES = 64, UNTOUCHED = 0xa5 };
enum { TURNS_BEFORE_ABORT = 60, TURNS_MAX = 10000 };

const char *const bundles_words[] = {NULL};

static struct member {
    sinew_comm *world;
    const void *offer;
    sinew_comm *comm;
    sinew_request *request;
    int result;
    size_t sent[RANKS];
    size_t expected[RANKS];
    uint8_t send[RANKS * BLOCK_MAX];
    uint8_t recv[RANKS * BLOCK_MAX + GUARD_BYTES];
    sinew_inbox inbox;
} members[RANKS];

/* ---- Faults ---------------------------------------------------------------------------------- */

static const struct transport_ops *true_ops;
static unsigned packets_until_fault; /* 0 for never */
static bool was_altered;

/* Neighbours share memory, and so have to trust each other. */
static bool is_between_hosts(const struct link *link)
{
    const struct member *sender = members;
    while (sender->world->context->shm.transport != link->transport) sender++;
    return !peer_shares_memory(sender->world->context, link->peer);
}

static int send_with_faults(struct link *link, struct packet *packet)
{
    static char payload[sizeof members->send * RANKS];
    bool is_whole = route_kind(packet->header.route) == PACKET_EAGER;
    bool has_data = is_whole || route_kind(packet->header.route) == PACKET_DATA;
    if (!has_data || !is_between_hosts(link) || !packet->bytes || packet->bytes > sizeof payload ||
        !packets_until_fault || --packets_until_fault)
        return true_ops->send(link, packet);
    struct packet forged = *packet;
    forged.payload = memcpy(payload, packet->payload, packet->bytes);
    bool is_cut = is_whole && take_byte() % 4 == 0;
    if (is_cut)
        forged.bytes = take_byte() % packet->bytes;
    else
        alter(payload, forged.bytes);
    was_altered = true;
    packets_until_fault = take_byte() % 8;
    int answer = true_ops->send(link, &forged);
    if (!is_cut) packet->bytes = forged.bytes;
    return answer;
}

/* ---- The job --------------------------------------------------------------------------------- */

static pthread_barrier_t gate;

static int gather(const void *mine, void *all, size_t bytes, void *member)
{
    ((struct member *)member)->offer = mine;
    pthread_barrier_wait(&gate);
    for (int rank = 0; rank < RANKS; rank++)
        memcpy((char *)all + rank * bytes, members[rank].offer, bytes);
    pthread_barrier_wait(&gate);
    return 0;
}

static void *join(void *subject)
{
    struct member *member = subject;
    sinew_config *config = NULL;
    PROMISE(sinew_config_create(&config) == SINEW_OK &&
            sinew_config_set(config, "transports", "shm") == SINEW_OK &&
            sinew_config_set(config, "progress_thread", "no") == SINEW_OK &&
            sinew_config_set_allgather(config, (int)(member - members), RANKS, gather, member) ==
                0);
    PROMISE(sinew_init(config, &member->world) == SINEW_OK);
    PROMISE(sinew_barrier(member->world, NULL) == SINEW_OK);
    sinew_config_free(config);
    return NULL;
}

/* It lasts for all inputs. */
static void start_job(void)
{
    static struct transport_ops faulty_ops;
    pthread_t threads[RANKS];
    pthread_barrier_init(&gate, NULL, RANKS);
    for (int rank = 0; rank < RANKS; rank++)
        PROMISE(pthread_create(&threads[rank], NULL, join, &members[rank]) == 0);
    for (int rank = 0; rank < RANKS; rank++) pthread_join(threads[rank], NULL);
    true_ops = members->world->context->shm.transport->ops;
    faulty_ops = *true_ops;
    faulty_ops.send = send_with_faults;
    for (int rank = 0; rank < RANKS; rank++)
        members[rank].world->context->shm.transport->ops = &faulty_ops;
}

/* Without the blocking call that would need a thread for each rank. */
static void make_communicator(const char *hosts, const char *algorithm)
{
    static const peer_id all[RANKS] = {0, 1, 2, 3, 4, 5};
    for (struct member *member = members; member < members + RANKS; member++) {
        struct context *context = member->world->context;
        for (int rank = 0; rank < RANKS; rank++) context->host_of[rank] = hosts[rank] - 'a';
        snprintf(context->settings.alltoallv, SETTING_TEXT_MAX, "%s", algorithm);
        PROMISE(layers_build(context, all, RANKS, &member->comm) == SINEW_OK);
    }
    for (struct member *member = members; member < members + RANKS; member++)
        for (int rank = 0; rank < RANKS; rank++) member->comm->ids[rank] = members[rank].comm->id;
}

/* True once all have finished. */
static bool take_turns(int count)
{
    for (int unfinished = RANKS; unfinished; count--) {
        if (!count) return false;
        unfinished = 0;
        for (struct member *member = members; member < members + RANKS; member++) {
            sinew_progress(member->world, 0);
            if (member->request) member->result = sinew_wait(&member->request, 0);
            unfinished += member->request != NULL;
        }
    }
    return true;
}

/* ---- A round --------------------------------------------------------------------------------- */

static uint8_t content(int from, int to)
{
    return (uint8_t)(from * RANKS + to);
}

static void post(bool knows_sizes)
{
    static const size_t sizes[] = {0, 1, 5, 40, 200, BLOCK_MAX};
    size_t kinds[] = {TAKE_ONE_OF(sizes), TAKE_ONE_OF(sizes), TAKE_ONE_OF(sizes)};
    for (int from = 0; from < RANKS; from++) {
        uint8_t *block = members[from].send;
        for (int to = 0; to < RANKS; block += members[from].sent[to++]) {
            size_t bytes = kinds[(from + to * to) % COUNT_OF(kinds)];
            members[from].sent[to] = members[to].expected[from] = bytes;
            memset(block, content(from, to), bytes);
        }
    }
    for (struct member *member = members; member < members + RANKS; member++) {
        memset(member->recv, UNTOUCHED, sizeof member->recv);
        member->result =
            knows_sizes ? sinew_alltoallv(member->comm, member->send, member->sent, NULL,
                                          member->recv, member->expected, NULL, &member->request)
                        : sinew_exchange(member->comm, member->send, member->sent, NULL,
                                         &member->inbox, &member->request);
    }
}

static void check(int rank, bool knows_sizes)
{
    struct member *member = &members[rank];
    const uint8_t *got = knows_sizes ? member->recv : member->inbox.data;
    size_t at = 0;
    PROMISE(was_altered || member->result == SINEW_OK);
    for (int from = 0; from < RANKS; from++)
        for (size_t end = at + member->expected[from]; at < end; at++)
            PROMISE(was_altered || got[at] == content(from, rank));
    for (size_t i = 0; i < GUARD_BYTES; i++) PROMISE(member->recv[at + i] == UNTOUCHED);
    sinew_inbox_free(&member->inbox);
}

/* False if it had to be aborted, because a rank waits for what an altered packet promised. */
static bool pass_round(void)
{
    bool knows_sizes = take_byte() % 2;
    packets_until_fault = take_byte() % 32;
    post(knows_sizes);
    bool has_finished = false;
    for (int turns = 0; !has_finished && turns < (was_altered ? TURNS_BEFORE_ABORT : TURNS_MAX);
         turns++)
        has_finished = take_turns(1);
    if (!has_finished) {
        PROMISE(was_altered && sinew_comm_abort(members->comm, NULL) == SINEW_OK);
        PROMISE(take_turns(TURNS_MAX));
    }
    for (int rank = 0; rank < RANKS; rank++) check(rank, knows_sizes);
    return has_finished;
}

void fuzz_bundles(const uint8_t *data, size_t bytes)
{
    static const char *const placements[] = {"aabbcc", "aaabbb", "aabcde", "abbcdd", "abcdef"};
    static const char *const algorithms[] = {"auto",     "auto:radix=2",       "parlogna:radix=2",
                                             "parlinna", "parlinna:staggered", "async"};
    script = (struct script){data, bytes};
    was_altered = false;
    if (!true_ops) start_job();
    const char *hosts = TAKE_ONE_OF(placements);
    make_communicator(hosts, TAKE_ONE_OF(algorithms));
    for (int round = 0; round < ROUNDS && pass_round();) round++;
    packets_until_fault = 0;
    for (int rank = 0; rank < RANKS; rank++) PROMISE(sinew_comm_free(members[rank].comm) == 0);
    take_turns(1);
}
