//! The class of each row of a classifier's results, as text, as JSON and in a file.

use std::io::{self, Write};

use ringfold_dialects::table::Classes;
use ringfold_ir::Tensor;
use serde_json::Value as Json;

/// What makes a spreadsheet take a cell for a formula.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// The labels of some calls.
pub struct Labels<'a> {
    /// What they are chosen from.
    pub classes: &'a Classes,
    /// For each call, the position of each row's class; none if it is in doubt, or the call is refused.
    positions: Vec<Vec<Option<usize>>>,
}

impl<'a> Labels<'a> {
    /// The labels for the `results` of each call, whose numbers may be off by `tolerance`.
    pub fn new(classes: &'a Classes, results: &[Vec<Tensor>], tolerance: f64) -> Self {
        let rows = |results: &Vec<Tensor>| {
            let scores = Vec::from_iter(results.last().into_iter().flatten().copied());
            let rows = scores.chunks(classes.width().max(1));
            rows.map(|row| classes.label(row, tolerance)).collect()
        };
        Self { classes, positions: results.iter().map(rows).collect() }
    }

    /// Whether `call` lacks a label.
    pub fn is_in_doubt(&self, call: usize) -> bool {
        self.positions[call].contains(&None)
    }

    fn names(&self, call: usize) -> impl Iterator<Item = Option<&'a Json>> {
        self.positions[call].iter().map(|position| self.classes.names.get((*position)?))
    }

    fn all(&self) -> impl Iterator<Item = Option<&'a Json>> {
        (0..self.positions.len()).flat_map(|call| self.names(call))
    }

    /// The label of each row of each call, one after another.
    pub(super) fn to_json(&self) -> Json {
        self.all().map(|name| name.cloned().unwrap_or_default()).collect()
    }

    /// What a line of text says of `call`.
    pub(super) fn phrase(&self, call: usize) -> String {
        let shown = |name: Option<&Json>| match name {
            Some(name) => format!("class {}", printable_json(name)),
            None => "the tolerance leaves the class in doubt".into(),
        };
        self.names(call).map(shown).collect::<Vec<_>>().join(", ")
    }

    /// A row for each label, which is empty if there is none. For a terminal, control characters are `escaped`.
    pub(super) fn write_csv(&self, out: &mut dyn Write, escaped: bool) -> io::Result<()> {
        // Some spreadsheets split rows at these, and would find a formula after them.
        let may_split = |name: &Json| name.as_str().is_some_and(|own| own.contains([';', '\t']));
        let mut builder = csv::WriterBuilder::new();
        if self.classes.names.iter().any(may_split) {
            builder.quote_style(csv::QuoteStyle::Always);
        }
        let mut writer = builder.from_writer(out);
        for name in self.all() {
            let cell = match name {
                Some(Json::String(text)) if is_formula(text) => format!("'{text}"),
                Some(Json::String(text)) => text.clone(),
                other => other.map(Json::to_string).unwrap_or_default(),
            };
            writer.write_record([if escaped { without_controls(&cell) } else { cell }])?;
        }
        writer.flush()
    }
}

fn is_formula(text: &str) -> bool {
    text.starts_with(FORMULA_STARTS) || text.trim_start().starts_with(FORMULA_STARTS)
}

/// `text` with JSON's escapes for control characters, and for those that turn the direction of writing.
fn without_controls(text: &str) -> String {
    let mut all = String::new();
    for own in text.chars() {
        match own.is_control() || matches!(own, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            true => all += &format!("\\u{:04x}", u32::from(own)),
            false => all.push(own),
        }
    }
    all
}

/// `value` as JSON that holds no control character, where the usual form would leave DEL and those after it.
pub fn printable_json(value: &Json) -> String {
    without_controls(&value.to_string())
}

#[cfg(test)]
mod tests {
    use ringfold_dialects::table::LabelRule;
    use serde_json::json;

    use super::*;

    fn written(names: Json, escaped: bool) -> String {
        let names = names.as_array().unwrap().clone();
        let positions = (0..names.len()).map(|at| at as f64).chain([f64::NAN]);
        let results: Vec<_> = positions.map(|at| vec![Tensor::from_elem(vec![1], at)]).collect();
        let (classes, mut out) = (Classes { names, rule: LabelRule::Position }, Vec::new());
        Labels::new(&classes, &results, 0.1).write_csv(&mut out, escaped).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn no_label_is_a_formula_or_steers_a_terminal() {
        let names = json!(["=1+1", " @a", "-", "a,\"b\"", -1, true]);
        assert_eq!(written(names, false), "'=1+1\n' @a\n'-\n\"a,\"\"b\"\"\"\n-1\ntrue\n\"\"\n");
        assert_eq!(written(json!(["a;=b"]), false), "\"a;=b\"\n\"\"\n");
        assert_eq!(written(json!(["\r\u{1b}[2J"]), true), "'\\u000d\\u001b[2J\n\"\"\n");
        assert_eq!(printable_json(&json!("\u{9b}\u{7f}é")), "\"\\u009b\\u007fé\"");
    }
}
