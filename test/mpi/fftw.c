/* Runs FFTW's distributed transforms, and checks them against its serial ones. It knows nothing of
 * Sinew. Measuring makes FFTW try each of its transposes, two of which are MPI's all-to-alls. */
#include <complex.h>
#include <fftw3-mpi.h>
#include <stdio.h>
#include <stdlib.h>

static double transform_error(ptrdiff_t rows, ptrdiff_t columns, unsigned flags)
{
    ptrdiff_t own_rows = 0;
    ptrdiff_t first_row = 0;
    ptrdiff_t room = fftw_mpi_local_size_2d(rows, columns, MPI_COMM_WORLD, &own_rows, &first_row);
    fftw_complex *in = fftw_alloc_complex(room);
    fftw_complex *out = fftw_alloc_complex(room);
    fftw_complex *whole = fftw_alloc_complex(rows * columns);
    fftw_plan spread = fftw_mpi_plan_dft_2d(rows, columns, in, out, MPI_COMM_WORLD, FFTW_FORWARD,
                                            flags | FFTW_DESTROY_INPUT);
    fftw_plan serial =
        fftw_plan_dft_2d((int)rows, (int)columns, whole, whole, FFTW_FORWARD, FFTW_ESTIMATE);

    for (ptrdiff_t i = 0; i < rows * columns; i++)
        whole[i] = (double)(i * i % 31) + (double)(i % 17) * I;
    for (ptrdiff_t i = 0; i < own_rows * columns; i++) in[i] = whole[first_row * columns + i];
    fftw_execute(spread);
    fftw_execute(serial);
    double error = 0;
    for (ptrdiff_t i = 0; i < own_rows * columns; i++)
        error += cabs(out[i] - whole[first_row * columns + i]);

    fftw_destroy_plan(spread);
    fftw_destroy_plan(serial);
    fftw_free(in);
    fftw_free(out);
    fftw_free(whole);
    return error;
}

int main(int argc, char **argv)
{
    static const ptrdiff_t sizes[][2] = {{48, 48}, {35, 22}};
    MPI_Init(&argc, &argv);
    fftw_mpi_init();
    double error = 0;
    for (int i = 0; i < 4; i++)
        error +=
            transform_error(sizes[i % 2][0], sizes[i % 2][1], i < 2 ? FFTW_ESTIMATE : FFTW_MEASURE);
    fftw_mpi_cleanup();
    MPI_Finalize();
    if (error < 1e-6) return EXIT_SUCCESS;
    fprintf(stderr, "the transforms are off by %g\n", error);
    return EXIT_FAILURE;
}
