// The last stage of the conjugate-invariant ring's inverse transform. A thread takes a place and its mirror image; the
// first takes the two places that are their own.
//
// Job: as for the passes.

KERNEL {
    Job job = THIS_JOB;
    Prime p = prime_at(job);
    u32 i = BLOCK * THREADS + THREAD, j = i == 0 ? 1 << (LOG_N - 1) : (1 << LOG_N) - i;
    Residue w = get_whole(WORD(job, 2), 0), a = begin(job, p, i), b = begin(job, p, j);
    finish(job, p, i, add(a, i == 0 ? a : multiply(b, w, p), p));
    finish(job, p, j, add(b, multiply(i == 0 ? b : a, w, p), p));
}
