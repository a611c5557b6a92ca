//! Linear maps of the slots, given by their diagonals: `out = Σ_k diagonal_k · roll(x, step_k)`.
//!
//! Each step splits into `giant + baby`, and
//! `out = Σ_giant roll(Σ_baby roll(diagonal, -giant) · roll(x, baby), giant)`.
//!
//! The evaluation is double-hoisted. Baby steps share one mod-up and stay over QP, so they cost no
//! transform. A giant step divides only its second component by P, and the total is divided once.
//!
//! Chained giant steps follow Horner's rule: on each side of 0, a sum is rolled only as far as the
//! next giant step inwards, and joins that one's sum. Evenly spaced giant steps then share one key.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use num_complex::Complex64;
use ringfold_sync::threads::try_map;

use crate::rns::{Basis, Polynomial, both};
use crate::tracking::{Slots, step};
use crate::{Ciphertext, Domain, Engine, Error, KeyKind, KeyPlan, KeySource, Result, SwitchingKey};

/// This many giant steps share one reading of the baby steps, and their sums are in memory together.
const SUMS_AT_ONCE: usize = 8;

/// The split of a transform's steps. It needs no parameters, keys or diagonals.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinearTransformPlan {
    /// The giant and the baby step of each diagonal.
    splits: Vec<(i64, i64)>,
    is_chained: bool,
}

/// The two components of a ciphertext.
type Pair = [Polynomial; 2];
/// Giant steps from the outermost inwards, each with the roll that follows its sum.
type Chain = Vec<(i64, i64)>;

impl LinearTransformPlan {
    /// Splits each of `steps` into `baby = step.rem_euclid(baby_count)` and `giant = step - baby`.
    pub fn new(steps: &[i64], baby_count: usize) -> Result<Self> {
        let invalid = |fault: String| Error::InvalidArgument(format!("a linear transform {fault}"));
        if steps.is_empty() {
            return Err(invalid("needs at least one diagonal".into()));
        }
        let split = |&step: &i64| {
            let baby = step.checked_rem_euclid(i64::try_from(baby_count).ok()?)?;
            Some((step.checked_sub(baby)?, baby))
        };
        let splits = steps.iter().map(split).collect::<Option<_>>();
        let splits = splits.ok_or_else(|| {
            invalid(format!("cannot split its steps by a baby count of {baby_count}"))
        })?;
        Ok(Self { splits, is_chained: false })
    }

    /// The same split with chained giant steps: as many rotations, and fewer keys where they are evenly spaced.
    #[must_use]
    pub fn chained(self) -> Self {
        Self { is_chained: true, ..self }
    }

    /// The giant steps other than 0, in runs that can be evaluated apart.
    fn chains(&self) -> Vec<Chain> {
        let giants = self.giant_steps();
        if !self.is_chained {
            return giants.into_iter().map(|giant| vec![(giant, giant)]).collect();
        }
        let (below, mut above): (Vec<_>, Vec<_>) = giants.iter().partition(|&&giant| giant < 0);
        above.reverse();
        let chain = |side: Vec<i64>| -> Chain {
            let inner = side.iter().skip(1).chain([&0]);
            side.iter().zip(inner).map(|(&giant, inner)| (giant, giant - inner)).collect()
        };
        [below, above].into_iter().filter(|side| !side.is_empty()).map(chain).collect()
    }

    /// The distinct baby steps other than 0, ascending.
    pub fn baby_steps(&self) -> Vec<i64> {
        distinct_moves(self.splits.iter().map(|&(_, baby)| baby))
    }

    /// The distinct giant steps other than 0, ascending.
    pub fn giant_steps(&self) -> Vec<i64> {
        distinct_moves(self.splits.iter().map(|&(giant, _)| giant))
    }

    /// Every step that needs a rotation key, ascending. Steps count modulo the slots.
    pub fn rotation_steps(&self) -> Vec<i64> {
        let rolls = self.chains().into_iter().flatten().map(|(_, roll)| roll);
        distinct_moves(self.baby_steps().into_iter().chain(rolls))
    }

    /// Adds the keys that the transform uses at `depth`, and no others, to `keys`.
    pub fn require_keys(&self, keys: &mut KeyPlan, depth: usize) -> Result<()> {
        self.rotation_steps()
            .into_iter()
            .try_for_each(|step| keys.require(KeyKind::Rotation(step), depth))
    }
}

fn distinct_moves(steps: impl Iterator<Item = i64>) -> Vec<i64> {
    steps.filter(|&step| step != 0).collect::<BTreeSet<_>>().into_iter().collect()
}

/// A transform whose diagonals are encoded for one depth and scale.
#[derive(Clone, Debug)]
pub struct LinearTransform {
    /// For each giant step, its baby steps and their rolled diagonals. Baby steps are normalized,
    /// and no list is empty. The diagonals are over QP, or over Q where no baby step moves.
    groups: BTreeMap<i64, Vec<(i64, Polynomial)>>,
    chains: Vec<Chain>,
    scale: f64,
    /// Each step with its diagonal in the clear, for tracked ciphertexts.
    clear: Option<Vec<(i64, Slots)>>,
}

impl LinearTransform {
    /// The depth of the ciphertexts that it takes.
    pub fn depth(&self) -> usize {
        self.first_diagonal().depth()
    }

    /// The scale of its diagonals, by which it multiplies a ciphertext's.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// The memory that its encoded diagonals take. One of period n takes 2n words a prime, or at least 256.
    pub fn bytes(&self) -> u64 {
        self.terms().map(|(_, diagonal)| diagonal.bytes()).sum()
    }

    /// The same transform without its diagonals in the clear. Its results are not tracked.
    #[doc(hidden)]
    #[must_use]
    pub fn untracked(self) -> Self {
        Self { clear: None, ..self }
    }

    /// The `result` of applying this to `a`, tracked if both are.
    fn track(&self, result: Ciphertext, a: &Ciphertext) -> Ciphertext {
        let Some(diagonals) = &self.clear else { return result };
        result.following(step::LINEAR_TRANSFORM, a, |x| x.transformed(diagonals))
    }

    /// The same transform with `f` of each diagonal.
    pub(crate) fn map_diagonals(
        mut self,
        f: impl Fn(&Polynomial) -> Result<Polynomial>,
    ) -> Result<Self> {
        for (_, diagonal) in self.groups.values_mut().flatten() {
            *diagonal = f(diagonal)?;
        }
        Ok(self)
    }

    fn terms(&self) -> impl Iterator<Item = &(i64, Polynomial)> {
        self.groups.values().flatten()
    }

    fn first_diagonal(&self) -> &Polynomial {
        &self.terms().next().expect("a plan has a diagonal").1
    }
}

impl Engine {
    /// Encodes one real or complex diagonal for each step of `plan`, in the order of its steps.
    /// Each fills the slots as in [`encode`](Self::encode), and their lengths may differ.
    pub fn encode_linear_transform<T: Copy + Into<Complex64>>(
        &self,
        plan: &LinearTransformPlan,
        diagonals: &[impl AsRef<[T]>],
        depth: usize,
        scale: f64,
    ) -> Result<LinearTransform> {
        let (steps, found) = (plan.splits.len(), diagonals.len());
        if steps != found {
            return Err(Error::InvalidArgument(format!(
                "a linear transform of {steps} steps was given {found} diagonals"
            )));
        }
        let normalize = |step| self.parameters().normalize_step(step);
        let hoists = plan.splits.iter().any(|&(_, baby)| normalize(baby) != 0);
        let basis = if hoists { Basis::QP } else { Basis::Q };
        let diagonals = diagonals.iter().map(|diagonal| self.one_period(diagonal.as_ref()));
        let encode = |(mut period, &(giant, _)): (Vec<Complex64>, &(i64, i64))| {
            let shift = giant.rem_euclid(period.len() as i64);
            period.rotate_left(shift as usize);
            self.embed(period, depth, basis, scale)
        };
        let periods = diagonals.collect::<Result<Vec<_>>>()?;
        let steps = plan.splits.iter().map(|&(giant, baby)| giant + baby);
        let clear = Some(steps.zip(periods.iter().cloned().map(Slots::new)).collect());
        let encoded = try_map(periods.into_iter().zip(&plan.splits).collect(), encode)?;
        let mut groups: BTreeMap<i64, Vec<_>> = BTreeMap::new();
        for (&(giant, baby), encoded) in plan.splits.iter().zip(encoded) {
            groups.entry(giant).or_default().push((normalize(baby), encoded));
        }
        Ok(LinearTransform { groups, chains: plan.chains(), scale, clear })
    }

    /// Applies `transform` to `a`, which has two components and is in the NTT domain. The scales
    /// multiply, and the depth stays.
    pub fn linear_transform(
        &self,
        a: &Ciphertext,
        transform: &LinearTransform,
        keys: &dyn KeySource,
    ) -> Result<Ciphertext> {
        let sum = self.giant_steps(a, transform, keys)?;
        Ok(transform.track(self.divide_out(a, &sum, a.scale() * transform.scale, false)?, a))
    }

    /// [`linear_transform`](Self::linear_transform), then [`rescale`](Self::rescale), for the cost of
    /// the first.
    pub fn linear_transform_rescale(
        &self,
        a: &Ciphertext,
        transform: &LinearTransform,
        keys: &dyn KeySource,
    ) -> Result<Ciphertext> {
        a.parameters().check_depth(a.depth() + 1)?;
        let sum = self.giant_steps(a, transform, keys)?;
        Ok(transform.track(self.divide_out(a, &sum, a.scale() * transform.scale, true)?, a))
    }

    /// The whole sum, over Q if nothing was rotated and otherwise over QP.
    fn giant_steps(
        &self,
        a: &Ciphertext,
        transform: &LinearTransform,
        keys: &dyn KeySource,
    ) -> Result<Pair> {
        let rns = self.rns();
        let babies = self.baby_steps(a, transform, keys)?;
        let rolls = transform.chains.iter().flatten().map(|&(_, roll)| roll);
        let keys = self.rotation_keys(a, rolls, keys)?;
        let inner_sums = |links: &[(i64, i64, bool)]| {
            let terms = |&(giant, ..): &(i64, i64, bool)| -> Vec<_> {
                let terms = transform.groups[&giant].iter();
                terms.map(|(baby, diagonal)| (diagonal, babies[baby].each_ref())).collect()
            };
            rns.weighted_sums(&links.iter().map(terms).collect::<Vec<_>>())
        };
        let add = |total: Option<Pair>, sum: Pair| -> Result<Pair> {
            let Some(total) = total else { return Ok(sum) };
            let is_mixed = total[0].basis() != sum[0].basis();
            let fit = |x: &Polynomial| if is_mixed { rns.over_qp(x) } else { Ok(x.clone()) };
            let ([t0, t1], [s0, s1]) = (both(&total, fit)?, both(&sum, fit)?);
            Ok([rns.add(&t0, &s0)?, rns.add(&t1, &s1)?])
        };
        let roll_onto = |total: Option<Pair>, (sum, roll): (Pair, i64)| {
            let Some(key) = keys.get(&roll) else { return add(total, sum) };
            let total = total.map(|total| both(&total, |x| rns.over_qp(x))).transpose()?;
            let c1 = rns.divide_to(&sum[1], a.depth())?;
            rns.key_product(&c1, key, [Some(&sum[0]), None], total.as_ref())
        };
        // Each link waits to be rolled onto the next one's sum, and the last onto the total.
        let run = |chains: &[Chain]| {
            let links = chains.iter().flat_map(|chain| {
                (1..).zip(chain).map(|(count, &(giant, roll))| (giant, roll, count == chain.len()))
            });
            let (mut total, mut waiting) = (None, None);
            for links in links.collect::<Vec<_>>().chunks(SUMS_AT_ONCE) {
                for (&(_, roll, is_last), mut sum) in links.iter().zip(inner_sums(links)?) {
                    if let Some(outer) = waiting.take() {
                        sum = roll_onto(Some(sum), outer)?;
                    }
                    if is_last {
                        total = Some(roll_onto(total, (sum, roll))?);
                    } else {
                        waiting = Some((sum, roll));
                    }
                }
            }
            Ok(total)
        };
        let still = transform.groups.contains_key(&0).then(|| vec![(0, 0)]);
        let chains: Vec<_> = still.into_iter().chain(transform.chains.iter().cloned()).collect();
        let sums: Result<_> =
            try_map(chains.chunks(chains.len().div_ceil(rns.threads())).collect(), run);
        let total =
            sums?.into_iter().flatten().try_fold(None, |total, sum| add(total, sum).map(Some))?;
        Ok(total.expect("a plan has a diagonal"))
    }

    /// The key of each of `steps` that moves the slots.
    fn rotation_keys(
        &self,
        a: &Ciphertext,
        steps: impl Iterator<Item = i64>,
        keys: &dyn KeySource,
    ) -> Result<BTreeMap<i64, Arc<SwitchingKey>>> {
        let moves = steps.filter(|&step| self.parameters().normalize_step(step) != 0);
        let key = |step| Ok((step, self.key_for(a, KeyKind::Rotation(step), keys)?));
        distinct_moves(moves).into_iter().map(key).collect()
    }

    /// `a` rolled by each baby step, over the basis of the diagonals.
    fn baby_steps(
        &self,
        a: &Ciphertext,
        transform: &LinearTransform,
        keys: &dyn KeySource,
    ) -> Result<BTreeMap<i64, Pair>> {
        const OPERATION: &str = "linear_transform";
        let (rns, diagonal) = (self.rns(), transform.first_diagonal());
        let pair @ [c0, c1] = a.components_for(OPERATION)?;
        c0.check_same_depth(OPERATION, diagonal)?;
        c0.check_domain(OPERATION, Domain::Ntt)?;
        a.parameters().check_scale(a.scale() * transform.scale, a.depth())?;
        if diagonal.basis() == Basis::Q {
            return Ok(BTreeMap::from([(0, pair.clone())]));
        }
        let steps: BTreeSet<i64> = transform.terms().map(|&(baby, _)| baby).collect();
        let keys = self.rotation_keys(a, steps.iter().copied(), keys)?;
        let rolled = rns.hoisted_key_products(&rns.mod_up(c1)?, keys.values(), c0)?;
        let mut babies: BTreeMap<_, _> = keys.into_keys().zip(rolled).collect();
        if steps.contains(&0) {
            babies.insert(0, both(pair, |x| rns.raise(x))?);
        }
        Ok(babies)
    }
}
