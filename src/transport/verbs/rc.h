/* What the two ways to connect RC queue pairs share. */
#pragma once

#include "transport/verbs/reliable.h"

struct ibv_qp *rc_create_qp(struct queue *queue, struct ibv_qp_cap *capacity);

/* For `stop`. */
void rc_destroy_qp(struct queue *queue);
