// Residues of primes under 2^50, as signed integers in doubles.
//
// A reduced residue is at most q/2 + 1 in magnitude, and memory holds no other. Sums are not reduced, and are exact
// up to 8q.

typedef double Residue;
typedef struct { double q, inverse; } Prime;
// Adding this and taking it away again rounds a number under 2^51.
#define ROUNDER 6755399441055744.0

INLINE Residue residue(u64 word) { return as_double(word); }
INLINE Prime prime_at(Job words) {
    Prime p = { as_double(WORD(words, 0)), as_double(WORD(words, 1)) };
    return p;
}

INLINE Residue add(Residue a, Residue b, Prime p) { return a + b; }
INLINE Residue subtract(Residue a, Residue b, Prime p) { return a - b; }
// Under 4q the quotient's error is less than its distance from a tie, so the result is the centred residue.
INLINE Residue reduce(Residue a, Prime p) { return fma(ROUNDER - fma(a, p.inverse, ROUNDER), p.q, a); }
// For |a| < 2^52 and a reduced b. The result is at most q (1/2 + |a| / 2^53).
INLINE Residue multiply(Residue a, Residue b, Prime p) {
    double high = a * b;
    return reduce(high, p) + fma(a, b, -high);
}

// A sum of up to TOTAL_TERMS products of factors under 2^49, as `high - OFFSET + low`. The offset keeps `high`
// between 2^102 and 2^103, where it takes the multiples of 2^50 and leaves at most 2^49 of each product to `low`.
typedef struct { double high, low; } Total;
#define TOTAL_TERMS 7
#define OFFSET 7605903601369376408980219232256.0
INLINE Total total_from(Residue a) {
    Total total = { OFFSET, a };
    return total;
}
INLINE Total add_product(Total total, Residue a, Residue b, Prime p) {
    double high = fma(a, b, total.high);
    Total next = { high, total.low + fma(a, b, total.high - high) };
    return next;
}
INLINE Residue reduce_total(Total total, Prime p) { return reduce(reduce(total.high - OFFSET, p) + total.low, p); }

// A signed integer on its way to another prime is held as a residue is.
INLINE Residue centred(Residue a, u64 q) { return a; }
INLINE Residue nearest(double x) { return x + ROUNDER - ROUNDER; }
INLINE double add_fraction(double sum, Residue a, double low, double high) { return sum + a * low; }
INLINE Total add_weighted(Total total, Residue a, Residue weight, Prime p) { return add_product(total, a, weight, p); }
