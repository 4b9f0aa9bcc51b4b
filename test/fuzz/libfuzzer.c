/* Joins one target, named by -DTARGET, to libFuzzer. See scripts/fuzz. */
#include "fuzz/targets.h"

#ifndef TARGET
#define TARGET fuzz_wire
#endif

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    TARGET(data, bytes);
    return 0;
}
