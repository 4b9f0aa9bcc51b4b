#include "transport/rig.h"

#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

const char *transport_name;

struct node nodes[MAX_NODES];
static int node_count;

/* Kept until the end, so that a second completion is caught. */
static struct sending {
    struct operation operation;
    struct sending *next;
    void *payload;
    size_t bytes;
} * sendings;

static uint64_t seed_of(const struct node *from, const struct node *to, uint64_t sequence)
{
    return ~((sequence * MAX_NODES + from->index) * MAX_NODES + to->index);
}

static void note_upcall(struct node *node)
{
    EXPECT_THAT(node->in_upcall_scope, "an upcall or completion came outside progress and attend");
    node->upcalls++;
}

static struct node *node_known_as(struct node *node, peer_id number)
{
    for (int i = 0; i < node_count; i++)
        if (node->numbers[i] == number) return &nodes[i];
    testing_fail(__FILE__, __LINE__, "node %d knows no peer %u", node->index, number);
}

static bool deliver(void *owner, peer_id number, const struct header *header, const void *payload,
                    size_t bytes)
{
    struct node *node = owner, *from = node_known_as(node, number);
    struct flow *flow = &from->to[node->index];
    uint64_t seed = seed_of(from, node, flow->received);
    note_upcall(node);
    EXPECT_THAT(!node->lost[from->index], "a packet came from a peer that was lost");
    EXPECT_THAT(flow->received < flow->sent, "a packet came twice, or was never sent");
    EXPECT_EQUAL(~header->tag, flow->received);
    EXPECT_EQUAL(~header->value, flow->received_bytes);
    EXPECT_EQUAL(header->route, seed);
    EXPECT_PATTERN(payload, bytes, seed);
    flow->received++;
    flow->received_bytes += bytes;
    if (flow->received == flow->sent) EXPECT_EQUAL(flow->received_bytes, flow->sent_bytes);
    if (!node->on_packet) return true;
    bool answer = node->on_packet(node, from);
    EXPECT_PATTERN(payload, bytes, seed);
    return answer;
}

static void lost(void *owner, peer_id number, const char *why)
{
    struct node *node = owner;
    note_upcall(node);
    EXPECT(why && *why);
    EXPECT_THAT(node->expects_trouble, "node %d lost peer %u: %s", node->index, number, why);
    node->lost[node_known_as(node, number)->index] = true;
}

/* INSTANCE_DEVICES lists devices that the nodes take in turn. */
static void choose_device(struct node *node)
{
    const char *list = getenv("INSTANCE_DEVICES"), *rest = list, *item = NULL;
    size_t length = 0;
    for (int i = 0; list && i <= node->index; i++)
        if (!settings_next_item(&rest, &item, &length)) {
            rest = list;
            settings_next_item(&rest, &item, &length);
        }
    char *devices = node->settings.devices;
    if (length) snprintf(devices, SETTING_TEXT_MAX, "%.*s", (int)length, item);
    if (!*devices && runs_over_ip(transport_name)) snprintf(devices, SETTING_TEXT_MAX, "lo");
}

int node_try_open(int index, int count, uint64_t secret)
{
    struct node *node = &nodes[index];
    *node = (struct node){.index = index};
    node_count = count;
    for (int i = 0; i < MAX_NODES; i++) node->numbers[i] = i;
    int result = settings_load(NULL, &node->settings);
    if (result != SINEW_OK) return result;
    choose_device(node);
    struct transport_params params = {.name = transport_name,
                                      .settings = &node->settings,
                                      .up = {deliver, lost},
                                      .owner = node,
                                      .secret = secret,
                                      .job_size = count,
                                      .host_size = count,
                                      .host_rank = index};
    struct transport *transport = NULL;
    result = catalog_open(&params, &transport);
    if (result != SINEW_OK) return result;
    node->transport = transport;
    node->address_bytes = min_size(transport->address_bytes, TRANSPORT_ADDRESS_MAX);
    memcpy(node->address, transport->address, node->address_bytes);
    return SINEW_OK;
}

struct node *nodes_open(int count)
{
    for (int i = 0; i < count; i++) EXPECT_OK(node_try_open(i, count, JOB_SECRET));
    return nodes;
}

struct node *pair_open(void)
{
    struct node *pair = nodes_open(2);
    send_packet(&pair[0], &pair[1], 1, 0);
    send_packet(&pair[1], &pair[0], 1, 0);
    settle();
    return pair;
}

void node_close(struct node *node)
{
    if (!node->transport) return;
    for (int i = 0; i < node_count; i++) unlink_from(node, &nodes[i]);
    node->transport->ops->close(node->transport);
    node->transport = NULL;
}

void nodes_close(void)
{
    for (int i = 0; i < node_count; i++) node_close(&nodes[i]);
    while (sendings) {
        struct sending *next = sendings->next;
        free(sendings->payload);
        free(sendings);
        sendings = next;
    }
}

struct link *link_to(struct node *from, struct node *to)
{
    struct link **link = &from->links[to->index];
    if (*link) return *link;
    struct link_params params = {.peer = from->numbers[to->index],
                                 .alias = to->numbers[from->index],
                                 .address = to->address,
                                 .address_bytes = to->address_bytes};
    EXPECT_OK(from->transport->ops->connect(from->transport, &params, link));
    EXPECT(*link && (*link)->transport == from->transport);
    return *link;
}

void unlink_from(struct node *from, struct node *to)
{
    if (from->links[to->index]) from->transport->ops->disconnect(from->links[to->index]);
    from->links[to->index] = NULL;
}

static void call_counting(struct node *node, int (*call)(struct transport *transport))
{
    int before = node->upcalls;
    node->in_upcall_scope = true;
    int happened = call(node->transport);
    node->in_upcall_scope = false;
    EXPECT_THAT(happened >= (node->upcalls > before), "%d upcalls were counted as %d",
                node->upcalls - before, happened);
}

void drive(struct node *node)
{
    const struct transport_ops *ops = node->transport->ops;
    call_counting(node, ops->progress);
    if (ops->attend) call_counting(node, ops->attend);
}

void drive_all(void)
{
    int upcalls = 0;
    for (struct node *node = nodes; node < nodes + node_count; node++) {
        if (!node->transport || node->paused) continue;
        upcalls -= node->upcalls;
        drive(node);
        upcalls += node->upcalls;
    }
    /* A device emulated in software needs the core too. */
    static unsigned idle_rounds;
    idle_rounds = upcalls ? 0 : idle_rounds + 1;
    if (idle_rounds > 32) sched_yield();
}

void drive_for(int64_t nanoseconds)
{
    for (int64_t end = clock_now() + testing_patience(nanoseconds); clock_now() < end;) drive_all();
}

bool readable(const struct node *node)
{
    return poll(&(struct pollfd){node->transport->descriptor, POLLIN, 0}, 1, 0) == 1;
}

bool falls_asleep(struct node *node)
{
    return node->transport->ops->arm(node->transport) && !readable(node);
}

static void complete(struct completion *completion, int result)
{
    struct operation *operation = container_of(completion, struct operation, completion);
    note_upcall(operation->node);
    EXPECT_THAT(operation->posted, "a completion came for something that was not posted");
    EXPECT_THAT(!operation->finished, "a completion came twice");
    EXPECT(result == SINEW_OK || (result < 0 && *sinew_last_error()));
    if (!operation->node->expects_trouble) EXPECT_OK(result);
    operation->finished = true;
    operation->result = result;
    operation->node->posted--;
}

struct completion *operation_begin(struct operation *operation, struct node *node)
{
    *operation = (struct operation){.completion = {complete}, .node = node};
    return &operation->completion;
}

bool operation_accepted(struct operation *operation, int answer)
{
    EXPECT(answer <= TRANSPORT_RETRY);
    if (answer < 0 && !operation->node->expects_trouble) EXPECT_OK(answer);
    if (answer == TRANSPORT_RETRY) return false;
    operation->posted = answer == TRANSPORT_POSTED;
    operation->finished = !operation->posted;
    operation->result = operation->posted ? SINEW_OK : answer;
    operation->node->posted += operation->posted;
    return true;
}

void operation_succeeds(struct operation *operation)
{
    DRIVE_UNTIL(operation->finished);
    EXPECT_OK(operation->result);
}

/* Spoils the bytes first, to expose a provider that still needs them. */
static void release_payload(struct sending *sending)
{
    explicit_bzero(sending->payload, sending->bytes);
    free(sending->payload);
    sending->payload = NULL;
}

static void complete_send(struct completion *completion, int result)
{
    complete(completion, result);
    release_payload(container_of(completion, struct sending, operation.completion));
}

int try_send(struct node *from, struct node *to, size_t bytes, unsigned flags)
{
    struct flow *flow = &from->to[to->index];
    uint64_t seed = seed_of(from, to, flow->sent);
    struct sending *sending = allocate(sizeof *sending);
    *sending = (struct sending){.payload = pattern_new(bytes, seed), .bytes = bytes};
    struct completion *completion = operation_begin(&sending->operation, from);
    completion->done = complete_send;
    struct packet packet = {.header = {seed, ~flow->sent, ~flow->sent_bytes},
                            .payload = bytes ? sending->payload : NULL,
                            .bytes = bytes,
                            .flags = flags & ~COPIED,
                            .completion = flags & COPIED ? NULL : completion};
    int answer = from->transport->ops->send(link_to(from, to), &packet);
    bool taken = operation_accepted(&sending->operation, answer) && answer >= 0;

    if (taken && flags & PACKET_DIVISIBLE)
        EXPECT(packet.bytes <= bytes && (packet.bytes > 0 || bytes == 0));
    else if (answer >= 0)
        EXPECT_EQUAL(packet.bytes, bytes);
    flow->sent += taken;
    flow->sent_bytes += taken ? packet.bytes : 0;
    if (answer == TRANSPORT_POSTED) {
        sending->next = sendings;
        sendings = sending;
        EXPECT_THAT(!(flags & COPIED), "a packet without a completion was posted");
    } else {
        release_payload(sending);
        free(sending);
    }
    return answer;
}

void send_packet(struct node *from, struct node *to, size_t bytes, unsigned flags)
{
    DRIVE_UNTIL(try_send(from, to, bytes, flags) != TRANSPORT_RETRY);
}

void settle(void)
{
    for (struct node *node = nodes; node < nodes + node_count; node++) {
        for (int to = 0; to < node_count; to++)
            DRIVE_UNTIL(node->to[to].received == node->to[to].sent);
        DRIVE_UNTIL(node->posted == 0);
    }
}
