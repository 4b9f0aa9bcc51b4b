#include "transport/shm/shm.h"

const struct provider shm_provider;
