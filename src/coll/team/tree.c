#include "coll/run.h"

/* The subtree of `span` places that has `place`. */
static struct subtree subtree_at(const struct tree *tree, int place, int64_t span)
{
    int first = (int)(place / span * span);
    int end = (int)min_size(first + span, tree->team.size);
    return (struct subtree){tree->root >= first && tree->root < end ? tree->root : first, first,
                            end};
}

/* That of the largest subtree which this member heads. */
static int64_t own_span(const struct tree *tree)
{
    int place = tree->team.place;
    int64_t span = 1;
    while (span < tree->team.size && subtree_at(tree, place, span * tree->radix).head == place)
        span *= tree->radix;
    return span;
}

static int parent_of(const struct tree *tree)
{
    int place = tree->team.place;
    return team_rank(&tree->team, tree->radix == 1
                                      ? ring_step(place, -1, tree->team.size)
                                      : subtree_at(tree, place, own_span(tree) * tree->radix).head);
}

/* The largest first, since they have the furthest to go. */
static void for_each_child(struct run *run, void (*visit)(struct run *, struct subtree))
{
    const struct tree *tree = &run->tree;
    int place = tree->team.place;
    if (tree->radix == 1) {
        int next = ring_step(place, 1, tree->team.size);
        if (next != tree->root) visit(run, (struct subtree){.head = next});
        return;
    }
    for (int64_t span = own_span(tree); span > 1; span /= tree->radix) {
        struct subtree own = subtree_at(tree, place, span);
        for (int64_t first = own.first; first < own.end; first += span / tree->radix) {
            struct subtree child = subtree_at(tree, (int)first, span / tree->radix);
            if (child.head != place) visit(run, child);
        }
    }
}

/* ---- Broadcasting ---------------------------------------------------------------------------- */

static void send_segment(struct run *run, struct subtree child)
{
    const struct tree *tree = &run->tree;
    run_send(run, team_rank(&tree->team, child.head), tree->bytes ? tree->data + tree->sent : NULL,
             min_size(tree->segment, tree->bytes - tree->sent));
}

static void expect_segment(struct run *run)
{
    struct tree *tree = &run->tree;
    size_t bytes = min_size(tree->segment, tree->bytes - tree->expected);
    run_receive(run, parent_of(tree), bytes ? tree->data + tree->expected : NULL, bytes);
    tree->expected += bytes;
}

/* Each segment goes on while the next comes in. */
static bool relay_segments(struct run *run)
{
    struct tree *tree = &run->tree;
    while (!run->flight.receives && !collective_has_failed(&run->collective)) {
        if (tree->expected < tree->bytes) expect_segment(run);
        for_each_child(run, send_segment);
        run->arrived = tree->sent += tree->segment;
        if (tree->sent >= tree->bytes) return true;
    }
    return false;
}

void team_broadcast(struct run *run, struct team team, int root, void *data, size_t bytes)
{
    struct broadcast_shape shape = model_broadcast(run_model(run), team.size, bytes);
    run->tree = (struct tree){team, root, shape.radix, data, bytes, shape.segment, 0, 0};
    if (team.place == root)
        run->tree.expected = bytes;
    else
        expect_segment(run);
    run->arrived = 0;
    run->move = relay_segments;
}

void team_pass_on(struct run *run, void *data)
{
    run->tree.data = data;
    for_each_child(run, send_segment);
}

/* ---- Gathering and scattering ---------------------------------------------------------------- */

static struct tree tree_of_blocks(const struct run *run, const struct team *team, const void *data,
                                  size_t bytes_each)
{
    size_t total = bytes_each * run->call.comm->size;
    return (struct tree){*team, team->root_place, model_gather(run_model(run), team->size, total),
                         .data = (char *)data, .bytes = bytes_each};
}

static struct subtree own_subtree(const struct tree *tree)
{
    return subtree_at(tree, tree->team.place, own_span(tree));
}

struct subtree team_subtree(const struct run *run, const struct team *team, size_t bytes_each)
{
    struct tree tree = tree_of_blocks(run, team, NULL, bytes_each);
    return own_subtree(&tree);
}

static struct iovec blocks_of(const struct tree *tree, struct subtree subtree)
{
    const int *positions = tree->team.first;
    int before = positions[subtree.first] - positions[own_subtree(tree).first];
    int count = positions[subtree.end] - positions[subtree.first];
    return (struct iovec){tree->bytes ? tree->data + before * tree->bytes : NULL,
                          count * tree->bytes};
}

static void receive_from_child(struct run *run, struct subtree child)
{
    struct iovec part = blocks_of(&run->tree, child);
    run_receive(run, team_rank(&run->tree.team, child.head), part.iov_base, part.iov_len);
}

static bool send_to_parent(struct run *run)
{
    const struct tree *tree = &run->tree;
    if (!run_has_landed(run)) return false;
    struct iovec part = blocks_of(tree, own_subtree(tree));
    if (tree->team.place != tree->root) run_send(run, parent_of(tree), part.iov_base, part.iov_len);
    return true;
}

void team_gather(struct run *run, struct team team, void *data, size_t bytes_each)
{
    run->tree = tree_of_blocks(run, &team, data, bytes_each);
    for_each_child(run, receive_from_child);
    run->move = send_to_parent;
}

static void send_to_child(struct run *run, struct subtree child)
{
    struct iovec part = blocks_of(&run->tree, child);
    run_send(run, team_rank(&run->tree.team, child.head), part.iov_base, part.iov_len);
}

static bool send_to_children(struct run *run)
{
    if (!run_has_landed(run)) return false;
    for_each_child(run, send_to_child);
    return true;
}

void team_scatter(struct run *run, struct team team, const void *data, size_t bytes_each)
{
    const struct tree *tree = &run->tree;
    run->tree = tree_of_blocks(run, &team, data, bytes_each);
    struct iovec part = blocks_of(tree, own_subtree(tree));
    if (team.place != tree->root) run_receive(run, parent_of(tree), part.iov_base, part.iov_len);
    run->move = send_to_children;
}
