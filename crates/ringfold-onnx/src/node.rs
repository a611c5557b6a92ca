//! One node as its operator sees it: evaluated inputs, and attributes whose types are checked.

use ringfold_dialects::element::Element;
use ringfold_dialects::tensor::{self, MAX_RANK};
use ringfold_ir::{Location, Result};

use super::files::Folder;
use super::proto::{Attribute, AttributeType, NodeProto, lookup};
use super::terms::{Term, Terms};
use super::{invalid, printable, tensors, unsupported};

pub(crate) struct Node<'m> {
    pub proto: &'m NodeProto,
    /// None for an optional input that is left out.
    pub inputs: Vec<Option<Term>>,
    /// The version of the default operator set.
    pub opset: i64,
    /// Where external data is.
    pub folder: Option<&'m Folder>,
}

impl<'m> Node<'m> {
    pub fn optional(&self, index: usize) -> Option<Term> {
        self.inputs.get(index).copied().flatten()
    }

    pub fn input(&self, index: usize) -> Result<Term> {
        self.optional(index).ok_or_else(|| invalid(format!("input {index} is missing")))
    }

    /// All inputs: at least one, and none left out.
    pub fn all(&self) -> Result<Vec<Term>> {
        (0..self.inputs.len().max(1)).map(|index| self.input(index)).collect()
    }

    /// All inputs, which must be `N`.
    pub fn operands<const N: usize>(&self) -> Result<[Term; N]> {
        self.all()?.try_into().map_err(|_| invalid(format!("it needs {N} inputs")))
    }

    /// The attribute `name`, which must be text.
    pub fn text(&self, name: &str) -> Result<Option<String>> {
        let found = self.attribute(name, AttributeType::String)?;
        Ok(found.map(|found| String::from_utf8_lossy(&found.s).into()))
    }

    pub fn attribute(&self, name: &str, ty: AttributeType) -> Result<Option<&'m Attribute>> {
        match self.proto.attribute.iter().find(|attribute| attribute.name == name) {
            Some(found) if found.r#type != ty as i32 => {
                Err(invalid(format!("the attribute {name} must be of type {ty:?}")))
            }
            found => Ok(found),
        }
    }

    pub fn int(&self, name: &str) -> Result<Option<i64>> {
        Ok(self.attribute(name, AttributeType::Int)?.map(|found| found.i))
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name)?.map_or(default, |flag| flag != 0))
    }

    pub fn float(&self, name: &str) -> Result<Option<f64>> {
        match self.attribute(name, AttributeType::Float)? {
            Some(found) if found.f.is_nan() => Err(invalid(format!("the attribute {name} is NaN"))),
            found => Ok(found.map(|found| found.f.into())),
        }
    }

    pub fn ints(&self, name: &str) -> Result<Option<&'m [i64]>> {
        Ok(self.attribute(name, AttributeType::Ints)?.map(|found| &found.ints[..]))
    }

    pub fn floats(&self, name: &str) -> Result<Option<Vec<f64>>> {
        let found = self.attribute(name, AttributeType::Floats)?;
        Ok(found.map(|found| found.floats.iter().map(|&x| x.into()).collect()))
    }

    /// The one of the attributes `names` that is not empty, as a vector: of floats, integers or texts, or a tensor's elements.
    pub fn vector(&self, names: &[&str], terms: &mut Terms) -> Result<Option<Term>> {
        let mut found = None;
        for own in self.proto.attribute.iter().filter(|own| names.contains(&own.name.as_str())) {
            let is = |ty: AttributeType| own.r#type == ty as i32;
            terms.admit_weights(own.floats.len() + own.ints.len())?;
            let all = match own.t.as_deref() {
                Some(tensor) if is(AttributeType::Tensor) => {
                    tensors::dense(tensor, self.folder, terms)?
                }
                _ if is(AttributeType::Strings) => {
                    terms.texts(&[own.strings.len()], &own.strings)?
                }
                _ if is(AttributeType::Floats) => {
                    let numbers = own.floats.iter().map(|&x| x.into());
                    terms.constant(&[own.floats.len()], Element::Float, numbers)?
                }
                _ if is(AttributeType::Ints) => {
                    let numbers = own.ints.iter().map(|&x| x as f64);
                    terms.constant(&[own.ints.len()], Element::INT64, numbers)?
                }
                _ => return Err(invalid(format!("the attribute {} must be a list", own.name))),
            };
            terms.check_exact(all)?;
            terms.name(all, &own.name);
            let count = terms[all].shape.iter().product();
            if count > 0 && found.replace(terms.reshape(all, &[count])?).is_some() {
                return Err(invalid(format!("it may have only one of {}", names.join(", "))));
            }
        }
        Ok(found)
    }

    /// The one of `choices` that the attribute names, or `default`, which need not be one of them.
    pub fn choice<T: Copy>(&self, name: &str, default: &str, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text(name)?.unwrap_or(default.into());
        let chosen = choices.iter().find(|(word, _)| *word == text);
        chosen.map(|&(_, choice)| choice).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            let text = printable(&text);
            unsupported(format!("{name} \"{text}\" is not supported, only {}", words.join(", ")))
        })
    }

    /// The attribute `axis`, as an axis among `rank`.
    pub fn axis(&self, default: i64, rank: usize) -> Result<usize> {
        axis(self.int("axis")?.unwrap_or(default), rank)
    }

    /// One or two integers for each axis: input `index` in later operator sets, and the attribute `name` before.
    pub fn list(&self, index: usize, name: &str, terms: &Terms) -> Result<Option<Vec<i64>>> {
        let list = match self.optional(index) {
            Some(input) => Some(terms.integers(input)?),
            None => self.ints(name)?.map(<[i64]>::to_vec),
        };
        match list {
            Some(list) if list.len() > 2 * MAX_RANK => {
                Err(invalid(format!("{name} has {} entries, too many for any tensor", list.len())))
            }
            list => Ok(list),
        }
    }

    /// A [`list`](Self::list) that must be there.
    pub fn required_list(&self, index: usize, name: &str, terms: &Terms) -> Result<Vec<i64>> {
        required(self.list(index, name, terms)?, name)
    }

    /// Input `index`, which must be one constant number if it is there.
    pub fn scalar(&self, index: usize, terms: &Terms) -> Result<Option<f64>> {
        let read = |input| match terms.numbers(input)? {
            &[number] => Ok(number),
            other => Err(invalid(format!("input {index} has {} elements, not 1", other.len()))),
        };
        self.optional(index).map(read).transpose()
    }
}

pub(crate) fn required<T>(found: Option<T>, name: &str) -> Result<T> {
    found.ok_or_else(|| invalid(format!("{name} is missing")))
}

/// The axis that `index` names among `rank`.
pub(crate) fn axis(index: i64, rank: usize) -> Result<usize> {
    tensor::axis(index, rank)
        .ok_or_else(|| invalid(format!("there is no axis {index} among {rank}")))
}

/// The distinct axes that `indices` name among `rank`, in their order.
pub(crate) fn axes(indices: &[i64], rank: usize) -> Result<Vec<usize>> {
    match tensor::reduced_axes(indices, rank) {
        Some(_) => indices.iter().map(|&index| axis(index, rank)).collect(),
        None => Err(invalid(format!("{indices:?} are not distinct axes among {rank}"))),
    }
}

/// The node's name, on the Python line that it came from if the exporter recorded one, or else on `file`.
pub(crate) fn location(node: &NodeProto, file: &Location) -> Location {
    let trace = lookup(&node.metadata_props, "pkg.torch.onnx.stack_trace").unwrap_or_default();
    let frames = trace.lines().filter_map(|line| {
        let (path, rest) = line.trim_start().strip_prefix("File \"")?.rsplit_once("\", line ")?;
        Some((path, rest.split(',').next()?.parse().ok()?))
    });
    let in_torch = |path: &str| {
        let parts: Vec<_> = path.split(['/', '\\']).collect();
        parts.windows(2).any(|pair| pair[0].ends_with("-packages") && pair[1] == "torch")
    };
    let place = match frames.rev().find(|(path, _)| !in_torch(path)) {
        Some((path, line)) => Location::file(printable(path), line, 0),
        None => file.clone(),
    };
    let mut names = std::iter::once(&node.name).chain(&node.output);
    place.named(printable(names.find(|name| !name.is_empty()).unwrap_or(&node.op_type)))
}
