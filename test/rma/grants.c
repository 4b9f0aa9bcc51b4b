#include "rma/fixture.h"

static const size_t sizes[] = {100, 300001};

ON_RANKS(a_grant_opens_its_bytes_until_revoked)
{
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t bytes = sizes[i];
        char *own = allocate(bytes + 2), *buffer = allocate(bytes + 1);
        pattern_fill(own + 1, bytes, rank);
        sinew_key given, key;
        EXPECT_OK(sinew_grant(world, next, own + 1, bytes, SINEW_READ | SINEW_WRITE, &given));
        key = given;
        pass_on(&key, sizeof key);
        EXPECT_OK(sinew_get_granted(world, &key, 0, buffer, bytes, NULL));
        EXPECT_PATTERN(buffer, bytes, previous);
        pattern_fill(buffer, bytes, 100 + rank);
        sinew_request *request = NULL;
        EXPECT_OK(sinew_put_granted(world, &key, 0, buffer, 9, NULL));
        EXPECT_OK(sinew_put_granted(world, &key, 9, buffer + 9, bytes - 9, &request));
        EXPECT_OK(sinew_wait(&request, SINEW_FOREVER));
        EXPECT_ERROR(sinew_put_granted(world, &key, 1, buffer, bytes, NULL), SINEW_ERR_ARGUMENT,
                     "fit");
        MEET();
        EXPECT_PATTERN(own + 1, bytes, 100 + next);

        EXPECT_OK(sinew_revoke(world, &given));
        EXPECT_ERROR(sinew_revoke(world, &given), SINEW_ERR_ARGUMENT, "revoked");
        /* The old key must not reach a new grant of the same bytes either. */
        EXPECT_OK(sinew_grant(world, next, own + 1, bytes, SINEW_READ | SINEW_WRITE, &given));
        pass_on(&(char){0}, 1);
        memset(buffer, 0, bytes);
        EXPECT_ERROR(sinew_put_granted(world, &key, 0, buffer, bytes, NULL), SINEW_ERR_ACCESS,
                     "rank %d", previous);
        EXPECT_ERROR(sinew_get_granted(world, &key, 0, buffer, bytes, NULL), SINEW_ERR_ACCESS,
                     "revoked");
        MEET();
        EXPECT_PATTERN(own + 1, bytes, 100 + next);
        EXPECT(!own[0] && !own[bytes + 1] && is_zero(buffer, bytes));
        EXPECT_OK(sinew_revoke(world, &given));
        free(own), free(buffer);
    }
}

ON_RANKS(access_is_as_granted_even_with_a_damaged_key)
{
    size_t bytes = sizes[1];
    char *own = allocate(2 * bytes), *buffer = pattern_new(2 * bytes, 1);
    sinew_key given[2], keys[2];
    EXPECT_OK(sinew_grant(world, next, own, bytes, SINEW_READ, &given[0]));
    EXPECT_OK(sinew_grant(world, next, own, bytes, SINEW_WRITE, &given[1]));
    memcpy(keys, given, sizeof keys);
    pass_on(keys, sizeof keys);
    EXPECT_ERROR(sinew_put_granted(world, &keys[0], 0, buffer, 1, NULL), SINEW_ERR_ACCESS,
                 "writing");
    EXPECT_ERROR(sinew_get_granted(world, &keys[1], 0, buffer, 1, NULL), SINEW_ERR_ACCESS,
                 "reading");
    if (ranks > 1)
        EXPECT_ERROR(sinew_get_granted(world, &given[0], 0, buffer, 1, NULL), SINEW_ERR_ACCESS,
                     "rank %d", next);

    for (size_t bit = 0; bit < 8 * sizeof(sinew_key); bit++) {
        sinew_key damaged = keys[0];
        damaged.opaque[bit / 64] |= UINT64_C(1) << bit % 64;
        EXPECT(sinew_get_granted(world, &damaged, bytes, buffer, 1, NULL) != SINEW_OK);
        /* Damage to the first word may well name the second grant. */
        if (bit >= 64) EXPECT(sinew_put_granted(world, &damaged, 0, buffer, 64, NULL) != SINEW_OK);
    }
    MEET();
    EXPECT(is_zero(own, 2 * bytes));
    for (int i = 0; i < 2; i++) EXPECT_OK(sinew_revoke(world, &given[i]));
    EXPECT_ERROR(sinew_grant(world, next, own, 1, 4, given), SINEW_ERR_ARGUMENT, "access");
    EXPECT_ERROR(sinew_revoke(world, &(sinew_key){0}), SINEW_ERR_ARGUMENT, "key");
    free(own), free(buffer);
}
