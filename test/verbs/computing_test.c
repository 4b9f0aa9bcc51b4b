/* Messages arrive while their sender computes. Over a lossy link, only its timers can see to that.
 */
#include "support/ranks.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Few enough that no send has to wait for the receiver. */
enum { ROUNDS = 20, MESSAGES = 6, BYTES = 5000 };

ON_RANKS(delivers_while_the_sender_computes)
{
    char sign[64], data[BYTES];
    snprintf(sign, sizeof sign, "/tmp/sinew-arrived-%d", getppid());
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < MESSAGES; i++) {
            uint64_t seed = round * MESSAGES + i;
            if (rank == 0) {
                pattern_fill(data, BYTES, seed);
                EXPECT_OK(sinew_send(world, 1, 0, data, BYTES, NULL));
            } else {
                EXPECT_OK(sinew_recv(world, 0, 0, data, BYTES, NULL, NULL));
                EXPECT_PATTERN(data, BYTES, seed);
            }
        }
        if (rank == 1) EXPECT_OK(symlink("all", sign));
        while (rank == 0 && unlink(sign) != 0) usleep(1000);
    }
}

int main(int argc, char **argv)
{
    static const struct job jobs[] = {{"computing", .hosts = "aa", .without_shm = true}};
    return run_jobs(argc, argv, jobs, COUNT_OF(jobs));
}
