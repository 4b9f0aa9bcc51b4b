/* The checks on the ranks and tags that the program gives. */
#pragma once

#include "core/comm.h"
#include "util/error.h"

static inline int check_destination(const sinew_comm *comm, int to, uint64_t tag)
{
    if (unlikely(!comm)) return fail_no_comm();
    if (unlikely(!comm_has_rank(comm, to))) return fail_rank(comm, "the destination", to);
    if (unlikely(tag == SINEW_ANY_TAG))
        return fail(SINEW_ERR_ARGUMENT, "the tag SINEW_ANY_TAG cannot be sent");
    return SINEW_OK;
}

static inline int check_source(const sinew_comm *comm, int from)
{
    if (unlikely(!comm)) return fail_no_comm();
    if (unlikely(!comm_has_rank(comm, from) && from != SINEW_ANY_RANK))
        return fail_rank(comm, "the source", from);
    return SINEW_OK;
}
