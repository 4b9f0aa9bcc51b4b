/* Memory that is used again and again, and only ever grows. Starts zeroed. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>

struct scratch {
    char *data;
    size_t bytes;
    size_t capacity;
};

/* The contents do not last. False, and empty, when memory is out. */
static inline bool scratch_resize(struct scratch *scratch, size_t bytes)
{
    if (bytes > scratch->capacity || !scratch->data) {
        free(scratch->data);
        scratch->capacity = bytes + (bytes < ((size_t)1 << 60) ? bytes / 8 + 1 : 0);
        scratch->data = malloc(scratch->capacity);
    }
    scratch->bytes = scratch->data ? bytes : 0;
    return scratch->data != NULL;
}

static inline void scratch_free(struct scratch *scratch)
{
    free(scratch->data);
    *scratch = (struct scratch){0};
}
