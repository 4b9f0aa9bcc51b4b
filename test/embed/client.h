/* The other end of the tests of services: this program, started again. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SERVICE_SECRET "a secret for the tests alone"

enum { TAG_CALL = 1, TAG_ANSWER, CALL_BYTES_MAX = 1 << 20 };

/* Manners:
 *   calls    has messages of many sizes sent back, checks them, and finalizes
 *   leaves   sends one, and finalizes without waiting for it
 *   dies     is killed in the middle of a large call
 *   stops    stops in the middle of a large call
 *   forks    is killed, and leaves a child that lives until its standard input ends */
int run_client(const char *manner, const char *address);
