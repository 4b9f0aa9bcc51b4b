#include "stream/state.h"

#include <stdlib.h>

_Static_assert(sizeof(struct list) % _Alignof(max_align_t) == 0, "a link keeps the alignment");

void *streams_allocate(struct streams *streams, size_t bytes, size_t more)
{
    struct list *link = malloc(sizeof *link + bytes + more);
    if (!link) {
        sinew_private_describe("out of memory for a stream's records");
        return NULL;
    }
    list_append(&streams->allocations, link);
    return memset(link + 1, 0, bytes);
}

void streams_free(void *memory)
{
    if (!memory) return;
    struct list *link = (struct list *)memory - 1;
    list_remove(link);
    free(link);
}

void streams_free_all(struct streams *streams)
{
    list_for_each (item, &streams->allocations) free(item);
}

struct errand *errand_create(struct streams *streams)
{
    struct errand *errand = pool_get(&streams->errands);
    if (!errand) {
        sinew_private_describe("out of memory for a request");
        return NULL;
    }
    request_init(&errand->request, streams->context, &streams->errands);
    errand->holds = 1;
    return errand;
}

void errand_report(void *errand, int result)
{
    errand_release(errand, result);
}

struct directory *directory_of(sinew_comm *comm)
{
    if (comm->directory) return comm->directory;
    comm->directory = streams_allocate(comm->context->streams, sizeof *comm->directory, 0);
    if (!comm->directory) return NULL;
    for (int space = 0; space < SPACE_COUNT; space++)
        match_init(&comm->directory->listeners[space], true);
    match_init(&comm->directory->putters, true);
    return comm->directory;
}
