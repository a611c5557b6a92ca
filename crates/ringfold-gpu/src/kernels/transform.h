// One of the two passes of a transform: `begin` gives each residue, and `finish` takes each result.
//
// A limb is a matrix with rows of 2^ROW_BITS. The stages of the high bits of a place work down columns, and the others
// along rows. A block takes a tile of 2^TILE_BITS residues, which is some whole columns or some whole rows. Each thread
// holds 2^RADIX of them, whose places differ in a window of RADIX bits, and runs those bits' stages in registers.
// Between such rounds the tile passes through shared memory.
//
// Job: the prime (2 words), the twiddles, and what `begin` and `finish` read.

#define HELD (1 << RADIX)
#if BY_COLUMNS
#define STAGES (LOG_N - ROW_BITS)
#define LOW (TILE_BITS - STAGES)
#define PLACE_OF(t) ((t) >> LOW << ROW_BITS | BLOCK << LOW | ((t) & ((1 << LOW) - 1)))
#define BIT_OF(bit) ((bit) - LOW + ROW_BITS)
#else
#define STAGES ROW_BITS
#define LOW 0
#define PLACE_OF(t) (BLOCK << TILE_BITS | (t))
#define BIT_OF(bit) (bit)
#endif
#define ROUNDS ((STAGES + RADIX - 1) / RADIX)
// With this window, neighbouring threads hold neighbouring places.
#define TOP (TILE_BITS - RADIX)
#define WINDOW(round) (LOW + (round) * RADIX < TOP ? LOW + (round) * RADIX : TOP)
#define EACH_HELD(k) UNROLLED for (u32 k = 0; k < HELD; k++)
#define IN_TILE(window, k) (THREAD >> (window) << ((window) + RADIX) | (k) << (window) | (THREAD & ((1 << (window)) - 1)))
// Under every window, 16 neighbouring threads then meet 16 different banks.
#define SWIZZLED(t) ((t) ^ ((t) >> RADIX & 15))

#define EXCHANGE(from, to) { \
    EACH_HELD(k) tile[SWIZZLED(IN_TILE(from, k))] = x[k]; \
    BARRIER(); \
    EACH_HELD(k) x[k] = tile[SWIZZLED(IN_TILE(to, k))]; \
}

// The twiddles of the lowest RADIX bits differ from thread to thread, and are stored with the thread's number last.
INLINE Residue twiddle(u64 twiddles, u32 window, u32 bit, u32 k) {
    u32 place = PLACE_OF(IN_TILE(window, 0)), above = BIT_OF(window + bit) + 1, own = k >> (bit + 1);
    u32 index = !BY_COLUMNS && window == 0 ? (own << (LOG_N - RADIX)) + (place >> RADIX) : (place >> above) + own;
    return get_whole(twiddles, (1 << LOG_N >> above) + index);
}

// In doubles, a round that starts from reduced residues multiplies nothing over 3.2q. Going back, sums double, and
// those of the second stage are reduced.
INLINE void run_round(Residue* x, Prime p, u64 twiddles, const u32 round) {
    UNROLLED for (u32 step = 0; step < RADIX; step++) {
        const u32 window = WINDOW(round), bit = IS_FORWARD ? RADIX - 1 - step : step;
        if (window + bit < LOW + round * RADIX || window + bit >= LOW + STAGES) continue;
        EACH_HELD(k) if ((k >> bit & 1) == 0) {
            Residue w = twiddle(twiddles, window, bit, k), a = x[k], b = x[k | 1 << bit];
            if (IS_FORWARD) b = multiply(b, w, p);
            Residue sum = add(a, b, p), difference = subtract(a, b, p);
            x[k] = !IS_FORWARD && RADIX > 3 && step == 1 ? reduce(sum, p) : sum;
            x[k | 1 << bit] = IS_FORWARD ? difference : multiply(difference, w, p);
        }
    }
    EACH_HELD(k) x[k] = reduce(x[k], p);
}

#define NTH(step) (IS_FORWARD ? ROUNDS - 1 - (step) : (step))
#define ENTRY_WINDOW (WINDOW(NTH(0)) ? WINDOW(NTH(0)) : TOP)
#define EXIT_WINDOW (WINDOW(NTH(ROUNDS - 1)) ? WINDOW(NTH(ROUNDS - 1)) : TOP)

// A thread writes to the tile only the places that it read last, so an exchange needs no second barrier.
KERNEL {
    SHARED Residue tile[1 << TILE_BITS];
    Job job = THIS_JOB;
    Prime p = prime_at(job);
    u64 twiddles = WORD(job, 2);
    Residue x[HELD];
    EACH_HELD(k) {
        u32 i = PLACE_OF(IN_TILE(ENTRY_WINDOW, k));
        x[k] = begin(job, p, i);
#if FOLDS
        // In the conjugate-invariant ring, the first stage joins each coefficient but the first with its mirror image.
        Residue image = multiply(begin(job, p, (0 - i) & ((1 << LOG_N) - 1)), get_whole(twiddles, 0), p);
        x[k] = i == 0 ? x[k] : reduce(add(x[k], image, p), p);
#endif
    }
#if ENTRY_WINDOW != WINDOW(NTH(0))
    EXCHANGE(ENTRY_WINDOW, WINDOW(NTH(0)))
#endif
    run_round(x, p, twiddles, NTH(0));
#if ROUNDS > 1
    EXCHANGE(WINDOW(NTH(0)), WINDOW(NTH(1)))
    run_round(x, p, twiddles, NTH(1));
#endif
#if ROUNDS > 2
    EXCHANGE(WINDOW(NTH(1)), WINDOW(NTH(2)))
    run_round(x, p, twiddles, NTH(2));
#endif
#if EXIT_WINDOW != WINDOW(NTH(ROUNDS - 1))
    EXCHANGE(WINDOW(NTH(ROUNDS - 1)), EXIT_WINDOW)
#endif
    EACH_HELD(k) finish(job, p, PLACE_OF(IN_TILE(EXIT_WINDOW, k)), x[k]);
}
