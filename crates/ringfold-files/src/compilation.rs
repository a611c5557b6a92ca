//! Compilations and clear tensors in files.
//!
//! A Compilation is stored as its Program's text, its entry and the numbers that are bound to its materials. Its
//! workspace, its pass reports and the functions and keys that are bound are live things, and stay behind. Any other
//! binding is data that the file cannot hold, and is refused.

use std::path::Path;

use ringfold_dialects::tensor::UserFunction;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{
    Binding, Datum, Error, ErrorKind, LazyMaterial, PrintOptions, Program, Registry, Result, Tensor,
};

use crate::{Kind, Reader, Stored, WriteMode, Writer};

const PROGRAM: &str = "program";
const ENTRY: &str = "entry";
/// What stands before a symbol in the name of its tensor.
const TENSORS: &str = "tensors/";
const INTEGERS: &str = "integers/";
const FLOATS: &str = "floats/";
/// The one tensor of a tensor's file.
const VALUES: &str = "values";

/// Which of a Compilation's material bindings are saved with it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SavedBindings {
    /// None: the Program alone, to be bound again where it is loaded.
    None,
    /// All but functions and keys. Each must be a real tensor or a number.
    All,
    /// Those of these symbols, each of which must be bound to a tensor or a number.
    Selected(Vec<String>),
}

impl SavedBindings {
    /// The bindings of `symbols`.
    pub fn selected(symbols: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::Selected(symbols.into_iter().map(Into::into).collect())
    }
}

/// Writes `compilation` with some of its `bindings`. Whatever happens, `path` holds its old content or the new, whole.
pub fn save_compilation(
    compilation: &Compilation,
    path: impl AsRef<Path>,
    bindings: &SavedBindings,
) -> Result<()> {
    compilation_writer(compilation, bindings)?.save(path.as_ref(), WriteMode::default())
}

/// Reads what [`save_compilation`] wrote. Its workspace has only the entry's name, and nothing in it is run.
pub fn load_compilation(path: impl AsRef<Path>) -> Result<Compilation> {
    Compilation::load(path)
}

/// The file of `compilation` with some of its `bindings`, not yet written.
pub fn compilation_writer(
    compilation: &Compilation,
    bindings: &SavedBindings,
) -> Result<Writer<'static>> {
    let mut writer = Writer::new(Kind::Compilation);
    add_compilation(&mut writer, "", compilation, bindings)?;
    Ok(writer)
}

/// Adds `compilation` to a container, as tensors whose names start with `prefix`.
pub fn add_compilation(
    writer: &mut Writer<'_>,
    prefix: &str,
    compilation: &Compilation,
    bindings: &SavedBindings,
) -> Result<()> {
    // Loading verifies, so a Program that breaks a rule would give a file that cannot be opened.
    compilation.program.verify_structure()?;
    let options = PrintOptions::default().with_locations(true);
    writer.add_bytes([prefix, PROGRAM].concat(), compilation.program.to_text_with(options));
    writer.add_bytes([prefix, ENTRY].concat(), compilation.entry().to_owned());

    let bound = &compilation.material_bindings;
    let refusal = |message| Error::new(ErrorKind::Input, message);
    let selected = match bindings {
        SavedBindings::None => return Ok(()),
        SavedBindings::All => None,
        SavedBindings::Selected(symbols) => Some(std::collections::BTreeSet::from_iter(symbols)),
    };
    let unbound = selected.iter().flatten().filter(|symbol| !bound.contains_key(**symbol));
    Error::all(unbound.map(|symbol| {
        refusal(format!("the material {symbol:?} cannot be saved: nothing is bound to it"))
    }))?;
    let mut faults = Vec::new();
    for (symbol, binding) in bound {
        if selected.as_ref().is_some_and(|selected| !selected.contains(symbol)) {
            continue;
        }
        let name = |group| [prefix, group, symbol].concat();
        match LazyMaterial::resolve(binding.get())? {
            Datum::Int(number) => writer.add_elements(name(INTEGERS), [number]),
            Datum::Float(number) => writer.add_elements(name(FLOATS), [number]),
            held if held.tensor_shape().is_some() => writer.add_weights(name(TENSORS), &held.tensor()?),
            live if selected.is_none() && is_function_or_key(&live) => {}
            other => faults.push(
                refusal(format!("the material {symbol:?} cannot be saved: it is {other:?}")).note(
                    "A Compilation's file holds real tensors and numbers, and no complex array, plaintext or \
                     ciphertext. Select the bindings to save, and bind the rest after loading.",
                ),
            ),
        }
    }
    Error::all(faults)
}

fn is_function_or_key(datum: &Datum) -> bool {
    datum.downcast::<UserFunction>().is_some()
        || matches!(datum, Datum::Object(object) if object.is_key())
}

/// Reads what [`add_compilation`] added under `prefix`, with the dialects of `registry`.
pub fn read_compilation(
    reader: &Reader<'_>,
    prefix: &str,
    registry: &Registry,
) -> Result<Compilation> {
    read_with(reader, prefix, registry, |reader, name| reader.tensor(name).map(Datum::from))
}

/// The same, with its large tensors [left in the file](Reader::weights).
pub fn map_compilation(
    reader: &Reader<'_>,
    prefix: &str,
    registry: &Registry,
) -> Result<Compilation> {
    read_with(reader, prefix, registry, Reader::weights)
}

fn read_with<'a>(
    reader: &Reader<'a>,
    prefix: &str,
    registry: &Registry,
    tensor: fn(&Reader<'a>, &str) -> Result<Datum>,
) -> Result<Compilation> {
    let text = reader.text(&[prefix, PROGRAM].concat())?;
    let program = Program::parse(registry, &text, "<stored program>")
        .map_err(|fault| reader.malformed("its program cannot be read").note(fault.to_string()))?;
    let entry = reader.text(&[prefix, ENTRY].concat())?;
    let mut compilation = Compilation::new(program).with_entry(entry);
    for name in reader.names() {
        let symbol = |group| name.strip_prefix(prefix)?.strip_prefix(group);
        let (symbol, datum): (&str, Datum) = if let Some(symbol) = symbol(TENSORS) {
            (symbol, tensor(reader, name)?)
        } else if let Some(symbol) = symbol(INTEGERS) {
            reader.expect_shape::<i64>(name, &[1])?;
            (symbol, reader.elements::<i64>(name)?[0].into())
        } else if let Some(symbol) = symbol(FLOATS) {
            reader.expect_shape::<f64>(name, &[1])?;
            (symbol, reader.elements::<f64>(name)?[0].into())
        } else {
            continue;
        };
        if compilation.material_bindings.insert(symbol.into(), Binding::new(datum)).is_some() {
            return Err(reader.malformed(format!("it binds {symbol:?} twice")));
        }
    }
    Ok(compilation)
}

/// With [all](SavedBindings::All) its bindings.
impl Stored for Compilation {
    const KIND: Kind = Kind::Compilation;

    fn writer(&self) -> Result<Writer<'_>> {
        compilation_writer(self, &SavedBindings::All)
    }

    fn read(reader: &Reader<'_>) -> Result<Self> {
        read_compilation(reader, "", &ringfold_dialects::registry())
    }
}

impl Stored for Tensor {
    const KIND: Kind = Kind::Tensor;

    fn writer(&self) -> Result<Writer<'_>> {
        let mut writer = Writer::new(Kind::Tensor);
        writer.add_tensor(VALUES, self);
        Ok(writer)
    }

    fn read(reader: &Reader<'_>) -> Result<Self> {
        reader.tensor(VALUES)
    }
}
