// A limb is named by one word: its address, with a shift in the low five bits. A short limb stores one residue for
// each 2^shift places.

INLINE Residue get(u64 limb, u32 i) { return READ((GLOBAL const Residue*)(limb & ~(u64)31) + (i >> ((u32)limb & 31))); }
INLINE Residue get_whole(u64 limb, u32 i) { return READ((GLOBAL const Residue*)limb + i); }
// For a limb that this kernel also writes.
INLINE Residue get_own(u64 limb, u32 i) { return ((GLOBAL const Residue*)limb)[i]; }
INLINE void put(u64 limb, u32 i, Residue a) { ((GLOBAL Residue*)limb)[i] = a; }

// In a kernel that has no tile, each thread takes ITEMS places.
#define EACH_ITEM(item) UNROLLED for (u32 item = 0; item < ITEMS; item++)
#define PLACE(item) ((BLOCK * ITEMS + (item)) * THREADS + THREAD)

// Where an automorphism reads the value at place i. The word has its exponent, 1 modulo the spacing, in the low half,
// then a byte for log N and a byte for the log of the spacing between exponents.
INLINE u32 source_of(u64 automorphism, u32 i) {
    u32 unused = 32 - (u32)(automorphism >> 32 & 255), spacing = (u32)(automorphism >> 40);
    u32 exponent = ((reversed(i) >> unused << spacing) + 1) * (u32)automorphism;
    return reversed(exponent >> spacing) >> unused;
}
