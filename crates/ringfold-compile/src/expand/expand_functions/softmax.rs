//! Softmax and log-softmax, with the interval of each function inside them derived from the spread of the scores.
//!
//! Softmax subtracts the mean, so the mean of the exponentials is at least 1. Where the spread is wide it starts from
//! y = softmax(x / 2^k), and doubles the argument k times by y <- y^2 / sum(y^2), whose divisor lies in [1/n, 1]. The
//! logarithm of the sum of exponentials follows as L <- 2 L + log(sum(y^2)).
//!
//! Under a mask, the mean and the sums are those of the visible scores. A row that sees m of n has its exponentials
//! multiplied by n / m, so that every row's sum keeps the interval that it has without a mask.

use ringfold_dialects::Interval;
use ringfold_dialects::tensor::{self, Operation::*};
use ringfold_ir::pass::DecisionRecord;
use ringfold_ir::{Error, ErrorKind, Figure, Result, Tensor, Value};

use super::Expansion;
use super::masks::Hiding;
use super::normalization::Evidence;
use crate::expand::IS_CAPPED;

/// The widest argument of the exponential. Its mean then spans a factor of 200, which one reciprocal takes well.
const WIDEST_EXPONENT: f64 = 6.0;
/// The most times that a softmax's argument is halved.
const MAX_HALVINGS: usize = 8;
/// The factor by which a derived range is widened, for the errors of the approximations before it.
const SLACK: f64 = 1.3;

/// The constant factors by which a mask enters a softmax. Without one, each is 1.
struct Factors {
    /// On each distance from the mean, before the exponential.
    exponents: Tensor,
    /// On each exponential.
    terms: Tensor,
    /// By row: what `terms` multiplies its sum by, and whether it sees any score.
    gains: Tensor,
    sees: Tensor,
}

impl Factors {
    /// A row that sees nothing is computed as if it saw only zeros, and is then multiplied by 0.
    fn new(hiding: Option<&Hiding>, count: f64, spread: f64) -> Self {
        let Some(hiding) = hiding else {
            let one = || Tensor::ones(Vec::new());
            return Self { exponents: one(), terms: one(), gains: one(), sees: one() };
        };
        let sees = hiding.counts().mapv(|seen| seen.min(1.0)).into_shared();
        let gains = hiding.counts().mapv(|seen| if seen > 0.0 { count / seen } else { 1.0 });
        Self {
            exponents: (&hiding.seen + &(&hiding.risk * spread)).into_shared(),
            terms: (&hiding.seen * &gains + (1.0 - &sees)).into_shared(),
            gains: gains.into_shared(),
            sees,
        }
    }
}

impl Expansion<'_, '_> {
    pub(super) fn softmax(
        &mut self,
        axis: i64,
        logarithm: bool,
        evidence: &Evidence,
    ) -> Result<Value> {
        let mask = evidence.hidings.get(&self.result);
        let Some(mask) = mask else {
            return self.of_scores(self.operands[0], axis, logarithm, None, evidence);
        };
        let scores = self.emit.shifted(self.operands[0], &mask.bias)?;
        let hiding = mask.seen.iter().any(|&seen| seen == 0.0).then_some(mask);
        let value = self.of_scores(scores, axis, logarithm, hiding, evidence)?;
        if logarithm { self.emit.shifted(value, &(-&mask.bias).into_shared()) } else { Ok(value) }
    }

    fn of_scores(
        &mut self,
        scores: Value,
        axis: i64,
        logarithm: bool,
        hiding: Option<&Hiding>,
        evidence: &Evidence,
    ) -> Result<Value> {
        let shape = self.emit.shape(self.result)?;
        let count = tensor::axis(axis, shape.len()).map_or(1, |axis| shape[axis]);
        if count == 1 && hiding.is_none() {
            return self.emit.affine(scores, 0.0, if logarithm { 0.0 } else { 1.0 });
        }
        let spread = evidence.spread(self.result)?.high;
        let centred = match hiding {
            Some(hiding) => self.centred_on_visible(scores, axis, hiding)?,
            None => self.centred(scores, &[axis])?,
        };
        if count == 2 && hiding.is_none() {
            // Twice the distance from the mean is the distance from the other element.
            let (function, sign) = match logarithm {
                true => (Softplus { beta: 1.0, threshold: 40.0 }, -1.0),
                false => (Sigmoid, 1.0),
            };
            let lead = self.emit.affine(centred, 2.0 * sign, 0.0)?;
            let value = self.emit.op(function, &[lead])?;
            return self.emit.affine(value, sign, 0.0);
        }

        let (count, halvings) =
            (count as f64, self.halvings(spread, evidence.hidings.get(&self.result))?);
        let (factors, shrink) = (Factors::new(hiding, count, spread), 0.5f64.powi(halvings as i32));
        let exponents = self.emit.scaled(centred, &(&factors.exponents * shrink).into_shared())?;
        let reach = spread * shrink;
        let mut terms = self.within(Exp, exponents, [-reach, reach], false)?;
        if hiding.is_some_and(|hiding| hiding.risk.iter().any(|&risk| risk > 0.0))
            && let Some(id) = self.emit.compilation.program.producer(terms).map(|op| op.id())
        {
            IS_CAPPED.set(self.emit.compilation.program.attributes_mut(id), true);
        }
        // With a mean of 0, the mean of the exponentials is largest where half the exponents are at each end.
        let mut sums = Interval { low: count, high: count * reach.cosh() };
        let (mut weights, mut log_sum) = (factors.terms, None);
        for round in 0..=halvings {
            // The weights are applied twice: once within the sum, and once beside the reciprocal. Neither takes a level.
            let summed = self.emit.scaled(terms, &weights)?;
            let sum = self.emit.op(Sum { axes: vec![axis], keepdims: true }, &[summed])?;
            let ends = [sums.low / SLACK, sums.high * SLACK];
            if logarithm {
                let total = self.within(Log, sum, ends, true)?;
                log_sum = Some(match log_sum {
                    None => self.emit.shifted(total, &(-factors.gains.ln()).into_shared())?,
                    Some(before) => {
                        let doubled = self.emit.affine(before, 2.0, 0.0)?;
                        self.emit.op(Add, &[doubled, total])?
                    }
                });
            }
            if !logarithm || round < halvings {
                let reciprocal = self.within(Reciprocal, sum, ends, true)?;
                if round == halvings {
                    weights = (&weights * &factors.sees).into_shared();
                }
                let weighted = self.emit.scaled(terms, &weights)?;
                terms = self.emit.op(Multiply, &[weighted, reciprocal])?;
            }
            if round < halvings {
                terms = self.emit.op(Multiply, &[terms, terms])?;
                (sums, weights) =
                    (Interval { low: 1.0 / count, high: 1.0 }, Tensor::ones(Vec::new()));
            }
        }
        let Some(log_sum) = log_sum else { return Ok(terms) };
        let log_sum = self.emit.scaled(log_sum, &factors.sees)?;
        self.emit.op(Subtract, &[centred, log_sum])
    }

    /// `scores` less the mean of the visible ones.
    fn centred_on_visible(&mut self, scores: Value, axis: i64, hiding: &Hiding) -> Result<Value> {
        let shares = &hiding.seen / &hiding.counts().mapv(|count| count.max(1.0));
        let terms = self.emit.scaled(scores, &shares.into_shared())?;
        let mean = self.emit.op(Sum { axes: vec![axis], keepdims: true }, &[terms])?;
        self.emit.op(Subtract, &[scores, mean])
    }

    /// How often scores that lie up to `spread` from their mean must be halved.
    fn halvings(&mut self, spread: f64, hiding: Option<&Hiding>) -> Result<usize> {
        let halvings = (spread / WIDEST_EXPONENT).log2().ceil().max(0.0) as usize;
        let spread = Figure(spread);
        if halvings > MAX_HALVINGS {
            let most = WIDEST_EXPONENT * f64::from(1 << MAX_HALVINGS);
            let message = format!(
                "with the margin, this softmax's values lie up to {spread} from their mean, and the limit is {most}"
            );
            let way_out = match hiding.is_some_and(|it| Interval::of(&it.bias).magnitude() > most) {
                true => {
                    "The scores come too near to the size of the mask for it to hide them. Mask them with minus infinity."
                }
                false => "Scale them down, or take the softmax after decryption.",
            };
            return Err(Error::new(ErrorKind::Limit, message).note(way_out));
        }
        let hidden = hiding.map_or(String::new(), |hiding| {
            let all = hiding.seen.len();
            format!(", and its mask hides {} of {all}", all as f64 - hiding.seen.sum())
        });
        let reason =
            format!("its values lie up to {spread} from their mean, with the margin{hidden}");
        self.decisions.push(DecisionRecord::new(
            "softmax",
            format!("{halvings} squarings"),
            reason,
        ));
        Ok(halvings)
    }
}
