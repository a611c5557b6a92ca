//! A scale for each depth, chosen by how much the noise there affects the outputs.
//!
//! The variances `v_d / s_d^2` of all depths must fit one budget. The modulus has the fewest bits when each takes an
//! equal share, so a depth whose noise is damped on its way gets a smaller scale, and with it a smaller prime.

use std::ops::Range;

use ringfold_ckks::VECTOR_BITS;

/// Depths are treated in this many bands.
pub(super) const BANDS: usize = 16;
/// How far a scale may lie from the common one. The examples do not show how much every input amplifies noise.
const OFFSETS: std::ops::RangeInclusive<f64> = -6.0..=2.0;

/// For each band, the bits by which its scale exceeds the common one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct ScaleOffsets([i8; BANDS]);

fn band(depth: usize, levels: usize) -> usize {
    depth * BANDS / (levels + 1)
}

impl ScaleOffsets {
    pub(super) const NONE: Self = Self([0; BANDS]);

    /// The depths `0..=levels` in at most `count` runs of whole bands.
    pub(super) fn groups(levels: usize, count: usize) -> Vec<Range<usize>> {
        let depths = Vec::from_iter(0..=levels);
        let group = |depth| band(depth, levels) * count / BANDS;
        depths
            .chunk_by(|&a, &b| group(a) == group(b))
            .map(|run| run[0]..run[0] + run.len())
            .collect()
    }

    /// The offsets that keep the sum of `variances`, those that `groups` cause at one scale.
    pub(super) fn new(groups: &[Range<usize>], variances: &[f64]) -> Self {
        let depths = groups.last().map_or(1, |group| group.end);
        let share = variances.iter().sum::<f64>() / depths as f64;
        let mut offsets = [0; BANDS];
        for (group, variance) in groups.iter().zip(variances) {
            let bits = (variance / group.len() as f64 / share).log2() / 2.0;
            // Bands between those of two depths matter if another packing has more levels.
            offsets[band(group.start, depths - 1)..]
                .fill(bits.round().clamp(*OFFSETS.start(), *OFFSETS.end()) as i8);
        }
        Self(offsets)
    }

    /// The bits of each depth's scale. No level has fewer than `least` bits, or more primes than `common` needs.
    pub(super) fn scales(self, common: u32, levels: usize, least: u32) -> Vec<u32> {
        let most = common.next_multiple_of(VECTOR_BITS);
        let offset = |depth| i32::from(self.0[band(depth, levels)]);
        let wanted = |depth| common.saturating_add_signed(offset(depth)).max(least).min(most);
        let mut scales: Vec<u32> = (0..=levels).map(wanted).collect();
        // The level from a to b has 2a - b bits.
        for depth in (0..levels).rev() {
            scales[depth] = scales[depth].max((scales[depth + 1] + least).div_ceil(2));
        }
        for depth in 0..levels {
            let widest = scales[depth].next_multiple_of(VECTOR_BITS);
            scales[depth + 1] = scales[depth + 1].max((2 * scales[depth]).saturating_sub(widest));
        }
        scales
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quiet_depths_get_smaller_scales_and_the_budget_holds() {
        let (groups, variances) = (ScaleOffsets::groups(3, BANDS), [64.0, 1.0, 1e-9, 1.0]);
        let scales = ScaleOffsets::new(&groups, &variances).scales(40, 3, 22);
        assert_eq!(scales, [41, 38, 34, 38]);
        let moved = variances.iter().zip(&scales).map(|(v, &s)| v * 4f64.powi(40 - s as i32));
        assert!(moved.sum::<f64>() <= variances.iter().sum());
    }

    #[test]
    fn no_level_leaves_the_sizes_of_its_primes() {
        let groups = ScaleOffsets::groups(5, BANDS);
        let offsets = ScaleOffsets::new(&groups, &[1.0, 0.0, 0.0, 1.0, 0.0, 1.0]);
        for common in 22..=50 {
            let scales = offsets.scales(common, 5, 22);
            assert!(
                scales.windows(2).all(|s| (22..=50).contains(&(2 * s[0] - s[1]))),
                "{scales:?}"
            );
        }
    }
}
