/* AWS's Elastic Fabric Adapter, after fi_efa(7). */
#include "ofi/strict/strict.h"

enum { EFA_MR_MODE = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY };

const struct contract contract = {
    .name = "efa",
    .offers = {{"efa-direct", FI_MSG | FI_RMA, FI_CONTEXT2, EFA_MR_MODE | FI_MR_LOCAL,
                .max_message = 8928, .iov_limit = 2},
               {"efa", FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC, 0, EFA_MR_MODE, FI_MR_LOCAL,
                .max_message = SIZE_MAX, .iov_limit = 4}},
    .devices = {"rdmap16s27", "rdmap32s27"},
    .domain_suffix = "-rdm",
    .tag_bits = 64,
    .eager_max = 64 * KIB,
    .can_wait = true,
    .wait_switch = "FI_EFA_ENABLE_SHM_TRANSFER",
    .aborts_without_events = true,
};
