#!/usr/bin/env bash
# The all-to-all's examples, as a user runs them.
# shellcheck source=test/launch/harness.sh
. "$(dirname "$0")/../launch/harness.sh"

PATH=$BUILD_DIR/examples:$PATH

# Warshall's algorithm, on a file of edges between nodes below 60.
reference_closure() {
    awk '{ joined[$1, $2] } END {
        for (k = 0; k < 60; k++) for (i = 0; i < 60; i++) if ((i, k) in joined)
            for (j = 0; j < 60; j++) if ((k, j) in joined) joined[i, j]
        for (i = 0; i < 60; i++) for (j = 0; j < 60; j++) if ((i, j) in joined) print i, j }' "$1"
}

test_closure_agrees_with_warshall() {
    # Chains, cycles, loops and repeated edges.
    awk 'BEGIN { for (i = 0; i < 70; i++) print i * i * 7 % 59, (i * 13 + 5) % 60
                 print 7, 7; print 7, 7 }' >edges
    reference_closure edges >wanted
    for ranks in 1 2 5; do
        expect 0 sinew-run -n $ranks closure -l edges
        cmp out wanted
        has err "72 edges join $(wc -l <wanted) pairs"
    done
}

test_closure_of_the_generated_graph_is_the_same_on_any_ranks() {
    expect 0 closure
    mv out alone
    has alone "spot checks agree"
    expect 0 sinew-run -n 3 closure
    cmp out alone
}

test_closure_reads_edges_however_they_were_saved() {
    local text big=18446744073709551614
    printf '1 2\n1 %s\n2 %s\n' $big $big >wanted
    for text in '1 2\n2 N' '1,2\r\n2,N\r\n' '\xef\xbb\xbf1;2\n2;N\n' '\n 1\t2\n\n,,\n2 ,  N \n' \
        '# a graph\n%% of two edges\n1 2 # the first\n2 N\n' '\xef\xbb\xbfsource,target\n1,2\n2,N\n' \
        '"from";"to"\r\n"1";"02"\r\n"2";"N"\r\n' 'Target,Source\n2,1\nN,2\n' \
        'source node,target node\n1,2\n2,N\n'; do
        printf '%b' "${text/N/$big}" >edges
        expect 0 closure -l edges
        cmp out wanted || fail "it misread $text"
    done
    sinew-run -n 2 closure -l - <edges 2>err | cmp - wanted
}

test_closure_names_the_line_that_it_cannot_read() {
    local line
    for line in 3 '3 4 5' '3,4,0.5' '3 -4' '3.0 4' '1,000;4' 'a b' '3 4x' '3 18446744073709551615' \
        '3\0 4' '#REF!,4' '3 4 # a remark\r5 6'; do
        printf '1 2\n\n%b\n' "$line" >edges
        expect 1 sinew-run -n 2 closure edges
        has err edges:3:
    done
    for line in '1 x' '-1 -2' '1.5 2.5' 'weight,from,to\n1,2,3' 'ann bob\nbob eve'; do
        printf '%b\n1 2\n' "$line" >edges
        expect 1 closure edges
        grep -q 'edges:[12]:' err
    done
}

test_closure_says_what_else_is_wrong() {
    echo source,target >edges
    expect 1 sinew-run -n 2 closure edges
    has err "edges has no edges"
    expect 1 sinew-run -n 2 closure absent
    has err "cannot open absent: No such file"
    expect 1 closure .
    has err "cannot read .: Is a directory"
    expect 2 closure edges edges
    has err usage:
    echo 1 2 >edges
    expect 1 sh -c 'closure -l edges >/dev/full'
    has err "No space"
}

test_experts_verify_with_fewer_and_more_ranks_than_experts() {
    for ranks in 1 3 17; do
        expect 0 sinew-run -n $ranks experts
        has out "$((512 * ranks)) tokens went to 16 experts and back, verified"
    done
}

run_tests
