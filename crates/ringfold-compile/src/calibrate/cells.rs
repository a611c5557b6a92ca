//! The examples of a table, whose cells may be missing or of any size.

use ringfold_dialects::ProgramMetadata;
use ringfold_dialects::table::{Column, Table};
use ringfold_ir::{Block, Error, ErrorKind, Op, Program, Result, Tensor};
use rustc_hash::FxHashSet;

use crate::prepare::encode_columns::{is_encoding, named};

/// The table of `program`, or an empty one. Where the client encodes no cell, each is sent as it is, and must be a number within bounds.
pub(super) fn table_of(program: &mut Program) -> Result<Table> {
    let Some(mut table) = program.table()? else { return Ok(Table::default()) };
    if !program.walk().any(is_encoding) {
        for column in &mut table.columns {
            (column.takes_missing, column.is_unbounded) = (false, false);
            if !column.is_closed {
                column.numbers.clear();
            }
        }
        program.set_table(&table);
    }
    Ok(table)
}

fn is_bounded(value: f64, column: &Column) -> bool {
    !(value.is_nan() || column.is_unbounded || column.is_marker(value))
}

/// `examples` as far as they say anything of bounds: with its column's median in a missing cell, and 0 in one without bounds.
pub(super) fn bounded(examples: &[Vec<Tensor>], columns: &[Column]) -> Result<Vec<Vec<Tensor>>> {
    let mut seen = vec![Vec::new(); columns.len()];
    for (index, example) in examples.iter().enumerate() {
        for (cell, (&value, column)) in example.iter().flatten().zip(columns).enumerate() {
            if value.is_nan() && !column.takes_missing {
                let name = named(columns, cell);
                let message = format!(
                    "{name} is missing in example {index}, and the model takes no missing value there"
                );
                return Err(Error::new(ErrorKind::Input, message));
            }
            seen[cell].extend(is_bounded(value, column).then_some(value));
        }
    }
    seen.iter_mut().for_each(|values| values.sort_by(f64::total_cmp));
    let mut examples = examples.to_vec();
    for example in &mut examples {
        for ((value, column), seen) in example.iter_mut().flatten().zip(columns).zip(&seen) {
            if !is_bounded(*value, column) {
                *value = seen.get(seen.len() / 2).copied().unwrap_or(0.0);
            }
        }
    }
    Ok(examples)
}

/// The operations of `block` that the client's encodings come from, which may therefore give NaN.
pub(super) fn before_encodings(program: &Program, block: Block) -> FxHashSet<Op> {
    let mut all = FxHashSet::default();
    for op in Vec::from_iter(program.ops(block)).into_iter().rev() {
        if is_encoding(op) || all.contains(&op.id()) {
            all.extend(op.operands().iter().filter_map(|&it| Some(program.producer(it)?.id())));
        }
    }
    all
}
