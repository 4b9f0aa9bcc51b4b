/* Steps of start-up that fail on every rank if they fail on one, so that none is left waiting. */
#pragma once

#include "boot/boot.h"

/* Shares each rank's `result` so far, and `bytes` of its `mine`. On success, `*all` has every
 * rank's in rank order, for the caller to free. `bytes` is below BOOT_BYTES_MAX. */
int agree(struct boot *boot, int result, const void *mine, size_t bytes, void **all);
