#include "transport/ofi/quirks.h"

#include "transport/ofi/overlay.h"

#include <rdma/fabric.h>
#include <stdio.h>
#include <unistd.h>

#define ANY_PROVIDER "ofi:"

static const struct quirks table[] = {
    /* The fabric efa-direct has no tags and small messages. The other sends up to 64 KiB without a
     * handshake, which here would cost as long as 500 KB take on the wire. */
    {"efa", .fabric = "efa", .max_payload = 32 * KIB, .shares_out_devices = true,
     .aborts_without_events = true},
    {"cxi", .max_payload = 16 * KIB, .shares_out_devices = true,
     .refusal_advice = "Slingshot needs a VNI and a service from the launcher, in SLINGSHOT_VNIS, "
                       "SLINGSHOT_DEVICES and SLINGSHOT_SVC_IDS. Start the job with srun, and pass "
                       "it --network=single_node_vni for a step on one host"},
    /* It picks the nearest device itself, whichever one is opened. */
    {"opx", .max_payload = 8 * KIB - 128, .cannot_sleep = true},
    {"net", .max_payload = 64 * KIB, .cannot_sleep = true},
};

struct quirks quirks_of(const char *transport)
{
    /* Only connected endpoints report a peer's end, and can reach each peer by another interface.
     * Before 1.18 the provider named tcp is an older and slower one. */
    if (strcmp(transport, "tcp") == 0)
        return (struct quirks){fi_version() < FI_VERSION(1, 18) ? "net" : "tcp",
                               .max_payload = 64 * KIB, .connected = true};
    size_t prefix = strlen(ANY_PROVIDER);
    const char *provider =
        strncmp(transport, ANY_PROVIDER, prefix) ? transport : transport + prefix;
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (strcmp(table[i].provider, provider) == 0) return table[i];
    return (struct quirks){provider, .max_payload = 16 * KIB - 128};
}

void environment_enter(uint64_t secret, int job_size)
{
    char text[40];
    overlay_begin();

    /* The usual monitor patches the allocator. kdreg2 is a kernel module, found on Crays. */
    bool kdreg2 = fi_version() >= FI_VERSION(2, 0) && access("/dev/kdreg2", R_OK) == 0;
    overlay_add("FI_MR_CACHE_MONITOR", kdreg2 ? "kdreg2" : "disabled");

    /* With matching in hardware alone, a NIC that runs out of entries all but hangs. */
    overlay_add("FI_CXI_RX_MATCH_MODE", "hybrid");

    /* Without this, a peer can go on reaching a region after it is deregistered. */
    overlay_add("FI_CXI_MR_MATCH_EVENTS", "1");

    /* Sinew has shared memory of its own, and EFA's would leave nothing to sleep on. */
    overlay_add("FI_EFA_ENABLE_SHM_TRANSFER", "0");

    /* Omni-Path keeps jobs apart by this, in hexadecimal. Half of the secret stays unpublished. */
    snprintf(text, sizeof text, "%08x%024x", (unsigned)(secret >> 32), 0);
    overlay_add("FI_OPX_UUID", text);

    /* Otherwise TCP completes the sends that it has only copied aside, behind a full socket. */
    overlay_add("FI_TCP_STAGING_SBUF_SIZE", "0");
    overlay_add("FI_NET_STAGING_SBUF_SIZE", "0");

    /* Otherwise rxm's memory grows with its peers, and it reposts buffers to closed connections. */
    overlay_add("FI_OFI_RXM_USE_SRX", "1");
    overlay_add("FI_OFI_RXM_MSG_RX_SIZE", "512");

    /* rxm sizes a queue by this, and its own guess is more than small devices allow. */
    snprintf(text, sizeof text, "%d", job_size < 64 ? 64 : job_size);
    overlay_add("FI_UNIVERSE_SIZE", text);
    overlay_show();
}

void environment_leave(void)
{
    overlay_end();
}
