#include "job/agree.h"

#include "util/error.h"

#include <stdlib.h>

_Static_assert((int)ERROR_TEXT_MAX <= BOOT_BYTES_MAX, "the texts are gathered");

/* A rank that failed keeps its own error, and the others get that of the first. */
static int share_failure(struct boot *boot, int own_result, const char *own_text, int first,
                         int first_result)
{
    char(*texts)[ERROR_TEXT_MAX] = calloc(boot->size, sizeof *texts);
    bool shared = boot->allgather(boot, own_text, texts, sizeof *texts) == SINEW_OK && texts;
    int result = own_result != SINEW_OK
                     ? fail(own_result, "%s", own_text)
                     : fail(first_result, "rank %d could not start: %.480s", first,
                            shared ? texts[first] : sinew_strerror(first_result));
    free(texts);
    return result;
}

int agree(struct boot *boot, int result, const void *mine, size_t bytes, void **all)
{
    /* A record is the data and then the negated result. */
    size_t stride = bytes + 1;
    unsigned char *records = calloc(boot->size, stride);
    if (!records && result == SINEW_OK) result = fail_memory("the table of ranks");
    struct error_text error = result != SINEW_OK ? error_save() : (struct error_text){0};
    unsigned char own[BOOT_BYTES_MAX] = {0};
    if (result == SINEW_OK) memcpy(own, mine, bytes);
    own[bytes] = -result;

    int outcome = boot->allgather(boot, own, records, stride);
    if (!records)
        return outcome == SINEW_OK ? share_failure(boot, result, error.text, boot->rank, result)
                                   : outcome;
    for (int rank = 0; outcome == SINEW_OK && rank < boot->size; rank++) {
        int code = -records[rank * stride + bytes];
        if (code != SINEW_OK) outcome = share_failure(boot, result, error.text, rank, code);
        memmove(records + rank * bytes, records + rank * stride, bytes);
    }
    if (outcome == SINEW_OK)
        *all = records;
    else
        free(records);
    return outcome;
}
