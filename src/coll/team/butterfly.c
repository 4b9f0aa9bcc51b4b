#include "coll/run.h"

struct window butterfly_part(size_t count, int leaf, int distance)
{
    struct window window = {0, count};
    for (int bit = 1; bit < distance; bit *= 2) {
        size_t half = window.count / 2;
        window = leaf & bit ? (struct window){window.first + half, window.count - half}
                            : (struct window){window.first, half};
    }
    return window;
}

static struct window window_of(const struct run *run, int leaf, int distance)
{
    return butterfly_part(run->butterfly.count, leaf, run->butterfly.halves ? distance : 1);
}

/* A pair is played by the root if it is in it. */
static int place_of(const struct butterfly *state, int leaf)
{
    bool has_root = state->root >= 0 && pairing_leaf(state->pairing, state->root) == leaf;
    return has_root ? state->root : pairing_first_operand(state->pairing, leaf);
}

static void send(struct run *run, int place, struct window window)
{
    const struct butterfly *state = &run->butterfly;
    run_send(run, team_rank(&state->team, place), run_element_at(run, state->partial, window.first),
             run_bytes_of(run, window.count));
}

static void receive(struct run *run, int place, char *to, size_t count)
{
    run_receive(run, team_rank(&run->butterfly.team, place), to, run_bytes_of(run, count));
}

static void expect_operand(struct run *run, int place, struct window window)
{
    struct butterfly *state = &run->butterfly;
    size_t bytes = run_bytes_of(run, window.count);
    if (run->operand.iov_len < bytes)
        run->operand = (struct iovec){run_allocate(run, bytes), bytes};
    if (!state->result) state->result = run_allocate(run, run_bytes_of(run, state->count));
    if (collective_has_failed(&run->collective)) return;
    state->arrival = place < state->team.place ? FROM_LEFT : FROM_RIGHT;
    state->arriving = window;
    receive(run, place, run->operand.iov_base, window.count);
}

static void combine_operand(struct run *run)
{
    struct butterfly *state = &run->butterfly;
    struct window window = state->arriving;
    const char *own = run_element_at(run, state->partial, window.first),
               *other = run->operand.iov_base;
    bool is_left = state->arrival == FROM_RIGHT;
    if (window.count)
        reduction_apply(&run->call.reduction, run_element_at(run, state->result, window.first),
                        is_left ? own : other, is_left ? other : own, window.count);
    state->partial = state->result;
    state->arrival = NOTHING;
}

static void pair_off(struct run *run, struct butterfly *state)
{
    int place = state->team.place;
    struct window all = {0, state->count};
    state->phase = CLIMBING;
    if (state->leaf >= state->pairing.pairs) return;
    if (place_of(state, state->leaf) == place) {
        expect_operand(run, place ^ 1, all);
        return;
    }
    /* In place, the result arrives only after the partner has read all of the input. */
    send(run, place ^ 1, all);
    if (state->root == EVERYONE) receive(run, place ^ 1, state->result, all.count);
    state->phase = UNPAIRED;
}

/* Whether this leaf gives to its partner at the present distance, and whether it takes. */
static bool gives(const struct butterfly *state)
{
    return state->root == EVERYONE ||
           (state->leaf ^ pairing_leaf(state->pairing, state->root)) & state->distance;
}

static bool takes(const struct butterfly *state)
{
    return state->root == EVERYONE || !gives(state);
}

static void climb(struct run *run, struct butterfly *state)
{
    int other = state->leaf ^ state->distance;
    int partner = place_of(state, other);
    if (state->halves || takes(state))
        expect_operand(run, partner, window_of(run, state->leaf, 2 * state->distance));
    else
        state->phase = UNPAIRED;
    if (state->halves || gives(state))
        send(run, partner, window_of(run, other, 2 * state->distance));
    state->distance *= 2;
}

static void descend(struct run *run, struct butterfly *state)
{
    state->distance /= 2;
    int other = state->leaf ^ state->distance;
    int partner = place_of(state, other);
    struct window theirs = window_of(run, other, 2 * state->distance);
    if (takes(state))
        receive(run, partner, run_element_at(run, state->result, theirs.first), theirs.count);
    else
        state->phase = UNPAIRED;
    if (gives(state)) send(run, partner, window_of(run, state->leaf, 2 * state->distance));
}

static bool move(struct run *run)
{
    struct butterfly *state = &run->butterfly;
    while (run_has_landed(run)) {
        if (state->arrival != NOTHING) combine_operand(run);
        if (state->phase == UNPAIRED) return true;
        if (state->phase == TO_PAIR) {
            pair_off(run, state);
        } else if (state->phase == CLIMBING && state->distance < state->pairing.leaves) {
            climb(run, state);
        } else if (state->halves && state->distance > 1 && state->root != NOBODY) {
            state->phase = DESCENDING;
            descend(run, state);
        } else {
            if (state->root == EVERYONE && state->leaf < state->pairing.pairs)
                send(run, state->team.place ^ 1, (struct window){0, state->count});
            return true;
        }
    }
    return false;
}

void team_reduce(struct run *run, struct team team, int root, const void *input, void *result,
                 size_t count, int teams)
{
    size_t bytes = run_bytes_of(run, count);
    if (team.size == 1) {
        run_copy(result, input, bytes);
        return;
    }
    struct pairing pairing = pairing_of(team.size);
    run->butterfly = (struct butterfly){
        team,
        pairing,
        root,
        pairing_leaf(pairing, team.place),
        .distance = 1,
        .halves = root == NOBODY || model_prefers_halving(run_model(run), pairing.leaves, bytes,
                                                          teams, root != EVERYONE),
        .count = count,
        .partial = input,
        .result = result};
    run->move = move;
}
