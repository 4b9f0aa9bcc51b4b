/* What atomic operations compute. */
#include "ofi/strict/strict.h"

size_t atomic_width(enum fi_datatype datatype, enum fi_op op)
{
    bool is_float = datatype == FI_FLOAT || datatype == FI_DOUBLE;
    bool is_bitwise = op == FI_BAND || op == FI_BOR || op == FI_BXOR;
    bool is_other =
        op == FI_SUM || op == FI_MIN || op == FI_MAX || op == FI_ATOMIC_WRITE || op == FI_CSWAP;
    if (!is_other && (!is_bitwise || is_float)) return 0;
    if (datatype == FI_INT32 || datatype == FI_UINT32 || datatype == FI_FLOAT) return 4;
    return datatype == FI_INT64 || datatype == FI_UINT64 || datatype == FI_DOUBLE ? 8 : 0;
}

/* Sums are taken as `sum_type`, in which they may wrap around. */
#define APPLY(type, sum_type)                                                                      \
    do {                                                                                           \
        type values[2];                                                                            \
        type old = *(type *)word;                                                                  \
        memcpy(values, operands, op == FI_CSWAP ? sizeof values : sizeof old);                     \
        if (op == FI_SUM)                                                                          \
            *(sum_type *)word = (sum_type)old + (sum_type)values[0];                               \
        else if (op == FI_ATOMIC_WRITE || (op == FI_CSWAP && old == values[1]) ||                  \
                 (op == FI_MIN && values[0] < old) || (op == FI_MAX && values[0] > old))           \
            *(type *)word = values[0];                                                             \
    } while (0)

void atomic_apply(void *word, const char *operands, enum fi_datatype datatype, enum fi_op op)
{
    unsigned char *bytes = word;
    for (size_t i = 0; i < atomic_width(datatype, op); i++) {
        if (op == FI_BAND) bytes[i] &= (unsigned char)operands[i];
        if (op == FI_BOR) bytes[i] |= (unsigned char)operands[i];
        if (op == FI_BXOR) bytes[i] ^= (unsigned char)operands[i];
    }
    if (datatype == FI_INT32) APPLY(int32_t, uint32_t);
    if (datatype == FI_UINT32) APPLY(uint32_t, uint32_t);
    if (datatype == FI_INT64) APPLY(int64_t, uint64_t);
    if (datatype == FI_UINT64) APPLY(uint64_t, uint64_t);
    if (datatype == FI_FLOAT) APPLY(float, float);
    if (datatype == FI_DOUBLE) APPLY(double, double);
}
