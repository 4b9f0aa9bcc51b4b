#include "mem/views.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { VIEWS_MAX = 1024 };

struct peer_views {
    struct range peer;
    struct ranges views;
};

void views_open(struct views *views, size_t bytes_max)
{
    *views = (struct views){.bytes_max = bytes_max};
    list_init(&views->by_use);
}

static void destroy(struct views *views, struct view *view)
{
    views->count--;
    views->bytes -= view->block_bytes;
    ranges_remove(view->owner, &view->place);
    list_remove(&view->link);
    munmap(view->block, view->block_bytes);
    free(view);
}

void views_close(struct views *views)
{
    list_for_each (item, &views->by_use) destroy(views, container_of(item, struct view, link));
    for (size_t i = 0; i < views->by_peer.count; i++) {
        struct peer_views *set = container_of(views->by_peer.items[i], struct peer_views, peer);
        ranges_destroy(&set->views);
        free(set);
    }
    ranges_destroy(&views->by_peer);
}

static void trim(struct views *views, size_t count_max)
{
    list_for_each (item, &views->by_use) {
        if (views->count <= count_max && views->bytes <= views->bytes_max) return;
        struct view *view = container_of(item, struct view, link);
        if (!view->users) destroy(views, view);
    }
}

static struct ranges *views_of(struct views *views, peer_id peer)
{
    struct range *found = ranges_find(&views->by_peer, range_at(peer));
    if (found) return &container_of(found, struct peer_views, peer)->views;
    struct peer_views *set = calloc(1, sizeof *set);
    if (set) set->peer = range_at(peer);
    if (set && ranges_insert(&views->by_peer, &set->peer) == SINEW_OK) return &set->views;
    free(set);
    return NULL;
}

static struct view *create(struct views *views, struct ranges *owner, struct link *link,
                           const struct locator *locator)
{
    const struct transport_ops *ops = link->transport->ops;
    void *block = NULL;
    int result = ops->map_block(link, locator->place, locator->block_bytes, &block);
    trim(views, result == SINEW_OK ? VIEWS_MAX - 1 : 0);
    if (result != SINEW_OK &&
        ops->map_block(link, locator->place, locator->block_bytes, &block) != SINEW_OK)
        return NULL;

    struct view *view = malloc(sizeof *view);
    if (view)
        *view = (struct view){.place = range_at(locator->place),
                              .owner = owner,
                              .block = block,
                              .block_bytes = locator->block_bytes};
    if (!view || ranges_insert(owner, &view->place) != SINEW_OK) {
        free(view);
        munmap(block, locator->block_bytes);
        return NULL;
    }
    list_init(&view->link);
    views->count++;
    views->bytes += view->block_bytes;
    return view;
}

struct view *view_acquire(struct views *views, struct link *link, peer_id peer,
                          const struct locator *locator, size_t bytes)
{
    bool valid = link && link->transport->ops->map_block && locator->place < INT64_MAX;
    struct ranges *owner = valid ? views_of(views, peer) : NULL;
    if (!owner) return NULL;
    struct range *found = ranges_find(owner, range_at(locator->place));
    struct view *view =
        found ? container_of(found, struct view, place) : create(views, owner, link, locator);
    if (!view) return NULL;
    list_remove(&view->link);
    list_append(&views->by_use, &view->link);
    if (!span_fits(locator->offset, bytes, view->block_bytes)) return NULL;
    view->users++;
    return view;
}
