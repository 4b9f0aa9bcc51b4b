#include "core/breach.h"

void breach_describe(const struct breach *breach)
{
    if (breach->code == SINEW_ERR_ABORTED)
        sinew_private_describe("rank %d aborted the communicator%s%s", breach->aborter,
                               *breach->why ? ": " : "", breach->why);
    else
        sinew_private_describe("%s", breach->why);
}
