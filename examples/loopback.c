/* Each rank sends a buffer to the next, where it passes through a kernel between two streams that
 * are far smaller than it, and comes back. Try: sinew-run -n 4 examples/loopback */
#include <sinew.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ITEMS = 1 << 20, CAPACITY = 1 << 16, TAG_THERE = 1, TAG_BACK = 2 };

static uint32_t sent[ITEMS], returned[ITEMS];

static void must(int result)
{
    if (result == SINEW_OK) return;
    fprintf(stderr, "loopback: %s\n", sinew_last_error());
    exit(EXIT_FAILURE);
}

static int loop_back(sinew_span *in, sinew_span *out, void *user)
{
    (void)user;
    in->bytes = out->bytes = in->bytes < out->bytes ? in->bytes : out->bytes;
    memcpy(out->data, in->data, in->bytes);
    return SINEW_OK;
}

int main(void)
{
    sinew_comm *world = NULL;
    must(sinew_init(NULL, &world));
    int rank = sinew_rank(world), size = sinew_size(world);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (uint32_t i = 0; i < ITEMS; i++) sent[i] = (i + 1) * 2654435761U + rank;

    sinew_stream *in = NULL, *out = NULL;
    sinew_request *requests[5];
    must(sinew_stream_create(world, SINEW_UINT32, CAPACITY, &in));
    must(sinew_stream_create(world, SINEW_UINT32, CAPACITY, &out));
    must(sinew_recv_stream(world, previous, TAG_THERE, in, NULL, &requests[0]));
    must(sinew_stream_end(in)); /* after that one message */
    must(sinew_kernel_run(in, out, loop_back, NULL, &requests[1]));
    must(sinew_send_stream(world, previous, TAG_BACK, out, SINEW_UNTIL_END, &requests[2]));

    sinew_status status;
    must(sinew_send(world, next, TAG_THERE, sent, sizeof sent, &requests[3]));
    must(sinew_recv(world, next, TAG_BACK, returned, sizeof returned, &status, &requests[4]));
    must(sinew_wait_all(requests, 5, NULL, SINEW_FOREVER));

    bool same = status.bytes == sizeof sent && memcmp(sent, returned, sizeof sent) == 0;
    printf("rank %d: %zu bytes came back %s\n", rank, status.bytes, same ? "unchanged" : "CHANGED");
    must(sinew_stream_free(in));
    must(sinew_stream_free(out));
    must(sinew_finalize(world));
    return same ? EXIT_SUCCESS : EXIT_FAILURE;
}
