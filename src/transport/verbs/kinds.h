/* The ways to carry packets over verbs. */
#pragma once

#include "transport/verbs/endpoint.h"

extern const struct kind rc_kind, rc_cm_kind, ud_kind, dc_kind;

/* Whether the device may have DC. Only opening it tells for sure. */
bool dc_may_work(const struct port *port);
