/* Marks the calls in which libfabric's TCP provider loses memory, whatever its caller does:
 *
 * - Before 1.18, fi_ep_bind notes an endpoint in its completion queue, and never frees the note.
 * - Reading events accepts callers, and only the kernel holds the pointer to each one's record
 *   until its request is read. It is lost if the process exits then, or the request breaks off. */
#pragma once

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

#define MAY_LEAK(call)                                                                             \
    __extension__({                                                                                \
        __lsan_disable();                                                                          \
        __typeof__(call) leaky_result = (call);                                                    \
        __lsan_enable();                                                                           \
        leaky_result;                                                                              \
    })
#else
#define MAY_LEAK(call) (call)
#endif
