// Moves the residues of a limb.
//
// Job: the prime (2 words), the source, the result, the kind of move and its word.
//   0  An automorphism of values; see `source_of`.
//   1  An automorphism of coefficients. The word is laid out alike, and its exponent is any odd one.
//   2  Keeps one place in 2^word.

KERNEL {
    Job job = THIS_JOB;
    Prime p = prime_at(job);
    u64 source = WORD(job, 2), result = WORD(job, 3), kind = WORD(job, 4), word = WORD(job, 5);
    EACH_ITEM(item) {
        u32 i = PLACE(item);
        if (kind == 0) {
            put(result, i, get(source, source_of(word, i)));
        } else if (kind == 1) {
            u32 degree = 1 << (u32)(word >> 32 & 255), turn = degree << ((u32)(word >> 40) - 1);
            u32 exponent = i * (u32)word, place = exponent & (turn - 1);
            bool is_mirrored = place >= degree, is_negated = ((exponent & turn) != 0) != is_mirrored;
            Residue a = get(source, i);
            put(result, is_mirrored ? turn - place : place, is_negated ? subtract(0, a, p) : a);
        } else if ((i & ((1 << word) - 1)) == 0) {
            put(result, i >> word, get(source, i));
        }
    }
}
