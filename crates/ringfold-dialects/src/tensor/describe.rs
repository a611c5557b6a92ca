//! The macro that makes one table the source of the [`Operation`](super::Operation) enum, its specs, and its forms
//! in a Program and in JSON. An attribute with a default may be left out of both forms.
//!
//! A row that ends with `by f` is composite: `f` takes a [`Recipe`](super::Recipe) and the attributes, in their order.

use ringfold_ir::{ErrorKind, OpRef};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};

/// Takes the attribute `name` of `operation` out of a JSON description.
pub(super) fn take<T: DeserializeOwned>(
    fields: &mut Map<String, Json>,
    operation: &str,
    name: &str,
    default: Option<T>,
) -> Result<T, String> {
    match fields.remove(name).filter(|json| !json.is_null()) {
        Some(json) => T::deserialize(json).map_err(|why| format!("{name} of {operation}: {why}")),
        None => default.ok_or_else(|| format!("{operation} needs {name}")),
    }
}

/// What PyTorch, NumPy and ONNX call our attributes.
const OTHER_SPELLINGS: [(&str, &[&str]); 15] = [
    ("axes", &["axis", "dim", "dimension", "dims"]),
    ("axis", &["axes", "dim", "dimension"]),
    ("correction", &["ddof", "unbiased"]),
    ("dilation", &["dilations"]),
    ("dimension", &["axis", "dim", "dims"]),
    ("epsilon", &["eps"]),
    ("groups", &["group"]),
    ("keepdims", &["keepdim"]),
    ("max", &["a_max", "max_val"]),
    ("min", &["a_min", "min_val"]),
    ("padding", &["pad", "pads"]),
    ("slope", &["alpha", "negative_slope"]),
    ("stop", &["end"]),
    ("stride", &["strides"]),
    ("tanh", &["approximate"]),
];

/// Refuses another library's spelling of the absent attribute `name`. An operation may carry any other attribute, so the
/// default would silently take its place.
pub(super) fn check_spelling(op: OpRef<'_>, name: &str) -> ringfold_ir::Result<()> {
    let mut others = OTHER_SPELLINGS.iter().filter(|own| own.0 == name).flat_map(|own| own.1);
    others.find(|other| op.attr(other).is_some()).map_or(Ok(()), |other| {
        Err(op.error(ErrorKind::Structure, format!("has no attribute {other:?}; write {name:?}")))
    })
}

macro_rules! or_none {
    () => {
        None
    };
    ($default:expr) => {
        Some($default)
    };
}
pub(super) use or_none;

macro_rules! decomposition {
    ($recipe:ident [] [$($field:ident)*]) => {{
        $(let _ = $field;)*
        None
    }};
    ($recipe:ident [$by:path] [$($field:ident)*]) => {
        Some($by($recipe, $(Clone::clone($field)),*))
    };
}
pub(super) use decomposition;

macro_rules! operations {
    ($(
        #[doc = $summary:literal]
        $variant:ident, $constant:ident = $dialect:literal $short:literal, $family:literal, $ports:expr
        $(, $promise:path)?
        $(=> { $($(#[$doc:meta])* $field:ident: $ty:ty $(= $default:expr)?,)* })?;
        $(by $by:path;)?
    )*) => {
        $(
            #[doc = $summary]
            pub const $constant: &str = concat!($dialect, ".", $short);
        )*

        /// A semantic or tensor operation with its attributes, or a Torch call.
        ///
        /// Axes may count from the end, as negative numbers. The JSON form names the operation without its dialect:
        /// `{"op": "conv", "stride": [2]}`, or `{"op": "call", "target": .., "args": [..]}`.
        #[derive(Clone, Debug, PartialEq, serde::Deserialize)]
        #[serde(try_from = "serde_json::Map<String, serde_json::Value>")]
        #[non_exhaustive]
        pub enum Operation {
            $(#[doc = $summary] $variant $({ $($(#[$doc])* $field: $ty,)* })?,)*
            /// A call that is kept as `torch.call`.
            Call(Box<torch::Call>),
        }

        impl Operation {
            /// The full name.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $constant,)*
                    Self::Call(_) => torch::CALL,
                }
            }

            /// What `op` is. An operation of any other dialect is an error.
            pub fn of(op: OpRef<'_>) -> Result<Self> {
                Ok(match op.name() {
                    $($constant => Self::$variant $({ $($field: {
                        let attribute = Attribute::<$ty>::new(stringify!($field));
                        let given = attribute.get(op)?;
                        if given.is_none() {
                            check_spelling(op, stringify!($field))?;
                        }
                        given.or(or_none!($($default)?)).map_or_else(|| attribute.require(op), Ok)?
                    },)* })?,)*
                    torch::CALL | torch::TENSOR_CALL => Self::Call(torch::Call::of(op)?.into()),
                    _ => return Err(op.error(ErrorKind::Unsupported, "is not a tensor operation")),
                })
            }

            /// This operation on `operands`, without its result.
            pub fn to_op(&self, operands: impl IntoIterator<Item = Value>) -> NewOp {
                let mut op = NewOp::new(self.name());
                match self {
                    $(Self::$variant $({ $($field),* })? => {$($(
                        let default: Option<$ty> = or_none!($($default)?);
                        if default.as_ref() != Some($field) {
                            op = op.attr(stringify!($field), $field.write());
                        }
                    )*)?})*
                    Self::Call(call) => return call.to_op(operands),
                }
                op.operands(operands)
            }

            /// Writes the steps of a composite operation into `recipe`, and gives the last.
            pub(super) fn decompose(&self, recipe: &Recipe) -> Option<Result<Step>> {
                match self {
                    $(Self::$variant $({ $($field),* })? => {
                        decomposition!(recipe [$($by)?] [$($($field)*)?])
                    })*
                    Self::Call(_) => None,
                }
            }

            /// The places for its operands.
            pub(crate) fn ports(&self) -> &'static [Port] {
                match self {
                    $(Self::$variant { .. } => const { $ports },)*
                    Self::Call(_) => const { &[many("arguments", Any)] },
                }
            }
        }

        impl TryFrom<serde_json::Map<String, serde_json::Value>> for Operation {
            type Error = String;

            fn try_from(mut fields: serde_json::Map<String, serde_json::Value>) -> Result<Self, String> {
                let name: String = take(&mut fields, "an operation", "op", None)?;
                let operation = match name.as_str() {
                    $($short => Self::$variant $({ $(
                        $field: take(&mut fields, $short, stringify!($field), or_none!($($default)?))?,
                    )* })?,)*
                    "call" => {
                        let call = serde_json::from_value(fields.into());
                        return call.map(Self::Call).map_err(|why| format!("call: {why}"));
                    }
                    _ => return Err(format!("there is no operation {name:?}")),
                };
                match fields.keys().next() {
                    Some(stray) => Err(format!("{name} has no attribute {stray:?}")),
                    None => Ok(operation),
                }
            }
        }

        pub(super) fn definitions() -> Vec<Definition> {
            vec![$(
                define($constant, $family, $summary.trim()).takes($ports).gives(Any)
                    $(.promises($promise))?
                    $($(.reads(
                        Attribute::<$ty>::new(stringify!($field)),
                        Option::<$ty>::is_none(&or_none!($($default)?)),
                    ))*)?,
            )*]
        }
    };
}
pub(super) use operations;
