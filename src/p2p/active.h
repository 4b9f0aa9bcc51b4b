/* Active messages. They travel as tagged ones do, with the handler's id as the tag and the header's
 * size as the signature, and then wait in their sender's mailbox for a thread to run the handler.
 */
#pragma once

#include "core/buffer.h"
#include "p2p/message.h"

packet_handler active_on_eager;
packet_handler active_on_offer;

/* Drops the messages, after every rendezvous has ended. */
void active_close(struct context *context);

/* Drops the messages for a communicator that is about to be freed. */
void active_forget(const sinew_comm *comm);

int active_check_id(const sinew_comm *comm, uint32_t id);

/* Queues a copy of a message to this rank itself. The envelope's signature is the header's length.
 */
int active_post_own(const struct envelope *envelope, struct buffer *content);
