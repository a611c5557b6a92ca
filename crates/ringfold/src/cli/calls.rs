//! Fits the samples of a data file to the arguments of a model.

use std::collections::HashSet;
use std::path::Path;

use ringfold_client::Refusals;
use ringfold_data::{Columns, SampleFile, Samples};
use ringfold_dialects::table::{Classes, Table};
use ringfold_dialects::{Interval, ProgramMetadata, State, tensor_shape};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Counted, Error, ErrorKind, Location, Result, Tensor, Type, TypeKind};

use crate::{ClientPlan, Input};

/// In a model's calling convention, the names of its examples' columns.
pub(super) const COLUMNS: &str = "columns";

/// What a model takes.
pub(super) struct Inputs {
    arguments: Vec<Argument>,
    pub(super) columns: Columns,
    /// Those of a classifier.
    pub(super) classes: Option<Classes>,
}

/// An argument, with its shape if the model states one.
struct Argument {
    name: String,
    shape: Option<Vec<usize>>,
    /// Whether that shape only counts slots, and so binds no tensor that brings its own.
    is_loose: bool,
}

impl Inputs {
    /// Arguments that are single numbers name their own columns, unless a `table` does.
    fn new(arguments: Vec<Argument>, table: Option<Table>) -> Self {
        let is_named = |argument: &Argument| argument.count() == Some(1) && is_name(&argument.name);
        let names =
            arguments.iter().map(|argument| is_named(argument).then(|| argument.name.clone()));
        let wanted: Vec<_> = names.collect::<Option<_>>().unwrap_or_default();
        // A lone argument is called `x` or `input`, whatever it holds.
        let may_rename = wanted.len() == 1;
        let Table { columns: cells, classes, .. } = table.unwrap_or_default();
        let names: Vec<_> = cells.iter().map(|cell| cell.name.clone()).collect();
        let counted = |own: &Argument| (own.name.clone(), own.count().unwrap_or(0));
        let counts = arguments.iter().map(counted).collect();
        let columns =
            Columns { wanted, may_rename, cells, arguments: counts, ..Columns::default() };
        let own = Self { arguments, columns, classes };
        if are_distinct(&names) { own.named(names) } else { own }
    }

    /// The arguments of the entry function of `source`.
    pub(super) fn of_source(source: &Compilation) -> Result<Self> {
        let program = &source.program;
        let values = program.function_arguments(source.entry())?;
        let argument = |(name, &value)| {
            let ty: &Type = program.type_of(value);
            let is_number =
                matches!(ty.kind(), TypeKind::Int(..) | TypeKind::Index | TypeKind::Float(_));
            Argument {
                name,
                shape: tensor_shape(ty).or(is_number.then(Vec::new)),
                is_loose: State::of(ty).shape.is_none() && !is_number,
            }
        };
        let named = program.input_names(source.entry())?.into_iter().zip(values);
        Ok(Self::new(named.map(argument).collect(), program.table()?))
    }

    /// The arguments of a compiled model.
    pub(super) fn of_plan(plan: &ClientPlan) -> Self {
        let argument = |Input { name, shape, .. }: &Input| Argument {
            name: name.clone(),
            shape: Some(shape.clone()),
            is_loose: false,
        };
        let stored = plan.convention().and_then(|convention| convention.get(COLUMNS)?.as_array());
        let names = stored.into_iter().flatten().filter_map(|name| name.as_str().map(String::from));
        Self::new(plan.inputs().iter().map(argument).collect(), plan.table().cloned())
            .named(names.collect())
    }

    /// These, with a column of each of `names`, if there are any.
    pub(super) fn named(mut self, names: Vec<String>) -> Self {
        if !names.is_empty() {
            (self.columns.wanted, self.columns.may_rename) = (names, false);
        }
        self
    }

    /// The `calls` that hold a category or a missing value which the model's table forbids.
    pub(super) fn refusals(&self, calls: &[Vec<Tensor>]) -> Refusals {
        let (mut cells, mut refusals) = (&self.columns.cells[..], Refusals::default());
        let input = |argument: &Argument| {
            let cells = cells.split_off(..argument.count()?)?.to_vec();
            let (name, shape) = (argument.name.clone(), argument.shape.clone()?);
            let mut input = Input::new(name, shape, Interval::ALL, None, false);
            input.cells = cells;
            Some(input)
        };
        let inputs: Vec<_> = self.arguments.iter().map_while(input).collect();
        for (sample, call) in calls.iter().enumerate() {
            if let Err(fault) = inputs.iter().zip(call).try_for_each(|(own, it)| own.check(it)) {
                refusals.add(sample, fault);
            }
        }
        refusals
    }

    /// One call of ones, if every shape is known and small.
    pub(super) fn made_up(&self) -> Option<Vec<Tensor>> {
        let tensor = |argument: &Argument| {
            argument.count().filter(|&count| count <= 1 << 20)?;
            Some(Tensor::ones(argument.shape.as_deref()?))
        };
        self.arguments.iter().map(tensor).collect()
    }
}

/// Whether `text` tells a column from others, as a position does not.
fn is_name(text: &str) -> bool {
    text.contains(char::is_alphabetic)
}

/// Whether `names` tell all their columns apart.
fn are_distinct(names: &[String]) -> bool {
    names.iter().filter(|name| is_name(name)).collect::<HashSet<_>>().len() == names.len()
}

impl Argument {
    fn count(&self) -> Option<usize> {
        self.shape
            .as_ref()
            .map(|shape| shape.iter().fold(1, |count: usize, &extent| count.saturating_mul(extent)))
    }

    /// `tensor` in this argument's shape, if it has as many elements.
    fn fitted(&self, tensor: &Tensor) -> Option<Tensor> {
        let Some(shape) = &self.shape else { return Some(tensor.clone()) };
        tensor.to_shape(shape.as_slice()).ok().map(|view| view.to_shared())
    }
}

/// The calls in a data file.
#[derive(Default)]
pub(super) struct Calls {
    pub(super) calls: Vec<Vec<Tensor>>,
    /// Where each stands in the file.
    pub(super) places: Vec<Location>,
    /// Whether the file has a sample a row, and not the arguments of one call.
    pub(super) has_rows: bool,
    /// The name of each value of a row, if the file's header tells them all apart.
    pub(super) columns: Vec<String>,
    /// Those names, whether or not it does.
    pub(super) header: Vec<String>,
}

impl Calls {
    /// Refuses, by their places in the file, the calls that `plan` does not allow.
    pub(super) fn check(&self, plan: &ClientPlan) -> Result<()> {
        self.report(plan.out_of_bounds(&self.calls)?)
    }

    /// The line of each call, if the file is a table.
    pub(super) fn lines(&self) -> Option<Vec<u32>> {
        let line = |place: &Location| Some(place.position()?.1).filter(|&line| line > 0);
        self.places.iter().map(line).collect()
    }

    /// `refusals` among these calls, with where in the file they stand.
    pub(super) fn place(&self, refusals: Refusals) -> Refusals {
        refusals.at(|sample| self.places[sample].clone())
    }

    /// Fails if there are `refusals` among these calls.
    pub(super) fn report(&self, refusals: Refusals) -> Result<()> {
        self.place(refusals).into_result(self.calls.len(), None)
    }

    /// These without the `refusals`, or an error if none is left.
    pub(super) fn without(&self, refusals: Refusals) -> Result<Self> {
        let kept = refusals.others(self.calls.len());
        if kept.is_empty() {
            self.report(refusals)?;
        }
        Ok(Self {
            calls: kept.iter().map(|&at| self.calls[at].clone()).collect(),
            places: kept.iter().map(|&at| self.places[at].clone()).collect(),
            has_rows: self.has_rows,
            columns: self.columns.clone(),
            header: self.header.clone(),
        })
    }

    /// The calls of `part`, a plan for [some arguments](ClientPlan::only) of `whole`.
    pub(super) fn read_part(path: &Path, whole: &ClientPlan, part: &ClientPlan) -> Result<Self> {
        if let [matrix] = part.inputs()
            && let [count, row @ ..] = &squeezed(&matrix.shape)[..]
            && !row.is_empty()
            && !has_rows_of(path, matrix.shape.iter().product())
        {
            return Self::read_matrix(path, matrix, (*count, row));
        }
        let (inputs, is_in) = (Inputs::of_plan(part), |plan: &ClientPlan, column: &str| {
            plan.inputs().iter().any(|input| input.name.eq_ignore_ascii_case(column))
        });
        let calls = Self::read(path, &inputs)?;
        let is_foreign = |column: &&String| {
            is_in(whole, column) && !is_in(part, column) && !inputs.columns.wanted.contains(column)
        };
        match calls.header.iter().find(is_foreign) {
            None => Ok(calls),
            Some(column) => {
                let own = names(&inputs.arguments);
                let message = format!("the column {column:?} is another argument than {own}");
                Err(refusal(message).at(&Location::of_path(path)))
            }
        }
    }

    /// The one call in a file that has each of the `count` rows of `matrix` in a row of its own.
    fn read_matrix(path: &Path, matrix: &Input, (count, row): (usize, &[usize])) -> Result<Self> {
        let Input { name, shape, .. } = matrix;
        let row = Argument { name: name.clone(), shape: Some(row.into()), is_loose: false };
        let inputs = Inputs::new(vec![row], None);
        let as_matrix = format!("The file is read as the rows of {name:?}, of shape {shape:?}.");
        let rows = Self::read(path, &inputs).map_err(|fault| fault.note(as_matrix))?.calls;
        if rows.len() != count {
            let found = Counted(rows.len(), "row");
            let message = format!("the file has {found}, but {name:?} has the shape {shape:?}");
            return Err(refusal(message).at(&Location::of_path(path)));
        }
        let mut elements = rows.iter().flatten().flatten().copied();
        let next = || elements.next().unwrap_or_default();
        let calls = vec![vec![Tensor::from_shape_simple_fn(shape.clone(), next)]];
        Ok(Self { calls, places: vec![Location::of_path(path)], ..Self::default() })
    }

    pub(super) fn read(path: &Path, Inputs { arguments, columns, .. }: &Inputs) -> Result<Self> {
        let whole = Location::of_path(path);
        let count: Option<usize> = arguments
            .iter()
            .map(Argument::count)
            .try_fold(0, |sum: usize, count| Some(sum.saturating_add(count?)));
        let SampleFile { samples, column_names, notes, .. } =
            ringfold_data::read_columns(path, count, columns)?;
        notes.iter().for_each(super::say);
        match samples {
            Samples::Call(named) => {
                let call = by_name(&named, arguments).map_err(|fault| fault.at(&whole))?;
                Ok(Self { calls: vec![call], places: vec![whole], ..Self::default() })
            }
            Samples::Rows(mut rows) => {
                if rows.len() > 1
                    && count == Some(rows.len())
                    && rows.iter().all(|(_, row)| row.ndim() == 0)
                {
                    // A plain vector of the model's own length is one sample.
                    let vector: ndarray::Array1<f64> =
                        rows.iter().flat_map(|(_, row)| row).copied().collect();
                    rows = vec![(whole, vector.into_dyn().into_shared())];
                }
                let calls = rows.iter().map(|(place, row)| {
                    from_row(row, arguments, count).map_err(|fault| fault.at(place))
                });
                Ok(Self {
                    calls: calls.collect::<Result<_>>()?,
                    places: rows.into_iter().map(|row| row.0).collect(),
                    has_rows: true,
                    columns: if are_distinct(&column_names) {
                        column_names.clone()
                    } else {
                        Vec::new()
                    },
                    header: column_names,
                })
            }
            _ => Err(refusal("the file holds neither rows nor a call".into()).at(&whole)),
        }
    }
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Input, message)
}

fn names(arguments: &[Argument]) -> String {
    arguments.iter().map(|argument| &*argument.name).collect::<Vec<_>>().join(", ")
}

fn by_name(named: &[(String, Tensor)], arguments: &[Argument]) -> Result<Vec<Tensor>> {
    let strays =
        named.iter().filter(|(name, _)| arguments.iter().all(|argument| argument.name != *name));
    let mut faults: Vec<_> = strays
        .map(|(name, _)| {
            format!("{name:?} is no argument of the model, which takes: {}", names(arguments))
        })
        .collect();
    let mut call = Vec::new();
    for argument in arguments {
        let Argument { name, shape, is_loose } = argument;
        match named
            .iter()
            .find(|(given, _)| given == name)
            .map(|(_, tensor)| (tensor, argument.fitted(tensor)))
        {
            None => faults.push(format!("there is no value for the argument {name:?}")),
            Some((tensor, _)) if *is_loose => call.push(tensor.clone()),
            Some((tensor, Some(fitted)))
                if tensor.ndim() <= 1 || squeezed(tensor.shape()) == squeezed(fitted.shape()) =>
            {
                call.push(fitted)
            }
            Some((tensor, _)) => faults.push(format!(
                "{name:?} has the shape {:?}, but the model takes {:?}",
                tensor.shape(),
                shape.clone().unwrap_or_default()
            )),
        }
    }
    Error::all(faults.into_iter().map(refusal)).map(|()| call)
}

/// The extents other than 1.
fn squeezed(shape: &[usize]) -> Vec<usize> {
    shape.iter().copied().filter(|&extent| extent != 1).collect()
}

/// Whether the file names its arguments, or has whole samples of `count` values in its rows or in one column.
fn has_rows_of(path: &Path, count: usize) -> bool {
    let shapes = Columns { only_shapes: true, ..Columns::default() };
    ringfold_data::read_columns(path, None, &shapes).is_ok_and(|file| match file.samples {
        Samples::Rows(rows) => rows.iter().all(|(_, row)| row.len() >= count || row.ndim() == 0),
        _ => true,
    })
}

/// The arguments that one row holds, one after another. Together they have `count` elements, if that is known.
fn from_row(row: &Tensor, arguments: &[Argument], count: Option<usize>) -> Result<Vec<Tensor>> {
    match (count, arguments) {
        (Some(count), _) if count != row.len() => {
            let fault = refusal(format!(
                "this sample has {} values, but the model takes {count}",
                row.len()
            ));
            Err(match arguments.first().and_then(|first| first.shape.as_deref()) {
                Some(shape @ &[batch, _, ..]) if batch.checked_mul(row.len()) == Some(count) => fault.note(format!(
                    "its input has the shape {shape:?}; if that is a batch of {batch}, export it for one sample, or with a dynamic first axis"
                )),
                _ => fault,
            })
        }
        (_, [only]) => match only.fitted(row) {
            Some(fitted)
                if row.ndim() <= 1
                    || squeezed(fitted.shape()).len() <= 1
                    || squeezed(row.shape()) == squeezed(fitted.shape()) =>
            {
                Ok(vec![fitted])
            }
            _ => Err(refusal(format!(
                "this sample has the shape {:?}, but the model takes {:?}",
                row.shape(),
                only.shape.clone().unwrap_or_default()
            ))),
        },
        (None, _) => Err(refusal(format!(
            "the model takes several arguments ({}) of unstated shapes; name them in a .json file",
            names(arguments)
        ))),
        (Some(_), _) => {
            let mut elements = row.iter().copied();
            let take = |argument: &Argument| {
                Tensor::from_shape_simple_fn(argument.shape.clone().unwrap_or_default(), || {
                    elements.next().unwrap_or_default()
                })
            };
            Ok(arguments.iter().map(take).collect())
        }
    }
}
