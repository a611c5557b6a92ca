//! Following the cells of a table through the terms, to learn what each column takes.
//!
//! A trace says of an element which one cell it is a function of. An encoder that reads a cell as it is gives the
//! column its categories. A column takes missing values until its NaN reaches something that does not deal with it.

use std::collections::BTreeSet;
use std::rc::Rc;

use ringfold_dialects::table::{Classes, Column, Table};
use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_dialects::tensor::RoundMode;
use ringfold_ir::{Result, Tensor};

use super::text::{Texts, missing_text};
use super::{Form, TERM_COST, Term, Terms};
use crate::unsupported;

/// How an element depends on one cell.
#[derive(Clone, Copy)]
pub(super) struct Trace {
    cell: usize,
    /// Whether it is the cell itself, but for a cast or an imputer.
    is_plain: bool,
    /// Whether it is NaN if the cell is.
    carries_nan: bool,
}

/// One for each element, in row-major order.
pub(super) type Traces = Rc<[Option<Trace>]>;

/// A column while its model is read.
#[derive(Default)]
struct Cell {
    column: Column,
    /// The codes of its texts, or the bits of its numbers.
    keys: BTreeSet<u64>,
    /// The bits of the numbers that an imputer replaces.
    replaced: BTreeSet<u64>,
}

/// A table while its model is read.
#[derive(Default)]
pub(crate) struct Draft {
    cells: Vec<Cell>,
    pub texts: Texts,
    /// See [`Table::slack`].
    pub slack: f64,
    /// Whether skl2onnx wrote the model.
    pub is_from_scikit_learn: bool,
    /// The positions of classes that no score shows. Of two classes, each has a term that is positive for the second.
    pub elected: Vec<(Term, Option<Term>)>,
}

impl Draft {
    pub fn new(is_from_scikit_learn: bool) -> Self {
        Self { is_from_scikit_learn, ..Self::default() }
    }

    /// The table, with its categories sorted.
    pub fn table(&self, classes: Option<Classes>) -> Table {
        let column = |Cell { column, keys, replaced }: &Cell| {
            let mut column = column.clone();
            if let Some(texts) = &mut column.texts {
                texts.extend(keys.iter().map(|&code| Some(self.texts.text(code as f64).into())));
                texts.sort();
                column.takes_missing = !column.is_closed || missing_text(texts).is_some();
            } else {
                column.numbers = keys.union(replaced).map(|&bits| f64::from_bits(bits)).collect();
                column.numbers.sort_by(f64::total_cmp);
            }
            column
        };
        Table { columns: self.cells.iter().map(column).collect(), classes, slack: self.slack }
    }

    /// Takes note of an element that is no longer followed.
    fn lose(&mut self, trace: Trace) -> Result<()> {
        let column = &mut self.cells[trace.cell].column;
        column.takes_missing &= !trace.carries_nan;
        // A text is plain until an encoder has read it.
        match column.texts.is_some() && trace.is_plain {
            true => Err(unsupported("it mixes the texts of several columns")),
            false => Ok(()),
        }
    }

    /// The trace of an element that depends on both `a` and `b`.
    fn merge(&mut self, a: Option<Trace>, b: Option<Trace>) -> Result<Option<Trace>> {
        let (Some(a), Some(b)) = (a, b) else { return Ok(a.or(b)) };
        if a.cell != b.cell {
            return self.lose(a).and(self.lose(b)).map(|()| None);
        }
        let (is_plain, carries_nan) = (a.is_plain && b.is_plain, a.carries_nan || b.carries_nan);
        Ok(Some(Trace { is_plain, carries_nan, ..a }))
    }
}

/// Whether each element of the result is a function of the operands' elements at its place, and NaN if one of them is.
pub(super) fn passes_nan(operation: &Operation) -> bool {
    let is_function =
        matches!(operation, Abs | Sqrt | Log | Exp | Reciprocal | Sigmoid | Tanh | Function { .. });
    let rounds = matches!(operation, Round { .. } | RoundLarge { .. });
    is_function
        || rounds
        || matches!(operation, Add | Subtract | Multiply | Divide | Negate | Power)
}

/// Whether it limits each element, and so may give a number for NaN.
pub(super) fn limits(operation: &Operation) -> bool {
    matches!(operation, Clamp { .. } | Maximum | Minimum | Relu)
}

/// A key as the bits of its number, with one zero.
fn bits(key: f64) -> u64 {
    (key + 0.0).to_bits()
}

impl Terms {
    /// The table of this model, which an operator of `ai.onnx.ml` or a text input gives it.
    pub fn draft(&mut self) -> &mut Draft {
        self.table.get_or_insert_default()
    }

    /// Gives each element of `input` a column. A lone element gives it its `name`.
    pub fn add_columns(&mut self, input: Term, name: &str) -> Result<()> {
        let count = self.afford(&self.shape(input))?;
        self.spend(count.saturating_mul(TERM_COST))?;
        let column = Column {
            name: if count == 1 { name.into() } else { String::new() },
            texts: self[input].is_text.then(Vec::new),
            takes_missing: self[input].element.is_float(),
            ..Column::default()
        };
        let cells = &mut self.draft().cells;
        let first = cells.len();
        cells.resize_with(first + count, || Cell { column: column.clone(), ..Cell::default() });
        let trace = |cell| Some(Trace { cell, is_plain: true, carries_nan: true });
        self.all[input.0].traces = Some((first..first + count).map(trace).collect());
        Ok(())
    }

    /// Whether some element of `term` is a function of one cell.
    pub fn is_traced(&self, term: Term) -> bool {
        self[term].traces.is_some()
    }

    fn traces(&self, term: Term) -> Vec<Trace> {
        self[term].traces.iter().flat_map(|all| all.iter().flatten()).copied().collect()
    }

    /// Takes note that an encoder looks `x` up among `keys`. If it `is_closed`, any other value is an error.
    pub fn note_encoder(&mut self, x: Term, keys: &[f64], is_closed: bool) -> Result<()> {
        let (traces, has_nan) = (self.traces(x), keys.iter().any(|key| key.is_nan()));
        self.spend(traces.len().saturating_mul(keys.len()))?;
        for Trace { cell, is_plain, carries_nan } in traces {
            let Cell { column, keys: known, .. } = &mut self.draft().cells[cell];
            column.is_closed |= is_closed && is_plain;
            column.takes_missing &= !(is_closed && carries_nan) || has_nan;
            if is_plain && column.texts.is_none() {
                known.extend(keys.iter().filter(|key| key.is_finite()).map(|&key| bits(key)));
            }
        }
        Ok(())
    }

    /// Takes note that each element of `values` is what an encoder makes of that of `x`.
    pub fn note_encoded(&mut self, values: Term, x: Term) {
        let encoded = |trace| Trace { is_plain: false, carries_nan: false, ..trace };
        let traces = self[x].traces.as_ref().map(|all| all.iter().map(|own| own.map(encoded)));
        self.all[values.0].traces = traces.map(Iterator::collect);
    }

    /// Takes note that `term` is used in a way that does not deal with NaN.
    pub fn lose(&mut self, term: Term) -> Result<()> {
        self.traces(term).into_iter().try_for_each(|trace| self.draft().lose(trace))
    }

    /// The traces of the result of `operation`, which only moves elements.
    fn moved(&mut self, operation: &Operation, operands: &[Term]) -> Result<Vec<Option<Trace>>> {
        // It is applied to the places of the elements in `all`.
        let (mut all, mut places) = (vec![None], Vec::new());
        for (index, &operand) in operands.iter().enumerate() {
            let (shape, first) = (self.shape(operand), all.len());
            let count = self.afford(&shape)?;
            let mut next = (first..).map(|place| place as f64);
            places.push(match &self[operand].form {
                Form::Constant(own) if operation.index_operand() == Some(index) => own.clone(),
                _ => Tensor::from_shape_simple_fn(shape, || next.next().unwrap_or_default()),
            });
            all.extend(self[operand].traces.iter().flat_map(|own| own.iter()));
            all.resize(first + count, None);
        }
        Ok(operation.apply(&places)?.iter().map(|&place| all[place as usize]).collect())
    }

    /// The traces of `term`, broadcast to `shape`.
    fn spread(&mut self, term: Term, shape: &[usize]) -> Result<Vec<Option<Trace>>> {
        let count = self.afford(shape)?;
        match &self[term].traces {
            None => Ok(vec![None; count]),
            Some(own) if self[term].shape == shape => Ok(own.to_vec()),
            Some(_) => self.moved(&Broadcast { shape: shape.into() }, &[term]),
        }
    }

    /// Makes categories of the texts that a `pair` is compared with.
    fn note_tested_texts(&mut self, pair: &[Term], shape: &[usize]) -> Result<()> {
        let (x, keys) =
            if self.is_traced(pair[0]) { (pair[0], pair[1]) } else { (pair[1], pair[0]) };
        if self.known(keys).is_none() {
            return Err(unsupported("a column of text can only be compared with constants"));
        }
        let (traces, keys) = (self.spread(x, shape)?, self.broadcast(keys, shape)?);
        for (trace, code) in traces.into_iter().zip(self.numbers(keys)?.to_vec()) {
            if let Some(Trace { cell, .. }) = trace {
                self.draft().cells[cell].keys.insert(code as u64);
            }
        }
        Ok(())
    }

    /// The traces of a choice. That of an imputer, between a fill and the cell that it tests, keeps the cell plain.
    fn chosen(&mut self, operands: &[Term], shape: &[usize]) -> Result<Vec<Option<Trace>>> {
        let (condition, yes, no) = (operands[0], operands[1], operands[2]);
        let fills_nan = self[condition].nan_test == Some(no);
        let replaced = match &self[condition].form {
            Form::Apply(Equal, pair) if pair[0] == no => self.scalar(pair[1]),
            _ => None,
        };
        let stays_plain = self[no].is_text || fills_nan || replaced.is_some();
        let replaced = replaced.filter(|number| number.is_finite() && !self[no].is_text);
        let pairs = self.spread(yes, shape)?.into_iter().zip(self.spread(no, shape)?);
        let draft = self.draft();
        let merge = |(yes, no): (_, Option<Trace>)| {
            let no = no.map(|own| Trace { carries_nan: own.carries_nan && !fills_nan, ..own });
            if let Some(Trace { cell, is_plain: true, .. }) = no {
                draft.cells[cell].replaced.extend(replaced.map(bits));
            }
            let both = draft.merge(yes, no)?;
            Ok(both.map(|own| Trace { is_plain: own.is_plain && stays_plain, ..own }))
        };
        pairs.map(merge).collect()
    }

    /// The traces of an `operation` on each element.
    fn computed(
        &mut self,
        operation: &Operation,
        operands: &[Term],
        shape: &[usize],
    ) -> Result<Vec<Option<Trace>>> {
        let mut all = self.spread(operands[0], shape)?;
        for &operand in &operands[1..] {
            for (joint, own) in all.iter_mut().zip(self.spread(operand, shape)?) {
                *joint = self.draft().merge(*joint, own)?;
            }
        }
        let is_cast = matches!(operation, Round { mode: RoundMode::TowardsZero });
        all.iter_mut().flatten().for_each(|trace| trace.is_plain &= is_cast);
        Ok(all)
    }

    /// Gives `result` its traces, which follow from those of its `operands`.
    pub(super) fn follow(
        &mut self,
        operation: &Operation,
        operands: &[Term],
        result: Term,
    ) -> Result<()> {
        if !operands.iter().any(|&operand| self.is_traced(operand)) {
            return Ok(());
        }
        let shape = self.shape(result);
        let lose_all = |terms: &mut Self| operands.iter().try_for_each(|&own| terms.lose(own));
        let is_fixed =
            operation.index_operand().is_none_or(|at| self.known(operands[at]).is_some());
        let traces = match operation {
            Equal if self[operands[0]].is_text => return self.note_tested_texts(operands, &shape),
            Equal | IsNan | TreeEnsemble => return Ok(()),
            Reshape { .. } => {
                self.all[result.0].traces = self[operands[0]].traces.clone();
                return Ok(());
            }
            Where => self.chosen(operands, &shape)?,
            Pad { .. } => return lose_all(self),
            _ if operation.moves_elements() && is_fixed => {
                self.afford(&shape)?;
                self.moved(operation, operands)?
            }
            _ if passes_nan(operation) => self.computed(operation, operands, &shape)?,
            _ if limits(operation) => {
                lose_all(self)?;
                self.computed(operation, operands, &shape)?
            }
            _ => return lose_all(self),
        };
        self.all[result.0].traces = traces.iter().any(Option::is_some).then(|| traces.into());
        Ok(())
    }
}
