// One limb of SUMS inner products with the same pairs, each of which is read once.
//
// Job: the prime (2 words), the number of pairs, both results of each sum, and then for each pair its two limbs and
// its factor in each sum. A sum that is only padding has 0 for its results.

#define EACH_SUM(s) UNROLLED for (u32 s = 0; s < SUMS; s++)
#define EACH_HALF(h) UNROLLED for (u32 h = 0; h < 2; h++)

KERNEL {
    Job job = THIS_JOB;
    Prime p = prime_at(job);
    u32 count = (u32)WORD(job, 2);
    Residue sums[SUMS][2][ITEMS];
    EACH_SUM(s) EACH_HALF(h) EACH_ITEM(item) sums[s][h][item] = 0;
    for (u32 pair = 0; pair < count;) {
        Total totals[SUMS][2][ITEMS];
        EACH_SUM(s) EACH_HALF(h) EACH_ITEM(item) totals[s][h][item] = total_from(sums[s][h][item]);
        for (u32 end = min(pair + TOTAL_TERMS, count); pair < end; pair++) EACH_ITEM(item) {
            Job limbs = job + 3 + 2 * SUMS + (2 + SUMS) * pair;
            Residue y[2];
            EACH_HALF(h) y[h] = get(WORD(limbs, h), PLACE(item));
            EACH_SUM(s) {
                Residue x = get(WORD(limbs, 2 + s), PLACE(item));
                EACH_HALF(h) totals[s][h][item] = add_product(totals[s][h][item], x, y[h], p);
            }
        }
        EACH_SUM(s) EACH_HALF(h) EACH_ITEM(item) sums[s][h][item] = reduce_total(totals[s][h][item], p);
    }
    EACH_SUM(s) EACH_HALF(h) EACH_ITEM(item) {
        u64 result = WORD(job, 3 + 2 * s + h);
        if (result) put(result, PLACE(item), sums[s][h][item]);
    }
}
