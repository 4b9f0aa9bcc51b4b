/* Cornelis's Omni-Path, after fi_opx(7). */
#include "ofi/strict/strict.h"

/* The real provider falls back on a key that other jobs share. */
static int admit(const struct fi_info *info, uint64_t *network)
{
    (void)info;
    const char *key = getenv("FI_OPX_UUID");
    if (!key || !*key || strlen(key) > 32 || key[strspn(key, "0123456789abcdefABCDEF")])
        violation("FI_OPX_UUID must be the job's own 1 to 32 hexadecimal digits");
    for (*network = 0; *key; key++) *network = *network * 31 + *key;
    return 0;
}

const struct contract contract = {
    .name = "opx",
    .offers = {{"opx", FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC, FI_CONTEXT2 | FI_ASYNC_IOV,
                .max_message = 2048 * MIB, .iov_limit = 1}},
    .devices = {"hfi1_0"},
    .domain_suffix = "",
    .tag_bits = 64,
    .eager_max = 8192,
    .has_only_maps = true, /* as libfabric 1.17 builds it */
    .admit = admit,
};
