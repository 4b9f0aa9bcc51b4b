/* Finding and ending every process that a job has started. */
#pragma once

#include <stdbool.h>

bool descendants_exist(void);

/* From now on, descendants that lose their parent become this process's children. */
void descendants_adopt(void);

/* Kills and reaps this process's children, then those that it inherits from them, and so on. */
void descendants_kill(void);
