/* Linked into sinew-perf in front of the library, to show that --validate notices. TEST_FAULT says
 * what goes wrong with rank 1's broadcasts of 1000 bytes. */
#include <sinew.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__typeof__(sinew_bcast) __real_sinew_bcast, __wrap_sinew_bcast;

int __wrap_sinew_bcast(sinew_comm *comm, void *data, size_t bytes, int root,
                       sinew_request **request)
{
    const char *fault = getenv("TEST_FAULT");
    if (!fault || strcmp(fault, "stream") == 0 || bytes != 1000 || sinew_rank(comm) != 1)
        return __real_sinew_bcast(comm, data, bytes, root, request);
    if (request) *request = NULL;
    if (strcmp(fault, "error") == 0) root = -5;
    while (strcmp(fault, "hang") == 0) pause();
    int result = __real_sinew_bcast(comm, data, bytes, root, NULL);
    ((unsigned char *)data)[strcmp(fault, "overrun") == 0 ? bytes : 777] ^= 1;
    return result;
}

__typeof__(sinew_stream_commit) __real_sinew_stream_commit, __wrap_sinew_stream_commit;

/* Spoils the last byte of what a stream is given. */
int __wrap_sinew_stream_commit(sinew_stream *stream, size_t bytes)
{
    const char *fault = getenv("TEST_FAULT");
    sinew_span span;
    if (fault && strcmp(fault, "stream") == 0 && bytes == 1000 &&
        sinew_stream_reserve(stream, bytes, &span, SINEW_FOREVER) == SINEW_OK)
        ((unsigned char *)span.data)[bytes - 1] ^= 1;
    return __real_sinew_stream_commit(stream, bytes);
}
