/* Splitting, duplicating, grouping and freeing. */
#include "support/ranks.h"

#include <pthread.h>
#include <stdlib.h>

/* Uses messages, the all-to-all and a reduction. `members` has the ranks in the world. */
static void exercise(sinew_comm *comm, const int *members, int count, int salt)
{
    int own = sinew_rank(comm), heard = 0, sum = rank + salt, out[16], in[16];
    EXPECT(sinew_size(comm) == count && members[own] == rank);
    sinew_status status;
    EXPECT_OK(sinew_send(comm, (own + 1) % count, 1, &sum, sizeof sum, NULL));
    EXPECT_OK(sinew_recv(comm, SINEW_ANY_RANK, 1, &heard, sizeof heard, &status, NULL));
    EXPECT(status.source == (own + count - 1) % count && heard == members[status.source] + salt);
    for (int i = 0; i < count; i++) out[i] = sum + i;
    EXPECT_OK(sinew_alltoall(comm, out, in, sizeof *out, NULL));
    EXPECT_OK(sinew_allreduce(comm, SINEW_IN_PLACE, &sum, 1, SINEW_INT32, SINEW_SUM, NULL));
    for (int i = 0; i < count; i++) {
        EXPECT_EQUAL(in[i], members[i] + salt + own);
        sum -= members[i] + salt;
    }
    EXPECT_EQUAL(sum, 0);
}

static const int everyone[] = {0, 1, 2, 3, 4, 5, 6, 7};

ON_RANKS(splits_by_color_and_orders_by_key)
{
    sinew_comm *half = NULL, *most = world, *again = NULL;
    int members[8], count = 0;
    for (int r = ranks - 1; r >= 0; r--)
        if (r % 2 == rank % 2) members[count++] = r;
    EXPECT_OK(sinew_comm_split(world, rank % 2, -rank, &half));
    EXPECT_OK(sinew_comm_dup(half, &again));
    exercise(half, members, count, 1);
    EXPECT_OK(sinew_comm_free(half));
    exercise(again, members, count, 2);
    EXPECT_OK(sinew_comm_free(again));

    EXPECT_OK(sinew_comm_split(world, rank ? 7 : SINEW_NO_COLOR, 0, &most));
    EXPECT_EQUAL(most == NULL, rank == 0);
    if (most) exercise(most, everyone + 1, ranks - 1, 3);
    EXPECT_OK(sinew_comm_free(most));
}

ON_RANKS(makes_a_group_after_the_others_have_gone)
{
    sinew_comm *other = world_open(NULL), *group = NULL;
    static const int members[] = {3, 0, 2};
    if (rank == 0 || rank == 2 || rank == 3) {
        EXPECT_EQUAL(sinew_recv(other, 1, 0, NULL, 0, NULL, NULL), SINEW_ERR_PEER);
        EXPECT_OK(sinew_comm_create_group(other, members, 3, 5, &group));
        exercise(group, members, 3, 0);
        EXPECT_EQUAL(sinew_comm_create_group(other, everyone, 4, 6, &group), SINEW_ERR_PEER);
    }
    EXPECT_OK(sinew_finalize(other));
}

static void *make_groups(void *number)
{
    int salt = *(int *)number;
    for (int i = 0; i < 10; i++) {
        sinew_comm *group = NULL;
        EXPECT_OK(sinew_comm_create_group(world, everyone, ranks, salt, &group));
        exercise(group, everyone, ranks, salt + i);
        EXPECT_OK(sinew_comm_free(group));
    }
    return NULL;
}

ON_RANKS(lets_threads_make_groups_at_once)
{
    pthread_t threads[3];
    int salts[] = {100, 200, 300};
    for (int i = 0; i < 3; i++)
        EXPECT_OK(pthread_create(&threads[i], NULL, make_groups, &salts[(i + rank) % 3]));
    for (int i = 0; i < 3; i++) EXPECT_OK(pthread_join(threads[i], NULL));
}

ON_RANKS(uses_the_same_memory_again_and_again)
{
    size_t before = 0;
    for (int i = 0; i < (job_uses_network() ? 100 : 1000); i++) {
        sinew_comm *copy = NULL;
        EXPECT_OK(sinew_comm_dup(world, &copy));
        exercise(copy, everyone, ranks, i);
        EXPECT_OK(sinew_comm_free(copy));
        if (i == 20) before = memory_in_use("RssShmem");
    }
    EXPECT(memory_in_use("RssShmem") < before + 2 * MIB);
}

/* Most of them find no shared memory left. */
ON_RANKS(keeps_many_alive)
{
    sinew_comm *other = world_open("collective_memory=8M");
    static sinew_comm *copies[2000];
    int count = job_uses_network() ? 60 : COUNT_OF(copies);
    for (int i = 0; i < count; i++) EXPECT_OK(sinew_comm_dup(other, &copies[i]));
    for (int i = count - 1; i >= 0; i--) exercise(copies[i], everyone, ranks, i);
    for (int i = 0; i < count; i += 2) EXPECT_OK(sinew_comm_free(copies[i]));
    EXPECT_OK(sinew_finalize(other));
}

/* More is sent than the receiver's budget holds, so its credit has to come back. */
ON_RANKS(drops_what_is_sent_to_a_freed_communicator)
{
    sinew_comm *other = world_open("receive_budget=1M"), *copy = NULL;
    static char data[200 * KIB];
    sinew_request *request = NULL;
    EXPECT_OK(sinew_comm_dup(other, &copy));
    if (rank == 0) {
        EXPECT_OK(sinew_recv(copy, 2, 0, NULL, 0, NULL, &request));
        EXPECT_OK(sinew_probe(copy, 1, 0, NULL, SINEW_FOREVER));
        EXPECT_OK(sinew_comm_free(copy));
        EXPECT_ERROR(sinew_wait(&request, 0), SINEW_ERR_PEER, "freed");
    }
    for (int i = 0; rank == 1 && i < 600; i++) {
        size_t bytes = i % 50 ? 2000 : sizeof data;
        EXPECT_OK(sinew_send_active(copy, 0, 1, NULL, 0, data, i ? bytes : 8, NULL));
        EXPECT_OK(sinew_send(copy, 0, 0, data, bytes, NULL));
    }
    exercise(other, everyone, ranks, 0);
    EXPECT_OK(sinew_finalize(other));
}

ON_RANKS(a_part_gets_a_context_of_its_own)
{
    sinew_comm *part = NULL, *own = NULL;
    sinew_config *config = NULL;
    EXPECT_OK(sinew_comm_split(world, rank % 2, -rank, &part));
    EXPECT_OK(sinew_config_create(&config));
    EXPECT_ERROR(sinew_config_set_comm(config, NULL), SINEW_ERR_ARGUMENT, "communicator");
    EXPECT_OK(sinew_config_set_comm(config, part));
    EXPECT_OK(sinew_init(config, &own));
    sinew_config_free(config);
    EXPECT(sinew_rank(own) == sinew_rank(part) && sinew_size(own) == sinew_size(part));
    int first = rank;
    EXPECT_OK(sinew_bcast(own, &first, sizeof first, 0, NULL));
    EXPECT_EQUAL(first, ranks - 1 - (ranks - 1 - rank) % 2);
    EXPECT_OK(sinew_finalize(own));
    EXPECT_OK(sinew_comm_free(part));
}

ON_RANKS(refuses_bad_arguments)
{
    sinew_comm *made = NULL;
    sinew_window *window = NULL;
    EXPECT_ERROR(sinew_comm_split(world, -2, 0, &made), SINEW_ERR_ARGUMENT, "-2");
    EXPECT_ERROR(sinew_comm_create_group(world, (int[]){rank, rank}, 2, 0, &made),
                 SINEW_ERR_ARGUMENT, "twice");
    EXPECT_ERROR(sinew_comm_create_group(world, &next, 1, 0, &made), SINEW_ERR_ARGUMENT,
                 "only members");
    EXPECT_ERROR(sinew_comm_create_group(world, &ranks, 1, 0, &made), SINEW_ERR_ARGUMENT, "%d",
                 ranks);
    if (rank < 3)
        EXPECT_ERROR(
            sinew_comm_create_group(world, rank ? everyone : (int[]){1, 2, 0}, 3, 0, &made),
            SINEW_ERR_MISMATCH, "different members");
    EXPECT_ERROR(sinew_comm_free(world), SINEW_ERR_ARGUMENT, "sinew_finalize");
    EXPECT_OK(sinew_comm_dup(world, &made));
    EXPECT_ERROR(sinew_finalize(made), SINEW_ERR_ARGUMENT, "sinew_comm_free");
    EXPECT_OK(sinew_window_create(made, NULL, 0, &window));
    EXPECT_ERROR(sinew_comm_free(made), SINEW_ERR_ARGUMENT, "windows");
    EXPECT_OK(sinew_window_free(window));
    EXPECT_OK(sinew_comm_free(made));
}
