//! `.json` files: an object whose values are numbers, or lists of them nested as a tensor's axes are.
//!
//! One file may hold both a call and its materials, as `{"inputs": {...}, "materials": {...}}`. A tensor is never an
//! object, so that form cannot be mistaken for an argument called `inputs`.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use ringfold_dialects::table::{Column, UNKNOWN};
use ringfold_ir::{Result, Tensor};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Columns, Source, Weights, missing_text, quoted, refusal};

const INPUTS: &str = "inputs";
const MATERIALS: &str = "materials";
/// What Python's json module writes for numbers that JSON has not.
const NOT_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// The arguments of one call.
pub(super) fn inputs(
    text: &str,
    columns: &Columns,
    source: &Source<'_>,
) -> Result<Vec<(String, Tensor)>> {
    section(text, columns, source, INPUTS)?
        .into_iter()
        .map(|(name, tensor)| Ok((name, tensor?)))
        .collect()
}

/// The materials by symbol.
pub(super) fn materials(text: &str, source: &Source<'_>) -> Result<Weights> {
    section(text, &Columns::default(), source, MATERIALS)
}

fn section(text: &str, columns: &Columns, source: &Source<'_>, wanted: &str) -> Result<Weights> {
    let top = serde_json::from_str(&with_words_quoted(text)).map_err(|cause| {
        let (line, column) = (cause.line(), cause.column());
        let (message, place) = (cause.to_string(), format!(" at line {line} column {column}"));
        refusal(format!("cannot be read as JSON: {}", message.trim_end_matches(&place)))
            .at(&source.at(line, column))
    })?;
    let Node::Object(top) = top else {
        return Err(refusal(format!("the file holds {top}, where an object is needed"))
            .note(r#"give each tensor its name, as in {"x": [0.5, 1.0]}"#));
    };
    let is_section = |(key, node): &(String, Node)| {
        [INPUTS, MATERIALS].contains(&key.as_str()) && matches!(node, Node::Object(_))
    };
    let entries = match top.iter().find(|(key, _)| key == wanted) {
        _ if !top.iter().any(is_section) => &top[..],
        Some((_, Node::Object(entries))) => entries,
        Some((_, other)) => {
            return Err(refusal(format!("{wanted:?} is {other}, where an object is needed")));
        }
        None => &[],
    };
    Ok(entries.iter().map(|(name, node)| (name.clone(), tensor(name, node, columns))).collect())
}

/// `text` with each word for a number that is [`NOT_FINITE`] as a string, so that it spoils only its own tensor.
fn with_words_quoted(text: &str) -> Cow<'_, str> {
    if !NOT_FINITE.iter().any(|word| text.contains(word)) {
        return text.into();
    }
    let (mut all, mut rest, mut is_in_string) = (String::new(), text, false);
    while let Some(first) = rest.chars().next() {
        let word = NOT_FINITE.iter().find(|word| !is_in_string && rest.starts_with(**word));
        let is_escape = ["\\\\", "\\\""].iter().any(|escape| rest.starts_with(escape));
        let length = word.map_or(if is_escape { 2 } else { first.len_utf8() }, |word| word.len());
        let quote = if word.is_some() { "\"" } else { "" };
        all.extend([quote, &rest[..length], quote]);
        (rest, is_in_string) = (&rest[length..], is_in_string != (first == '"'));
    }
    all.into()
}

/// The number for `node`, which stands in `column` if the model is one of a table.
fn number(node: &Node, column: Option<&Column>) -> Result<f64, String> {
    if let Some(column @ Column { texts: Some(texts), .. }) = column {
        return match node {
            Node::Text(text) => match texts.iter().position(|own| own.as_ref() == Some(text)) {
                Some(position) => Ok(position as f64),
                None if text == NOT_FINITE[0] => Ok(missing_text(column)),
                None => Ok(UNKNOWN),
            },
            Node::Null => Ok(missing_text(column)),
            _ => Err(format!("is {node}, where a text is needed")),
        };
    }
    match node {
        Node::Number(value) => Ok(*value),
        Node::Null if column.is_some() => Ok(f64::NAN),
        Node::Text(word) if column.is_some() && word == NOT_FINITE[0] => Ok(f64::NAN),
        Node::Text(word) if NOT_FINITE.contains(&word.as_str()) => {
            Err(format!("is {word}, which is not a finite number"))
        }
        _ => Err(format!("is {node}, where a number is needed")),
    }
}

fn tensor(name: &str, node: &Node, columns: &Columns) -> Result<Tensor> {
    let firsts = std::iter::successors(node.items(), |items| items.first()?.items());
    let shape: Vec<_> = firsts.map(<[Node]>::len).collect();
    let (mut index, mut values) = (Vec::new(), Vec::new());
    let cells = columns.of_argument(name);
    let read = |node: &Node, at: usize| match node {
        // In a table, a wrong name or length is the fault to report, which whoever fits the call does.
        Node::Text(_) | Node::Null
            if columns.only_shapes || !columns.cells.is_empty() && at >= cells.len() =>
        {
            Ok(f64::NAN)
        }
        _ => number(node, cells.get(at)),
    };
    flatten(node, &shape, &read, &mut index, &mut values).map_err(|fault| {
        let index: String = index.iter().map(|position| format!("[{position}]")).collect();
        refusal(format!("{}{index} {fault}", quoted(name)))
    })?;
    Tensor::from_shape_vec(shape, values).map_err(|cause| refusal(cause.to_string()))
}

/// Appends the numbers of `node`, which must have `shape`. After a fault, `index` leads to it.
fn flatten(
    node: &Node,
    shape: &[usize],
    read: &impl Fn(&Node, usize) -> Result<f64, String>,
    index: &mut Vec<usize>,
    values: &mut Vec<f64>,
) -> Result<(), String> {
    match (node, shape) {
        (_, []) => values.push(read(node, values.len())?),
        (Node::List(items), [length, inner @ ..]) if items.len() == *length => {
            for (position, item) in items.iter().enumerate() {
                index.push(position);
                flatten(item, inner, read, index, values)?;
                index.pop();
            }
        }
        (_, [length, ..]) => {
            return Err(format!("is {node}, but the first at its depth is a list of {length}"));
        }
    }
    Ok(())
}

/// JSON as tensors need it. Unlike `serde_json::Value`, it refuses a key that comes twice.
enum Node {
    Number(f64),
    List(Vec<Node>),
    Object(Vec<(String, Node)>),
    Text(String),
    Null,
}

impl Node {
    fn items(&self) -> Option<&[Node]> {
        match self {
            Self::List(items) => Some(items),
            _ => None,
        }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(value) => write!(f, "the number {value}"),
            Self::List(items) => write!(f, "a list of {}", items.len()),
            Self::Object(_) => f.write_str("an object"),
            Self::Text(text) => write!(f, "the text {}", quoted(text)),
            Self::Null => f.write_str("null"),
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(Node::Number(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(Node::Number(value as f64))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Number(value as f64))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(Node::Number(value))
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(Node::Text(text.to_owned()))
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Node, A::Error> {
        let (mut entries, mut seen) = (Vec::new(), HashSet::new());
        while let Some(key) = object.next_key::<String>()? {
            if !seen.insert(key.clone()) {
                return Err(de::Error::custom(format!("the key {} comes twice", quoted(&key))));
            }
            entries.push((key, object.next_value()?));
        }
        Ok(Node::Object(entries))
    }
}
