/* Each rank greets the next one round a ring. Try: sinew-run -n 4 examples/hello */
#include <sinew.h>
#include <stdio.h>

int main(void)
{
    sinew_comm *world = NULL;
    if (sinew_init(NULL, &world)) return fprintf(stderr, "%s\n", sinew_last_error()), 1;
    int rank = sinew_rank(world), size = sinew_size(world), heard = -1;
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;

    sinew_request *receive = NULL;
    if (sinew_recv(world, previous, 0, &heard, sizeof heard, NULL, &receive) ||
        sinew_send(world, next, 0, &rank, sizeof rank, NULL) ||
        sinew_wait(&receive, SINEW_FOREVER) || sinew_finalize(world))
        return fprintf(stderr, "%s\n", sinew_last_error()), 1;

    printf("rank %d of %d heard from rank %d\n", rank, size, heard);
    return heard != previous;
}
