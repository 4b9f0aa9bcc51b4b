#include "job/agree.h"

#include "util/error.h"

#include <stdlib.h>

/* A rank that failed keeps its own error, and the others get that of the first. */
static int share_failure(struct boot *boot, int own_result, const char *own_text, int first,
                         int first_result)
{
    char(*texts)[ERROR_TEXT_MAX] = calloc(boot->size, sizeof *texts);
    bool shared = texts && boot->allgather(boot, own_text, texts, sizeof *texts) == SINEW_OK;
    int result = own_result != SINEW_OK
                     ? fail(own_result, "%s", own_text)
                     : fail(first_result, "rank %d could not start: %.480s", first,
                            shared ? texts[first] : sinew_strerror(first_result));
    free(texts);
    return result;
}

int agree(struct boot *boot, int result, const void *mine, size_t bytes, void **all)
{
    char text[ERROR_TEXT_MAX] = "";
    if (result != SINEW_OK) memcpy(text, sinew_last_error(), strlen(sinew_last_error()));

    /* A record is the data and then the negated result. The last is this rank's own. */
    size_t stride = bytes + 1;
    unsigned char *records = calloc(boot->size + 1, stride);
    if (!records) return fail_memory("the table of ranks");
    unsigned char *own = records + boot->size * stride;
    if (result == SINEW_OK) memcpy(own, mine, bytes);
    own[bytes] = -result;

    int outcome = boot->allgather(boot, own, records, stride);
    for (int rank = 0; outcome == SINEW_OK && rank < boot->size; rank++) {
        int code = -records[rank * stride + bytes];
        if (code != SINEW_OK) outcome = share_failure(boot, result, text, rank, code);
        memmove(records + rank * bytes, records + rank * stride, bytes);
    }
    if (outcome == SINEW_OK)
        *all = records;
    else
        free(records);
    return outcome;
}
