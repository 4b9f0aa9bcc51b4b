#include "transport/ofi/link.h"

#include <stdlib.h>

struct fabric_link *link_create(struct fabric *fabric, peer_id peer)
{
    struct fabric_link *link = malloc(sizeof *link);
    if (!link) return NULL;
    *link = (struct fabric_link){.link.transport = &fabric->transport,
                                 .fabric = fabric,
                                 .peer = peer,
                                 .stream = fabric->next_stream++,
                                 .references = 1};
    list_init(&link->receives);
    list_init(&link->sinks);
    list_init(&link->writes);
    list_init(&link->batching);
    list_init(&link->ended);
    list_append(&fabric->links, &link->all);
    return link;
}

void link_end(struct fabric_link *link, int error)
{
    if (link->state == LINK_ENDED) return;
    link->state = LINK_ENDED;
    link->error = error;
    link->references++;
    list_leave(&link->batching);
    list_append(&link->fabric->ended, &link->ended);
}

void link_unreference(struct fabric_link *link)
{
    if (--link->references) return;
    list_remove(&link->all);
    free(link);
}

int link_failure(const struct fabric_link *link, int error)
{
    const char *provider = link->fabric->name;
    bool closed = error == FI_ESHUTDOWN || (error == FI_ECANCELED && link->fabric->connections);
    if (link->released) return fail(SINEW_ERR_PEER, "the link over %s was disconnected", provider);
    if (link->unreached.port) {
        char text[INET6_ADDRSTRLEN];
        return fail(SINEW_ERR_PEER,
                    "cannot connect to it at %s, port %u, or at any other address: %s. If it is "
                    "running, check the firewall and SINEW_DEVICES",
                    address_to_text(&link->unreached, text), ntohs(link->unreached.port),
                    fi_strerror(error));
    }
    if (closed) return fail(SINEW_ERR_PEER, "its connection over %s was closed", provider);
    return fail(SINEW_ERR_PEER, "libfabric reports \"%s\" on the link over %s", fi_strerror(error),
                provider);
}

struct operation *operation_create(struct fabric *fabric, struct completion *completion,
                                   void (*finish)(struct operation *, int, size_t))
{
    struct operation *operation = pool_get(&fabric->operations);
    if (!operation) return NULL;
    operation->finish = finish;
    operation->fabric = fabric;
    operation->completion = completion;
    list_init(&operation->item);
    return operation;
}

int operation_posted(struct fabric_link *link, struct operation *operation,
                     enum direction direction, struct list *list, ssize_t status)
{
    int answer = link_posted(link, operation, direction, status);
    if (answer != TRANSPORT_POSTED)
        operation_free(operation);
    else if (list)
        list_append(list, &operation->item);
    return answer;
}

void operation_free(struct operation *operation)
{
    list_remove(&operation->item);
    pool_put(&operation->fabric->operations, operation);
}

void operation_complete(struct operation *operation, int error, size_t bytes)
{
    (void)bytes;
    struct completion *completion = operation->completion;
    int result = link_result(operation->link, error);
    operation_free(operation);
    completion->done(completion, result);
}
