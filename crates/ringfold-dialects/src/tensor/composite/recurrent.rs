//! Recurrent layers, unrolled over time, with the equations and the order of gates of ONNX's RNN, GRU and LSTM.

use ringfold_ir::Result;

use crate::attribute::keywords;
use crate::tensor::Operation::{self, *};
use crate::tensor::recipe::{Recipe, Step, misfit};

keywords! {
    /// The kinds of recurrent layer.
    Cell {
        /// Elman's.
        Rnn = "rnn",
        /// A GRU that resets the state before it multiplies it, with the gates update, reset and candidate.
        Gru = "gru",
        /// A GRU that resets the product, as PyTorch's does.
        GruLinearFirst = "gru_linear_first",
        /// An LSTM, with the gates input, output, forget and candidate.
        Lstm = "lstm",
    }
}

/// The functions of a list such as `hard_sigmoid 0.2 0.5, tanh`.
fn functions(list: &str) -> Result<Vec<Operation>> {
    let function = |text: &str| {
        let mut words = text.split_whitespace();
        let name = words.next().unwrap_or_default();
        match words.map(str::parse).collect::<Result<Vec<f64>, _>>() {
            Ok(parameters) => Operation::function(name, &parameters),
            Err(why) => misfit(format!("a parameter of the activation {name:?}: {why}")),
        }
    };
    list.split(',').map(function).collect()
}

pub(crate) fn recurrent(
    r: &Recipe,
    cell: Cell,
    reverse: bool,
    activations: String,
    clip: Option<f64>,
    coupled: bool,
) -> Result<Step> {
    let [x, weight, recurrence, bias, recurrence_bias, mut state] = r.operands();
    let (gates, usual) = match cell {
        Cell::Rnn => (1, "tanh"),
        Cell::Gru | Cell::GruLinearFirst => (3, "sigmoid, tanh"),
        Cell::Lstm => (4, "sigmoid, tanh, tanh"),
    };
    let (&[times @ (1..), batch, inputs], &[_, hidden]) = (&r.shape(x)[..], &r.shape(state)[..])
    else {
        return misfit("it needs a value [time, batch, in], and a state [batch, hidden]");
    };
    let (rows, mut memory) = (gates * hidden, r.optional(6));
    let expected: [&[usize]; 7] = [
        &[rows, inputs],
        &[rows, hidden],
        &[rows],
        &[rows],
        &[batch, hidden],
        &[batch, hidden],
        &[3 * hidden],
    ];
    for (index, expected) in (1..).zip(expected) {
        if r.optional(index).is_some_and(|operand| r.shape(operand) != expected) {
            return misfit(format!("operand {index} must have the shape {expected:?}"));
        }
    }
    let functions = functions(if activations.is_empty() { usual } else { &activations })?;
    if functions.len() != usual.split(',').count() || memory.is_some() != (cell == Cell::Lstm) {
        return misfit(format!("its activations or its cell state do not fit the cell {cell}"));
    }

    let [add, times_by] = [Add, Multiply].map(|join| move |a, b| r.op(join.clone(), &[a, b]));
    let activate = |index: usize, argument| {
        let clamp = |bound: f64| r.op(Clamp { min: Some(-bound), max: Some(bound) }, &[argument]);
        r.op(functions[index].clone(), &[clip.map_or(Ok(argument), clamp)?])
    };
    let part = |of, axis, gate: usize| r.slice(of, axis, gate * hidden, hidden);
    let by_gate = |of| (0..gates).map(|gate| part(of, 0, gate)).collect::<Result<Vec<_>>>();
    let (recurrences, recurrence_biases) = (by_gate(recurrence)?, by_gate(recurrence_bias)?);
    let fed_back =
        |state, gate: usize| r.op(Linear, &[state, recurrences[gate], recurrence_biases[gate]]);
    let projected = r.op(Linear, &[x, weight, bias])?;
    let mut states = Vec::new();
    for time in (0..times).map(|time| if reverse { times - 1 - time } else { time }) {
        let now = r.reshape(r.slice(projected, 0, time, 1)?, &[batch, rows])?;
        let argument = |gate, state| add(part(now, 1, gate)?, fed_back(state, gate)?);
        state = match (cell, memory) {
            (Cell::Rnn, _) => activate(0, argument(0, state)?)?,
            (_, None) => {
                let (update, reset) =
                    (activate(0, argument(0, state)?)?, activate(0, argument(1, state)?)?);
                let candidate = match cell {
                    Cell::Gru => argument(2, times_by(reset, state)?)?,
                    _ => add(part(now, 1, 2)?, times_by(reset, fed_back(state, 2)?)?)?,
                };
                let candidate = activate(1, candidate)?;
                add(candidate, times_by(update, r.op(Subtract, &[state, candidate])?)?)?
            }
            (_, Some(old)) => {
                let gate = |gate, memory| {
                    let mut argument = argument(gate, state)?;
                    if let Some(peepholes) = r.optional(7) {
                        argument = add(argument, times_by(part(peepholes, 0, gate)?, memory)?)?;
                    }
                    activate(0, argument)
                };
                let input = gate(0, old)?;
                let forget = if coupled { r.affine(input, -1.0, 1.0)? } else { gate(2, old)? };
                let gained = times_by(input, activate(1, argument(3, state)?)?)?;
                let new = add(times_by(forget, old)?, gained)?;
                memory = Some(new);
                times_by(gate(1, new)?, r.op(functions[2].clone(), &[new])?)?
            }
        };
        states.push(state);
    }
    if reverse {
        states.reverse();
    }
    states.extend(memory);
    r.op(Stack { axis: 0 }, &states)
}
