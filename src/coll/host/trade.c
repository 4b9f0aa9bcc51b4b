#include "coll/run.h"

enum { POSTS_PER_TURN = 2 };

static uint32_t steps_for(size_t bytes)
{
    return bytes ? (bytes - 1) / BULLETIN_PIECE + 1 : 1;
}

/* Where in the stream a step's piece begins. */
static size_t start_of(const struct trade *trade, uint32_t step)
{
    uint32_t piece = step + trade->turn, pieces = max_size(trade->posts, trade->end);
    return (piece < pieces ? piece : piece - pieces) * BULLETIN_PIECE;
}

/* Where ranks take turns on their cores nothing overlaps, and early posts only cost turns. */
static bool has_arrived(const struct run *run, size_t start, size_t bytes)
{
    const struct trade *trade = &run->trade;
    size_t before = start - trade->origin + (start < trade->origin ? trade->stream.bytes : 0);
    return run_model(run)->crowding == 1 && bytes && before + bytes <= run->arrived;
}

static bool post(struct run *run, struct trade *trade)
{
    struct bulletin *bulletin = run->bulletin;
    size_t done = start_of(trade, trade->posted);
    size_t bytes = min_size(trade->stream.bytes - done, BULLETIN_PIECE);
    if (unlikely(trade->feed) && !has_arrived(run, done, bytes)) return false;
    char *room = bulletin_reserve(bulletin, trade->posted, bytes);
    if (!room) return false;
    if (unlikely(trade->stream.pieces))
        buffer_gather(&trade->stream, done, room, bytes);
    else if (bytes)
        bulletin_copy_in(bulletin, room, trade->stream.data + done, bytes);
    bulletin_publish(bulletin, &run->collective, trade->posted, room, trade->stream.bytes);
    if (trade->keep && bytes) copy_bytes(trade->keep + done, trade->stream.data + done, bytes);
    if (!trade->extracts) {
        bulletin_wake(bulletin, trade->reader);
        if (trade->posted == 0) bulletin_vouch(bulletin, &run->collective);
        if (trade->posted == 0) bulletin_pass(bulletin, MARK_PHASE);
    }
    trade->posted++;
    return true;
}

/* Even an empty extract reads a step, for the signature. */
static bool take(struct run *run, struct trade *trade)
{
    struct bulletin *bulletin = run->bulletin;
    size_t start = start_of(trade, trade->step);
    for (; trade->taken < trade->extracts; trade->taken++) {
        const struct extract *extract = &bulletin->extracts[trade->taken];
        size_t end = min_size(extract->offset + extract->bytes, start + BULLETIN_PIECE);
        if (end <= start && start) continue;
        const char *data =
            bulletin_read(bulletin, &run->collective, extract->place, trade->step, extract->total);
        if (!data) return false;
        if (!trade->posts && !trade->step) bulletin_look_ahead(bulletin, extract->place);
        size_t from = max_size(extract->offset, start);
        if (end > from)
            copy_bytes(extract->to + (from - extract->offset), data + (from - start), end - from);
    }
    trade->taken = 0;
    trade->step++;
    if (trade->step < trade->end || trade->posted < trade->posts)
        bulletin_pass(bulletin, trade->step < trade->end ? trade->step : MARK_PHASE);
    /* The last to post a step is sure to read all of it, and only then can the others go on. */
    if (trade->posts) bulletin_wake(bulletin, EVERYONE);
    return true;
}

static bool move(struct run *run)
{
    struct trade *trade = &run->trade;
    if (unlikely(trade->feed) && trade->feed(run)) trade->feed = NULL;
    while (trade->posted < trade->posts || trade->step < trade->end) {
        bool has_posted = trade->posted < trade->posts && post(run, trade);
        if (has_posted && trade->extracts && trade->posted > 1)
            bulletin_wake(run->bulletin, EVERYONE);
        if (!(trade->step < trade->end && take(run, trade)) && !has_posted) return false;
        if (unlikely(collective_has_failed(&run->collective))) return false;
        /* Messages move only between the steps of a collective. */
        if (unlikely(!flight_has_landed(&run->flight)) && has_posted &&
            trade->posted % POSTS_PER_TURN == 0 && run_model(run)->crowding == 1)
            return false;
    }
    if (unlikely(trade->feed)) return false;
    bulletin_end_phase(run->bulletin);
    if (unlikely(trade->keep) && !trade->posts)
        run_copy(trade->keep, trade->stream.data, trade->stream.bytes);
    return true;
}

static struct trade *begin(struct run *run)
{
    struct trade *trade = &run->trade;
    trade->posted = trade->posts = trade->step = trade->end = trade->turn = 0;
    trade->feed = NULL;
    trade->keep = NULL;
    trade->taken = trade->extracts = 0;
    run->move = move;
    return trade;
}

static void offer(struct trade *trade, const void *data, size_t bytes, int reader)
{
    trade->stream = buffer_of(data, bytes);
    trade->reader = reader;
    trade->posts = steps_for(bytes);
}

static void want(struct run *run, int place, size_t total, size_t offset, struct iovec to)
{
    struct trade *trade = &run->trade;
    if (!to.iov_len) offset = 0;
    run->bulletin->extracts[trade->extracts++] =
        (struct extract){place, total, offset, to.iov_len, to.iov_base};
    trade->end = max_size(trade->end, steps_for(offset + to.iov_len));
    trade->step = offset / BULLETIN_PIECE;
    if (trade->step) bulletin_pass(run->bulletin, trade->step);
}

static struct iovec block_at(const struct blocks *blocks, const int *index, int place)
{
    return blocks_part(blocks, index ? index[place] : place);
}

void host_broadcast(struct run *run, int root, void *data, size_t bytes)
{
    const struct placement *placement = run_placement(run);
    if (placement->local_size == 1) return;
    if (unlikely(!run->bulletin)) {
        team_broadcast(run, team_of_host(run->call.comm), root, data, bytes);
        return;
    }
    struct trade *trade = begin(run);
    if (placement->local_rank == root)
        offer(trade, data, bytes, EVERYONE);
    else
        want(run, root, bytes, 0, (struct iovec){data, bytes});
}

void host_relay(struct run *run, int root, void *data, size_t bytes, size_t origin)
{
    struct trade *trade = &run->trade;
    movement *feed = run->move;
    host_broadcast(run, root, data, bytes);
    trade->feed = feed;
    trade->origin = origin;
    trade->turn = divide_up(origin, BULLETIN_PIECE) % steps_for(bytes);
}

static void want_all(struct run *run, const struct blocks *blocks, const int *index)
{
    const struct bulletin *bulletin = run->bulletin;
    for (int distance = 1; distance < bulletin->size; distance++) {
        int place = ring_step(bulletin->place, distance, bulletin->size);
        struct iovec block = block_at(blocks, index, place);
        want(run, place, block.iov_len, 0, block);
    }
}

void host_gather(struct run *run, int root, struct iovec own, const struct blocks *blocks,
                 const int *index)
{
    struct team host = team_of_host(run->call.comm);
    if (host.place != root) {
        if (run->bulletin)
            offer(begin(run), own.iov_base, own.iov_len, root);
        else
            run_send(run, team_rank(&host, root), own.iov_base, own.iov_len);
        return;
    }
    struct iovec kept = block_at(blocks, index, root);
    /* Blocks that overflow their rings keep the others waiting, so those are read first. */
    bool keeps_last = run->bulletin && kept.iov_len > run->bulletin->ring_bytes;
    if (!keeps_last) run_copy(kept.iov_base, own.iov_base, kept.iov_len);
    if (run->bulletin) {
        struct trade *trade = begin(run);
        trade->stream = buffer_of(own.iov_base, own.iov_len);
        if (keeps_last) trade->keep = kept.iov_base;
        want_all(run, blocks, index);
        return;
    }
    for (int place = 0; place < host.size; place++) {
        struct iovec block = block_at(blocks, index, place);
        if (place != root) run_receive(run, team_rank(&host, place), block.iov_base, block.iov_len);
    }
    run->move = run_has_landed;
}

void host_allgather(struct run *run, const void *own, const struct blocks *blocks)
{
    struct iovec block = blocks_part(blocks, run->bulletin->place);
    struct trade *trade = begin(run);
    offer(trade, own, block.iov_len, EVERYONE);
    if (own != block.iov_base) trade->keep = block.iov_base;
    want_all(run, blocks, NULL);
}

/* ---- Scattering: the root's stream is the others' blocks, one after another -------------------
 */

struct announcement {
    size_t total;
    size_t offset;
    size_t bytes;
};

void host_announce(struct run *run, int root, const struct blocks *blocks, const int *index)
{
    const struct bulletin *bulletin = run->bulletin;
    if (!bulletin) return;
    size_t bytes = (bulletin->size - 1) * sizeof(struct announcement);
    if (bulletin->place != root) {
        struct iovec own = {run_allocate(run, sizeof(struct announcement)),
                            sizeof(struct announcement)};
        run->prefix = own.iov_base;
        begin(run);
        want(run, root, bytes, (bulletin->place - (bulletin->place > root)) * own.iov_len, own);
        return;
    }
    struct announcement *all = run_allocate(run, bytes);
    if (!all) return;
    size_t total = 0;
    for (int i = 0; i < bulletin->size - 1; i++) {
        all[i] = (struct announcement){0, total, block_at(blocks, index, i + (i >= root)).iov_len};
        total += all[i].bytes;
    }
    for (int i = 0; i < bulletin->size - 1; i++) all[i].total = total;
    bulletin_claim_next_note(bulletin, bulletin->phase + MARK_PHASE);
    offer(begin(run), all, bytes, EVERYONE);
}

static void offer_blocks(struct run *run, const struct blocks *blocks, const int *index)
{
    const struct bulletin *bulletin = run->bulletin;
    struct iovec *pieces = bulletin->pieces;
    size_t count = 0, total = 0;
    for (int place = 0; place < bulletin->size; place++) {
        struct iovec block = block_at(blocks, index, place);
        if (place == bulletin->place || !block.iov_len) continue;
        if (count &&
            (char *)pieces[count - 1].iov_base + pieces[count - 1].iov_len == block.iov_base)
            pieces[count - 1].iov_len += block.iov_len;
        else
            pieces[count++] = block;
        total += block.iov_len;
    }
    struct trade *trade = begin(run);
    offer(trade, count ? pieces[0].iov_base : NULL, total, EVERYONE);
    if (count > 1) trade->stream.pieces = pieces;
}

static void scatter_in_messages(struct run *run, int root, struct iovec own,
                                const struct blocks *blocks, const int *index)
{
    struct team host = team_of_host(run->call.comm);
    if (host.place != root) run_receive(run, team_rank(&host, root), own.iov_base, own.iov_len);
    for (int place = 0; host.place == root && place < host.size; place++) {
        struct iovec block = block_at(blocks, index, place);
        if (place != root) run_send(run, team_rank(&host, place), block.iov_base, block.iov_len);
    }
    run->move = run_has_landed;
}

void host_scatter(struct run *run, int root, struct iovec own, const struct blocks *blocks,
                  const int *index, bool sizes_differ)
{
    const struct bulletin *bulletin = run->bulletin;
    if (!bulletin) {
        scatter_in_messages(run, root, own, blocks, index);
        return;
    }
    if (bulletin->place == root) {
        offer_blocks(run, blocks, index);
        return;
    }
    struct announcement place = {(bulletin->size - 1) * own.iov_len,
                                 (bulletin->place - (bulletin->place > root)) * own.iov_len,
                                 own.iov_len};
    if (sizes_differ) memcpy(&place, run->prefix, sizeof place);
    if (place.bytes != own.iov_len)
        collective_fail_size(&run->collective, bulletin->neighbours[root].rank, place.bytes,
                             own.iov_len);
    begin(run);
    want(run, root, place.total, place.offset, own);
}
