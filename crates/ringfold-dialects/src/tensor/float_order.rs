//! Floats as whole numbers that have the same order, so that a comparison can go digit by digit.

/// The bits of one digit.
pub const DIGIT_BITS: usize = 4;
/// The values that one digit has.
pub const RADIX: usize = 1 << DIGIT_BITS;

/// The key of `x`. Both zeros have one key, and NaN has the greatest.
pub fn key(x: f64) -> u64 {
    match (x + 0.0).to_bits() {
        _ if x.is_nan() => u64::MAX,
        bits if x < 0.0 => bits.wrapping_neg(),
        bits => bits | 1 << 63,
    }
}

/// The float of a `key` between those of the infinities.
pub fn of_key(key: u64) -> f64 {
    f64::from_bits(if key >> 63 == 1 { key ^ 1 << 63 } else { key.wrapping_neg() })
}

/// The digits of a key, from the most significant: those of `x`, or of the nearest 32-bit float if it `is_single`.
pub fn digits(x: f64, is_single: bool) -> impl Iterator<Item = usize> {
    let single = x as f32 + 0.0;
    let key = match single.to_bits() {
        _ if !is_single || x.is_nan() => key(x),
        bits if single < 0.0 => bits.wrapping_neg().into(),
        bits => (bits | 1 << 31).into(),
    };
    (0..digit_count(is_single)).rev().map(move |at| (key >> (at * DIGIT_BITS)) as usize % RADIX)
}

/// How many there are.
pub fn digit_count(is_single: bool) -> usize {
    (if is_single { 32 } else { 64 }) / DIGIT_BITS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_and_digits_have_the_order_of_the_floats() {
        let sizes =
            [0.0, 5e-324, 1e-45, 1e-40, 0.1, 0.1_f64.next_up(), 1.0, 3e38, 1e300, f64::INFINITY];
        let all = Vec::from_iter(sizes.into_iter().flat_map(|size| [size, -size]));
        for &a in &all {
            assert_eq!(of_key(key(a)), a);
            assert!(a == f64::INFINITY || of_key(key(a) + 1) == a.next_up());
            assert!([true, false].iter().all(|&it| digits(a, it).lt(digits(f64::NAN, it))));
            for &b in &all {
                assert_eq!(digits(a, false).partial_cmp(digits(b, false)), a.partial_cmp(&b));
                let singles = (a as f32).partial_cmp(&(b as f32));
                assert_eq!(digits(a, true).partial_cmp(digits(b, true)), singles);
            }
        }
    }
}
