//! An explanation as tables of text, whose cells the page shows too.

use std::collections::BTreeMap;
use std::fmt;

use ringfold_ckks::KeyKind;
use ringfold_ir::{Figure, Location};

use super::{Explanation, Layer};

/// A heading, and rows under it.
pub(super) struct Table {
    pub(super) heading: Vec<&'static str>,
    pub(super) rows: Vec<Vec<String>>,
}

/// `location` without the folders of its file.
pub(super) fn place(location: &Location) -> String {
    let (whole, file) =
        (location.to_string(), location.position().map_or("", |position| position.0));
    whole.replacen(file, file.rsplit(['/', '\\']).next().unwrap_or(file), 1)
}

impl Explanation {
    /// The report, the client's part and the advice, with a heading before each line.
    pub(super) fn summary(&self) -> String {
        let parts = [("prologue", &self.prologue), ("epilogue", &self.epilogue)];
        let parts = parts.into_iter().filter(|it| !it.1.is_empty());
        let parts = parts.map(|(name, own)| (name, format!("{}, on the client", own.join(", "))));
        let learnt = [("the client", format!("learns {}", self.client_learns.join("; ")))];
        let lines =
            parts.chain(learnt).chain(self.advice.iter().map(|line| ("advice", line.clone())));
        lines.fold(self.report.to_string(), |all, (heading, line)| {
            format!("{all}\n{heading:12}{}", printable(&line))
        })
    }

    pub(super) fn layer_table(&self) -> Table {
        let is_measured = self.layers.iter().any(|layer| layer.measured_error.is_some());
        let mut heading = vec![
            "#",
            "source",
            "operations",
            "layout",
            "level",
            "range",
            "rotations",
            "ms",
            "simulated error",
        ];
        if is_measured {
            heading.extend(["measured error", "simulated RMS", "measured RMS"]);
        }
        let row = |(index, layer): (usize, &Layer)| {
            let mut row = vec![
                index.to_string(),
                place(&layer.location),
                layer.operations.join(", "),
                layer.layout.clone(),
            ];
            row.extend([
                layer.level.to_string(),
                layer.range.to_string(),
                layer.rotations.to_string(),
            ]);
            row.extend([format!("{:.2}", 1e3 * layer.seconds), format!("{:.1e}", layer.error)]);
            if is_measured {
                let errors =
                    [layer.measured_error, layer.simulated_rms_error, layer.measured_rms_error];
                row.extend(
                    errors.map(|error| error.map(|it| format!("{it:.1e}")).unwrap_or_default()),
                );
            }
            row
        };
        Table { heading, rows: self.layers.iter().enumerate().map(row).collect() }
    }

    /// The keys, by level.
    pub(super) fn key_table(&self) -> Table {
        let mut levels: BTreeMap<usize, (Vec<String>, u64)> = BTreeMap::new();
        for key in &self.keys {
            let (names, bytes) = levels.entry(key.level).or_default();
            names.push(match key.kind {
                KeyKind::Rotation(step) => step.to_string(),
                other => other.to_string(),
            });
            *bytes += key.bytes;
        }
        let row = |(level, (names, bytes)): (usize, (Vec<String>, u64))| {
            vec![level.to_string(), Figure(bytes as f64 / 1e6).to_string(), names.join(", ")]
        };
        Table {
            heading: vec!["level", "MB", "keys and rotation steps"],
            rows: levels.into_iter().rev().map(row).collect(),
        }
    }

    pub(super) fn decision_table(&self) -> Table {
        let row = |decision: &ringfold_ir::pass::DecisionRecord| {
            let subject = match &decision.location {
                Location::Unknown => decision.subject.clone(),
                location => format!("{} at {}", decision.subject, place(location)),
            };
            vec![subject, decision.choice.clone(), decision.reason.clone()]
        };
        Table {
            heading: vec!["subject", "choice", "reason"],
            rows: self.decisions.iter().map(row).collect(),
        }
    }
}

/// `text` with its control characters spelled out, so that a name from a file cannot steer a terminal.
fn printable(text: &str) -> String {
    text.chars()
        .flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] })
        .collect()
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = self.heading.iter().map(|&name| name.to_owned()).collect();
        let rows: Vec<Vec<String>> = [heading]
            .into_iter()
            .chain(self.rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()))
            .collect();
        let widths: Vec<_> = (0..self.heading.len())
            .map(|column| {
                rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(80)
            })
            .collect();
        rows.iter().try_for_each(|row| {
            let cells: Vec<_> =
                row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
            writeln!(f, "{}", cells.join("  ").trim_end())
        })
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n\n{}", self.summary(), self.layer_table())?;
        if !self.keys.is_empty() {
            write!(f, "\n{}", self.key_table())?;
        }
        self.decision_table().rows.iter().try_for_each(|row| {
            write!(f, "\n{}: {}\n  {}", printable(&row[0]), printable(&row[1]), printable(&row[2]))
        })
    }
}
