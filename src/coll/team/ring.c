#include "coll/run.h"

/* Blocks that wrap round the end of the buffer make two messages. */
static void move_hosts(struct run *run, bool sends, int distance, int first, int count)
{
    const struct team *team = &run->ring.team;
    int rank = team_rank(team, ring_step(team->place, distance, team->size));
    for (; count > 0; first = 0) {
        int part = (int)min_size(count, team->size - first);
        struct iovec span = blocks_span(&run->ordered, team->first[first],
                                        team->first[first + part] - team->first[first]);
        if (sends)
            run_send(run, rank, span.iov_base, span.iov_len);
        else
            run_receive(run, rank, span.iov_base, span.iov_len);
        count -= part;
    }
}

static size_t bytes_held(const struct run *run)
{
    const struct team *team = &run->ring.team;
    int end = team->place + run->ring.held;
    size_t wrapped =
        end > team->size ? blocks_offset(&run->ordered, team->first[end - team->size]) : 0;
    return blocks_offset(&run->ordered, team->first[min_size(end, team->size)]) -
           blocks_offset(&run->ordered, team->first[team->place]) + wrapped;
}

static bool move(struct run *run)
{
    struct ring *ring = &run->ring;
    int place = ring->team.place, size = ring->team.size;
    while (!run->flight.receives && !collective_has_failed(&run->collective)) {
        if (ring->held == size) return true;
        run->arrived = bytes_held(run);
        int distance = ring->doubles ? ring->held : 1;
        int count = (int)min_size(distance, size - ring->held);
        move_hosts(run, false, distance, ring_step(place, ring->held, size), count);
        move_hosts(run, true, -distance, ring_step(place, ring->held - distance, size), count);
        ring->held += count;
    }
    return false;
}

void team_allgather(struct run *run, struct team team)
{
    size_t total = blocks_offset(&run->ordered, run->call.comm->size);
    run->ring = (struct ring){team, 1, !model_prefers_ring(run_model(run), team.size, total)};
    run->arrived = 0;
    run->move = move;
}
