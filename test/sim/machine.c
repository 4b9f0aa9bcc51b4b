#include "sim/machine.h"

#include "util/compiler.h"

#include <string.h>

/* docs/simulator.md says where the figures come from. */
static const struct machine machines[] = {
    {.name = "infiniband",
     .transport = "rc",
     .max_payload = 8 * KIB,
     .copy_max = 8 * KIB,
     .latency = 1000,
     .gap = 10,
     .nic_rate = 25,
     .link_rate = 25,
     .send = 150,
     .receive = 100,
     .poll = 20,
     .copy_rate = 10,
     .hop = 80},
    {.name = "efa",
     .transport = "efa",
     .max_payload = 32 * KIB,
     .packet = 8 * KIB,
     .copy_max = 32 * KIB,
     .latency = 15000,
     .gap = 100,
     .nic_rate = 12.5,
     .link_rate = 10,
     .send = 600,
     .receive = 400,
     .poll = 50,
     .copy_rate = 10,
     .hop = 80},
    {.name = "slingshot",
     .transport = "cxi",
     .max_payload = 16 * KIB,
     .copy_max = 8 * KIB,
     .latency = 1800,
     .gap = 25,
     .nic_rate = 25,
     .link_rate = 25,
     .send = 300,
     .receive = 200,
     .poll = 40,
     .copy_rate = 10,
     .hop = 80},
    {.name = "namespaces",
     .transport = "tcp",
     .max_payload = 64 * KIB,
     .copy_max = 8 * KIB,
     .latency = 500,
     .nic_rate = 1000,
     .link_rate = 1000,
     .send = 5000,
     .receive = 2000,
     .poll = 300,
     .kernel_byte = 0.12,
     .copy_rate = 10,
     .hop = 80,
     .cores = 2,
     .turn = 2000},
};

const struct machine *machine_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(machines); i++)
        if (strcmp(machines[i].name, name) == 0) return &machines[i];
    return NULL;
}
