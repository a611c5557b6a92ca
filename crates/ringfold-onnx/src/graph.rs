//! The walk over a graph, in the file's order, past the nodes that no output needs.
//!
//! A node that fails leaves its outputs without a value. Nodes that take those are still checked for their operator
//! and attributes, but add no fault for the missing input, so each cause is reported once.

use std::collections::{HashMap, HashSet};

use ringfold_dialects::tensor::Operation::{Max, Min, Sort, TakeAlong};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Error, Location, Result};

use super::files::Folder;
use super::node::{self, Node, required};
use super::operators::{self, Rule, Scanning};
use super::proto::{AttributeType, GraphProto, ModelProto, NodeProto, OperatorSetId};
use super::terms::{Draft, Form, Term, Terms};
use super::{Interface, Options, classes, invalid, printable, signature, tensors, unsupported};

/// The newest default operator set whose changes have been looked at.
const NEWEST_OPSET: i64 = 29;
/// The oldest set in which every operator that is read means what it does today.
const OLDEST_OPSET: i64 = 7;
/// The operators that had other defaults, modes or rules of broadcasting before it, with no attribute to show that.
const CHANGED_BY_THEN: [&str; 9] =
    ["BatchNormalization", "Dropout", "GRU", "LSTM", "PRelu", "RNN", "Selu", "Tile", "Upsample"];
/// The newest set of `ai.onnx.ml`.
const NEWEST_LEARNING_OPSET: i64 = 5;
/// The most faults that are listed.
const MAX_FAULTS: usize = 100;

struct Walk<'m> {
    terms: Terms,
    /// None where a fault has been reported.
    values: HashMap<&'m str, Option<Term>>,
    faults: Vec<Error>,
    opset: Option<i64>,
    file: &'m Location,
    folder: Option<&'m Folder>,
}

/// The Program of the main `graph` of `model`, which is in `file`.
pub(crate) fn import(
    model: &ModelProto,
    graph: &GraphProto,
    options: &Options,
    file: &Location,
    folder: Option<&Folder>,
) -> Result<Compilation> {
    let opset = default_version(&model.opset_import)?;
    let mut terms = Terms::new(file.clone());
    terms.table =
        signature::is_of_table(model, graph).then(|| Draft::new(model.producer_name == "skl2onnx"));
    let mut walk = Walk { terms, values: HashMap::new(), faults: Vec::new(), opset, file, folder };
    let mut interface = Interface::default();

    let declared = signature::declared(graph);
    signature::check_names(&declared, options)?;
    for (own, input) in declared.iter().zip(signature::resolve(&declared, options)) {
        if own.is_batched() {
            interface.batched_inputs.push(own.info.name.clone());
        }
        walk.declare("input", &own.info.name, |terms| {
            let input = input?;
            let term = terms.push(Form::Input(input.role), input.shape, input.element)?;
            if own.is_text() {
                terms.as_text(term);
            }
            if terms.table.is_some() {
                // A lone input is called `X` or `input`, whatever it holds.
                terms.add_columns(term, if declared.len() > 1 { &own.info.name } else { "" })?;
            }
            Ok(term)
        });
    }

    let checks_shapes = !signature::may_misdeclare(model, opset.unwrap_or(NEWEST_OPSET));
    let (stale, mut results) = (signature::stale_axes(&declared), Vec::new());
    let outputs = walk.graph(graph);
    // Whoever has the scores finds the label for nothing.
    let has_scores = outputs.iter().flatten().any(|&term| may_be_scores(&walk.terms, term));
    let mut labels = Vec::new();
    for (output, term) in graph.output.iter().zip(outputs) {
        let Some(term) = term else { continue };
        let facts = &walk.terms[term];
        labels.extend(facts.is_label.then_some((&output.name, term)));
        if matches!(facts.form, Form::Label) || facts.is_text || facts.is_label && has_scores {
            interface.dropped_outputs.push(output.name.clone());
            continue;
        }
        let mut checked = walk.terms.check_tensor(term).and(walk.terms.check_exact(term));
        if checks_shapes {
            checked = checked.and(signature::check_output(output, &walk.terms[term].shape, stale));
        }
        if let Err(fault) = checked {
            walk.report(fault.at(&walk.place("output", &output.name)));
        } else {
            interface.outputs.push(output.name.clone());
            results.push(term);
        }
    }
    Error::all(walk.faults)?;
    if graph.output.is_empty() {
        return Err(invalid("the model has no output"));
    }
    let mut reading = classes::Reading::default();
    if let (Some(_), &[(name, label)]) = (&walk.terms.table, &labels[..]) {
        reading = classes::read(&mut walk.terms, label, &results, has_scores)?;
        if let Some(added) = reading.added {
            interface.dropped_outputs.retain(|dropped| dropped != name);
            interface.outputs.push(name.clone());
            results.push(added);
        }
    }
    if results.is_empty() {
        return Err(unsupported("every output is text, or a label that is no number")
            .note("export the scores too, or number the classes"));
    }
    let mut compilation = walk.terms.finish(&results, reading.classes)?;
    compilation.workspace.insert(Interface::KEY, interface);
    Ok(compilation)
}

/// Whether the output `term` may tell a label. The best scores alone do not tell whose they are.
fn may_be_scores(terms: &Terms, mut term: Term) -> bool {
    while !terms[term].is_label && !terms[term].is_text {
        match &terms[term].form {
            Form::Apply(Max { .. } | Min { .. } | Sort { .. } | TakeAlong { .. }, _) => break,
            Form::Apply(operation, operands) if operation.moves_elements() => term = operands[0],
            _ => return true,
        }
    }
    false
}

/// The version of the default operator set, if every set that is read has a known one. Of several, the highest counts.
fn default_version(opsets: &[OperatorSetId]) -> Result<Option<i64>> {
    let highest = |is_meant: fn(&str) -> bool| {
        opsets.iter().filter(|set| is_meant(&set.domain)).map(|set| set.version).max()
    };
    if let Some(version) = highest(|domain| domain == operators::LEARNING)
        && version > NEWEST_LEARNING_OPSET
    {
        return Err(unsupported(format!(
            "version {version} of {} is not known",
            operators::LEARNING
        ))
        .note(format!("export the model with a version of at most {NEWEST_LEARNING_OPSET}")));
    }
    match highest(operators::is_default) {
        Some(version) if !(1..=NEWEST_OPSET).contains(&version) => {
            Err(unsupported(format!("operator set {version} is not known"))
                .note(format!("export the model with an opset of at most {NEWEST_OPSET}")))
        }
        version => Ok(version),
    }
}

/// The names that the outputs of `graph` depend on, in it or outside it.
fn needed_names(graph: &GraphProto) -> HashSet<&str> {
    let mut needed: HashSet<_> = graph.output.iter().map(|output| output.name.as_str()).collect();
    for node in graph.node.iter().rev() {
        if is_needed(node, &needed) {
            needed.extend(node.input.iter().map(String::as_str));
            let branches = node.attribute.iter().filter_map(|attribute| attribute.g.as_deref());
            needed.extend(branches.flat_map(needed_names));
        }
    }
    needed
}

fn is_needed(node: &NodeProto, needed: &HashSet<&str>) -> bool {
    node.output.iter().any(|name| !name.is_empty() && needed.contains(name.as_str()))
}

impl<'m> Walk<'m> {
    fn report(&mut self, fault: Error) {
        if self.faults.len() < MAX_FAULTS {
            self.faults.push(fault);
        } else if self.faults.len() == MAX_FAULTS {
            self.faults.push(invalid("further faults are not listed").at(self.file));
        }
    }

    fn place(&self, what: &str, name: &str) -> Location {
        self.file.clone().named(format!("{what} {}", printable(name)))
    }

    /// Defines an input or a weight.
    fn declare(
        &mut self,
        what: &str,
        name: &'m str,
        make: impl FnOnce(&mut Terms) -> Result<Term>,
    ) {
        let place = self.place(what, name);
        self.terms.location = place.clone();
        let term = make(&mut self.terms).map_err(|fault| self.report(fault.at(&place)));
        self.define(name, term.ok());
    }

    fn define(&mut self, name: &'m str, term: Option<Term>) {
        if let Some(term) = term {
            self.terms.name(term, name);
        }
        if self.values.insert(name, term).is_some() {
            self.report(invalid("it is defined twice").at(&self.place("value", name)));
        }
    }

    fn find(&self, name: &str) -> Result<Option<Term>> {
        self.values.get(name).copied().ok_or_else(|| {
            invalid(format!("\"{}\" is used, but nothing before defines it", printable(name)))
        })
    }

    /// The outputs of `graph`. Its own names go out of scope afterwards.
    fn graph(&mut self, graph: &'m GraphProto) -> Vec<Option<Term>> {
        let (needed, folder) = (needed_names(graph), self.folder);
        for tensor in graph.initializer.iter().filter(|tensor| needed.contains(&*tensor.name)) {
            self.declare("weight", &tensor.name, |terms| tensors::dense(tensor, folder, terms));
        }
        for tensor in &graph.sparse_initializer {
            if let Some(values) = tensor.values.as_ref().filter(|v| needed.contains(&*v.name)) {
                self.declare("weight", &values.name, |terms| {
                    tensors::sparse(tensor, folder, terms)
                });
            }
        }
        for node in graph.node.iter().filter(|node| is_needed(node, &needed)) {
            self.node(node, &needed);
        }
        let mut outputs = Vec::new();
        for output in &graph.output {
            let found = self.find(&output.name).map_err(|fault| self.report(fault.at(self.file)));
            outputs.push(found.ok().flatten());
        }
        let computed = graph.node.iter().flat_map(|node| &node.output).map(String::as_str);
        for name in graph.stored_names().chain(computed) {
            self.values.remove(name);
        }
        outputs
    }

    fn node(&mut self, node: &'m NodeProto, needed: &HashSet<&str>) {
        let location = node::location(node, self.file);
        self.terms.location = location.clone();
        let checked = self.evaluate(node).and_then(|results| {
            let given = results.as_ref().map_or(usize::MAX, Vec::len);
            let mut rest = node.output.iter().enumerate().skip(given);
            match rest.find(|(_, name)| !name.is_empty() && needed.contains(name.as_str())) {
                Some((index, _)) => Err(unsupported(format!("output {index} is not supported"))),
                None => Ok(results),
            }
        });
        let results = checked.unwrap_or_else(|fault| {
            let message = format!("{}: {}", printable(&node.op_type), fault.message());
            let named = Error::new(fault.kind(), message).at(&location);
            self.report(fault.notes().iter().fold(named, Error::note));
            None
        });
        for (index, name) in node.output.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            self.define(name, results.as_ref().and_then(|results| results.get(index)).copied());
        }
    }

    /// The outputs of `proto`, or none if something that it needs has failed.
    fn evaluate(&mut self, proto: &'m NodeProto) -> Result<Option<Vec<Term>>> {
        let operator = operators::find(proto)?;
        let opset = match self.opset {
            None if operators::is_default(&proto.domain) => {
                return Err(invalid("the model does not name its operator set")
                    .note("the file may be cut short"));
            }
            opset => opset.unwrap_or(NEWEST_OPSET),
        };
        if opset < OLDEST_OPSET && CHANGED_BY_THEN.contains(&proto.op_type.as_str()) {
            return Err(unsupported(format!("its form in operator set {opset} is not supported"))
                .note(format!(
                    "bring the model to {OLDEST_OPSET} or later with onnx.version_converter"
                )));
        }
        let mut inputs = Vec::new();
        for name in &proto.input {
            if name.is_empty() {
                inputs.push(None);
            } else if let Some(term) = self.find(name)? {
                inputs.push(Some(term));
            } else {
                return Ok(None);
            }
        }
        let node = Node { proto, inputs, opset, folder: self.folder };
        if let Rule::Branch = operator.rule {
            let holds = required(node.scalar(0, &self.terms)?, "the condition")? != 0.0;
            let name = if holds { "then_branch" } else { "else_branch" };
            let branch = node.attribute(name, AttributeType::Graph)?;
            // The decoder's own limit on nesting bounds this recursion.
            let outputs = self.graph(required(branch.and_then(|found| found.g.as_ref()), name)?);
            return Ok(outputs.into_iter().collect());
        }
        if let Rule::Scan = operator.rule {
            let scan = Scanning::start(&node, &mut self.terms)?;
            let names = || scan.body.input.iter().map(|input| input.name.as_str());
            names().zip(scan.inputs).for_each(|(name, term)| self.define(name, Some(term)));
            let outputs: Option<Vec<_>> = self.graph(scan.body).into_iter().collect();
            for name in names() {
                self.values.remove(name);
            }
            return outputs.map(|all| scan.finish(&node, &mut self.terms, &all)).transpose();
        }
        operator.evaluate(&node, &mut self.terms).map(Some)
    }
}
