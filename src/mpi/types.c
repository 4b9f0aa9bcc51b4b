#include "mpi/types.h"

#include <stdlib.h>

struct basic_type basic_types[HANDLE_SLOTS];

/* A derived type remembers `is_run` in an attribute, whose value is that and no pointer. */
static int keyval = MPI_KEYVAL_INVALID;

/* ---- Predefined types ------------------------------------------------------------------------ */

enum kind { OPAQUE, SIGNED, UNSIGNED, REAL, COMPLEX, INT_AT, FLOAT_AT };

/* 0 if Sinew has none. */
static sinew_type element_of(enum kind kind, int size)
{
    static const uint8_t elements[][17] = {
        [SIGNED] = {[1] = SINEW_INT8, [2] = SINEW_INT16, [4] = SINEW_INT32, [8] = SINEW_INT64},
        [UNSIGNED] =
            {[1] = SINEW_UINT8, [2] = SINEW_UINT16, [4] = SINEW_UINT32, [8] = SINEW_UINT64},
        [REAL] = {[4] = SINEW_FLOAT32, [8] = SINEW_FLOAT64},
        [COMPLEX] = {[8] = SINEW_FLOAT32, [16] = SINEW_FLOAT64},
        [INT_AT] = {[8] = SINEW_INT32_AT},
        [FLOAT_AT] = {[8] = SINEW_FLOAT32_AT},
    };
    return (size_t)size < sizeof *elements ? elements[kind][size] : 0;
}

static void add_basic(enum kind kind, int operations, const MPI_Datatype *types, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int size = 0;
        /* In a library without Fortran, that language's types are null or empty. */
        if (types[i] == MPI_DATATYPE_NULL || PMPI_Type_size(types[i], &size) != MPI_SUCCESS)
            continue;
        sinew_type element = element_of(kind, size);
        *basic_type_of(types[i]) = (struct basic_type){.handle = types[i],
                                                       .size = size,
                                                       .operations = element ? operations : 0,
                                                       .element = element,
                                                       .elements = kind == COMPLEX ? 2 : 1};
    }
}

#define ADD(kind, operations, ...)                                                                 \
    add_basic(kind, operations, (const MPI_Datatype[]){__VA_ARGS__},                               \
              COUNT_OF(((const MPI_Datatype[]){__VA_ARGS__})))

int types_open(void)
{
    enum { NUMBERS = SUMS | PRODUCTS | EXTREMES };
    /* The commonest come first, to get the first slots that are tried. */
    ADD(UNSIGNED, BITS, MPI_BYTE);
    ADD(REAL, NUMBERS, MPI_DOUBLE, MPI_FLOAT, MPI_DOUBLE_PRECISION, MPI_REAL);
    ADD(SIGNED, NUMBERS | BITS | TRUTHS, MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_SHORT,
        MPI_SIGNED_CHAR, MPI_INT8_T, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T);
    ADD(UNSIGNED, NUMBERS | BITS | TRUTHS, MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG,
        MPI_UNSIGNED_SHORT, MPI_UNSIGNED_CHAR, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T,
        MPI_UINT64_T);
    ADD(OPAQUE, 0, MPI_CHAR, MPI_PACKED);
    ADD(SIGNED, NUMBERS | BITS, MPI_INTEGER, MPI_AINT, MPI_OFFSET, MPI_COUNT);
    ADD(UNSIGNED, TRUTHS, MPI_C_BOOL, MPI_CXX_BOOL);
    ADD(COMPLEX, SUMS, MPI_C_DOUBLE_COMPLEX, MPI_C_FLOAT_COMPLEX, MPI_CXX_DOUBLE_COMPLEX,
        MPI_CXX_FLOAT_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX);
#if defined MPI_REAL8 && defined MPI_INTEGER8 && defined MPI_COMPLEX16
    ADD(REAL, NUMBERS, MPI_REAL8, MPI_REAL4);
    ADD(SIGNED, NUMBERS | BITS, MPI_INTEGER8, MPI_INTEGER4);
    ADD(COMPLEX, SUMS, MPI_COMPLEX16, MPI_COMPLEX8);
#endif
    ADD(INT_AT, LOCATIONS, MPI_2INT);
    ADD(FLOAT_AT, LOCATIONS, MPI_FLOAT_INT);
    return PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &keyval, NULL);
}

void types_close(void)
{
    PMPI_Type_free_keyval(&keyval);
}

/* ---- Derived types --------------------------------------------------------------------------- */

/* How a type was made. */
struct recipe {
    int combiner;
    int number_count;
    int address_count;
    int part_count;
    int *numbers;
    MPI_Aint *addresses;
    MPI_Datatype *parts;
};

extern int get_large_envelope(MPI_Datatype, MPI_Count *, MPI_Count *, MPI_Count *, MPI_Count *,
                              int *) __asm__("PMPI_Type_get_envelope_c") __attribute__((weak));

/* False for a type that was made with large counts, of which the older call is an error. */
static bool read_envelope(MPI_Datatype type, struct recipe *recipe)
{
    MPI_Count unused = 0;
    MPI_Count large = 0;
    if (get_large_envelope)
        get_large_envelope(type, &unused, &unused, &large, &unused, &recipe->combiner);
    return !large && PMPI_Type_get_envelope(type, &recipe->number_count, &recipe->address_count,
                                            &recipe->part_count, &recipe->combiner) == MPI_SUCCESS;
}

static bool is_predefined(const struct recipe *recipe)
{
    return recipe->part_count == 0 && recipe->combiner != MPI_COMBINER_STRUCT;
}

/* Whether each block begins where the one before it ends. `part` is the first part's shape. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the program nested its types
static bool are_blocks_adjacent(const struct recipe *recipe, struct shape part)
{
    int count = recipe->numbers[0];
    bool begun = false;
    MPI_Count end = 0;
    for (int i = 0; i < count; i++) {
        int length = recipe->numbers[1 + i];
        if (recipe->part_count > 1 && shape_of(recipe->parts[i], &part) != MPI_SUCCESS)
            return false;
        if (!length || !part.size) continue;
        MPI_Count start = part.start + (recipe->combiner == MPI_COMBINER_INDEXED
                                            ? recipe->numbers[1 + count + i] * part.extent
                                            : recipe->addresses[i]);
        if (!shape_is_packed(&part, length) || (begun && start != end)) return false;
        begun = true;
        end = start + length * part.size;
    }
    return true;
}

/* For a type whose size equals its true extent. That is not enough, since its parts may be in
 * another order, or overlap. A wrong "no" costs only a copy. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool is_in_order(const struct recipe *recipe)
{
    struct shape part;
    if (shape_of(recipe->parts[0], &part) != MPI_SUCCESS) return false;
    bool tiles = shape_is_packed(&part, 2);
    switch (recipe->combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED:
        return part.is_run;
    case MPI_COMBINER_CONTIGUOUS:
    case MPI_COMBINER_SUBARRAY:
        return tiles;
    case MPI_COMBINER_VECTOR:
        return tiles && recipe->numbers[2] >= 0;
    case MPI_COMBINER_HVECTOR:
        return tiles && recipe->addresses[0] >= 0;
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_STRUCT:
        return are_blocks_adjacent(recipe, part);
    default:
        return false;
    }
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool was_made_in_order(MPI_Datatype type, struct recipe *recipe)
{
    recipe->numbers = calloc(recipe->number_count + 1L, sizeof(int));
    recipe->addresses = calloc(recipe->address_count + 1L, sizeof(MPI_Aint));
    recipe->parts = calloc(recipe->part_count, sizeof(MPI_Datatype));
    bool known = recipe->numbers && recipe->addresses && recipe->parts &&
                 PMPI_Type_get_contents(type, recipe->number_count, recipe->address_count,
                                        recipe->part_count, recipe->numbers, recipe->addresses,
                                        recipe->parts) == MPI_SUCCESS;
    bool in_order = known && is_in_order(recipe);
    for (int i = 0; known && i < recipe->part_count; i++) {
        struct recipe part;
        if (!read_envelope(recipe->parts[i], &part) || !is_predefined(&part))
            PMPI_Type_free(&recipe->parts[i]);
    }
    free(recipe->numbers);
    free(recipe->addresses);
    free(recipe->parts);
    return in_order;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool is_gapless_type_a_run(MPI_Datatype type)
{
    void *remembered = NULL;
    int found = 0;
    PMPI_Type_get_attr(type, keyval, &remembered, &found);
    if (found) return remembered;
    struct recipe recipe;
    if (!read_envelope(type, &recipe)) return false;
    if (recipe.part_count == 0) return true;
    bool is_run = was_made_in_order(type, &recipe);
    PMPI_Type_set_attr(type, keyval, (void *)(uintptr_t)is_run);
    return is_run;
}

// NOLINTNEXTLINE(misc-no-recursion)
int shape_of(MPI_Datatype type, struct shape *shape)
{
    MPI_Count size = basic_type_of(type)->size;
    *shape = (struct shape){.size = size, .extent = size, .is_run = true};
    if (size) return MPI_SUCCESS;
    if (!type || type == MPI_DATATYPE_NULL) return MPI_ERR_TYPE;
    MPI_Count true_extent = 0;
    int code = PMPI_Type_size_x(type, &shape->size);
    if (code == MPI_SUCCESS) code = PMPI_Type_get_extent_x(type, &(MPI_Count){0}, &shape->extent);
    if (code == MPI_SUCCESS) code = PMPI_Type_get_true_extent_x(type, &shape->start, &true_extent);
    shape->is_run =
        code == MPI_SUCCESS && shape->size == true_extent && is_gapless_type_a_run(type);
    return code;
}
