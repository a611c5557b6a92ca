//! The declared types of a model's inputs and outputs.
//!
//! Every dynamic axis of an input is given an extent: by the caller, by its name, or 1 for the batch.

use std::collections::HashMap;

use ringfold_dialects::Role;
use ringfold_dialects::element::Element;
use ringfold_dialects::tensor::element_count;
use ringfold_ir::{Error, Result};

use super::proto::{Attribute, Dimension, ModelProto, TensorType, ValueInfo};
use super::{Options, invalid, printable, unsupported};

pub(crate) struct Input {
    pub role: Role,
    pub element: Element,
    pub shape: Vec<usize>,
    /// Whether its first axis is dynamic.
    pub batched: bool,
}

/// Refuses options that name no input.
pub(crate) fn check_names(declared: &[&ValueInfo], options: &Options) -> Result<()> {
    let names: Vec<_> = declared.iter().map(|input| input.name.as_str()).collect();
    let given = options.shapes.keys().chain(options.roles.keys());
    Error::all(given.filter(|name| !names.contains(&name.as_str())).map(|name| {
        let known = printable(&format!("{names:?}"));
        invalid(format!("the model has no input {name:?}; its inputs are {known}"))
    }))
}

/// What each of `declared` becomes, or why it cannot be an argument.
pub(crate) fn resolve(declared: &[&ValueInfo], options: &Options) -> Vec<Result<Input>> {
    let mut named = HashMap::new();
    for input in declared {
        let given = options.shapes.get(&input.name).into_iter().flatten();
        for (axis, &extent) in axes(input).into_iter().flatten().zip(given) {
            if !axis.dim_param.is_empty() {
                named.entry(axis.dim_param.as_str()).or_insert(extent);
            }
        }
    }
    declared.iter().map(|input| resolve_one(input, &named, options)).collect()
}

/// Whether a sound `model` of operator set `opset` may declare wrong shapes for its outputs.
///
/// skl2onnx does, as for a RidgeClassifier of two classes. PyTorch declares what ONNX's shape inference finds. That
/// misreads a negative axis before set 11, and counts a window that starts in the padding before set 22.
pub(crate) fn may_misdeclare(model: &ModelProto, opset: i64) -> bool {
    let misleads = |attribute: &Attribute| match attribute.name.as_str() {
        "axis" | "axes" => {
            opset < 11 && attribute.ints.iter().chain([&attribute.i]).any(|&i| i < 0)
        }
        "ceil_mode" => opset < 22 && attribute.i != 0,
        _ => false,
    };
    let nodes = model.graph.iter().flat_map(|graph| &graph.node);
    model.producer_name == "skl2onnx" || nodes.flat_map(|node| &node.attribute).any(misleads)
}

/// Refuses a computed `shape` that is not the one that `output` declares.
///
/// Where an input `is_batched`, the first axis may still have the extent that it had in the export.
pub(crate) fn check_output(output: &ValueInfo, shape: &[usize], is_batched: bool) -> Result<()> {
    // Some exporters write no axes for a shape that they do not know.
    let Some(axes) = axes(output).filter(|axes| !axes.is_empty()) else { return Ok(()) };
    let agrees = |(axis, &found)| fixed(axis).is_none_or(|extent| extent == found);
    if axes.len() == shape.len() && axes.iter().zip(shape).skip(is_batched.into()).all(agrees) {
        return Ok(());
    }
    let declared = shown(axes.iter().map(fixed));
    Err(invalid(format!("the file declares the shape {declared}, but its nodes give {shape:?}"))
        .note("if the nodes are right, correct the declared shape or clear it"))
}

fn shown(extents: impl Iterator<Item = Option<usize>>) -> String {
    let extents: Vec<_> = extents.map(|n| n.map_or("?".into(), |n| n.to_string())).collect();
    format!("[{}]", printable(&extents.join(", ")))
}

fn tensor_type(input: &ValueInfo) -> Option<&TensorType> {
    input.r#type.as_ref()?.tensor_type.as_ref()
}

fn axes(input: &ValueInfo) -> Option<&[Dimension]> {
    Some(&tensor_type(input)?.shape.as_ref()?.dim)
}

/// Some exporters write a dynamic axis as -1 or as 0.
fn fixed(axis: &Dimension) -> Option<usize> {
    usize::try_from(axis.dim_value?).ok().filter(|&extent| extent > 0)
}

fn resolve_one(
    input: &ValueInfo,
    named: &HashMap<&str, usize>,
    options: &Options,
) -> Result<Input> {
    const WAY_OUT: &str = "give the input's shape, or export the model with that size fixed";
    let ty = tensor_type(input).ok_or_else(|| unsupported("it is not a dense tensor"))?;
    let element = Element::from_onnx(ty.elem_type.into())?;
    let extent = |axis: &Dimension| fixed(axis).or(named.get(axis.dim_param.as_str()).copied());
    let shape = match (axes(input), options.shapes.get(&input.name)) {
        (None, None) => return Err(invalid("the file does not give its shape").note(WAY_OUT)),
        (None, Some(given)) => given.clone(),
        (Some(axes), Some(given)) => {
            let agrees = |(axis, &given)| extent(axis).is_none_or(|extent| extent == given);
            if axes.len() != given.len() || !axes.iter().zip(given).all(agrees) {
                let shown = shown(axes.iter().map(extent));
                return Err(invalid(format!("it has the shape {shown}, not {given:?}")));
            }
            given.clone()
        }
        (Some(axes), None) => {
            let resolved = axes.iter().enumerate().map(|(index, axis)| {
                extent(axis).or((index == 0).then_some(1)).ok_or_else(|| {
                    let name = printable(&axis.dim_param);
                    invalid(format!("its axis {index} (\"{name}\") is dynamic")).note(WAY_OUT)
                })
            });
            resolved.collect::<Result<_>>()?
        }
    };
    element_count(&shape)?;
    let role = options.roles.get(&input.name).copied().unwrap_or(Role::Encrypted);
    let batched = axes(input).and_then(<[_]>::first).is_some_and(|axis| fixed(axis).is_none());
    Ok(Input { role, element, shape, batched })
}
