#include "transport/shm/remote.h"

#include <poll.h>
#include <sys/socket.h>

bool remote_read(struct link *link, void *to, uint64_t from, size_t bytes)
{
    /* The kernel gives the id as this process sees it, or 0 across a namespace. */
    struct ucred peer;
    if (getsockopt(channel_of(link)->doorbell, SOL_SOCKET, SO_PEERCRED, &peer,
                   &(socklen_t){sizeof peer}) != 0)
        return false;
    for (size_t done = 0; done < bytes;) {
        ssize_t part =
            process_vm_readv(peer.pid, &(struct iovec){(char *)to + done, bytes - done}, 1,
                             &(struct iovec){(void *)(from + done), bytes - done}, 1, 0);
        if (part <= 0) return false;
        done += part;
    }
    /* A peer that has hung up may have reused the memory, and its id may be another process's. */
    return poll(&(struct pollfd){.fd = channel_of(link)->doorbell}, 1, 0) == 0;
}
