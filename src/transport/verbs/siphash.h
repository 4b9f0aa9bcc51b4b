/* SipHash-2-4, of Aumasson and Bernstein: a keyed tag that is quick enough for each datagram. */
#pragma once

#include <stddef.h>
#include <stdint.h>

uint64_t siphash(const uint64_t key[2], const void *data, size_t bytes);
