//! What a module says about itself: versions, the names of its inputs, and descriptions of its materials.

use std::collections::BTreeMap;

use ringfold_ir::{Attr, Dict, ErrorKind, Program, Result};
use serde_json::Value as Json;

use crate::Interval;
use crate::table::Table;

/// The schema version that new modules carry.
pub const SCHEMA_VERSION: &str = "1";
/// The dialect version that new modules carry.
pub const DIALECT_VERSION: &str = "0.2";

pub(crate) const SCHEMA_KEY: &str = "fhelium.schema_version";
pub(crate) const DIALECT_KEY: &str = "fhelium.dialect_version";
const INPUT_NAMES: &str = "fhelium.input_names";
const INTEGER_INPUTS: &str = "ringfold.integer_inputs";
const TABLE: &str = "ringfold.table";
const DESCRIPTIONS: &str = "fhelium.material_descriptions";

/// The module attributes of a [`Program`].
pub trait ProgramMetadata: sealed::Sealed {
    /// The version of the interchange schema, if the module has one.
    fn schema_version(&self) -> Option<&str>;

    /// The version of the dialects, if the module has one.
    fn dialect_version(&self) -> Option<&str>;

    /// Marks the module with the current versions.
    fn set_current_versions(&mut self);

    /// A distinct name for each argument of `entry`: the module's input names, else the value's, else its position.
    ///
    /// The module's list belongs to `main`, or to the only function with as many arguments.
    fn input_names(&self, entry: &str) -> Result<Vec<String>>;

    /// Records the names of the entry function's arguments.
    fn set_input_names(&mut self, names: &[String]);

    /// The least and the greatest number of the argument `name`, if the source gives it a type of integers or booleans.
    fn integer_input(&self, name: &str) -> Option<Interval>;

    /// Records those.
    fn set_integer_input(&mut self, name: &str, limits: Interval);

    /// The columns and the classes, if the source is a model of a table.
    fn table(&self) -> Result<Option<Table>>;

    /// Records those.
    fn set_table(&mut self, table: &Table);

    /// The JSON notes on materials, by symbol. They do not constrain what is bound.
    fn material_descriptions(&self) -> Result<BTreeMap<String, Json>>;

    /// Sets the note on the material `symbol`.
    fn set_material_description(&mut self, symbol: &str, description: &Json);
}

impl ProgramMetadata for Program {
    fn schema_version(&self) -> Option<&str> {
        self.module().attr(SCHEMA_KEY)?.as_str()
    }

    fn dialect_version(&self) -> Option<&str> {
        self.module().attr(DIALECT_KEY)?.as_str()
    }

    fn set_current_versions(&mut self) {
        module_attributes(self).insert(SCHEMA_KEY, SCHEMA_VERSION);
        module_attributes(self).insert(DIALECT_KEY, DIALECT_VERSION);
    }

    fn input_names(&self, entry: &str) -> Result<Vec<String>> {
        let function = self.function(entry)?;
        let arguments = function.entry_block(0).map_or(&[][..], |block| self.arguments(block));
        let fits = |block| self.arguments(block).len() == arguments.len();
        let rivals = self.functions().filter(|other| other.entry_block(0).is_some_and(fits));
        let owns_list = entry == "main" || rivals.count() == 1;
        let listed = self.module().attr(INPUT_NAMES).and_then(Attr::as_array);
        let listed = listed.filter(|names| owns_list && names.len() == arguments.len());
        let mut taken = std::collections::HashSet::new();
        let names = arguments.iter().enumerate().map(|(index, &argument)| {
            let given =
                listed.and_then(|names| names[index].as_str()).or(self.value_name(argument));
            let mut name = given.map_or_else(|| index.to_string(), str::to_owned);
            while !taken.insert(name.clone()) {
                name = format!("{name}_{index}");
            }
            name
        });
        Ok(names.collect())
    }

    fn set_input_names(&mut self, names: &[String]) {
        let names: Vec<Attr> = names.iter().map(|name| name.as_str().into()).collect();
        module_attributes(self).insert(INPUT_NAMES, names);
    }

    fn integer_input(&self, name: &str) -> Option<Interval> {
        let ends = self.module().attr(INTEGER_INPUTS)?.as_dict()?.get(name)?.as_array()?;
        Some(Interval::of(&ends.iter().map(Attr::as_f64).collect::<Option<Vec<_>>>()?))
    }

    fn set_integer_input(&mut self, name: &str, limits: Interval) {
        let all = self.module().attr(INTEGER_INPUTS).and_then(Attr::as_dict).cloned();
        let ends = Vec::from([limits.low, limits.high].map(Attr::from));
        module_attributes(self).insert(INTEGER_INPUTS, all.unwrap_or_default().with(name, ends));
    }

    fn table(&self) -> Result<Option<Table>> {
        let module = self.module();
        let malformed =
            |why| module.error(ErrorKind::Structure, format!("{TABLE} is malformed: {why}"));
        let text = module.optional(TABLE, "a string", Attr::as_str)?;
        text.map(|text| serde_json::from_str(text).map_err(malformed)).transpose()
    }

    fn set_table(&mut self, table: &Table) {
        module_attributes(self).insert(TABLE, serde_json::json!(table).to_string());
    }

    fn material_descriptions(&self) -> Result<BTreeMap<String, Json>> {
        let module = self.module();
        let notes = module.optional(DESCRIPTIONS, "a dictionary", Attr::as_dict)?;
        let entries = notes.into_iter().flat_map(Dict::iter).map(|(symbol, note)| {
            let json =
                serde_json::from_str(note.as_str().unwrap_or_default()).map_err(|cause| {
                    let message =
                        format!("the description of {symbol:?} is not JSON text: {cause}");
                    module.error(ErrorKind::Structure, message)
                })?;
            Ok((symbol.to_string(), json))
        });
        entries.collect()
    }

    fn set_material_description(&mut self, symbol: &str, description: &Json) {
        let notes = self.module().attr(DESCRIPTIONS).and_then(Attr::as_dict).cloned();
        let notes = notes.unwrap_or_default().with(symbol, description.to_string());
        module_attributes(self).insert(DESCRIPTIONS, notes);
    }
}

fn module_attributes(program: &mut Program) -> &mut Dict {
    program.attributes_mut(program.module().id())
}

/// Keeps the extension trait to Programs, so that it can gain methods.
mod sealed {
    pub trait Sealed {}

    impl Sealed for ringfold_ir::Program {}
}
