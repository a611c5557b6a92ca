// Residues of primes under 2^61, in Montgomery's form: a word in [0, q) that is the residue times 2^64.

typedef u64 Residue;
// `inverse` is 1/q modulo 2^64.
typedef struct { u64 q, inverse; } Prime;

INLINE Residue residue(u64 word) { return word; }
INLINE Prime prime_at(Job words) {
    Prime p = { WORD(words, 0), WORD(words, 1) };
    return p;
}

INLINE Residue subtract(Residue a, Residue b, Prime p) { return a - b + (a < b ? p.q : 0); }
INLINE Residue add(Residue a, Residue b, Prime p) { return subtract(a, p.q - b, p); }
INLINE Residue reduce(Residue a, Prime p) { return a; }
// For any word a.
INLINE Residue multiply(Residue a, Residue b, Prime p) {
    return subtract(mul_hi(a, b), mul_hi(a * b * p.inverse, p.q), p);
}

typedef Residue Total;
#define TOTAL_TERMS 7
INLINE Total total_from(Residue a) { return a; }
INLINE Total add_product(Total total, Residue a, Residue b, Prime p) { return add(total, multiply(a, b, p), p); }
INLINE Residue reduce_total(Total total, Prime p) { return total; }

// A signed integer on its way to another prime is held in two's complement, and its weight has a second 2^64.
INLINE Residue centred(Residue a, u64 q) { return a > q / 2 ? a - q : a; }
INLINE Residue nearest(double x) { return (u64)(i64)rint(x); }
// A prime past 2^50 has a `high` fraction, for what lies above the low 31 bits.
INLINE double add_fraction(double sum, Residue a, double low, double high) {
    i64 whole = (i64)a, split = (i64)1 << 31;
    return high == 0.0 ? sum + (double)whole * low : sum + (double)(whole % split) * low + (double)(whole / split) * high;
}
INLINE Total add_weighted(Total total, Residue a, Residue weight, Prime p) {
    bool is_negative = (i64)a < 0;
    Residue product = multiply(is_negative ? 0 - a : a, weight, p);
    return is_negative ? subtract(total, product, p) : add(total, product, p);
}
