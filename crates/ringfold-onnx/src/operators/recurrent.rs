//! RNN, GRU and LSTM: one recurrent operation for each direction, and for each run of samples of one length.

use ringfold_dialects::tensor::Cell;
use ringfold_dialects::tensor::Operation::{Concatenate, Recurrent};
use ringfold_ir::Result;

use super::Rule::Several;
use super::arithmetic::SOFTPLUS_THRESHOLD;
use super::{Operator, operator};
use crate::node::Node;
use crate::proto::AttributeType;
use crate::terms::{Term, Terms};
use crate::{invalid, printable, unsupported};

macro_rules! attributes {
    ($($own:literal)?) => {
        &["activations", "activation_alpha", "activation_beta", "clip", "direction", "hidden_size", "layout", $($own)?]
    };
}

pub(super) const OPERATORS: &[Operator] = &[
    operator("RNN", 6, attributes!(), Several(|n, t| layer(n, t, Cell::Rnn))),
    operator("GRU", 6, attributes!("linear_before_reset"), Several(gru)),
    operator("LSTM", 8, attributes!("input_forget"), Several(|n, t| layer(n, t, Cell::Lstm))),
];

/// What unrolling one step takes from the reader's allowance, in elements.
const STEP_COST: usize = 256;

/// Each activation's name in ONNX and in the table of functions, with the defaults of the alpha and the beta that it takes.
const ACTIVATIONS: &[(&str, &str, &[Option<f64>])] = &[
    ("Relu", "relu", &[]),
    ("Tanh", "tanh", &[]),
    ("Sigmoid", "sigmoid", &[]),
    ("Softsign", "softsign", &[]),
    ("Softplus", "softplus", &[]),
    ("LeakyRelu", "leaky_relu", &[Some(0.01)]),
    ("Elu", "elu", &[Some(1.0)]),
    ("HardSigmoid", "hardsigmoid", &[Some(0.2), Some(0.5)]),
    ("Affine", "affine", &[None, None]),
    ("ScaledTanh", "scaled_tanh", &[None, None]),
];

/// For each direction, its `count` activations as the operation spells them. Each takes the next alpha and beta that it needs.
fn activations(node: &Node<'_>, count: usize, directions: usize) -> Result<Vec<String>> {
    let Some(found) = node.attribute("activations", AttributeType::Strings)? else {
        return Ok(vec![String::new(); directions]);
    };
    let (names, total) = (&found.strings, count * directions);
    // The default of an RNN has two names, whatever its direction.
    if names.len() != total && (count, names.len()) != (1, 2) {
        return Err(invalid(format!("it needs {total} activations, not {}", names.len())));
    }
    let lists = [node.floats("activation_alpha")?, node.floats("activation_beta")?];
    let (lists, mut used, mut all) = (lists.map(Option::unwrap_or_default), [0; 2], Vec::new());
    for name in &names[..total] {
        let known = ACTIVATIONS.iter().find(|own| name.eq_ignore_ascii_case(own.0.as_bytes()));
        let Some(&(name, function, defaults)) = known else {
            let name = printable(&String::from_utf8_lossy(name));
            return Err(unsupported(format!("the activation \"{name}\" is not supported")));
        };
        let mut text = function.to_owned();
        for ((list, used), default) in lists.iter().zip(&mut used).zip(defaults) {
            let missing =
                || invalid(format!("{name} needs an activation_alpha and an activation_beta"));
            text += &format!(" {}", list.get(*used).or(default.as_ref()).ok_or_else(missing)?);
            *used += 1;
        }
        all.push(if name == "Softplus" { format!("{text} 1 {SOFTPLUS_THRESHOLD}") } else { text });
    }
    Ok(all.chunks(count).map(|own| own.join(", ")).collect())
}

fn gru(node: &Node<'_>, terms: &mut Terms) -> Result<Vec<Term>> {
    let is_linear_first = node.flag("linear_before_reset", false)?;
    layer(node, terms, if is_linear_first { Cell::GruLinearFirst } else { Cell::Gru })
}

/// `parts` joined along `axis`.
fn joined(terms: &mut Terms, parts: &[Term], axis: i64) -> Result<Term> {
    if let &[only] = parts { Ok(only) } else { terms.apply(Concatenate { axis }, parts) }
}

/// The runs of neighbouring samples that have one length: the first, their number, and that length.
fn runs(node: &Node<'_>, terms: &Terms, steps: usize, batch: usize) -> Result<Vec<[usize; 3]>> {
    let Some(lengths) = node.optional(4) else { return Ok(vec![[0, batch, steps]]) };
    let lengths = terms.integers(lengths)?;
    if lengths.len() != batch || !lengths.iter().all(|length| (0..=steps as i64).contains(length)) {
        return Err(invalid(format!("sequence_lens must be {batch} counts up to {steps}")));
    }
    let runs = lengths.chunk_by(PartialEq::eq).scan(0, |start, run| {
        Some([std::mem::replace(start, *start + run.len()), run.len(), run[0] as usize])
    });
    Ok(runs.collect())
}

/// Y, Y_h and, for an LSTM, Y_c.
fn layer(node: &Node<'_>, terms: &mut Terms, cell: Cell) -> Result<Vec<Term>> {
    let (gates, functions, states) = match cell {
        Cell::Rnn => (1, 1, 1),
        Cell::Lstm => (4, 3, 2),
        _ => (3, 2, 1),
    };
    let ways: [(_, &[bool]); 3] =
        [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let (ways, is_batch_first) =
        (node.choice("direction", "forward", &ways)?, node.flag("layout", false)?);
    let order = if is_batch_first { [1, 0, 2] } else { [0, 1, 2] };
    let (x, directions) = (node.input(0)?, ways.len());
    let (&[first, second, width], &[_, _, hidden]) =
        (&terms[x].shape[..], &terms[node.input(2)?].shape[..])
    else {
        return Err(invalid("X and R must have three axes"));
    };
    let (steps, batch) = if is_batch_first { (second, first) } else { (first, second) };
    let x = terms.permute(x, &order)?;
    if [steps, batch, hidden].contains(&0)
        || node.int("hidden_size")?.is_some_and(|own| own != hidden as i64)
    {
        return Err(invalid(format!(
            "it cannot have {steps} steps, {batch} samples and {hidden} hidden values"
        )));
    }
    let (element, rows) = (terms[x].element, gates * hidden);
    let mut input = |index, name, shape: &[usize]| match node.optional(index) {
        Some(own) if terms[own].shape == shape => Ok(own),
        Some(own) => {
            Err(invalid(format!("{name} has the shape {:?}, not {shape:?}", terms[own].shape)))
        }
        None if index < 3 => node.input(index),
        None => terms.tabulate(shape, element, |_| 0.0),
    };
    let (weight, recurrence) =
        (input(1, "W", &[directions, rows, width])?, input(2, "R", &[directions, rows, hidden])?);
    let (biases, state) = (
        input(3, "B", &[directions, 2 * rows])?,
        order.map(|axis| [directions, batch, hidden][axis]),
    );
    let initial = [input(5, "initial_h", &state)?, input(6, "initial_c", &state)?];
    let peepholes =
        node.optional(7).map(|_| input(7, "P", &[directions, 3 * hidden])).transpose()?;
    let (clip, coupled) = (
        node.float("clip")?.filter(|&clip| clip < f32::MAX.into()),
        node.flag("input_forget", false)?,
    );
    if let Some(clip @ ..=0.0) = clip {
        return Err(invalid(format!("clip must be positive, not {clip}")));
    }
    let runs = runs(node, terms, steps, batch)?;

    // For each output, its part for each direction. Their axes end in direction, sample and hidden value.
    let mut outputs = vec![Vec::new(); 1 + states];
    for (way, activations) in activations(node, functions, directions)?.into_iter().enumerate() {
        let own = |terms: &mut Terms, all| {
            let part = terms.slice(all, 0, way, way + 1)?;
            terms.reshape(part, &terms.shape(all)[1..])
        };
        let (reverse, bias) = (ways[way], own(terms, biases)?);
        let operation = Recurrent { cell, reverse, activations, clip, coupled };
        let weights = [own(terms, weight)?, own(terms, recurrence)?];
        let biases = [terms.slice(bias, 0, 0, rows)?, terms.slice(bias, 0, rows, 2 * rows)?];
        let peepholes = peepholes.map(|all| own(terms, all)).transpose()?;
        let mut parts = vec![Vec::new(); 1 + states];
        for &[start, count, length] in &runs {
            let zeros = |terms: &mut Terms, steps| {
                terms.tabulate(&[steps, count, hidden], element, |_| 0.0)
            };
            // The hidden state of each step, then the last cell state.
            let all = if length == 0 {
                zeros(terms, 1)?
            } else {
                terms.afford(&[length, STEP_COST])?;
                let samples = terms.slice(x, 1, start, start + count)?;
                let mut operands =
                    [&[terms.slice(samples, 0, 0, length)?][..], &weights, &biases].concat();
                for &state in &initial[..states] {
                    let state = terms.permute(state, &order).and_then(|state| own(terms, state))?;
                    operands.push(terms.slice(state, 0, start, start + count)?);
                }
                operands.extend(peepholes);
                terms.apply(operation.clone(), &operands)?
            };
            let mut y = terms.slice(all, 0, 0, length)?;
            if length < steps {
                let rest = zeros(terms, steps - length)?;
                y = joined(terms, &[y, rest], 0)?;
            }
            parts[0].push(terms.reshape(y, &[steps, 1, count, hidden])?);
            let last = if reverse { 0 } else { length.saturating_sub(1) };
            for (parts, step) in parts[1..].iter_mut().zip([last, length]) {
                parts.push(terms.slice(all, 0, step, step + 1)?);
            }
        }
        for (output, parts) in outputs.iter_mut().zip(parts) {
            output.push(joined(terms, &parts, -2)?);
        }
    }
    let finish = |(index, parts): (usize, &Vec<Term>)| {
        let whole = joined(terms, parts, -3)?;
        match index {
            0 if is_batch_first => terms.permute(whole, &[2, 0, 1, 3]),
            0 => Ok(whole),
            _ => terms.permute(whole, &order),
        }
    };
    outputs.iter().enumerate().map(finish).collect()
}
