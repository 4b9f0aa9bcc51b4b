/* Joining through the allgather function of a config. */
#pragma once

#include "boot/boot.h"

int caller_join(const struct hooks *hooks, struct boot **boot);
