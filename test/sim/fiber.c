/* swapcontext() makes a system call each time, so only a fiber's start uses a context. */

/* The fortified longjmp() refuses to change stacks. */
#undef _FORTIFY_SOURCE

#include "sim/fiber.h"

#include "support/testing.h"

#include <setjmp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define STACK_BYTES (256 * KIB)

/* These exist only under AddressSanitizer. */
__attribute__((weak, visibility("default"))) void
__sanitizer_start_switch_fiber(void **saved, const void *stack, size_t bytes);
__attribute__((weak, visibility("default"))) void
__sanitizer_finish_switch_fiber(void *saved, const void **old_stack, size_t *old_bytes);

struct fiber {
    jmp_buf place;
    const void *stack;
    size_t stack_bytes;
    void *sanitizer_state;
    void (*body)(void);
    bool has_begun;
};

static struct fiber outside;
static struct fiber *running;

static void arrive(struct fiber *fiber)
{
    if (!__sanitizer_finish_switch_fiber) return;
    bool from_outside = fiber != &outside;
    __sanitizer_finish_switch_fiber(fiber->sanitizer_state, from_outside ? &outside.stack : NULL,
                                    from_outside ? &outside.stack_bytes : NULL);
}

static void depart(void **saved, const struct fiber *to)
{
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(saved, to->stack, to->stack_bytes);
}

static void run_body(void)
{
    arrive(running);
    running->body();
    depart(NULL, &outside);
    _longjmp(outside.place, 1);
}

static void begin(struct fiber *fiber)
{
    static ucontext_t context;
    fiber->has_begun = true;
    EXPECT_OK(getcontext(&context));
    context.uc_stack = (stack_t){.ss_sp = (void *)fiber->stack, .ss_size = fiber->stack_bytes};
    makecontext(&context, run_body, 0);
    depart(&outside.sanitizer_state, fiber);
    setcontext(&context);
}

static void jump(struct fiber *from, struct fiber *to)
{
    if (_setjmp(from->place)) {
        arrive(from);
    } else if (to == &outside || to->has_begun) {
        depart(&from->sanitizer_state, to);
        _longjmp(to->place, 1);
    } else {
        begin(to);
    }
}

struct fiber *fiber_create(void (*body)(void))
{
    void *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    EXPECT_THAT(stack != MAP_FAILED && mprotect(stack, getpagesize(), PROT_NONE) == 0,
                "cannot map a rank's stack: %m");
    struct fiber *fiber = allocate(sizeof *fiber);
    *fiber = (struct fiber){.stack = stack, .stack_bytes = STACK_BYTES, .body = body};
    return fiber;
}

void fiber_destroy(struct fiber *fiber)
{
    munmap((void *)fiber->stack, fiber->stack_bytes);
    free(fiber);
}

void fiber_resume(struct fiber *fiber)
{
    running = fiber;
    jump(&outside, fiber);
}

void fiber_pause(void)
{
    jump(running, &outside);
}
