//! A step function of one float.

/// It has `values[i]` above `cuts[i - 1]` and up to `cuts[i]`. The cuts ascend, and the values beside each differ.
#[derive(Clone, Debug)]
pub(super) struct Steps {
    pub cuts: Vec<f64>,
    pub values: Vec<f64>,
    /// Its value at NaN.
    pub missing: f64,
}

fn is_same(a: f64, b: f64) -> bool {
    a == b || a.is_nan() && b.is_nan()
}

/// The least and the greatest finite float of each piece between `cuts`.
pub(super) fn pieces(cuts: &[f64]) -> impl Iterator<Item = (f64, f64)> {
    let lows = [f64::MIN].into_iter().chain(cuts.iter().map(|cut| cut.next_up()));
    lows.zip(cuts.iter().copied().chain([f64::MAX]))
}

/// Whether a piece is `marker` alone, or what rounds to it in 32 bits.
pub(super) fn is_marker((low, high): (f64, f64), marker: Option<f64>) -> bool {
    let single = |x: f64| Some(f64::from(x as f32));
    low == high && Some(low) == marker || single(low) == marker && single(high) == marker
}

/// The float of each piece that is nearest to 0, and then NaN.
pub(super) fn samples(cuts: &[f64]) -> Vec<f64> {
    pieces(cuts).map(|(low, high)| 0_f64.clamp(low, high)).chain([f64::NAN]).collect()
}

/// All of `cuts` that have finite floats on both sides, in order.
pub(super) fn merged<'a>(cuts: impl IntoIterator<Item = &'a f64>) -> Vec<f64> {
    let is_inner = |cut: &f64| (f64::MIN..f64::MAX).contains(cut);
    let mut all = Vec::from_iter(cuts.into_iter().map(|cut| cut + 0.0).filter(is_inner));
    all.sort_by(f64::total_cmp);
    all.dedup();
    all
}

impl Steps {
    /// The function that has these `values` at the [`samples`] of `cuts`.
    pub(super) fn new(cuts: &[f64], values: impl IntoIterator<Item = f64>) -> Self {
        let mut values = Vec::from_iter(values);
        let missing = values.pop().unwrap_or(f64::NAN);
        let jumps = cuts.iter().zip(values.windows(2)).filter(|(_, it)| !is_same(it[0], it[1]));
        let cuts = jumps.map(|(&cut, _)| cut).collect();
        values.dedup_by(|a, b| is_same(*a, *b));
        Self { cuts, values, missing }
    }

    pub(super) fn constant(value: f64) -> Self {
        Self::new(&[], [value; 2])
    }

    /// Its one value, if it has no other.
    pub(super) fn number(&self) -> Option<f64> {
        (self.cuts.is_empty() && is_same(self.values[0], self.missing)).then_some(self.missing)
    }

    pub(super) fn at(&self, x: f64) -> f64 {
        if x.is_nan() { self.missing } else { self.values[self.cuts.partition_point(|&it| it < x)] }
    }

    pub(super) fn map(&self, f: impl Fn(f64) -> f64) -> Self {
        Self::new(&self.cuts, self.values.iter().chain([&self.missing]).map(|&value| f(value)))
    }

    pub(super) fn times(&self, other: &Self) -> Self {
        let cuts = merged(self.cuts.iter().chain(&other.cuts));
        Self::new(&cuts, samples(&cuts).into_iter().map(|x| self.at(x) * other.at(x)))
    }
}
