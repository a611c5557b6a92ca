//! Stage 3, `calibrate`: checks the goal, runs the examples, and fills in every default.
//!
//! It writes the shape of each value on its type, and a [`Calibration`] in the workspace.

mod cells;
mod columns;
mod indices;
mod memory;

use std::sync::Arc;

use ringfold_dialects::{Interval, ProgramMetadata, State, ckks, tensor_shape};
use ringfold_ir::pass::{self, Compilation, DecisionRecord, Pass, PassResult};
use ringfold_ir::{Block, Counted, Error, ErrorKind, Figure, Result, Tensor, TypeKind, Value};
use ringfold_plan::{Columns, Flooding, coarse};
use rustc_hash::FxHashMap;

use self::columns::tail_factor;
use self::indices::{Indices, Integers};
use crate::analyses::ckks_state::{LEVELS, is_handled};
use crate::analyses::clear_run::ClearRun;
use crate::analyses::is_finite;
use crate::analyses::range::{observe, prove_ranges};
use crate::emit::{straight_line, write_shapes};
use crate::goal::{Batch, Calibration, FEW_EXAMPLES, Goal, MOST_HEADROOM, NARROW_MARGIN, probes};
use crate::prepare::encode_columns::Reach;
use crate::prepare::fold_masks::{LEAST_MASK, returned_masks};

/// The default tolerance, as a share of the largest output.
const RELATIVE_TOLERANCE: f64 = 1e-3;
/// Outputs under this share of the inputs may be nothing but rounding.
const SUSPECT_OUTPUT: f64 = 1e-10;
/// The slots of the largest ring.
const MOST_LANES: usize = 1 << 16;
/// The levels that a handler may take unless its operation says otherwise.
const HANDLER_LEVELS: usize = 2;

/// The pass.
pub fn calibrate() -> Arc<dyn Pass> {
    pass::from_fn(
        "calibrate",
        "Runs the examples, and sets shapes, input bounds and the tolerance.",
        run,
    )
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Input, message)
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let (Some(goal), Some(block)) = (Goal::of(compilation), straight_line(compilation)) else {
        return Ok(PassResult::unchanged());
    };
    let table = cells::table_of(&mut compilation.program)?;
    let program = &compilation.program;
    let arguments = program.arguments(block).to_vec();
    let names = program.input_names(compilation.entry())?;
    let given = goal.examples.clone();
    let goal = Goal { examples: cells::bounded(&given, &table.columns)?, ..(*goal).clone() };
    check_goal(&goal, &names)?;
    goal.flooding.map_or(Ok(()), Flooding::check)?;
    goal.free_memory
        .map_or(Ok(()), |free| memory::check(compilation, block, goal.examples.len(), free))?;
    let margin = goal.margin_or_default();
    let is_integer = |&value: &Value| {
        matches!(program.type_of(value).kind(), TypeKind::Int(..) | TypeKind::Index)
    };
    let (are_integers, integers) = (
        Vec::from_iter(arguments.iter().map(is_integer)),
        Integers::of(compilation, block, &names)?,
    );
    let bounds = (0..names.len())
        .map(|index| {
            bounds_of(&goal, &names, index, (are_integers[index], integers.indices[index].as_ref()))
        })
        .collect::<Result<Vec<_>>>()?;
    let synthetic = goal.examples.is_empty();
    let mut examples = if synthetic {
        let shape = |(&argument, name): (&Value, &String)| {
            let lacking = || {
                refusal(format!(
                    "the shape of {name} is not known; give examples, or put a shape on its type"
                ))
            };
            tensor_shape(program.type_of(argument)).ok_or_else(lacking)
        };
        let shapes = arguments.iter().zip(&names).map(shape).collect::<Result<Vec<_>>>()?;
        let mut calls = probes::within(&shapes, &bounds);
        for call in &mut calls {
            for ((tensor, bounds), _) in
                call.iter_mut().zip(&bounds).zip(&integers.are_whole).filter(|it| *it.1)
            {
                tensor
                    .mapv_inplace(|it| it.round().max(bounds.low.ceil()).min(bounds.high.floor()));
            }
        }
        calls
    } else {
        given
    };
    for ((&argument, name), tensor) in arguments.iter().zip(&names).zip(&examples[0]) {
        if let Some(declared) =
            State::of(program.type_of(argument)).shape.filter(|shape| shape != tensor.shape())
        {
            return Err(refusal(format!(
                "{name} has the shape {declared:?}, but its examples have {:?}",
                tensor.shape()
            )));
        }
    }

    let raw = cells::before_encodings(program, block);
    let (mut expected, shapes) = observe(
        compilation,
        &examples,
        move |shapes: &mut FxHashMap<Value, Vec<usize>>, op, value, tensor| {
            let is_weight =
                shapes.insert(value, tensor.shape().to_vec()).is_some() && op.operands().is_empty();
            match (!is_weight && !is_finite(tensor) && !raw.contains(&op.id()))
                .then(|| tensor.iter().find(|number| !number.is_finite()))
                .flatten()
            {
                Some(number) if !op.operands().is_empty() || number.is_nan() => Err(op.error(
                    ErrorKind::Range,
                    format!("gives {number} on an example; every value must be finite"),
                )),
                _ => Ok(()),
            }
        },
    )?;
    let argument_shapes =
        arguments.iter().copied().zip(examples[0].iter().map(|tensor| tensor.shape().to_vec()));
    write_shapes(compilation, shapes.into_iter().chain(argument_shapes));
    allow_levels(compilation, block);

    let tolerance = match goal.tolerance {
        Some(tolerance) => tolerance,
        None => {
            let sized = if synthetic { &examples } else { &goal.examples };
            let least = if table.slack > 0.0 { coarse::up(2.0 * table.slack) } else { 0.0 };
            coarse::down(default_tolerance(compilation, sized, &expected)?).max(least)
        }
    };
    if tolerance <= table.slack {
        let message = format!(
            "the source's own results are exact only to {}, so the tolerance must be more than that",
            Figure(table.slack)
        );
        return Err(Error::new(ErrorKind::Tolerance, message));
    }
    let mut made_up = integers.made_up(&examples, &bounds);
    made_up.extend(Reach::of(compilation).iter().flat_map(|reach| reach.calls.clone()));
    if !made_up.is_empty() {
        let run = ClearRun::new(compilation)?;
        for call in made_up {
            if let Some(results) = run.run(&call).ok().filter(|all| all.iter().all(is_finite)) {
                examples.push(call);
                expected.push(results);
            }
        }
    }

    let why = if goal.tolerance.is_some() {
        "it was asked for"
    } else {
        "a thousandth of the largest output, rounded down"
    };
    let mut result = PassResult::changed(arguments.len()).decision(DecisionRecord::new(
        "tolerance",
        Figure(tolerance).to_string(),
        why,
    ));
    let mut columns = Vec::new();
    for (index, (name, bounds)) in names.iter().zip(&bounds).enumerate() {
        let is_declared = goal.ranges.iter().any(|(declared, _)| declared == name);
        let why = if is_declared {
            "they were declared".into()
        } else if integers.indices[index].is_some() {
            "it indexes a table".into()
        } else {
            let own = Figure(margin_of(&goal, index));
            format!("{}, with a margin of {own}", Counted(examples.len(), "example"))
        };
        let sized = if table.columns.is_empty() { &examples } else { &goal.examples };
        let seen: Vec<_> = sized.iter().map(|example| &example[index]).collect();
        let is_free = !is_declared && !are_integers[index] && integers.indices[index].is_none();
        let own = is_free.then(|| columns::estimate(&seen, *bounds, margin)).flatten();
        let first: usize = examples[0][..index].iter().map(Tensor::len).sum();
        let cells = table.columns.get(first..first + examples[0][index].len());
        let is_open = cells.is_some_and(|all| all.iter().all(|cell| cell.is_unbounded));
        let why = if is_open { "the server gets only its digits and flags".into() } else { why };
        let choice = match &own {
            _ if is_open => "none".into(),
            Some(Columns { axis, .. }) => format!("{bounds}, and narrower along axis {axis}"),
            None => bounds.to_string(),
        };
        result = result.decision(DecisionRecord::new(format!("bounds of {name}"), choice, why));
        columns.push(own);
    }
    let calibration = Calibration {
        names,
        examples,
        synthetic,
        expected: Vec::new(),
        bounds,
        columns,
        whole: integers.indices.iter().map(|it| it.as_ref().is_some_and(Indices::is_all)).collect(),
        fixed: are_integers,
        labels: Vec::new(),
        proved_output: None,
        limit: f64::INFINITY,
        probes: Vec::new(),
        tolerance: tolerance - table.slack.max(0.0),
        asked_tolerance: tolerance,
        has_gaps: false,
        margin,
    };
    calibration.with_results(compilation, expected)?.store(compilation);
    Ok(result)
}

impl Calibration {
    /// This, with the results that the entry function now gives.
    pub(crate) fn measure(self, compilation: &Compilation) -> Result<Self> {
        let run = ClearRun::new(compilation)?;
        let expected = self.examples.iter().map(|call| run.run(call)).collect::<Result<_>>()?;
        self.with_results(compilation, expected)
    }

    /// This, with the results `expected` of its examples, and what follows from them.
    fn with_results(self, compilation: &Compilation, expected: Vec<Vec<Tensor>>) -> Result<Self> {
        let (program, proved) = (&compilation.program, prove_ranges(compilation, &self.bounds)?);
        let end = program.last_op(program.single_block(compilation.entry())?);
        let proved_output = (end.map_or(&[][..], |end| end.operands()).iter())
            .try_fold(0.0, |most: f64, result| Some(most.max(proved.get(result)?.magnitude())));
        // Many results grow with the square of the arguments, and so with that of their margin.
        let largest =
            Interval::of(expected.iter().flatten().flatten()).magnitude().max(self.tolerance);
        let limit = largest * self.margin.max(NARROW_MARGIN).powi(2);
        // Any leaves of the trees may be reached, and a softmax's scores are sent less their mean.
        let limit = limit.max(Reach::of(compilation).map_or(0.0, |reach| 2.0 * reach.largest));
        let probes = probes::Probe::of_examples(&self.examples, &expected);
        Ok(Self { expected, proved_output, limit, probes, ..self })
    }
}

/// Gives each handler that declares no levels a few, unless it stands in a CKKS schedule, which has counted them.
fn allow_levels(compilation: &mut Compilation, block: Block) {
    let ops = || compilation.program.ops(block);
    if ops().any(|op| op.dialect() == ckks::DIALECT) {
        return;
    }
    let undeclared = ops().filter(|&op| is_handled(op) && op.attr(LEVELS.name()).is_none());
    for id in undeclared.map(|op| op.id()).collect::<Vec<_>>() {
        LEVELS.set(compilation.program.attributes_mut(id), HANDLER_LEVELS);
    }
}

/// A share of the largest output that no mask hides, or of the largest input where every output is zero but for rounding.
fn default_tolerance(
    compilation: &Compilation,
    examples: &[Vec<Tensor>],
    expected: &[Vec<Tensor>],
) -> Result<f64> {
    let largest =
        |calls: &[Vec<Tensor>]| Interval::of(calls.iter().flatten().flatten()).magnitude();
    let masks = returned_masks(compilation)?;
    let unmasked = |(result, mask): (&Tensor, &Option<Tensor>)| {
        mask.as_ref().map_or(result.clone(), |mask| {
            (result * &mask.mapv(|it| f64::from(it.abs() < LEAST_MASK))).into_shared()
        })
    };
    let visible = expected.iter().map(|results| results.iter().zip(&masks).map(unmasked).collect());
    let (input, output) = (largest(examples), largest(&Vec::from_iter(visible)));
    // Trees that give the examples nothing have leaves that give more.
    if let Some(reach) =
        Reach::of(compilation).filter(|reach| output < SUSPECT_OUTPUT * reach.largest)
    {
        return Ok(RELATIVE_TOLERANCE * reach.largest);
    }
    let mut is_zero = output == 0.0;
    if !is_zero && output < SUSPECT_OUTPUT * input {
        // A result that is really this small follows its input smoothly. What cancellation leaves does not.
        let run = ClearRun::new(compilation)?;
        for (example, expected) in examples.iter().zip(expected) {
            for nudge in [1.0 - 1e-7, 1.0 - 3e-7, 1.0 - 7e-7] {
                let nudged: Vec<_> =
                    example.iter().map(|tensor| (tensor * nudge).into_shared()).collect();
                let results = run.run(&nudged).unwrap_or_default();
                is_zero |= results
                    .iter()
                    .flatten()
                    .zip(expected.iter().flatten())
                    .any(|(a, b)| (a - b).abs() > output / 100.0);
            }
        }
    }
    Ok(RELATIVE_TOLERANCE
        * if !is_zero {
            output
        } else if input > 0.0 {
            input.min(1.0)
        } else {
            1.0
        })
}

fn check_goal(goal: &Goal, names: &[String]) -> Result<()> {
    let mut faults = Vec::new();
    match goal.tolerance {
        Some(tolerance) if !(tolerance.is_finite() && tolerance > 0.0) => {
            faults.push(format!("the tolerance must be a positive number, not {tolerance}"))
        }
        None if goal.examples.is_empty() => {
            faults.push("without examples, a tolerance must be given".into())
        }
        _ => {}
    }
    if let Some(margin) = goal.margin.filter(|margin| !(margin.is_finite() && *margin >= 1.0)) {
        faults.push(format!("the margin must be 1 or more, not {margin}"));
    }
    if let Some(gap) = goal.gap.filter(|gap| !(gap.is_finite() && *gap > 0.0)) {
        faults.push(format!("the gap must be a positive number, not {gap}"));
    }
    if goal.headroom > MOST_HEADROOM {
        faults
            .push(format!("the headroom must be from 0 to {MOST_HEADROOM}, not {}", goal.headroom));
    }
    if goal.parameters.is_some() && goal.kept_keys.is_some() {
        faults.push("a compatible model takes its keys' parameters, so none can be pinned".into());
    }
    if let Some((kept, asked)) = goal.kept_flooding.zip(goal.flooding)
        && (asked.statistical_bits < kept.statistical_bits || asked.decryptions != kept.decryptions)
    {
        faults.push(format!(
            "the kept keys are flooded to {} bits for {} decryptions; keep that number, and at least those bits",
            kept.statistical_bits, kept.decryptions
        ));
    }
    if let Batch::Size(size) = goal.batch
        && !(1..=MOST_LANES).contains(&size)
    {
        faults.push(format!("the batch size must be from 1 to {MOST_LANES}, not {size}"));
    }
    for (name, range) in &goal.ranges {
        if !names.contains(name) {
            faults.push(format!(
                "a range is given for {name:?}, but the arguments are: {}",
                names.join(", ")
            ));
        } else if !(range.is_finite() && range.low <= range.high) {
            faults.push(format!(
                "the range of {name} must run from a lower to a higher finite number, not {range}"
            ));
        }
    }
    let fault_of = |(index, example): (usize, &Vec<Tensor>)| {
        if example.len() != names.len() {
            return Some(format!(
                "example {index} has {} arguments, but the program takes {}",
                example.len(),
                names.len()
            ));
        }
        names.iter().zip(example).zip(&goal.examples[0]).find_map(|((name, tensor), first)| {
            if tensor.shape() != first.shape() {
                return Some(format!(
                    "{name} has the shape {:?} in example {index}, but {:?} in example 0",
                    tensor.shape(),
                    first.shape()
                ));
            }
            let fault = tensor
                .iter()
                .find(|number| !number.is_finite())
                .map(|number| format!("{name} holds {number} in example {index}"));
            fault.or_else(|| {
                tensor.is_empty().then(|| format!("{name} has no elements in example {index}"))
            })
        })
    };
    faults.extend(goal.examples.iter().enumerate().find_map(fault_of));
    Error::all(faults.into_iter().map(refusal))
}

/// The margin of an argument's bounds.
fn margin_of(goal: &Goal, index: usize) -> f64 {
    let examples = Vec::from_iter(goal.examples.iter().map(|example| &example[index]));
    goal.margin.unwrap_or_else(|| goal.margin_or_default() * tail_factor(&examples))
}

/// The declared bounds of an argument, or those of its examples with a margin. Integers steer the program, and get none.
fn bounds_of(
    goal: &Goal,
    names: &[String],
    index: usize,
    (is_integer, indices): (bool, Option<&Indices>),
) -> Result<Interval> {
    let name = &names[index];
    let seen = (!goal.examples.is_empty())
        .then(|| Interval::of(goal.examples.iter().flat_map(|example| &example[index])));
    let of_table = indices.map(|indices| indices.bounds(seen));
    match (goal.ranges.iter().rfind(|(declared, _)| declared == name), seen) {
        (Some(&(_, range)), Some(seen)) if range.hull(seen) != range => Err(Error::new(
            ErrorKind::Range,
            format!("the examples of {name} span {seen}, outside its declared range {range}"),
        )),
        (Some(&(_, range)), _) => Ok(range),
        (None, _) if indices.is_some_and(Indices::is_all) => Ok(of_table.unwrap_or(Interval::ALL)),
        (None, Some(seen)) if is_integer => Ok(seen),
        (None, Some(seen)) => {
            let seen = coarse::outwards(seen);
            // A few numbers say little of the sign or the size of the next.
            let count: usize = goal.examples.iter().map(|example| example[index].len()).sum();
            let mirrored = Interval { low: -seen.magnitude(), high: seen.magnitude() };
            let own =
                if count < FEW_EXAMPLES { mirrored } else { seen }.widened(margin_of(goal, index));
            Ok(of_table.into_iter().fold(own, Interval::hull))
        }
        (None, None) => Err(refusal(format!(
            "nothing is known of the size of {name}; give examples, or a range for it"
        ))),
    }
}
