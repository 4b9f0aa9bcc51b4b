/* Several instances of one transport in one process, with upcalls that check the contract. */
#pragma once

#include "support/testing.h"
#include "transport/catalog.h"

enum { MAX_NODES = 24 };

#define JOB_SECRET UINT64_C(0x5ec2e7f00d15ea5e)

/* Something that a provider may answer with TRANSPORT_POSTED. */
struct operation {
    struct completion completion;
    struct node *node;
    bool posted;
    bool finished;
    int result;
};

/* What one node has sent to another. Each packet is checked against it on arrival. */
struct flow {
    uint64_t sent, sent_bytes;
    uint64_t received, received_bytes;
};

struct node {
    struct transport *transport; /* NULL once closed */
    struct settings settings;
    unsigned char address[TRANSPORT_ADDRESS_MAX];
    size_t address_bytes;
    peer_id numbers[MAX_NODES]; /* by which it knows each node; at first, their indices */
    struct link *links[MAX_NODES];
    struct flow to[MAX_NODES];
    bool lost[MAX_NODES];
    bool expects_trouble; /* may lose peers, and its sends may fail */
    bool paused;          /* left out by drive_all */
    bool in_upcall_scope;
    int index;
    int upcalls;
    int posted;
    bool (*on_packet)(struct node *node, struct node *from); /* gives deliver's answer */
};

extern const char *transport_name;
extern struct node nodes[MAX_NODES];

/* Returns the provider's code. */
int node_try_open(int index, int count, uint64_t secret);
struct node *nodes_open(int count);
void node_close(struct node *node);
void nodes_close(void);

/* Connects on first use. */
struct link *link_to(struct node *from, struct node *to);
void unlink_from(struct node *from, struct node *to);

/* Opens two nodes, and exchanges a packet each way. */
struct node *pair_open(void);

void drive(struct node *node);
void drive_all(void);
void drive_for(int64_t nanoseconds);

#define DRIVE_UNTIL(condition)                                                                     \
    for (int64_t deadline_ = clock_now() + testing_patience(20 * SECOND); !(condition);            \
         drive_all())                                                                              \
    EXPECT_THAT(clock_now() < deadline_, "waited in vain for %s", #condition)

/* Whether the node's descriptor is readable now, and whether it is not after a successful `arm`. */
bool readable(const struct node *node);
bool falls_asleep(struct node *node);

/* Returns the completion to hand to the provider. */
struct completion *operation_begin(struct operation *operation, struct node *node);
/* Notes the provider's answer. False after TRANSPORT_RETRY. */
bool operation_accepted(struct operation *operation, int answer);
void operation_succeeds(struct operation *operation);

/* Beside the packet_flags: send without a completion. */
enum { COPIED = 1 << 16 };

/* Offers the flow's next packet once, and returns the provider's answer. */
int try_send(struct node *from, struct node *to, size_t bytes, unsigned flags);
void send_packet(struct node *from, struct node *to, size_t bytes, unsigned flags);

/* Drives until every packet has arrived and every operation has completed. */
void settle(void);

/* Each adds the tests that suit `sample`. */
void add_packet_tests(TCase *tests, struct transport *sample);
void add_link_tests(TCase *tests, struct transport *sample);
void add_memory_tests(TCase *tests, struct transport *sample);
