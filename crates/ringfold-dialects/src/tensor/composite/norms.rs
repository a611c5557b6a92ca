//! Norms of vectors, the layers that divide by one, and the parametric ReLU.

use ringfold_ir::Result;

use crate::tensor::Operation::*;
use crate::tensor::recipe::{Recipe, Step, misfit};
use crate::tensor::{MAX_ELEMENTS, PadMode};

pub(crate) fn norm(r: &Recipe, order: f64, axes: Vec<i64>, keepdims: bool) -> Result<Step> {
    let [x] = r.operands();
    if order == 0.0 || order.is_nan() {
        return misfit(format!("there is no norm of order {order}"));
    }
    let power = |x, exponent| r.op(Power, &[x, r.number(exponent)?]);
    let sum = |terms| r.op(Sum { axes: axes.clone(), keepdims }, &[terms]);
    match order {
        f64::MAX.. => r.op(Max { axes, keepdims }, &[r.op(Abs, &[x])?]),
        ..=f64::MIN => r.op(Min { axes, keepdims }, &[r.op(Abs, &[x])?]),
        1.0 => sum(r.op(Abs, &[x])?),
        2.0 => r.op(Sqrt, &[sum(r.op(Multiply, &[x, x])?)?]),
        _ => {
            let sizes = if order % 2.0 == 0.0 { x } else { r.op(Abs, &[x])? };
            power(sum(power(sizes, order)?)?, order.recip())
        }
    }
}

pub(crate) fn normalize(r: &Recipe, order: f64, axes: Vec<i64>, epsilon: f64) -> Result<Step> {
    let [x] = r.operands();
    let mut divisor = norm(r, order, axes, true)?;
    if epsilon > 0.0 {
        divisor = r.op(Clamp { min: Some(epsilon), max: None }, &[divisor])?;
    }
    r.op(Divide, &[x, divisor])
}

pub(crate) fn rms_norm(r: &Recipe, rank: usize, epsilon: f64) -> Result<Step> {
    let [x] = r.operands();
    if !(1..=r.shape(x).len()).contains(&rank) {
        return misfit(format!("cannot take the last {rank} axes"));
    }
    let mean = Mean { axes: (-(rank as i64)..0).collect(), keepdims: true };
    let power = r.op(mean, &[r.op(Multiply, &[x, x])?])?;
    let factor = r.op(Rsqrt, &[r.affine(power, 1.0, epsilon)?])?;
    // The weight goes on the shallow side of the product, where it costs no level.
    let weighted = r.optional(1).map_or(Ok(x), |weight| r.op(Multiply, &[x, weight]))?;
    r.op(Multiply, &[weighted, factor])
}

/// The batch, the channels, and the elements of each channel.
fn by_channel(shape: &[usize]) -> Result<[usize; 3]> {
    match *shape {
        [batch, channels, ref space @ ..] => Ok([batch, channels, space.iter().product()]),
        _ => misfit("the value needs a batch axis and a channel axis"),
    }
}

pub(crate) fn group_norm(r: &Recipe, groups: Option<usize>, epsilon: f64) -> Result<Step> {
    let [x] = r.operands();
    let [batch, channels, area] = by_channel(&r.shape(x))?;
    let groups = groups.unwrap_or(channels);
    if groups == 0 || !channels.is_multiple_of(groups) {
        return misfit(format!("{channels} channels do not fall into {groups} groups"));
    }
    let split = |x, parts: usize| r.reshape(x, &[batch, parts, channels / parts * area]);
    let mut y = r.op(LayerNorm { rank: 1, epsilon }, &[split(x, groups)?])?;
    for (operand, operation) in (1..3).filter_map(|index| r.optional(index)).zip([Multiply, Add]) {
        let count: usize = r.shape(operand).iter().product();
        if count == 0 || count != channels && count != groups {
            return misfit("its weight and bias need an element for each channel or each group");
        }
        y = r.op(operation, &[split(y, count)?, r.reshape(operand, &[count, 1])?])?;
    }
    r.reshape(y, &r.shape(x))
}

pub(crate) fn local_response_norm(
    r: &Recipe,
    before: usize,
    after: usize,
    alpha: f64,
    beta: f64,
    bias: f64,
) -> Result<Step> {
    let [x] = r.operands();
    if before.max(after) > MAX_ELEMENTS {
        return misfit(format!("its window passes the limit of {MAX_ELEMENTS} channels"));
    }
    let squares = r.reshape(r.op(Multiply, &[x, x])?, &by_channel(&r.shape(x))?)?;
    let [leading, trailing] = [before, after].map(|count| vec![count as i64, 0]);
    let pad = Pad { before: leading, after: trailing, mode: PadMode::Constant, value: 0.0 };
    let pool = AveragePool {
        kernel: vec![before + 1 + after, 1],
        stride: vec![1],
        padding: vec![],
        ceil_mode: false,
        count_include_pad: true,
    };
    let means = r.reshape(r.op(pool, &[r.op(pad, &[squares])?])?, &r.shape(x))?;
    r.op(Multiply, &[x, r.op(Power, &[r.affine(means, alpha, bias)?, r.number(-beta)?])?])
}

/// `slope * x + (1 - slope) * relu(x)`.
pub(crate) fn prelu(r: &Recipe) -> Result<Step> {
    let [x, slope] = r.operands();
    let bend = r.op(Multiply, &[r.affine(slope, -1.0, 1.0)?, r.op(Relu, &[x])?])?;
    r.op(Add, &[r.op(Multiply, &[slope, x])?, bend])
}
