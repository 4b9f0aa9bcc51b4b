/* Packs packets into frames and sends them. */
#pragma once

#include "transport/ofi/link.h"

int send_packet(struct link *base, struct packet *packet);

/* Sends each link's open frame. Returns how many went. */
int send_batches(struct fabric *fabric);

/* Fails the packets in an ended link's open frame. */
void send_abandon_batch(struct fabric_link *link);
