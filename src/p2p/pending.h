/* What a user can do with a send or receive that has not finished. */
#pragma once

#include "core/request.h"

extern const struct request_ops pending_send_ops;
extern const struct request_ops pending_receive_ops;
