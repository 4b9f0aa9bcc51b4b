/* Shows that the strict providers bite: each test breaks a rule, beside a case that keeps it. */
#include "ofi/strict/strict.h"
#include "ofi/suites.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <signal.h>

enum {
    ALL_MR_MODES = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT
};
enum { ALL_ACCESS = FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE };

static const char *const providers[] = {"efa", "cxi", "opx"};

/* One endpoint, which talks to itself. Each test has a process of its own. */
static struct fi_info *hints, *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *vector;
static struct fid_cq *queue;
static struct fid_ep *endpoint;
static fi_addr_t self;
static struct fi_context2 contexts[1000];
static size_t contexts_used;
static char memory[4096];
static struct fid_mr *region;

static void ask_for(const char *provider)
{
    hints = fi_allocinfo();
    hints->caps = FI_MSG | FI_TAGGED | FI_RMA;
    hints->mode = FI_CONTEXT2 | FI_ASYNC_IOV;
    hints->domain_attr->mr_mode = ALL_MR_MODES;
    hints->fabric_attr->prov_name = strdup(provider);
    setenv("FI_OPX_UUID", "abc", true);
    setenv("FI_MR_CACHE_MONITOR", "disabled", true);
}

static int look(void)
{
    fi_freeinfo(info);
    return fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info);
}

static void open_disabled(size_t queue_size)
{
    EXPECT_OK(look());
    EXPECT_OK(fi_fabric(info->fabric_attr, &fabric, NULL));
    EXPECT_OK(fi_domain(fabric, info, &domain, NULL));
    struct fi_cq_attr attributes = {.size = queue_size, .format = FI_CQ_FORMAT_MSG};
    EXPECT_OK(fi_cq_open(domain, &attributes, &queue, NULL));
    struct fi_av_attr kind = {.type = info->domain_attr->av_type};
    if (kind.type != FI_AV_TABLE)
        EXPECT_EQUAL(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &vector, NULL),
                     -FI_EINVAL);
    EXPECT_OK(fi_av_open(domain, &kind, &vector, NULL));
    EXPECT_OK(fi_endpoint(domain, info, &endpoint, NULL));
    EXPECT_OK(fi_ep_bind(endpoint, &vector->fid, 0));
    EXPECT_OK(fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV));
    EXPECT_OK(fi_mr_reg(domain, memory, sizeof memory, ALL_ACCESS, 0, 77, 0, &region, NULL));
}

static void enable(void)
{
    struct strict_name name;
    EXPECT_OK(fi_enable(endpoint));
    EXPECT_OK(fi_getname(&endpoint->fid, &name, &(size_t){sizeof name}));
    EXPECT_EQUAL(fi_av_insert(vector, &name, 1, &self, 0, NULL), 1);
    if (!(info->domain_attr->mr_mode & FI_MR_ENDPOINT)) return;
    EXPECT_OK(fi_mr_bind(region, &endpoint->fid, 0));
    EXPECT_OK(fi_mr_enable(region));
}

static void open_provider(const char *provider)
{
    ask_for(provider);
    open_disabled(COUNT_OF(contexts));
    enable();
}

/* Repeats a call that was turned away by chance, but not one that found the queue full. */
#define INSIST(status, call)                                                                       \
    for (int try = 0; try < 20 && ((status) = (call)) == -FI_EAGAIN; try++) continue

static ssize_t send_byte(size_t at)
{
    ssize_t status = 0;
    INSIST(status,
           fi_send(endpoint, memory + at, 1, fi_mr_desc(region), self, &contexts[contexts_used]));
    contexts_used++;
    return status;
}

/* Returns the next completion's error. */
static int await(void)
{
    struct fi_cq_err_entry failure = {0};
    ssize_t status = -FI_EAGAIN;
    for (int i = 0; i < 1000 && status == -FI_EAGAIN; i++)
        status = fi_cq_read(queue, &(struct fi_cq_msg_entry){0}, 1);
    if (status != 1) EXPECT_EQUAL(fi_cq_readerr(queue, &failure, 0), 1);
    return failure.err;
}

/* Starts to copy the region's first byte to `address`. */
static void write_byte(const struct iovec *source, uint64_t address, uint64_t key, uint64_t flags)
{
    void *descriptor = fi_mr_desc(region);
    struct fi_msg_rma message = {source,
                                 &descriptor,
                                 1,
                                 self,
                                 &(struct fi_rma_iov){address, 1, key},
                                 1,
                                 .context = &contexts[contexts_used++]};
    ssize_t status = 0;
    INSIST(status, fi_writemsg(endpoint, &message, flags));
    EXPECT_OK(status);
}

static const struct iovec first_byte = {memory, 1};

START_TEST(hides_from_those_who_lack_its_modes)
{
    ask_for(providers[_i]);
    EXPECT_OK(look());
    hints->mode = 0;
    hints->domain_attr->mr_mode = 0;
    EXPECT_EQUAL(look(), -FI_ENODATA);
}
END_TEST

START_TEST(lists_efa_direct_first)
{
    ask_for("efa");
    hints->caps = FI_MSG;
    open_disabled(1);
    enable();
    ck_assert_str_eq(info->fabric_attr->name, "efa-direct");
    static char large[9000];
    EXPECT_OK(fi_mr_reg(domain, large, sizeof large, FI_SEND, 0, 0, 0, &region, NULL));
    EXPECT_EQUAL(fi_send(endpoint, large, sizeof large, fi_mr_desc(region), self, contexts),
                 -FI_EMSGSIZE);
}
END_TEST

START_TEST(efa_needs_descriptors)
{
    open_provider("efa");
    EXPECT_OK(send_byte(sizeof memory - 1));
    EXPECT_EQUAL(send_byte(sizeof memory), -FI_EINVAL);
    EXPECT_EQUAL(fi_send(endpoint, memory, 1, NULL, self, NULL), -FI_EINVAL);
}
END_TEST

START_TEST(efa_counts_in_virtual_addresses_and_aborts_without_events)
{
    open_provider("efa");
    write_byte(&first_byte, (uintptr_t)memory + 1, fi_mr_key(region), 0);
    EXPECT_OK(await());
    write_byte(&first_byte, 1, fi_mr_key(region), 0);
    await();
}
END_TEST

START_TEST(counts_in_offsets)
{
    open_provider(providers[_i]);
    write_byte(&first_byte, 1, fi_mr_key(region), 0);
    EXPECT_OK(await());
    write_byte(&first_byte, (uintptr_t)memory + 1, fi_mr_key(region), 0);
    EXPECT_EQUAL(await(), FI_EACCES);
}
END_TEST

START_TEST(cxi_chooses_keys_and_binds_regions_in_order)
{
    ask_for("cxi");
    open_disabled(1);
    EXPECT_EQUAL(fi_mr_bind(region, &endpoint->fid, 0), -FI_EINVAL);
    EXPECT_EQUAL(fi_mr_enable(region), -FI_EINVAL);
    EXPECT_EQUAL(fi_mr_key(region), FI_KEY_NOTAVAIL);
    enable();
    write_byte(&first_byte, 1, 77, 0);
    EXPECT_EQUAL(await(), FI_EACCES);
    EXPECT_EQUAL(fi_close(&endpoint->fid), -FI_EBUSY);
    EXPECT_OK(fi_close(&region->fid));
    EXPECT_OK(fi_close(&endpoint->fid));
}
END_TEST

START_TEST(cxi_has_48_tag_bits_and_one_piece)
{
    open_provider("cxi");
    uint64_t too_high = UINT64_C(1) << 48;
    EXPECT_OK(fi_trecv(endpoint, memory, 1, NULL, self, too_high - 1, 0, NULL));
    EXPECT_EQUAL(fi_trecv(endpoint, memory, 1, NULL, self, too_high, 0, NULL), -FI_EINVAL);
    EXPECT_EQUAL(fi_trecv(endpoint, memory, 1, NULL, self, 0, UINT64_MAX, NULL), -FI_EINVAL);
    struct iovec pieces[] = {first_byte, first_byte};
    EXPECT_EQUAL(fi_sendv(endpoint, pieces, NULL, 2, self, NULL), -FI_EINVAL);
}
END_TEST

START_TEST(completes_writes_before_they_show)
{
    open_provider("cxi");
    memory[0] = 1;
    int unseen[2] = {0};
    for (size_t at = 1; at <= 100; at++) {
        write_byte(&first_byte, at, fi_mr_key(region), at % 2 ? FI_DELIVERY_COMPLETE : 0);
        EXPECT_OK(await());
        unseen[at % 2] += !memory[at];
    }
    EXPECT(unseen[0] > 0);
    EXPECT_EQUAL(unseen[1], 0);
}
END_TEST

START_TEST(reorders_messages_unless_asked_not_to)
{
    enum { COUNT = 30 };
    bool in_order = _i % 2;
    ask_for(providers[_i / 2]);
    hints->tx_attr->msg_order = in_order ? FI_ORDER_SAS : 0;
    open_disabled(COUNT_OF(contexts));
    enable();
    for (size_t i = 0; i < COUNT; i++) {
        memory[i] = (char)i;
        EXPECT_OK(fi_recv(endpoint, memory + COUNT + i, 1, fi_mr_desc(region), self,
                          &contexts[contexts_used++]));
        EXPECT_OK(send_byte(i));
    }
    for (int i = 0; i < 2 * COUNT; i++) EXPECT_OK(await());
    EXPECT_EQUAL(memcmp(memory, memory + COUNT, COUNT) == 0, in_order);
}
END_TEST

START_TEST(runs_out_of_queue_space)
{
    open_provider(providers[_i]);
    for (int i = 0; i < SEND_QUEUE; i++) EXPECT_OK(send_byte(0));
    EXPECT_EQUAL(send_byte(0), -FI_EAGAIN);
    EXPECT_OK(await());
    EXPECT_OK(send_byte(0));
}
END_TEST

START_TEST(overruns_a_short_completion_queue)
{
    ask_for("efa");
    open_disabled(4);
    enable();
    for (int i = 0; i < 20; i++) EXPECT_OK(send_byte(0));
    await();
}
END_TEST

enum misdeed { CHANGES_BUFFER, CHANGES_CONTEXT, CHANGES_IOVEC, CLOSES_REGION, NO_MISDEED };

START_TEST(opx_watches_what_is_in_flight)
{
    open_provider("opx");
    struct iovec source = first_byte;
    write_byte(&source, 1, fi_mr_key(region), 0);
    if (_i == CHANGES_BUFFER) memory[0]++;
    if (_i == CHANGES_CONTEXT) contexts[0].internal[7] = NULL;
    if (_i == CHANGES_IOVEC) source.iov_len = 0;
    if (_i == CLOSES_REGION) fi_close(&region->fid);
    EXPECT_OK(await());
}
END_TEST

START_TEST(needs_a_job_key_and_no_allocator_hooks)
{
    ask_for("opx");
    if (_i)
        setenv("FI_OPX_UUID", "12345678-0000", true);
    else
        unsetenv("FI_MR_CACHE_MONITOR");
    open_disabled(1);
}
END_TEST

void add_rule_tests(TCase *tests)
{
    tcase_add_loop_test(tests, hides_from_those_who_lack_its_modes, 0, COUNT_OF(providers));
    tcase_add_test(tests, lists_efa_direct_first);
    tcase_add_test(tests, efa_needs_descriptors);
    tcase_add_test_raise_signal(tests, efa_counts_in_virtual_addresses_and_aborts_without_events,
                                SIGABRT);
    tcase_add_loop_test(tests, counts_in_offsets, 1, COUNT_OF(providers));
    tcase_add_test(tests, cxi_chooses_keys_and_binds_regions_in_order);
    tcase_add_test(tests, cxi_has_48_tag_bits_and_one_piece);
    tcase_add_test(tests, completes_writes_before_they_show);
    tcase_add_loop_test(tests, reorders_messages_unless_asked_not_to, 0, 2 * COUNT_OF(providers));
    tcase_add_loop_test(tests, runs_out_of_queue_space, 0, COUNT_OF(providers));
    tcase_add_test_raise_signal(tests, overruns_a_short_completion_queue, SIGABRT);
    tcase_add_loop_test_raise_signal(tests, opx_watches_what_is_in_flight, SIGABRT, 0, NO_MISDEED);
    tcase_add_loop_test(tests, opx_watches_what_is_in_flight, NO_MISDEED, NO_MISDEED + 1);
    tcase_add_loop_test_raise_signal(tests, needs_a_job_key_and_no_allocator_hooks, SIGABRT, 0, 2);
}
