/* Asks libfabric what this machine has. */
#pragma once

#include "transport/ofi/quirks.h"

#include <rdma/fabric.h>

/* The entries that the settings allow, never none, for fi_freeinfo(). A device may have several. */
int devices_find(const struct quirks *quirks, const struct settings *settings,
                 struct fi_info **devices);

/* A copy of the entry that this rank should open, with the traffic class applied. */
int devices_choose(const struct quirks *quirks, const struct transport_params *params,
                   struct fi_info *devices, struct fi_info **chosen);

/* As the system knows it. */
const char *device_name(const struct fi_info *info);

void devices_list(const char *name, const struct settings *settings, transport_visitor *visit,
                  void *user);
