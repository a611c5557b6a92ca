// Weighted sums of rows of integers, modulo several primes: basis conversion, and the lifting of coefficients.
//
// Job: the number of rows, the first row, log N, the spread, whether to correct, the table of rows, the number of
// targets, and for each target its prime (2 words), its weights and its limb. Targets are padded to a multiple of GROUP.
// A row has one integer for each 2^spread places, and zeros between. The table has each row's prime, or 0, and its two
// fractions. The correction is one more row: the nearest integer to the sum of the rows times their fractions.

#define GROUP 4
#define EACH_TARGET(t) UNROLLED for (u32 t = 0; t < GROUP; t++)

KERNEL {
    Job job = THIS_JOB, rows = (Job)WORD(job, 5);
    u32 count = (u32)WORD(job, 0), spread = (u32)WORD(job, 3), length = 1 << ((u32)WORD(job, 2) - spread);
    u32 targets = (u32)WORD(job, 6);
    u64 first = WORD(job, 1);
    bool corrects = WORD(job, 4) != 0;
#define ROW(row, item) centred(get_whole(first, (row) * length + (PLACE(item) >> spread)), WORD(rows, 3 * (row)))

    double excess[ITEMS];
    EACH_ITEM(item) excess[item] = 0.0;
    for (u32 row = 0; corrects && row < count; row++) {
        double low = as_double(WORD(rows, 3 * row + 1)), high = as_double(WORD(rows, 3 * row + 2));
        EACH_ITEM(item) excess[item] = add_fraction(excess[item], ROW(row, item), low, high);
    }
    for (Job target = job + 7; target < job + 7 + 4 * targets; target += 4 * GROUP) {
        Prime p[GROUP];
        u64 weights[GROUP];
        Residue sums[GROUP][ITEMS];
        EACH_TARGET(t) {
            p[t] = prime_at(target + 4 * t);
            weights[t] = WORD(target, 4 * t + 2);
            EACH_ITEM(item) sums[t][item] = 0;
        }
        // The correction is so small that it fits beside a full set of terms.
        for (u32 row = 0; row < count;) {
            Total totals[GROUP][ITEMS];
            EACH_TARGET(t) EACH_ITEM(item) totals[t][item] = total_from(sums[t][item]);
            if (corrects && row == 0) EACH_TARGET(t) EACH_ITEM(item) {
                totals[t][item] = add_weighted(totals[t][item], nearest(excess[item]), get_whole(weights[t], count), p[t]);
            }
            for (u32 end = min(row + TOTAL_TERMS, count); row < end; row++) {
                Residue y[ITEMS];
                EACH_ITEM(item) y[item] = ROW(row, item);
                EACH_TARGET(t) {
                    Residue weight = get_whole(weights[t], row);
                    EACH_ITEM(item) totals[t][item] = add_weighted(totals[t][item], y[item], weight, p[t]);
                }
            }
            EACH_TARGET(t) EACH_ITEM(item) sums[t][item] = reduce_total(totals[t][item], p[t]);
        }
        EACH_TARGET(t) EACH_ITEM(item) {
            put(WORD(target, 4 * t + 3), PLACE(item), PLACE(item) & ((1 << spread) - 1) ? 0 : sums[t][item]);
        }
    }
}
