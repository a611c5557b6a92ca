//! Text in a model of a table.
//!
//! Each text in the file has a code, from 1 on, and a term of text holds such codes. They can only be moved, and tested
//! for equality. An argument holds positions among its columns' categories, so the Program first turns those into codes.

use std::collections::HashMap;

use ringfold_dialects::TensorBuilder;
use ringfold_dialects::element::Element;
use ringfold_dialects::table::Column;
use ringfold_dialects::tensor::Operation::{self, *};
use ringfold_ir::{Result, Tensor, Value};

use super::{Term, Terms};
use crate::{invalid, unsupported};

/// ONNX has no missing text. Its exporters write one of these.
const MISSING: [&str; 3] = ["", "nan", "None"];

/// The codes of a model's texts.
#[derive(Default)]
pub(crate) struct Texts {
    codes: HashMap<String, usize>,
    all: Vec<String>,
}

impl Texts {
    /// The code of the text in `bytes`.
    pub fn code(&mut self, bytes: &[u8]) -> Result<f64> {
        let text = str::from_utf8(bytes).map_err(|_| invalid("it has a text that is not UTF-8"))?;
        let code = self.codes.entry(text.into()).or_insert_with(|| {
            self.all.push(text.into());
            self.all.len()
        });
        Ok(*code as f64)
    }

    /// The text that has `code`.
    pub fn text(&self, code: f64) -> &str {
        self.all.get((code as usize).wrapping_sub(1)).map_or("", String::as_str)
    }

    /// The codes for `positions`, an argument of `shape` whose elements have `columns`. An unknown text gets 0.
    pub(super) fn recode(
        &self,
        builder: &mut TensorBuilder,
        positions: Value,
        shape: &[usize],
        columns: &[Column],
    ) -> Result<Value> {
        let code = |text: Option<&str>| self.codes.get(text?).map(|&code| code as f64);
        let vector = |all: Vec<f64>| Tensor::from_shape_fn(vec![all.len()], |at| all[at[0]]);
        let flat = builder.apply(&Reshape { shape: vec![-1] }, &[positions])?;
        let mut parts = Vec::new();
        for (column, at) in columns.iter().zip(0..) {
            let texts = column.texts.as_deref().unwrap_or_default();
            let slice = Slice { axis: 0, start: Some(at), stop: Some(at + 1), step: 1 };
            let cell = builder.apply(&slice, &[flat])?;
            let mut flags = builder.apply(&IsNan, &[cell])?;
            if !texts.is_empty() {
                let known = builder.constant("positions", &vector(column.categories()))?;
                let matches = builder.apply(&Equal, &[cell, known])?;
                flags = builder.apply(&Concatenate { axis: 0 }, &[flags, matches])?;
            }
            let each = [missing_text(texts)].into_iter().chain(texts.iter().map(Option::as_deref));
            let codes = vector(each.map(|text| code(text).unwrap_or(0.0)).collect());
            let codes = builder.constant("codes", &codes)?;
            let products = builder.apply(&Multiply, &[flags, codes])?;
            parts.push(builder.apply(&Sum { axes: vec![0], keepdims: true }, &[products])?);
        }
        let joined = builder.apply(&Concatenate { axis: 0 }, &parts)?;
        builder.apply(&Reshape { shape: shape.iter().map(|&it| it as i64).collect() }, &[joined])
    }
}

/// The one of `categories` that stands for a missing text.
pub(super) fn missing_text(categories: &[Option<String>]) -> Option<&'static str> {
    MISSING.into_iter().find(|word| categories.iter().flatten().any(|own| own == word))
}

impl Terms {
    /// Adds a constant of texts that are stored in the file.
    pub fn texts(&mut self, shape: &[usize], texts: &[Vec<u8>]) -> Result<Term> {
        self.admit_weights(texts.len())?;
        let codes = texts.iter().map(|text| self.draft().texts.code(text));
        let codes = codes.collect::<Result<Vec<_>>>()?;
        self.constant(shape, Element::Double, codes).map(|term| self.as_text(term))
    }

    /// Marks `term`, which is new and holds codes, as text.
    pub fn as_text(&mut self, term: Term) -> Term {
        self.all[term.0].is_text = true;
        term
    }

    /// Whether `operation` gives text. It is refused if it would compute with text.
    pub(super) fn gives_text(&self, operation: &Operation, operands: &[Term]) -> Result<bool> {
        let Some(&text) = operands.iter().find(|&&operand| self[operand].is_text) else {
            return Ok(false);
        };
        let is_right = |(at, &operand): (usize, &Term)| {
            self[operand].is_text != (operation.index_operand() == Some(at))
        };
        let moves = operation.moves_elements() && !matches!(operation, Pad { .. });
        if (moves || *operation == Equal) && operands.iter().enumerate().all(is_right) {
            return Ok(moves);
        }
        let fault = unsupported("it takes text, where numbers are needed");
        Err(fault.note(format!("from {}", self[text].location)))
    }
}
