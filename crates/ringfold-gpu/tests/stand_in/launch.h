// Runs the kernel above on a grid. Jobs, blocks and threads go from last to first, which is not the order of PoCL.

static struct { u64 table; u32 start, stride, threads_left; } launch;

static void run_thread() {
    NAME((Job)launch.table, launch.start, launch.stride);
    launch.threads_left--;
}

// Only a kernel with a tile has barriers.
static void run_block() {
#ifdef TILE_BITS
    static char stacks[THREADS][32768];
    for (u32 thread = 0; thread < THREADS; thread++) {
        getcontext(&coroutines[thread]);
        coroutines[thread].uc_stack = {stacks[thread], 0, sizeof *stacks};
        coroutines[thread].uc_link = &scheduler;
        makecontext(&coroutines[thread], run_thread, 0);
    }
    for (launch.threads_left = THREADS; launch.threads_left > 0;) {
        for (threadIdx.x = THREADS; threadIdx.x-- > 0;) swapcontext(&scheduler, &coroutines[threadIdx.x]);
    }
#else
    for (threadIdx.x = THREADS; threadIdx.x-- > 0;) run_thread();
#endif
}

extern "C" void run_grid(u64 table, u32 start, u32 stride, u32 blocks, u32 jobs, u32 threads) {
    if (threads != THREADS) __builtin_trap();
    launch = {table, start, stride, 0};
    for (blockIdx.y = jobs; blockIdx.y-- > 0;) {
        for (blockIdx.x = blocks; blockIdx.x-- > 0;) run_block();
    }
}
