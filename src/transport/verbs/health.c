#include "transport/verbs/health.h"

#include "transport/verbs/queue.h"

#define CHECK_INTERVAL (100 * MILLISECOND)

/* A failed queue pair needs no event: its next request fails. */
static void note_event(struct rail *rail, const struct ibv_async_event *event, int64_t now)
{
    switch (event->event_type) {
    case IBV_EVENT_DEVICE_FATAL:
        rail->why = "this rank's device has failed";
        break;
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
        rail->why = "a queue of this rank's device has failed";
        break;
    case IBV_EVENT_PORT_ERR:
        if (event->element.port_num == rail->port.number && !rail->down_since)
            rail->down_since = now;
        break;
    case IBV_EVENT_PORT_ACTIVE:
        if (event->element.port_num == rail->port.number) rail->down_since = 0;
        break;
    default:
        break;
    }
}

/* A dead device goes on taking requests, so queues that were made since are halted too. */
static void check_rail(struct endpoint *endpoint, struct rail *rail, int64_t now)
{
    struct ibv_async_event event;
    for (; ibv_get_async_event(rail->port.context, &event) == 0; ibv_ack_async_event(&event))
        note_event(rail, &event, now);
    int64_t patience = endpoint->params.settings->failure_timeout * SECOND;
    if (!rail->why && rail->down_since && patience && now - rail->down_since >= patience)
        rail->why = "this rank's port has been down for SINEW_FAILURE_TIMEOUT";
    if (rail->why) queues_halt(endpoint, rail, rail->why);
}

void health_check(struct endpoint *endpoint, int64_t now)
{
    if (now < endpoint->next_health_check) return;
    endpoint->next_health_check = now + CHECK_INTERVAL;
    for (int i = 0; i < endpoint->rail_count; i++) check_rail(endpoint, &endpoint->rails[i], now);
}
