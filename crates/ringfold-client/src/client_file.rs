//! `model.client.json`: a [`ClientPlan`] as text that a person can read.
//!
//! It comes from the server's side, so it is read as hostile: every index and size is checked, the parameters are
//! checked against the security table again, and insecure ones are refused unless the caller asks for them. Its last
//! member is a hash of all the text before it, less the white space between tokens.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ringfold_ckks::Compaction;
use ringfold_ckks::rns::Basis;
use ringfold_dialects::Interval;
use ringfold_dialects::table::Table;
use ringfold_dialects::tensor::element_count;
use ringfold_files::{
    FORMAT_VERSION, Hex, KeyList, Kind, Reader, StoredParameters, check_version, json_error,
};
use ringfold_ir::{Error, ErrorKind, Location, Result};
use ringfold_plan::{Checks, Columns, Flooding, FloodingPlan, Packing};
use serde::{Deserialize, Serialize};

use crate::compiled::CLIENT_PLAN;
use crate::part_records::PartRecord;
use crate::parts::{Epilogue, Prologue};
use crate::replaced::write_text;
use crate::tile_records::{FeedRecord, MAX_LISTED_SLOTS, MAX_RESULT_TILES, OutputRecord};
use crate::{ClientPlan, Input};

const FORMAT: &str = "ringfold";
/// What stands between the other members and the checksum's digits.
const CHECKSUM: &str = ",\"checksum\":\"";
/// The largest client file.
const MAX_FILE_BYTES: u64 = 1 << 28;
/// The most that a plan may ask a client to make, as keys or as the ciphertexts of one run.
const MAX_MADE_BYTES: u64 = 1 << 36;
/// A layout may leave out elements, as that of a strided convolution does.
const PREPARED_PER_SLOT: usize = 64;

/// What every version of the file starts with.
#[derive(Deserialize)]
struct Heading {
    format: String,
    kind: String,
    version: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    format: String,
    kind: String,
    version: u32,
    model_id: Hex<16>,
    parameters: StoredParameters,
    keys: KeyList,
    tolerance: f64,
    /// That of the results of the server's part, where it is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    server_tolerance: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    flooding: Option<FloodingRecord>,
    inputs: Vec<InputRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    table: Option<Table>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    convention: Option<serde_json::Value>,
    lanes: usize,
    slots: usize,
    split: bool,
    feeds: Vec<FeedRecord>,
    outputs: Vec<OutputRecord>,
    /// The depth and the scale of each part of a run's results. A public one has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    results: Option<Vec<Option<(usize, f64)>>>,
    /// The bits, the period and the scale of each that a reply holds in compact form, and whether it is the guest of the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    compact: Vec<Option<(u32, usize, f64, bool)>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    checks: Option<ChecksRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    prologue: Option<PartRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    epilogue: Option<PartRecord>,
    #[serde(skip_serializing, rename = "checksum")]
    _checksum: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct FloodingRecord {
    statistical_bits: u32,
    decryptions: u64,
    /// Of each coefficient, over the scale.
    deviation: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct InputRecord {
    name: String,
    shape: Vec<usize>,
    bounds: [f64; 2],
    #[serde(default, skip_serializing_if = "Option::is_none")]
    columns: Option<ColumnsRecord>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    whole: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ColumnsRecord {
    axis: usize,
    /// An end that is the argument's own is null.
    bounds: Vec<[Option<f64>; 2]>,
}

impl ColumnsRecord {
    fn of(columns: &Columns, common: Interval) -> Self {
        let ends = |own: &Interval| {
            [
                (own.low > common.low).then_some(own.low),
                (own.high < common.high).then_some(own.high),
            ]
        };
        Self { axis: columns.axis, bounds: columns.bounds.iter().map(ends).collect() }
    }

    fn checked(self, shape: &[usize], common: Interval) -> Result<Columns, String> {
        let Self { axis, bounds } = self;
        require(
            shape.get(axis) == Some(&bounds.len()),
            "the columns of an argument do not fit its shape",
        )?;
        let interval = |[low, high]: [Option<f64>; 2]| {
            let (low, high) = (low.unwrap_or(common.low), high.unwrap_or(common.high));
            let is_inside = [common.low, low, high, common.high].is_sorted();
            require(is_inside, "the bounds of a column are not within those of its argument")?;
            Ok(Interval { low, high })
        };
        Ok(Columns {
            axis,
            bounds: bounds.into_iter().map(interval).collect::<Result<_, String>>()?,
        })
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ChecksRecord {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    limit: Option<f64>,
    /// The guard's period.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    guard: Option<usize>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    gaps: bool,
}

impl ClientPlan {
    /// The client file that goes with the model at `path`: `model.rf` has `model.client.json`.
    pub fn path_beside(path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        let is_model =
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("rf"));
        let mut name =
            if is_model { path.with_extension("") } else { path.into() }.into_os_string();
        name.push(".client.json");
        name.into()
    }

    /// Writes the client file. Whatever happens, `path` holds its old content or the new, whole.
    ///
    /// Another model's client file at `path` is kept for the results that are on their way: `model.client.json`
    /// becomes `model.ID.client.json`, with that model's [identity](ClientPlan::model_id).
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.keep_replaced(path.as_ref())?;
        write_text(path.as_ref(), self.to_json()?.as_bytes())
    }

    /// Reads a client file, or the plan in a compiled model's file. Insecure parameters are refused.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let place = Location::of_path(path.as_ref());
        Self::load_insecure(path)?.secure().map_err(|fault| fault.at(&place))
    }

    /// As [`ClientPlan::load`], also for parameters that protect nothing.
    pub fn load_insecure(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || {
            let Some(text) = json_at(path)? else {
                let reader = Reader::open(path)?;
                if reader.kind() != Kind::Model {
                    let message = format!("the file holds {}, not {}", reader.kind(), Kind::Client);
                    return Err(refusal(message).note("Give the model's .client.json file."));
                }
                return reader.whole(Kind::Model, |model| Self::parse(&model.bytes(CLIENT_PLAN)?));
            };
            Self::parse(&text)
        };
        let plan = read().map_err(|fault| fault.at(&Location::of_path(path)))?;
        Ok(Self { path: Some(path.into()), ..plan })
    }

    /// Reads the text of a client file. Insecure parameters are refused.
    pub fn from_json(text: impl AsRef<[u8]>) -> Result<Self> {
        Self::parse(text.as_ref())?.secure()
    }

    /// As [`ClientPlan::from_json`], also for parameters that protect nothing.
    pub fn from_json_insecure(text: impl AsRef<[u8]>) -> Result<Self> {
        Self::parse(text.as_ref())
    }

    /// The text of the client file, with a member on each line.
    pub fn to_json(&self) -> Result<String> {
        let failed = |cause| Error::wrap(ErrorKind::Unsupported, cause);
        let record = serde_json::to_value(self.record()).map_err(failed)?;
        let members = record.as_object().into_iter().flatten();
        let members: Vec<_> = members.map(|(key, value)| format!("  {key:?}: {value}")).collect();
        let body = format!("{{\n{}", members.join(",\n"));
        let checksum = blake3::hash(&compact(body.as_bytes()));
        Ok(format!("{body},\n  \"checksum\": \"{checksum}\"\n}}"))
    }

    fn secure(self) -> Result<Self> {
        if self.parameters().security().is_some() {
            return Ok(self);
        }
        let message = format!("the model's parameters protect nothing: {}", self.parameters());
        Err(refusal(message).note(
            "Compile it with secure ones. For a test, ask for insecure loading: --insecure, or insecure=True.",
        ))
    }

    fn record(&self) -> Record {
        let input = |Input { name, shape, bounds, columns, is_whole, .. }: &Input| InputRecord {
            whole: *is_whole,
            name: name.clone(),
            shape: shape.clone(),
            bounds: [bounds.low, bounds.high],
            columns: columns.as_ref().map(|columns| ColumnsRecord::of(columns, *bounds)),
        };
        let Packing { lanes, slots, is_split, feeds, outputs, checks } = &*self.packing;
        Record {
            format: FORMAT.into(),
            kind: Kind::Client.name().into(),
            version: FORMAT_VERSION,
            model_id: self.model_id.into(),
            parameters: StoredParameters(self.parameters().clone()),
            keys: self.keys.iter().collect(),
            tolerance: self.tolerance,
            server_tolerance: Some(self.server_tolerance).filter(|&own| own != self.tolerance),
            flooding: self.flooding.map(|FloodingPlan { asked, deviation, .. }| FloodingRecord {
                statistical_bits: asked.statistical_bits,
                decryptions: asked.decryptions,
                deviation,
            }),
            inputs: self.inputs.iter().map(input).collect(),
            table: self.table.clone(),
            convention: self.convention.clone(),
            lanes: *lanes,
            slots: *slots,
            split: *is_split,
            feeds: feeds.iter().zip(&self.depths).map(FeedRecord::of).collect(),
            outputs: outputs.iter().map(OutputRecord::of).collect(),
            results: self.results.clone(),
            checks: (*checks != Checks::default()).then(|| ChecksRecord {
                limit: Some(checks.limit).filter(|limit| limit.is_finite()),
                guard: checks.guard,
                gaps: checks.has_gaps,
            }),
            compact: self
                .compactions
                .iter()
                .map(|it| it.map(|it| (it.bits, it.period, it.scale, it.is_guest)))
                .collect(),
            prologue: self.prologue.as_ref().map(|own| PartRecord::of(&own.function, &own.bounds)),
            epilogue: self.epilogue.as_ref().map(|own| PartRecord::of(&own.function, &own.bounds)),
            _checksum: String::new(),
        }
    }

    /// The plan in `text`, whatever its parameters.
    fn parse(text: &[u8]) -> Result<Self> {
        let text = without_mark(text);
        let heading = serde_json::from_slice::<Heading>(text).map_err(|cause| match cause {
            _ if cause.is_eof() || !text.trim_ascii_end().ends_with(b"}") => {
                refusal("the file is cut short, or its end is damaged")
            }
            _ if cause.is_data() => refusal("this JSON is no client file, or it is damaged"),
            _ => json_error(&cause),
        })?;
        if (&*heading.format, &*heading.kind) != (FORMAT, Kind::Client.name()) {
            return Err(refusal("this JSON is no client file, or it is damaged"));
        }
        check_version(heading.version)?;
        let compact = compact(text);
        let body = &compact[..compact.len().saturating_sub(CHECKSUM.len() + 64 + 2)];
        if compact[body.len()..] != *format!("{CHECKSUM}{}\"}}", blake3::hash(body)).as_bytes() {
            return Err(refusal("the file is damaged or edited: it does not match its checksum")
                .note("Copy it again from where the model was compiled."));
        }
        let record: Record = serde_json::from_slice(text).map_err(|cause| json_error(&cause))?;
        record.checked().map_err(|cause| refusal(format!("the client plan is malformed: {cause}")))
    }
}

fn require(holds: bool, fault: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.into()) }
}

fn count(shape: &[usize]) -> Result<usize, String> {
    element_count(shape).map_err(|fault| fault.to_string())
}

impl Record {
    fn checked(self) -> Result<ClientPlan, String> {
        let Self { lanes, slots, tolerance, flooding, .. } = self;
        let parameters = &self.parameters.0;
        let keys = self.keys.plan(parameters).map_err(|fault| fault.to_string())?;
        require(keys.stored_bytes() <= MAX_MADE_BYTES, "its keys pass the limit of 64 GiB")?;
        let server_tolerance = self.server_tolerance.unwrap_or(tolerance);
        require(tolerance.min(server_tolerance) > 0.0, "its tolerance is not positive")?;
        let fits = |period: usize| period.saturating_mul(lanes) <= parameters.slots();
        require(lanes.is_power_of_two() && fits(1), "its batch does not fit the slots")?;
        require(slots <= parameters.slots(), "it uses more slots than its ring has")?;
        let is_wide = |plan: FloodingRecord| {
            plan.deviation > 0.0
                && Flooding::new(plan.statistical_bits, plan.decryptions).check().is_ok()
        };
        require(flooding.is_none_or(is_wide), "its noise flooding is empty")?;

        let input = |InputRecord { name, shape, bounds: [low, high], columns, whole }| {
            require(count(&shape)? > 0, "an argument has no elements")?;
            require(low <= high, "the bounds of an argument are in the wrong order")?;
            let bounds = Interval { low, high };
            let columns = columns.map(|own| own.checked(&shape, bounds)).transpose()?;
            Ok(Input::new(name, shape, bounds, columns, whole))
        };
        let inputs = self.inputs.into_iter().map(input).collect::<Result<Vec<_>, String>>()?;

        let mut shapes = Vec::from_iter(inputs.iter().map(|input| input.shape.clone()));
        let prologue = self.prologue.map(|own| own.checked("prologue")).transpose()?;
        if let Some((function, bounds)) = &prologue {
            let fits =
                function.argument_shapes == shapes && function.result_shapes.len() == bounds.len();
            require(fits, "its prologue does not fit its arguments")?;
            shapes.extend(function.result_shapes.iter().cloned());
        }

        let depths: Vec<_> = self.feeds.iter().map(|feed| feed.depth).collect();
        let mut bytes = 0;
        let feed = |record: FeedRecord| {
            let depth = record.depth;
            parameters.check_depth(depth).map_err(|fault| fault.to_string())?;
            let feed = record.checked(&shapes, inputs.len())?;
            if let Some(tile) = &feed.tile {
                require(fits(tile.period()), "a table does not fit the slots")?;
                bytes += parameters.packed_bytes(depth, Basis::Q) as u64;
            }
            Ok(feed)
        };
        let feeds = self.feeds.into_iter().map(feed).collect::<Result<Vec<_>, String>>()?;
        // A caller lets an argument travel in the clear by its name, which must therefore stand for no other.
        let names = HashSet::<_>::from_iter(inputs.iter().map(|input| &input.name));
        let is_all_secret = feeds.iter().all(|feed| feed.tile.is_some());
        require(is_all_secret || names.len() == inputs.len(), "two arguments have one name")?;
        // A client holds the prologue's results for a whole batch, which must then be of use.
        let prepared = shapes[inputs.len()..].iter().map(|it| it.iter().product::<usize>());
        let fed = PREPARED_PER_SLOT * feeds.len() * parameters.slots();
        require(
            prepared.sum::<usize>().saturating_mul(lanes) <= fed,
            "its prologue gives far more than is sent",
        )?;
        require(bytes <= MAX_MADE_BYTES, "the arguments of one run pass the limit of 64 GiB")?;

        let (mut elements, mut tiles, mut room) = (0, 0, MAX_LISTED_SLOTS);
        let output = |record: OutputRecord| {
            elements = count(&[elements + count(&record.shape)?])?;
            let output =
                record.checked(fits, &mut room).ok_or("the layout of a result is not valid")?;
            tiles += output.parts();
            require(tiles <= MAX_RESULT_TILES, "its results take too many ciphertexts")?;
            Ok(output)
        };
        let outputs = self.outputs.into_iter().map(output).collect::<Result<Vec<_>, String>>()?;
        let epilogue = self.epilogue.map(|own| own.checked("epilogue")).transpose()?;
        if let Some((function, bounds)) = &epilogue {
            let fits = function.argument_shapes.iter().eq(outputs.iter().map(|own| &own.shape));
            require(
                fits && bounds.len() == outputs.len(),
                "its epilogue does not fit its results",
            )?;
        }

        for &(depth, scale) in self.results.iter().flatten().flatten() {
            parameters.check_depth(depth).map_err(|fault| fault.to_string())?;
            require(scale >= 1.0, "the scale of a result is under 1")?;
        }

        let compaction =
            |(bits, period, scale, is_guest)| Compaction { bits, period, scale, is_guest };
        let compactions = Vec::from_iter(self.compact.into_iter().map(|it| it.map(compaction)));
        for own in compactions.iter().flatten() {
            own.check(parameters).map_err(|fault| fault.to_string())?;
            // The flood is sized for a whole ciphertext.
            require(flooding.is_none(), "it has both noise flooding and compact results")?;
        }

        let ChecksRecord { limit, guard, gaps } = self.checks.unwrap_or_default();
        let checks = Checks { limit: limit.unwrap_or(f64::INFINITY), guard, has_gaps: gaps };
        require(checks.limit > 0.0, "its limit on results is not positive")?;
        let is_period = |period: usize| period.is_power_of_two() && period <= parameters.slots();
        require(guard.is_none_or(is_period), "the period of its guard does not fit the slots")?;
        let plan = ClientPlan {
            model_id: self.model_id.into(),
            keys,
            inputs,
            packing: Arc::new(Packing {
                lanes,
                slots,
                is_split: self.split,
                feeds,
                outputs,
                checks,
            }),
            depths,
            results: self.results,
            compactions,
            prologue: prologue.map(|(function, bounds)| Prologue { function, bounds }),
            epilogue: epilogue.map(|(function, bounds)| Epilogue { function, bounds }),
            tolerance,
            server_tolerance,
            flooding: flooding.map(|own| {
                FloodingPlan::new(
                    Flooding::new(own.statistical_bits, own.decryptions),
                    own.deviation,
                )
            }),
            convention: self.convention,
            is_from_model: false,
            given: None,
            named_public: Vec::new(),
            path: None,
            table: None,
        };
        Ok(plan.with_table(self.table)?)
    }
}

/// `text` without a byte order mark.
pub(crate) fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text)
}

/// The content of the file at `path`, if it starts as JSON text does and a container does not.
pub fn json_at(path: &Path) -> Result<Option<Vec<u8>>> {
    let failed = |cause| Error::new(ErrorKind::Io, format!("cannot read the file: {cause}"));
    let (mut file, mut text) = (std::fs::File::open(path).map_err(failed)?, Vec::new());
    (&mut file).take(8).read_to_end(&mut text).map_err(failed)?;
    let start = without_mark(&text);
    if !start.trim_ascii_start().starts_with(b"{") || start.contains(&0) {
        return Ok(None);
    }
    file.take(MAX_FILE_BYTES).read_to_end(&mut text).map_err(failed)?;
    if text.len() as u64 > MAX_FILE_BYTES {
        let message = format!("the file is past a client file's limit of {MAX_FILE_BYTES} bytes");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(Some(text))
}

/// `json` without the white space between its tokens, which editors and version control may change.
fn compact(json: &[u8]) -> Vec<u8> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_kept = |byte: &u8| {
        is_quoted ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        is_quoted || !byte.is_ascii_whitespace()
    };
    json.iter().copied().filter(is_kept).collect()
}

fn refusal(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Input, message)
}
