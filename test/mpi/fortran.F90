! Calls each collective from Fortran, with -DUSE_MPI or -DUSE_MPI_F08, and checks the results.
#ifdef USE_MPI
#define HANDLE(kind) integer
#define CODE , code
#else
#define HANDLE(kind) type(kind)
#define CODE
#endif

program collectives
#ifdef USE_MPI
    use mpi
#else
    use mpi_f08
#endif
    implicit none
    HANDLE(MPI_Comm) :: comm
    HANDLE(MPI_Datatype) :: absolute
    HANDLE(MPI_Datatype), allocatable :: types(:)
    integer(MPI_ADDRESS_KIND) :: address(1)
    integer, allocatable :: numbers(:), ones(:), backwards(:), sent(:), got(:)
    integer :: code, rank, ranks, total, i
    integer, volatile :: one
    real(8) :: half

#ifdef USE_MPI
    call MPI_Init(code)
#else
    call MPI_Init_thread(MPI_THREAD_FUNNELED, i, code)
    call expect(i >= MPI_THREAD_FUNNELED, 'init_thread')
#endif
    call MPI_Comm_rank(MPI_COMM_WORLD, rank CODE)
    call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, comm CODE)
    call MPI_Comm_rank(comm, rank CODE)
    call MPI_Comm_size(comm, ranks CODE)
    numbers = [(i, i = 0, ranks - 1)]
    ones = 1 + 0 * numbers
    backwards = ranks - 1 - numbers
    types = [(MPI_INTEGER, i = 1, ranks)]
    total = sum(numbers)
    sent = 100 * rank + numbers
    got = -ones

    call MPI_Alltoall(sent, 1, MPI_INTEGER, got, 1, MPI_INTEGER, comm CODE)
    call expect(all(got == 100 * numbers + rank), 'alltoall')
    call MPI_Alltoallv(sent, ones, numbers, MPI_INTEGER, got, ones, backwards, MPI_INTEGER, comm CODE)
    call expect(all(got == 100 * backwards + rank), 'alltoallv')
    call MPI_Alltoallw(sent, ones, 4 * numbers, types, got, ones, 4 * numbers, types, comm CODE)
    call expect(all(got == 100 * numbers + rank), 'alltoallw')
    call MPI_Alltoallw(MPI_IN_PLACE, ones, ones, types, got, ones, 4 * numbers, types, comm CODE)
    call expect(all(got == sent), 'alltoallw in place')

    call MPI_Allgather(rank, 1, MPI_INTEGER, got, 1, MPI_INTEGER, comm CODE)
    call expect(all(got == numbers), 'allgather')
    call MPI_Allgatherv(rank, 1, MPI_INTEGER, got, ones, backwards, MPI_INTEGER, comm CODE)
    call expect(all(got == backwards), 'allgatherv')
    call MPI_Gather(rank, 1, MPI_INTEGER, got, 1, MPI_INTEGER, 1, comm CODE)
    call expect(rank /= 1 .or. all(got == numbers), 'gather')
    call MPI_Gatherv(rank, 1, MPI_INTEGER, got, ones, backwards, MPI_INTEGER, 1, comm CODE)
    call expect(all(got == backwards), 'gatherv')
    call MPI_Scatter(sent, 1, MPI_INTEGER, one, 1, MPI_INTEGER, 1, comm CODE)
    call expect(one == 100 + rank, 'scatter')
    call MPI_Scatterv(sent, ones, backwards, MPI_INTEGER, one, 1, MPI_INTEGER, 0, comm CODE)
    call expect(one == ranks - 1 - rank, 'scatterv')

    call MPI_Get_address(one, address(1) CODE)
    call MPI_Type_create_hindexed(1, ones, address, MPI_INTEGER, absolute CODE)
    call MPI_Type_commit(absolute CODE)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 0, comm CODE)
    call expect(one == ranks - 1, 'bcast from the bottom')

    one = rank
    call MPI_Allreduce(MPI_IN_PLACE, one, 1, MPI_INTEGER, MPI_SUM, comm CODE)
    call expect(one == total, 'allreduce in place')
    half = 0.5
    call MPI_Allreduce(MPI_IN_PLACE, half, 1, MPI_REAL8, MPI_SUM, comm CODE)
    call expect(nint(2 * half) == ranks, 'allreduce of a sized type')
    call MPI_Reduce(rank + 7, one, 1, MPI_INTEGER, MPI_MIN, 1, comm CODE)
    call expect(rank /= 1 .or. one == 7, 'reduce')
    call MPI_Reduce_scatter(sent, one, ones, MPI_INTEGER, MPI_SUM, comm CODE)
    call expect(one == 100 * total + ranks * rank, 'reduce_scatter')
    call MPI_Reduce_scatter_block(sent, one, 1, MPI_INTEGER, MPI_MIN, comm CODE)
    call expect(one == rank, 'reduce_scatter_block')
    call MPI_Scan(2, one, 1, MPI_INTEGER, MPI_SUM, comm CODE)
    call expect(one == 2 * rank + 2, 'scan')
    call MPI_Exscan(2, one, 1, MPI_INTEGER, MPI_SUM, comm CODE)
    call expect(rank == 0 .or. one == 2 * rank, 'exscan')

    code = MPI_ERR_OTHER
    call MPI_Barrier(comm, code)
    call MPI_Comm_free(comm CODE)
    call expect(comm == MPI_COMM_NULL, 'comm_free')
    call MPI_Finalize(code)

contains

    subroutine expect(holds, what)
        logical, intent(in) :: holds
        character(*), intent(in) :: what
        if (holds .and. code == MPI_SUCCESS) return
        print *, 'wrong result of ', what
        error stop
    end subroutine
end program
