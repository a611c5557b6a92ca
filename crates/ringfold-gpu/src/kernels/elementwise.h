// Runs `finish` at every place of a limb.

KERNEL {
    Job job = THIS_JOB;
    Prime p = prime_at(job);
    EACH_ITEM(item) finish(job, p, PLACE(item), 0);
}
