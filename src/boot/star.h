/* A context's membership of a meeting: everything passes through rank 0. */
#pragma once

#include "boot/meeting.h"

int star_join(const struct meeting *meeting, struct boot **boot);
