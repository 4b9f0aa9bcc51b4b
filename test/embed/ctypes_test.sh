#!/usr/bin/env bash
# Loads the library into Python, privately as ctypes does, and compares the signal dispositions
# before loading, after init and after finalize.
set -euo pipefail

command -v python3 >/dev/null || exit 77
python=("$(python3 -c 'import sys; print(sys.executable)')")
# Python was not built with the sanitizer, and keeps memory to its end.
[[ ${CFLAGS:-} != *-fsanitize=address* ]] || python=(env LSAN_OPTIONS=detect_leaks=0
    "LD_PRELOAD=$($CC -print-file-name=libasan.so)" "${python[@]}")

program='
import ctypes, sys, threading
def signals():
    return [line for line in open("/proc/self/status") if line[:6] in ("SigBlk", "SigIgn", "SigCgt")]
def add():
    assert sinew.sinew_allreduce(world, ctypes.c_void_p(1), ctypes.byref(total), ctypes.c_size_t(1),
                                 3, 1, None) == 0
threading.Thread().start()  # libc installs a handler of its own with the first thread
before = signals()
sinew, world, total = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), ctypes.c_int32(21)
sinew.sinew_last_error.restype = ctypes.c_char_p
assert sinew.sinew_init(None, ctypes.byref(world)) == 0, sinew.sinew_last_error()
assert signals() == before
thread = threading.Thread(target=add)
thread.start()
thread.join()
assert sinew.sinew_finalize(world) == 0 and total.value == 42 and signals() == before
'

run() {
    "$BUILD_DIR/tools/sinew-run" -n 2 "${python[@]}" -c "$program" "$BUILD_DIR/.libs/libsinew.so"
}

run
[ ! -e "$BUILD_DIR/.libs/libsinew-ofi.so" ] || SINEW_TRANSPORTS=tcp SINEW_DEVICES=lo run
