/* The transport between processes of one host. */
#pragma once

#include "transport/transport.h"

extern const struct provider shm_provider;
