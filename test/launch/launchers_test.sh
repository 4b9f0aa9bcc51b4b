#!/usr/bin/env bash
# The same programs start under each launcher, and no rank's exit leaves the others waiting.
# shellcheck source=test/launch/harness.sh
. "$(dirname "$0")/harness.sh"

# check_launcher COMMAND...
check_launcher() {
    local how
    # Seven ranks are enough for PMI-1's allgather to use bundles.
    expect 0 "$@" -n 7 member
    all_ranks_report 7
    expect 0 "$@" -n 7 member give
    expect 0 "$@" -n 2 member fork
    all_ranks_report 2
    expect 0 "$@" -n 3 member contexts
    all_ranks_report 3
    for how in "quit 0" "quit 3" disagree; do
        # shellcheck disable=SC2086 # a mode and its argument
        run "$@" -n 3 member $how
        # Each launcher has its own idea of the status, which from Hydra may even be 0.
        all_ranks_report 3 0
    done
}

test_sinew_run() {
    check_launcher sinew-run
    has err 'has another size'
}

test_hydra() {
    command -v mpiexec.hydra >/dev/null || skip "there is no mpiexec.hydra"
    check_launcher mpiexec.hydra -hosts 127.0.0.1
}

test_open_mpi() {
    command -v mpirun.openmpi >/dev/null || skip "there is no mpirun.openmpi"
    [ -e "$SINEW_MODULE_DIR/libsinew-pmix.so" ] || skip "Sinew was built without PMIx"
    export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_odls_base_sigkill_timeout=0
    # libpmix leaks, from plugins that it has unloaded by the time a suppression could name them.
    export LSAN_OPTIONS=detect_leaks=0
    check_launcher mpirun.openmpi --allow-run-as-root --oversubscribe --host localhost:7
}

test_alone() {
    expect 0 member
    all_ranks_report 1
    expect 0 member contexts
    all_ranks_report 1
}

test_hundreds_of_ranks() {
    ulimit -Sn 256
    expect 0 sinew-run -n 200 member
    same "$(sort -u out | grep -c ' of 200$')" 200
}

test_a_script_may_run_one_program_after_another() {
    expect 0 sinew-run -n 3 sh -c 'member && member'
    all_ranks_report 3 2
}

test_a_rank_that_never_joins_fails_the_others() {
    # shellcheck disable=SC2016 # for the rank's shell
    expect 1 sinew-run -n 3 sh -c '[ $PMI_RANK = 2 ] || exec member'
    has err 'rank 2 has exited'
}

test_tasks_that_cannot_join_are_an_error() {
    SLURM_STEP_NUM_TASKS=4 SLURM_NTASKS=4 SLURM_PROCID=0 expect 1 member
    has err 'srun --mpi=pmix'
    PALS_RANKID=1 expect 1 member
    has err PALS_RANKID=1
    # With Cray's own PMI, and a task on each host.
    PALS_RANKID=0 PALS_LOCAL_SIZE=1 PMI_RANK=0 PMI_SIZE=4 PMI_CONTROL_PORT=1,2 expect 1 member
    has err 'mpiexec --pmi=pmix'
    SINEW_SIZE=1 PALS_RANKID=1 expect 0 member
    all_ranks_report 1
}

test_a_batch_scripts_command_is_alone() {
    SLURM_NTASKS=4 SLURM_PROCID=0 expect 0 member
    all_ranks_report 1
}

test_pmix_without_its_module_is_an_error() {
    PMIX_RANK=0 SINEW_MODULE_DIR=$PWD expect 1 member
    has err 'built without its pmix module'
}

test_sinew_run_inside_another_launcher() {
    export TORCHELASTIC_RUN_ID=none
    PMIX_RANK=5 SLURM_STEP_NUM_TASKS=8 expect 0 sinew-run -n 1 sinew-run -n 2 member
    all_ranks_report 2
}

run_tests
