/* What every rank does in the bundled all-to-all: write its entries, and read those for it.
 *
 * A bundle is the end of each receiver's run as a 32-bit offset, and then the runs. A section has a
 * budget, beyond which blocks go direct, so that everything fits the arenas under any skew. */
#pragma once

#include "coll/alltoall/state.h"

/* For the other hosts, after a table of their extents. */
void bundles_write_sections(struct alltoall *alltoall, char *table);

/* For this rank's own host. */
void bundles_write_own(struct alltoall *alltoall);

/* Hands this rank's entries to the manifest, once all the host's reports are final. */
void bundles_read(struct alltoall *alltoall);
