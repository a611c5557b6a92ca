//! The declared types of a model's inputs and outputs.
//!
//! Every dynamic axis of an input gets an extent: from the caller, from an example, from another axis of its name, or 1
//! if it is the batch.

use std::collections::{HashMap, HashSet};

use ringfold_dialects::Role;
use ringfold_dialects::element::{Element, ONNX_STRING};
use ringfold_dialects::tensor::element_count;
use ringfold_ir::{Error, Result};

use crate::operators::LEARNING;
use crate::proto::{Attribute, Dimension, GraphProto, ModelProto, TensorType, ValueInfo};
use crate::{Options, invalid, printable, unsupported};

const WAY_OUT: &str = "give examples that have all of the input's axes, give its shape, \
                       or export the model with that size fixed";

/// How much of an input's shape a model's file leaves open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dynamic {
    /// Nothing.
    Nothing,
    /// The size of a batch of tensors, which is 1 unless it is given.
    Batch,
    /// More than that.
    More,
}

/// An input as the file declares it.
pub(crate) struct Declared<'m> {
    pub info: &'m ValueInfo,
    /// None if not even their number is known.
    axes: Option<&'m [Dimension]>,
    /// The axis that would be the batch, if it is dynamic.
    batch: usize,
}

/// An input whose shape is settled.
pub(crate) struct Input {
    pub role: Role,
    pub element: Element,
    pub shape: Vec<usize>,
}

/// Whether `model` is one of a table: it has an operator of `ai.onnx.ml` or a text input, or its exporter writes only such models.
pub(crate) fn is_of_table(model: &ModelProto, graph: &GraphProto) -> bool {
    is_from_table_exporter(model)
        || has_learning_operator(graph)
        || declared(graph).iter().any(Declared::is_text)
}

fn is_from_table_exporter(model: &ModelProto) -> bool {
    ["skl2onnx", "onnxmltools"].iter().any(|name| model.producer_name.eq_ignore_ascii_case(name))
}

fn has_learning_operator(graph: &GraphProto) -> bool {
    let attributes = graph.node.iter().flat_map(|node| &node.attribute);
    graph.node.iter().any(|node| node.domain == LEARNING)
        || attributes.filter_map(|own| own.g.as_deref()).any(has_learning_operator)
}

/// The inputs of `graph`, without the weights that older files list among them.
pub(crate) fn declared(graph: &GraphProto) -> Vec<Declared<'_>> {
    let stored: HashSet<_> = graph.stored_names().collect();
    // A recurrent layer takes time on its first axis and the batch on its second, unless it has a layout.
    let recurrent = graph.node.iter().filter(|node| {
        matches!(node.op_type.as_str(), "RNN" | "GRU" | "LSTM")
            && !node.attribute.iter().any(|own| own.name == "layout" && own.i != 0)
    });
    let time_first: HashSet<_> = recurrent.filter_map(|node| node.input.first()).collect();
    let inputs = graph.input.iter().filter(|info| !stored.contains(info.name.as_str()));
    let declare = |info| {
        let axes = axes(info);
        let is_batch = |axis: &Dimension| matches!(&*axis.dim_param, "batch" | "batch_size");
        let named = axes.and_then(|axes| axes.iter().position(is_batch));
        Declared { info, axes, batch: named.unwrap_or(time_first.contains(&info.name).into()) }
    };
    inputs.map(declare).collect()
}

/// Refuses options that name no input.
pub(crate) fn check_names(declared: &[Declared<'_>], options: &Options) -> Result<()> {
    let names: Vec<_> = declared.iter().map(|input| input.info.name.as_str()).collect();
    let given = options.shapes.keys().chain(options.roles.keys());
    Error::all(given.filter(|name| !names.contains(&name.as_str())).map(|name| {
        let known = printable(&format!("{names:?}"));
        invalid(format!("the model has no input {name:?}; its inputs are {known}"))
    }))
}

/// For each name of an axis, its extent and the input that gave it.
type Named<'m> = HashMap<&'m str, (usize, &'m str)>;

/// What each of `declared` becomes, or why it cannot be an argument.
pub(crate) fn resolve(declared: &[Declared<'_>], options: &Options) -> Vec<Result<Input>> {
    let given: Vec<_> = declared.iter().map(|input| input.given(options)).collect();
    let mut named = Named::new();
    let extents = declared.iter().zip(&given).flat_map(|(input, given)| {
        given.iter().flatten().flatten().copied().enumerate().map(move |extent| (input, extent))
    });
    let batches = declared.iter().map(|input| (input, (input.batch, 1)));
    for (input, (index, extent)) in extents.chain(batches) {
        let axis = input.axes.and_then(|axes| axes.get(index));
        if let Some(axis) = axis.filter(|axis| !axis.dim_param.is_empty()) {
            named.entry(&axis.dim_param).or_insert((extent, &input.info.name));
        }
    }
    let settle = |(input, given): (&Declared<'_>, Result<_>)| {
        let ty = tensor_type(input.info).ok_or_else(|| unsupported("it is not a dense tensor"))?;
        let element = match input.is_text() {
            true => Element::Double,
            false => Element::from_onnx(ty.elem_type.into())?,
        };
        let shape = input.shape(given?, &named)?;
        element_count(&shape)?;
        let role = options.roles.get(&input.info.name).copied().unwrap_or(Role::Encrypted);
        Ok(Input { role, element, shape })
    };
    declared.iter().zip(given).map(settle).collect()
}

impl Declared<'_> {
    pub fn dynamic(&self) -> Dynamic {
        let Some(axes) = self.axes else { return Dynamic::More };
        let open = (0..axes.len()).filter(|&index| fixed(&axes[index]).is_none());
        match open.collect::<Vec<_>>()[..] {
            [] => Dynamic::Nothing,
            [only] if only == self.batch && axes.len() > 1 => Dynamic::Batch,
            _ => Dynamic::More,
        }
    }

    pub fn is_text(&self) -> bool {
        tensor_type(self.info).is_some_and(|ty| i64::from(ty.elem_type) == ONNX_STRING)
    }

    /// Whether its first axis is dynamic.
    pub fn is_batched(&self) -> bool {
        self.axes.and_then(<[_]>::first).is_some_and(|axis| fixed(axis).is_none())
    }

    /// The shape that `options` state, or that their example has.
    fn given(&self, options: &Options) -> Result<Option<Vec<usize>>> {
        let stated = options.shapes.get(&self.info.name);
        let (None, Some(example)) = (stated, options.examples.get(&self.info.name)) else {
            return Ok(stated.cloned());
        };
        let Some(axes) = self.axes else { return Ok(Some(example.clone())) };
        match (self.fitted(axes, example), self.dynamic()) {
            (None, Dynamic::More) if axes.len() > 1 => Err(invalid(format!(
                "it has the shape {}, which an example of the shape {example:?} does not settle",
                shown(axes)
            ))
            .note(WAY_OUT)),
            // Whoever fits the examples to the argument refuses the others.
            (shape, _) => Ok(shape),
        }
    }

    /// The extents of `axes` for an example that has all of them, or lacks a leading batch and axes of 1, or is flat.
    fn fitted(&self, axes: &[Dimension], example: &[usize]) -> Option<Vec<usize>> {
        let extents: Vec<_> = axes.iter().map(fixed).collect();
        // The axes that are `present` take the example's extents, and the others 1.
        let spread = |present: &dyn Fn(usize) -> bool| {
            let mut rest = example.iter().copied();
            let extent = |(index, own): (usize, &Option<usize>)| {
                let extent = if present(index) { rest.next()? } else { 1 };
                own.is_none_or(|own| own == extent).then_some(extent)
            };
            let shape: Option<Vec<_>> = extents.iter().enumerate().map(extent).collect();
            shape.filter(|_| rest.next().is_none())
        };
        let is_batch = |index: usize| index == 0 && extents[0].is_none_or(|extent| extent == 1);
        let flat = || {
            let open =
                (0..axes.len()).filter(|&index| !is_batch(index) && extents[index].is_none());
            let (&[count], &[open]) = (example, &open.collect::<Vec<_>>()[..]) else { return None };
            let mut shape: Vec<_> = extents.iter().map(|extent| extent.unwrap_or(1)).collect();
            let known = element_count(&shape).ok()?;
            shape[open] = count / known;
            // An extent of 1 would take the steps of one sequence for as many samples.
            (count % known == 0 && count > known).then_some(shape)
        };
        // Where the batch is a later axis, an array of rows could not be told from one whole input.
        spread(&|_| true).or_else(|| {
            (self.batch == 0).then_some(())?;
            spread(&|index| !is_batch(index))
                .or_else(|| spread(&|index| !is_batch(index) && extents[index] != Some(1)))
                .or_else(flat)
        })
    }

    fn shape(&self, given: Option<Vec<usize>>, named: &Named<'_>) -> Result<Vec<usize>> {
        let Some(axes) = self.axes else {
            return given.ok_or_else(|| invalid("the file does not give its shape").note(WAY_OUT));
        };
        if let Some(given) = given.as_ref().filter(|given| !agrees(axes, given, 0)) {
            return Err(invalid(format!("it has the shape {}, not {given:?}", shown(axes))));
        }
        let extent = |(index, axis): (usize, &Dimension)| {
            let (name, own) =
                (printable(&axis.dim_param), given.as_ref().map(|shape| shape[index]));
            match (fixed(axis), own, named.get(axis.dim_param.as_str())) {
                (None, Some(own), Some(&(other, input))) if own != other => Err(invalid(format!(
                    "its axis {index} (\"{name}\") is given as {own}, but as {other} for the input {}",
                    printable(input)
                ))),
                (Some(extent), ..) | (_, Some(extent), _) | (.., Some(&(extent, _))) => Ok(extent),
                _ if index == self.batch => Ok(1),
                _ => {
                    Err(invalid(format!("its axis {index} (\"{name}\") is dynamic")).note(WAY_OUT))
                }
            }
        };
        axes.iter().enumerate().map(extent).collect()
    }
}

/// Whether a sound `model` of operator set `opset` may declare wrong shapes for its outputs.
///
/// skl2onnx and onnxmltools do, as for a RidgeClassifier of two classes. PyTorch declares what ONNX's shape inference finds. That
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
    is_from_table_exporter(model) || nodes.flat_map(|node| &node.attribute).any(misleads)
}

/// How many first axes of an output may still have their old extents, since `inputs` were made dynamic after the export.
pub(crate) fn stale_axes(inputs: &[Declared<'_>]) -> usize {
    let is_open = |axes: &[Dimension]| axes.iter().skip(1).any(|axis| fixed(axis).is_none());
    match inputs.iter().any(|input| input.axes.is_some_and(is_open)) {
        true => usize::MAX,
        false => inputs.iter().any(Declared::is_batched).into(),
    }
}

/// Refuses a computed `shape` that is not the one that `output` declares, but for its first `unchecked` extents.
pub(crate) fn check_output(output: &ValueInfo, shape: &[usize], unchecked: usize) -> Result<()> {
    // Some exporters write no axes for a shape that they do not know.
    let Some(axes) = axes(output).filter(|axes| !axes.is_empty()) else { return Ok(()) };
    if agrees(axes, shape, unchecked) {
        return Ok(());
    }
    let declared = shown(axes);
    Err(invalid(format!("the file declares the shape {declared}, but its nodes give {shape:?}"))
        .note("if the nodes are right, correct the declared shape or clear it"))
}

/// Whether `shape` has the fixed extents of `axes`, but for the first `unchecked`.
fn agrees(axes: &[Dimension], shape: &[usize], unchecked: usize) -> bool {
    let agrees = |(axis, &found)| fixed(axis).is_none_or(|extent| extent == found);
    axes.len() == shape.len() && axes.iter().zip(shape).skip(unchecked).all(agrees)
}

fn shown(axes: &[Dimension]) -> String {
    let show = |axis: &Dimension| match fixed(axis) {
        Some(extent) => extent.to_string(),
        None if axis.dim_param.is_empty() => "?".into(),
        None => axis.dim_param.clone(),
    };
    format!("[{}]", printable(&axes.iter().map(show).collect::<Vec<_>>().join(", ")))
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
