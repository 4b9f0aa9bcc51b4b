/* This host's readings over time. */
#pragma once

#include "counters/counter.h"

#include <stdint.h>

struct sampler {
    struct counters counters;
    int64_t started, ended;
    int64_t interval;
    size_t sample_count, sample_limit;
    double *times;     /* seconds since the epoch */
    uint64_t *changes; /* by sample, then by counter */
};

/* Keeps the calling thread on the processors of the options. */
void sampler_pin(void);

void sampler_start(struct sampler *sampler);

/* When the next sample is due, or NEVER. */
int64_t sampler_next_time(const struct sampler *sampler);

void sampler_sample(struct sampler *sampler);
