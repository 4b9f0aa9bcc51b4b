/* Each communicator's packets bear its own traffic class. Watches the link of rxe-guest. */
#include "support/ranks.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <string.h>
#include <unistd.h>

static int watch_link(void)
{
    int tap = socket(AF_PACKET, SOCK_DGRAM, htons(ETH_P_ALL));
    struct sockaddr_ll link = {.sll_family = AF_PACKET,
                               .sll_protocol = htons(ETH_P_ALL),
                               .sll_ifindex = (int)if_nametoindex("roce1")};
    EXPECT(tap >= 0 && link.sll_ifindex);
    EXPECT_OK(bind(tap, (struct sockaddr *)&link, sizeof link));
    return tap;
}

/* Rank 0 sends `text`, and finds it on the link. */
static void expect_class(sinew_comm *comm, const char *text, int class)
{
    char seen[256];
    if (rank == 1) {
        EXPECT_OK(sinew_recv(comm, 0, 0, seen, sizeof seen, NULL, NULL));
        return;
    }
    int tap = watch_link();
    EXPECT_OK(sinew_send(comm, 1, 0, text, strlen(text), NULL));
    ssize_t bytes = 0;
    do EXPECT((bytes = read(tap, seen, sizeof seen)) > 0);
    while (!memmem(seen, bytes, text, strlen(text)));
    EXPECT_EQUAL((unsigned char)seen[offsetof(struct iphdr, tos)], class);
    close(tap);
}

ON_RANKS(a_communicator_has_its_own_class)
{
    sinew_config *config = NULL;
    sinew_comm *urgent = NULL;
    EXPECT_OK(sinew_config_create(&config));
    EXPECT_OK(sinew_config_set(config, "traffic_class", "104"));
    EXPECT_OK(sinew_config_set_comm(config, world));
    EXPECT_OK(sinew_init(config, &urgent));
    sinew_config_free(config);
    expect_class(urgent, "this one is urgent", 104);
    expect_class(world, "this one can wait", 0);
    EXPECT_OK(sinew_finalize(urgent));
}

int main(int argc, char **argv)
{
    static const struct job jobs[] = {{"classes", .hosts = "aa", .without_shm = true}};
    return run_jobs(argc, argv, jobs, COUNT_OF(jobs));
}
