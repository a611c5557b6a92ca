//! What `inspect` says of the files that are in other people's formats, and so have no checksum: results, IR text,
//! the page of `explain`, and the count of decryptions. Each is known by its name, and read by its usual reader.

use std::path::Path;

use ringfold_data::Samples;
use ringfold_dialects::Interval;
use ringfold_ir::{Error, ErrorKind, Result};
use serde_json::{Value as Json, json};

use crate::ir;

/// The most bytes of a page or a count that are read.
const MAX_BYTES: u64 = 1 << 30;

/// The kind of the file at `path`, what it holds, and more facts; none if its name is not that of a plain file.
pub(super) fn describe(path: &Path) -> Result<Option<Json>> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    match extension.as_str() {
        "csv" | "npy" => rows(path).or_else(|fault| match fault.kind() {
            ErrorKind::Input => with_refusals(path, &extension).ok_or(fault),
            _ => Err(fault),
        }),
        "mlir" => program(path),
        "html" | "htm" => page(&text(path)?),
        "decryptions" => decryptions(&text(path)?),
        _ => return Ok(None),
    }
    .map(Some)
}

/// As [`describe`], if `text` is the JSON that `--output` writes.
pub(super) fn results(text: &[u8]) -> Result<Option<Json>> {
    let parsed: Option<Json> = serde_json::from_slice(text).ok();
    let is_results = |top: &&Json| top.get("format").is_none();
    let outputs = parsed.as_ref().filter(is_results).and_then(|top| top.get("outputs")?.as_array());
    let Some(outputs) = outputs else { return Ok(None) };
    let mut numbers = Vec::new();
    let shapes = outputs.iter().enumerate().map(|(index, output)| {
        let firsts = std::iter::successors(output.as_array(), |items| items.first()?.as_array());
        let shape: Vec<_> = firsts.map(Vec::len).collect();
        let is_whole = gather(output, &shape, &mut numbers).is_some();
        is_whole
            .then(|| format!("{shape:?}"))
            .ok_or_else(|| refusal(format!("output {index} is not numbers in the shape {shape:?}")))
    });
    let shapes = shapes.collect::<Result<Vec<_>>>()?;
    let range = (!numbers.is_empty()).then(|| Interval::of(&numbers).to_string());
    let refused = parsed.as_ref().and_then(|top| top.get("refused")?.as_array()).map(Vec::len);
    Ok(Some(
        json!({"kind": "results", "holds": "results in the clear", "outputs": shapes, "refused": refused, "range": range}),
    ))
}

fn gather(node: &Json, shape: &[usize], numbers: &mut Vec<f64>) -> Option<()> {
    let Some((&length, inner)) = shape.split_first() else {
        if !node.is_null() {
            numbers.push(node.as_f64()?);
        }
        return Some(());
    };
    let items = node.as_array().filter(|items| items.len() == length)?;
    items.iter().try_for_each(|item| gather(item, inner, numbers))
}

fn refusal(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Input, message)
}

fn text(path: &Path) -> Result<String> {
    let read = std::fs::File::open(path)
        .and_then(|file| std::io::read_to_string(std::io::Read::take(file, MAX_BYTES)));
    read.map_err(|cause| Error::new(ErrorKind::Io, format!("cannot read the file: {cause}")))
}

fn rows(path: &Path) -> Result<Json> {
    let (count, shape, range) = match ringfold_data::read_samples(path)? {
        Samples::Rows(rows) => {
            let shape = rows.first().map(|(_, row)| row.shape().to_vec());
            (rows.len(), shape, Interval::of(rows.iter().flat_map(|(_, row)| row)))
        }
        _ => return Err(refusal("the file holds no rows")),
    };
    let holds = "numbers in the clear";
    Ok(
        json!({"kind": "data", "holds": holds, "rows": count, "shape": shape, "range": range.to_string()}),
    )
}

/// As [`rows`], for results in which the rows of refused samples are NaN, which the readers of data do not take.
fn with_refusals(path: &Path, extension: &str) -> Option<Json> {
    let rows: Vec<Vec<f64>> = if extension == "csv" {
        let row = |line: &str| line.split(',').map(|cell| cell.parse().ok()).collect();
        text(path).ok()?.lines().map(row).collect::<Option<_>>()?
    } else {
        ringfold_data::read_result_rows(path).ok()?
    };
    let (refused, sound): (Vec<_>, Vec<_>) =
        rows.iter().partition(|row| row.iter().all(|number| number.is_nan()));
    let range = Interval::of(sound.iter().copied().flatten());
    let is_table = rows.iter().all(|row| row.len() == rows[0].len());
    (is_table && range.is_finite() && !refused.is_empty()).then(|| {
        let range = (!sound.is_empty()).then(|| range.to_string());
        json!({"kind": "results", "holds": "results in the clear", "rows": rows.len(), "refused": refused.len(), "range": range})
    })
}

fn program(path: &Path) -> Result<Json> {
    let program = ir::load(path)?;
    let names = program.functions().filter_map(|function| function.symbol_name());
    let names: Vec<_> = names.map(|name| format!("{name:?}")).collect();
    Ok(
        json!({"kind": "program", "holds": "IR text", "functions": names, "operations": program.walk().count()}),
    )
}

fn page(text: &str) -> Result<Json> {
    if !text.contains("<title>Ringfold plan</title>") || !text.trim_end().ends_with("</html>") {
        return Err(refusal("this is not a whole page that explain wrote"));
    }
    Ok(json!({"kind": "explanation", "holds": "the plan of a model, for a browser"}))
}

fn decryptions(text: &str) -> Result<Json> {
    let counts =
        ringfold_client::decryptions_in(text).map_err(|cause| refusal(cause.to_string()))?;
    let each =
        counts.iter().map(|(key, count)| format!("{count} with secret key {}", key.escape_debug()));
    let holds = "the count of flooded decryptions";
    Ok(json!({"kind": "decryptions", "holds": holds, "decryptions": each.collect::<Vec<_>>()}))
}
