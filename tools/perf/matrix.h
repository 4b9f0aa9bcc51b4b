/* A count matrix from a CSV file: a row for each sender, and a column for each receiver. */
#pragma once

#include <stddef.h>

enum { MATRIX_PROBLEM_MAX = 512 };

/* Gives `size` rows of `size` byte counts to free(), or NULL and a `problem`. */
size_t *matrix_read(const char *path, size_t size, char problem[MATRIX_PROBLEM_MAX]);
