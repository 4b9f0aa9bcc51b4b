#include "coll/alltoall/run.h"

#include "coll/alltoall/direct.h"
#include "coll/alltoall/manifest.h"
#include "coll/inbox.h"

/* ---- All ranks on one host: the board's cells are the manifest ------------------------------- */

static bool place_any_block(struct collective *collective, struct lane *lane, size_t bytes)
{
    return manifest_place((struct alltoall *)collective, lane->rank, bytes, &lane->sink);
}

static bool exchange_on_board(struct alltoall *alltoall)
{
    return host_exchange_step(&alltoall->host);
}

static bool await_sizes_on_board(struct alltoall *alltoall)
{
    const sinew_comm *comm = alltoall->collective.comm;
    size_t *sizes = inbox_sizes(alltoall->inbox);
    if (!host_exchange_peek(&alltoall->host, sizes)) return false;
    sizes[comm->rank] = alltoall->send.bytes[comm->rank];
    inbox_lay_out(alltoall->inbox, &alltoall->collective, comm->size);
    alltoall->receive = inbox_blocks(alltoall->inbox);
    manifest_copy_own_block(alltoall);
    alltoall->stage = exchange_on_board;
    return exchange_on_board(alltoall);
}

void run_begin_on_board(struct alltoall *alltoall, enum sources sources)
{
    struct board *board = board_of(&alltoall->collective);
    board_for_each (lane, board) blocks_get(&alltoall->send, lane->rank, &lane->source);
    host_exchange_begin(&alltoall->host, &alltoall->collective, place_any_block, sources);
    if (!alltoall->inbox && sources == SOURCES_STAY) manifest_copy_own_block(alltoall);
    alltoall->stage = alltoall->inbox ? await_sizes_on_board : exchange_on_board;
}

/* ---- Otherwise: an algorithm relays it while the direct blocks are under way ----------------- */

static bool place_direct_block(struct collective *collective, struct lane *lane, size_t bytes)
{
    return workspace_of(collective->comm)->correspondents[lane->rank].comes_direct &&
           place_any_block(collective, lane, bytes);
}

static bool move_direct_blocks(struct alltoall *alltoall)
{
    if (direct_step(alltoall)) return true;
    return alltoall->collective.comm->context->waits_on_host = false;
}

static bool finish_direct_blocks(struct alltoall *alltoall)
{
    if (alltoall->uses_board && host_exchange_step(&alltoall->host)) alltoall->uses_board = false;
    return move_direct_blocks(alltoall) && !alltoall->uses_board;
}

static bool relay(struct alltoall *alltoall)
{
    const struct workspace *workspace = workspace_of(alltoall->collective.comm);
    if (!workspace->algorithm->step(alltoall)) {
        move_direct_blocks(alltoall);
        return false;
    }
    manifest_complete(alltoall);
    direct_catch_up(alltoall);
    direct_step(alltoall);
    if (alltoall->uses_board) {
        struct board *board = board_of(&alltoall->collective);
        board_for_each (lane, board) {
            blocks_get(&alltoall->send, lane->rank, &lane->source);
            if (!workspace->correspondents[lane->rank].goes_direct)
                lane->source = buffer_of(NULL, 0);
        }
        host_exchange_begin(&alltoall->host, &alltoall->collective, place_direct_block,
                            SOURCES_STAY);
    }
    manifest_copy_own_block(alltoall);
    alltoall->stage = finish_direct_blocks;
    return finish_direct_blocks(alltoall);
}

static NOINLINE bool begin_relaying(struct alltoall *alltoall)
{
    const sinew_comm *comm = alltoall->collective.comm;
    const struct workspace *workspace = workspace_of(comm);
    if (workspace->algorithm->prepare && !workspace->algorithm->prepare(alltoall)) return false;
    for (int rank = 0; rank < comm->size; rank++)
        workspace->correspondents[rank] = (struct correspondent){
            .goes_direct = alltoall->send.bytes[rank] > workspace->relay_max};
    alltoall->direct = (struct flight){.collective = &alltoall->collective};
    alltoall->next_send = alltoall->next_receive = 1;
    alltoall->has_manifest = alltoall->uses_board = false;
    alltoall->stash = NULL;
    workspace->algorithm->begin(alltoall);
    alltoall->stage = relay;
    return relay(alltoall);
}

static bool begin(struct alltoall *alltoall)
{
    if (!run_settle(alltoall)) return false;
    if (unlikely(!run_is_on_board(alltoall))) return begin_relaying(alltoall);
    run_begin_on_board(alltoall, SOURCES_STAY);
    return alltoall->stage(alltoall);
}

void run_ready(struct alltoall *alltoall)
{
    alltoall->stage = begin;
    alltoall->pieces_filled = 0;
    alltoall->is_caller_filling = false;
}
