// One limb of both halves of an inner product, through an automorphism and onto a running total.
//
// Job: the prime (2 words), the number of terms, the automorphism, then for each half its result, its addend, that one's
// scalar and its total, and then the three limbs of each term. An absent addend or total is 0.

#define EACH_HALF(h) UNROLLED for (u32 h = 0; h < 2; h++)

KERNEL {
    Job job = THIS_JOB;
    Prime p = prime_at(job);
    u32 count = (u32)WORD(job, 2), sources[ITEMS];
    Residue sums[2][ITEMS];
    EACH_ITEM(item) sources[item] = source_of(WORD(job, 3), PLACE(item));
    EACH_HALF(h) EACH_ITEM(item) {
        u64 addend = WORD(job, 5 + 4 * h), total = WORD(job, 7 + 4 * h);
        Residue scaled = addend ? multiply(get(addend, sources[item]), residue(WORD(job, 6 + 4 * h)), p) : 0;
        sums[h][item] = reduce(add(scaled, total ? get(total, PLACE(item)) : 0, p), p);
    }
    for (u32 term = 0; term < count;) {
        Total totals[2][ITEMS];
        EACH_HALF(h) EACH_ITEM(item) totals[h][item] = total_from(sums[h][item]);
        for (u32 end = min(term + TOTAL_TERMS, count); term < end; term++) EACH_ITEM(item) {
            Residue x = get(WORD(job, 12 + 3 * term), sources[item]);
            EACH_HALF(h) {
                totals[h][item] = add_product(totals[h][item], x, get(WORD(job, 13 + 3 * term + h), sources[item]), p);
            }
        }
        EACH_HALF(h) EACH_ITEM(item) sums[h][item] = reduce_total(totals[h][item], p);
    }
    EACH_HALF(h) EACH_ITEM(item) put(WORD(job, 4 + 4 * h), PLACE(item), sums[h][item]);
}
