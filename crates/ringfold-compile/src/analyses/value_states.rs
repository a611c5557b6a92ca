//! What the type of each value records. Nothing is inferred, and nothing is checked.

use ringfold_dialects::upgrade::upgraded;
use ringfold_dialects::{Role, State};
use ringfold_ir::{Dict, Program, Result, Type, Value};

/// The recorded facts of one value.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ValueState {
    /// The value.
    pub value: Value,
    /// Its name, without `%`, if it has one.
    pub name: Option<String>,
    /// Its type, as written.
    pub ty: Type,
    /// Its role; none for keys, handles, and builtin or extension types.
    pub role: Option<Role>,
    /// The dictionary of its type, as written; empty if the type is not an open one.
    pub metadata: Dict,
    /// The known facts in that dictionary. For version 0.1 text they are those of its upgrade.
    pub state: State,
}

/// The state of every value of the top-level `function`, nested regions included.
///
/// Values come in the order of their operations, each operation's results before the arguments of its blocks.
pub fn analyze_value_states(program: &Program, function: &str) -> Result<Vec<ValueState>> {
    let (current, _) = upgraded(program);
    let values = program.function(function)?.walk().flat_map(|op| {
        let blocks = op.regions().iter().flat_map(|&region| program.blocks(region));
        op.results().iter().chain(blocks.flat_map(|&block| program.arguments(block)))
    });
    let describe = |&value| {
        let ty = program.type_of(value);
        ValueState {
            value,
            name: program.value_name(value).map(Into::into),
            ty: ty.clone(),
            role: Role::of(ty),
            metadata: ty.as_open().map(|(_, facts)| facts.clone()).unwrap_or_default(),
            state: State::of(current.type_of(value)),
        }
    };
    Ok(values.map(describe).collect())
}
