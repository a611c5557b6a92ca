//! A Program in few lines: no types but shapes and depths, constants in place, and only counts where it is long.

use std::collections::{BTreeMap, HashMap};

use ringfold::dialects::{State, core};
use ringfold::ir::{OpRef, Program, Value};

const MOST_LINES: usize = 14;
/// A longer attribute, such as the coefficients of a fit, is shown as the number of its items.
const MOST_CHARACTERS: usize = 32;

/// Without the dialect's prefix, which is the same for most.
fn name(op: OpRef<'_>) -> &str {
    op.name().trim_start_matches("fhelium_").trim_start_matches("ringfold_")
}

fn short(text: String) -> String {
    let text = text.replace(" : i64", "").replace(" : f64", "").replace('"', "");
    if let Some(number) = text.parse::<f64>().ok().filter(|number| number.fract() != 0.0) {
        // The last digits depend on the system's mathematics library.
        return format!("{number:.3e}");
    }
    let list = text.strip_prefix("array<i64: ").map(|rest| format!("[{}", rest.replace('>', "]")));
    let text = list.unwrap_or(text);
    match text.split(',').count() {
        _ if text.len() <= MOST_CHARACTERS => text,
        count => format!("<{count} items>"),
    }
}

/// What stands for the result of `op` where that is a constant or a material.
fn constant(op: OpRef<'_>) -> Option<String> {
    let symbol = core::attr::SYMBOL.get(op).ok()?.filter(|_| op.name() == core::MATERIAL_REF);
    // The numbers of derived materials depend on every earlier pass.
    let label = |symbol: String| match symbol.split_once('/') {
        Some((_, label)) => format!("@{}", label.trim_end_matches(|c: char| c.is_ascii_digit())),
        None => format!("@{symbol}"),
    };
    symbol.map(label).or_else(|| core::attr::LITERAL.get(op).ok()?.map(short))
}

pub(crate) fn of(program: &Program) -> String {
    let functions = program.functions().flat_map(OpRef::walk);
    let is_shown = |op: &OpRef<'_>| constant(*op).is_none() && op.symbol_name() != Some("main");
    let ops = Vec::from_iter(functions.filter(is_shown));
    if ops.len() > MOST_LINES {
        let mut counts = BTreeMap::<_, usize>::new();
        ops.iter().for_each(|&op| *counts.entry(name(op)).or_default() += 1);
        let counts = Vec::from_iter(counts.iter().map(|(name, count)| format!("{name} {count}")));
        return counts.chunks(5).map(|line| line.join(", ") + "\n").collect();
    }
    let mut names = HashMap::new();
    let mut value = |value: Value| {
        program.producer(value).and_then(constant).unwrap_or_else(|| {
            let next = names.len();
            format!("%{}", names.entry(value).or_insert(next))
        })
    };
    let line = |&op: &OpRef<'_>| {
        let operands = Vec::from_iter(op.operands().iter().map(|&operand| value(operand)));
        let results = op.results().iter().map(|&result| value(result) + " = ");
        let mut line =
            format!("{}{}({})", String::from_iter(results), name(op), operands.join(", "));
        for (key, attribute) in op.properties().iter().chain(op.attributes().iter()) {
            line += &format!(" {key}={}", short(attribute.to_string()));
        }
        match op.result_types().next().map(State::of) {
            Some(State { depth: Some(depth), .. }) => format!("{line} : depth {depth}\n"),
            Some(State { shape: Some(shape), .. }) => format!("{line} : {shape:?}\n"),
            _ => line + "\n",
        }
    };
    ops.iter().map(line).collect()
}
