//! `ringfold inspect`: what one of Ringfold's files holds. It checks every checksum, and shows nothing secret.

use std::fmt;
use std::path::{Path, PathBuf};

use clap::Args;
use ringfold_ckks::{Ciphertext, KeyPlan, Parameters, Plaintext, PublicKey};
use ringfold_client::{EncryptedFile, json_at, read_secret_key};
use ringfold_data::printable_json;
use ringfold_dialects::table::{Column, Table};
use ringfold_files::{FORMAT_VERSION, Reader, Shaped};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Location, Result, Tensor};
use ringfold_plan::Bytes;
use serde_json::{Map, Value as Json, json};

use super::calls::COLUMNS;
use super::{plain_files, print};
use crate::files::{KeyFile, Kind, Stored};
use crate::{ClientPlan, Columns, Model};

#[derive(Args)]
pub(super) struct Arguments {
    /// A model, a client file, a key, a ciphertext, results, or any other file that ringfold wrote
    #[arg(value_name = "FILE")]
    path: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// What is shown of a file, in order.
#[derive(Default)]
struct Facts(Map<String, Json>);

impl Facts {
    fn add(&mut self, name: &str, value: impl Into<Json>) -> &mut Self {
        self.0.insert(name.into(), value.into());
        self
    }

    fn text(&mut self, name: &str, value: impl fmt::Display) -> &mut Self {
        self.add(name, value.to_string())
    }

    fn heading(&mut self, kind: Kind, version: u32, bytes: u64) -> &mut Self {
        self.add("kind", kind.name())
            .text("holds", kind)
            .add("version", version)
            .add("bytes", bytes)
    }

    fn parameters(&mut self, parameters: &Parameters) -> &mut Self {
        self.text("parameters", parameters).text("parameters_id", parameters.id())
    }

    fn keys(&mut self, keys: &KeyPlan) -> &mut Self {
        let levels = keys.parameters().levels();
        let each =
            keys.iter().map(|(kind, depth)| format!("{kind}, up to level {}", levels - depth));
        self.add("key_bytes", keys.stored_bytes()).add("keys", each.collect::<Json>())
    }

    fn ciphertext(&mut self, ciphertext: &Ciphertext) -> &mut Self {
        self.text("secret_key_id", ciphertext.secret_id())
            .add("levels", ciphertext.levels())
            .add("seeded", ciphertext.seed().is_some())
    }

    /// What the columns take beside numbers within their bounds, and the classes.
    fn table(&mut self, table: Option<&Table>) -> &mut Self {
        let Some(Table { columns, classes, .. }) = table else { return self };
        // Neighbours that take the same share a line.
        let (mut lines, mut first) = (Vec::new(), 0);
        let all: Vec<_> = columns.iter().map(|own| (&own.name, takes(own))).collect();
        for run in all.chunk_by(|a, b| a.1 == b.1) {
            let name = |at: usize| match run[at].0.as_str() {
                "" => (first + at).to_string(),
                name => printable_json(&name.into()),
            };
            let last =
                if run.len() > 1 { format!(" to {}", name(run.len() - 1)) } else { String::new() };
            lines.push(format!("{}{last}: {}", name(0), run[0].1));
            first += run.len();
        }
        self.add("column_values", lines)
            .add("classes", classes.as_ref().map(|own| brief(&own.names)))
    }

    fn plan(&mut self, plan: &ClientPlan) -> &mut Self {
        let inputs = plan.inputs().iter().map(|input| {
            let is_public = plan.public_inputs().any(|public| public == input);
            let role = if is_public { "NOT encrypted" } else { "encrypted" };
            let kind = if input.is_whole { " whole numbers" } else { "" };
            format!(
                "{:?}: {:?}{kind} in {}, {role}",
                input.name,
                input.shape,
                input.as_accepted().bounds
            )
        });
        let narrower = plan.inputs().iter().filter_map(|input| {
            let Columns { axis, bounds } = input.as_accepted().columns?;
            let each: Vec<_> = bounds.iter().map(ToString::to_string).collect();
            Some(format!("{:?} along axis {axis}: {}", input.name, each.join(" ")))
        });
        let narrower = Some(Vec::from_iter(narrower)).filter(|all| !all.is_empty());
        self.text("model_id", plan.model_id())
            .parameters(plan.parameters())
            .add("inputs", inputs.collect::<Json>())
            .add("column_bounds", narrower)
            .add("columns", plan.convention().and_then(|own| own.get(COLUMNS)).map(printable_json))
            .table(plan.table())
            .add("outputs", plan.output_shapes().map(|own| format!("{own:?}")).collect::<Json>())
            .add("prologue", plan.prologue().map(|own| own.operations().join(", ")))
            .add("epilogue", plan.epilogue().map(|own| own.operations().join(", ")))
            .add("client_learns", plan.disclosures())
            .add("request_bytes", plan.request_bytes())
            .add("reply_bytes", Some(plan.reply_bytes()).filter(|&bytes| bytes > 0))
            .add("batch_size", plan.batch_size())
            .add("tolerance", plan.tolerance())
            .add("grid", plan.grid())
            .add("result_limit", plan.result_limit())
            .add("guard", plan.has_guard())
            .add("flooding", plan.flooding().map(|own| json!({"statistical_bits": own.asked.statistical_bits, "decryptions": own.asked.decryptions, "deviation": own.deviation})))
            .keys(plan.keys())
    }

    fn compilation(&mut self, compilation: &Compilation) -> &mut Self {
        self.add("entry", format!("{:?}", compilation.entry()))
            .add("operations", compilation.program.walk().count())
            .add("materials", compilation.material_bindings.len())
    }

    fn of(path: &Path) -> Result<Self> {
        let (mut facts, text) = (Self::default(), json_at(path)?);
        let plain = match &text {
            Some(text) => plain_files::results(text)?,
            // A container is known by its content, whatever its name.
            None if Reader::open(path).is_ok() => None,
            None => plain_files::describe(path)?,
        };
        match (plain, text) {
            (Some(Json::Object(plain)), _) => {
                facts.0 = plain;
                facts.add("bytes", path.metadata().map(|file| file.len()).ok());
            }
            (_, Some(text)) => {
                let plan = ClientPlan::load_insecure(path)?;
                facts.heading(Kind::Client, FORMAT_VERSION, text.len() as u64).plan(&plan);
            }
            _ => facts.container(path)?,
        }
        Ok(facts)
    }

    fn container(&mut self, path: &Path) -> Result<()> {
        let reader = Reader::open(path)?;
        self.heading(reader.kind(), reader.version(), reader.size());
        match reader.kind() {
            Kind::Parameters => self.parameters(&Parameters::read(&reader)?),
            Kind::SecretKey => {
                super::roles::forbid_core_dumps();
                let key = read_secret_key(&reader, None)?;
                self.parameters(key.parameters()).text("secret_key_id", key.id())
            }
            Kind::PublicKey => {
                let key = PublicKey::read(&reader)?;
                self.parameters(key.parameters()).text("secret_key_id", key.secret_id())
            }
            Kind::EvaluationKeys => {
                let file = KeyFile::open(path)?;
                match file.plan().zip(file.secret_id()) {
                    Some((plan, id)) => {
                        self.parameters(plan.parameters()).text("secret_key_id", id).keys(plan)
                    }
                    None => self.add("keys", json!([])),
                }
            }
            Kind::Plaintext => {
                let Shaped::<Plaintext> { value, shape, .. } = Shaped::read(&reader)?;
                self.parameters(value.polynomial().parameters()).add("shape", json!(shape))
            }
            Kind::Ciphertext => {
                let Shaped::<Ciphertext> { value, shape, .. } = Shaped::read(&reader)?;
                self.parameters(value.parameters()).ciphertext(&value).add("shape", json!(shape))
            }
            Kind::Encrypted => {
                let file = EncryptedFile::new(reader)?;
                let (encrypted, ciphertexts) = file.survey()?;
                let what = if encrypted.are_results() { "results" } else { "arguments" };
                self.add("holds", format!("a model's encrypted {what}"))
                    .text("model_id", encrypted.model_id())
                    .parameters(encrypted.parameters())
                    .add("samples", file.calls())
                    .add("ciphertexts", ciphertexts);
                if let Some(given) = file.outline().given {
                    self.add("argument_positions", given);
                }
                encrypted.ciphertexts().take(1).fold(&mut *self, Self::ciphertext);
                return Ok(());
            }
            Kind::Model => {
                let model = Model::read(&reader)?;
                self.plan(model.client_plan()).compilation(model.compilation());
                self.text("model_hash", model.as_ref().content_hash())
                    .add("report", json!(model.report()))
            }
            Kind::Compilation => self.compilation(&Compilation::read(&reader)?),
            Kind::Tensor => self.add("shape", Tensor::read(&reader)?.shape()),
            _ => self,
        };
        reader.verify()
    }
}

/// The first few of `names`.
fn brief(names: &[Json]) -> String {
    const SHOWN: usize = 8;
    let rest = (names.len() > SHOWN).then(|| format!("and {} more", names.len() - SHOWN));
    names.iter().take(SHOWN).map(printable_json).chain(rest).collect::<Vec<_>>().join(", ")
}

/// What `column` takes, in words.
fn takes(column: &Column) -> String {
    let (kind, names): (_, Vec<Json>) = match &column.texts {
        Some(texts) => ("text", texts.iter().map(|text| text.clone().into()).collect()),
        None => {
            let kind = if column.is_unbounded { "number" } else { "number within its bounds" };
            (kind, column.numbers.iter().map(|&number| number.into()).collect())
        }
    };
    let values = match (brief(&names), column.is_closed) {
        (names, true) => format!("one of {names}"),
        (names, false) if names.is_empty() => format!("any {kind}"),
        (names, false) => format!("{names}, or any other {kind}"),
    };
    if column.takes_missing { values + "; may be missing" } else { values }
}

impl fmt::Display for Facts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = |value: &Json| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        for (name, value) in &self.0 {
            let lines = match value {
                Json::Null => continue,
                Json::Array(items) if items.is_empty() => vec!["none".into()],
                Json::Array(items) if items.iter().all(Json::is_string) => {
                    items.iter().map(plain).collect()
                }
                Json::Object(all) => {
                    all.iter().map(|(key, own)| format!("{key}: {}", plain(own))).collect()
                }
                Json::Number(bytes) if name.ends_with("bytes") => {
                    vec![format!("{bytes} ({})", Bytes(bytes.as_u64().unwrap_or(0)))]
                }
                other => vec![plain(other)],
            };
            writeln!(f, "{:15}{}", name.replace('_', " "), lines.join(&format!("\n{:15}", "")))?;
        }
        let verdict =
            if self.0.contains_key("version") { "all correct" } else { "none in this format" };
        write!(f, "{:15}{verdict}", "checksums")
    }
}

pub(super) fn main(Arguments { path, json }: &Arguments) -> Result<()> {
    let whole = Location::of_path(path);
    let facts = Facts::of(path).map_err(|fault| fault.at(&whole))?;
    if *json { print(printable_json(&Json::Object(facts.0))) } else { print(facts) }
}
