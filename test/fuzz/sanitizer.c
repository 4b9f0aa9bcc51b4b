#include "util/compiler.h"

/* A forged length may ask for any amount, and the library must cope with being refused. */
const char *__asan_default_options(void); /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */
EXPORTED const char *
__asan_default_options(void) /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */
{
    return "allocator_may_return_null=1:max_allocation_size_mb=64";
}
