/* HPE's Slingshot, after fi_cxi(7), on a system whose default service is disabled. */
#include "ofi/strict/strict.h"

static int admit(const struct fi_info *info, uint64_t *network)
{
    const char *vnis = getenv("SLINGSHOT_VNIS");
    if (!vnis || !getenv("SLINGSHOT_DEVICES") || !getenv("SLINGSHOT_SVC_IDS")) return -FI_ENOSYS;
    uint32_t class = info->domain_attr->tclass;
    if (class != FI_TC_UNSPEC && (class < FI_TC_LABEL || class > FI_TC_SCAVENGER))
        return -FI_EINVAL;
    *network = strtoull(vnis, NULL, 10);
    return 0;
}

const struct contract contract = {
    .name = "cxi",
    .offers = {{"cxi", FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC, 0, FI_MR_ENDPOINT | FI_MR_ALLOCATED,
                FI_MR_PROV_KEY, .max_message = UINT32_MAX, .iov_limit = 1}},
    .devices = {"cxi0", "cxi1", "cxi2", "cxi3"},
    .domain_suffix = "",
    .tag_bits = 48,
    .eager_max = 16384 + 2049,
    .can_wait = true,
    .admit = admit,
};
