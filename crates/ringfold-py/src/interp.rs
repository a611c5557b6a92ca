//! Method tables written in Python.
//!
//! A method runs on the calling thread, while the walker's thread waits and does for it what it asks of its [`Frame`].

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyTuple};
use ringfold::Workspace;
use ringfold::interp::{self, Call, Flow, Interpreter, Limits, MethodTable, TypePattern};
use ringfold::ir::{self, Datum};
use ringfold::runtime::{CkksDatum, link};
use ringfold_dialects::clear;

use crate::compilation::Compilation;
use crate::engine::Keyring;
use crate::fault::{Outcome, invalid, unsupported};
use crate::from_package;
use crate::ir::{Block, Operation, Type, Value};
use crate::threads::{Line, guarded, interrupted, poll, work};
use crate::values::{self, Held};
use crate::workspace::{Snapshot, arguments, callable};

/// The key that stands for all of Ringfold's own meanings.
const MAIN: &str = "main";

type Request = Box<dyn FnOnce(&mut Call<'_, Datum>) + Send>;

enum Message {
    Request(Request),
    Done(ir::Result<Flow<Datum>>),
}

/// What a method sees of the run: the live values, and ways to run more. It is valid until the method returns.
#[pyclass(frozen, module = "ringfold.interp")]
pub struct Frame {
    walker: Sender<Message>,
    line: Arc<Line>,
    operation: Operation,
    operands: Vec<Datum>,
    keyring: Option<Arc<Keyring>>,
}

impl Frame {
    fn ask<T: Send + 'static>(
        &self,
        py: Python<'_>,
        request: impl FnOnce(&mut Call<'_, Datum>) -> ir::Result<T> + Send + 'static,
    ) -> Outcome<T> {
        let (line, (answer, answered)) = (self.line.clone(), channel());
        let request: Request =
            Box::new(move |call| line.answer(&answer, guarded(|| Ok(request(call)?))));
        self.walker.send(Message::Request(request)).map_err(|_| interrupted())?;
        self.line.wait(py, &answered)?
    }

    fn tuple<'py>(&self, py: Python<'py>, data: &[Datum]) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, values::objects(py, data, self.keyring.as_ref())?)
    }

    /// What a method returned, as the walker takes it.
    fn read_flow(&self, given: &Bound<'_, PyAny>) -> Outcome<Flow<Datum>> {
        let is = |class| given.is_instance(&from_package(given.py(), "interp", class)?);
        let passed = |types: &[ir::Type]| values::results(&given.getattr("values")?, types);
        let program = self.operation.program.read();
        let op = program.op(self.operation.id);
        let operand_types: Vec<_> = op.operand_types().cloned().collect();
        Ok(if is("Successor")? {
            let block = given.getattr("block")?;
            let block = block
                .cast::<Block>()
                .map_err(PyErr::from)?
                .get()
                .within(&self.operation.program)?;
            let types =
                program.arguments(block).iter().map(|&value| program.type_of(value).clone());
            Flow::Successor(block, passed(&types.collect::<Vec<_>>())?)
        } else if is("ReturnValue")? {
            Flow::Return(passed(&operand_types)?)
        } else if is("YieldValue")? {
            Flow::Yield(passed(&[])?)
        } else {
            Flow::Values(values::results(given, &op.result_types().cloned().collect::<Vec<_>>())?)
        })
    }
}

#[pymethods]
impl Frame {
    /// What the operation's operands hold.
    #[getter]
    fn operands<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        self.tuple(py, &self.operands)
    }

    /// What `value` holds. It is an error if that is not computed yet, or was freed after its last use.
    fn get<'py>(&self, py: Python<'py>, value: &Value) -> Outcome<Bound<'py, PyAny>> {
        let (program, value) =
            (self.operation.program.read(), value.within(&self.operation.program)?);
        let index = program.op(self.operation.id).operands().iter().position(|&own| own == value);
        let datum = match index.and_then(|index| self.operands.get(index)) {
            Some(operand) => operand.clone(),
            None => self.ask(py, move |call| call.frame().get(value).cloned())?,
        };
        Ok(values::object(py, &datum, self.keyring.as_ref())?)
    }

    /// What each of `values` holds.
    fn get_values<'py>(
        &self,
        py: Python<'py>,
        values: Vec<PyRef<'py, Value>>,
    ) -> Outcome<Bound<'py, PyTuple>> {
        let held = values.iter().map(|value| self.get(py, value)).collect::<Outcome<Vec<_>>>()?;
        Ok(PyTuple::new(py, held)?)
    }

    /// Runs the method under the next key that has one, and gives what it returned.
    fn next<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        let (class, block, data) = match self.ask(py, |call| call.next())? {
            Flow::Values(data) => return Ok(self.tuple(py, &data)?.into_any()),
            Flow::Successor(id, data) => {
                let block = Block { program: self.operation.program.clone(), id };
                ("Successor", Some(Bound::new(py, block)?.into_any()), data)
            }
            Flow::Return(data) => ("ReturnValue", None, data),
            Flow::Yield(data) => ("YieldValue", None, data),
            _ => return Err(unsupported("only an abstract run can fork")),
        };
        let fields: Vec<_> = block.into_iter().chain(self.tuple(py, &data)?).collect();
        Ok(from_package(py, "interp", class)?.call1(PyTuple::new(py, fields)?)?)
    }

    /// Runs the operation's region at `index`, and gives what it yields.
    #[pyo3(signature = (index, /, *args))]
    fn run_region<'py>(
        &self,
        index: usize,
        args: &Bound<'py, PyTuple>,
    ) -> Outcome<Bound<'py, PyTuple>> {
        let (py, data) = (args.py(), values::data(args, &[])?);
        Ok(self.tuple(py, &self.ask(py, move |call| call.run_region(index, data))?)?)
    }

    /// Calls the function `name`, which some operation must name in an attribute, and gives its results.
    #[pyo3(signature = (name, /, *args))]
    fn call<'py>(&self, name: String, args: &Bound<'py, PyTuple>) -> Outcome<Bound<'py, PyTuple>> {
        let (py, data) = (args.py(), arguments(&self.operation.program.read(), &name, args)?);
        Ok(self.tuple(py, &self.ask(py, move |call| call.call_function(&name, data))?)?)
    }
}

/// Tells the walker that the method is over, even if it never ran or was interrupted.
struct Ending(Sender<Message>);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.send(Message::Done(Err(interrupted()))).ok();
    }
}

fn run_method(
    function: Held,
    keyring: Option<Arc<Keyring>>,
    call: &mut Call<'_, Datum>,
) -> ir::Result<Flow<Datum>> {
    let line = Line::current().ok_or_else(interrupted)?;
    let (walker, messages) = channel();
    let ending = Ending(walker.clone());
    let (operation, operands) = (Operation::shown(call.op()), call.operands().to_vec());
    let frame =
        Frame { walker, line: line.clone(), operation: operation.clone(), operands, keyring };
    let method = move |py: Python<'_>| {
        let frame = Bound::new(py, frame)?;
        frame.get().read_flow(&function.bind(py).call1((&frame, operation))?)
    };
    line.post(method, move |flow| drop({ ending }.0.send(Message::Done(flow))));
    loop {
        match messages.recv().map_err(|_| interrupted())? {
            Message::Request(request) => request(call),
            Message::Done(flow) => return flow,
        }
    }
}

/// An overlay that counts operations and times them, by name and by source line.
#[pyclass(frozen, module = "ringfold.interp")]
#[derive(Default)]
pub struct Profiler(interp::Profiler);

#[pymethods]
impl Profiler {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// For each operation's name, how often it ran and its seconds, the slowest first.
    #[getter]
    fn operations<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        profile_rows(py, &self.0.report().operations)
    }

    /// The same for each source line.
    #[getter]
    fn lines<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        profile_rows(py, &self.0.report().lines)
    }

    /// Forgets all runs so far.
    fn reset(&self) {
        self.0.reset();
    }

    fn __repr__(&self) -> String {
        self.0.report().to_string()
    }
}

fn profile_rows<'py>(py: Python<'py>, rows: &[interp::ProfileRow]) -> PyResult<Bound<'py, PyAny>> {
    let (class, dict) = (from_package(py, "reports", "Timing")?, pyo3::types::PyDict::new(py));
    for row in rows {
        dict.set_item(&row.label, class.call1((row.count, row.time.as_secs_f64()))?)?;
    }
    Ok(dict.into_any())
}

fn pattern(given: &Bound<'_, PyAny>, registry: &ir::Registry) -> Outcome<TypePattern> {
    let py = given.py();
    let text = given.extract::<String>().unwrap_or_default();
    let name = text.trim_start_matches('!');
    Ok(if given.is_none() || given.is(py.get_type::<PyAny>()) {
        TypePattern::Any
    } else if given.is(py.get_type::<PyInt>()) {
        TypePattern::Integer
    } else if given.is(py.get_type::<PyFloat>()) {
        TypePattern::Float
    } else if registry.is_open_type(name) {
        TypePattern::Open(name.into())
    } else {
        Type::read(given, registry)?.into()
    })
}

/// One method: its key, whether it only observes, its operation, its operands' types, and `function(frame, op)`.
type Method<'py> = (String, bool, String, Vec<Bound<'py, PyAny>>, Bound<'py, PyAny>);

fn table(
    (key, observing, operation, types, function): &Method<'_>,
    registry: &ir::Registry,
    keyring: Option<Arc<Keyring>>,
) -> Outcome<MethodTable<Datum>> {
    let (dialect, operation) = match operation.split_once('.') {
        Some((dialect, "*")) => (dialect, "*"),
        Some((dialect, _)) => (dialect, &**operation),
        None => ("*", &**operation),
    };
    let patterns = types.iter().map(|ty| pattern(ty, registry)).collect::<Outcome<Vec<_>>>()?;
    let function = callable(function)?;
    let table = MethodTable::new(dialect).key(&**key);
    let table = if *observing { table.observing() } else { table };
    Ok(table.typed(operation, patterns, move |call| {
        run_method(function.clone(), keyring.clone(), call)
    }))
}

/// Runs the function `entry` with `methods` under `keys`: on ciphertexts if there are any, and else in the clear.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are an Interpreter's fields")]
pub fn interpret<'py>(
    compilation: &Compilation,
    entry: Option<String>,
    args: &Bound<'py, PyTuple>,
    keys: Vec<String>,
    methods: Vec<Method<'py>>,
    profilers: Vec<PyRef<'py, Profiler>>,
    workspace: Option<Bound<'py, PyAny>>,
    max_steps: Option<u64>,
) -> Outcome<Bound<'py, PyAny>> {
    let (program, entry) = (compilation.program().0, entry.unwrap_or_else(|| compilation.entry()));
    let Snapshot { mut workspace, keyring } = compilation.snapshot(args.py(), workspace)?;
    let data = arguments(&program.read(), &entry, args)?;
    let is_encrypted = workspace.engine().is_some() || data.iter().any(Datum::is_secret);
    if is_encrypted && keys.last().is_none_or(|last| last != MAIN) {
        return Err(invalid(format!("an encrypted run needs {MAIN:?} as the last of its keys")));
    }
    // Last key first, since each overlay goes before the others.
    let mut tables = Vec::new();
    for method in keys.iter().rev().flat_map(|key| methods.iter().filter(move |own| own.0 == *key))
    {
        tables.push(table(method, program.read().registry(), Keyring::serving(&workspace))?);
    }
    let profilers: Vec<_> = profilers.iter().map(|profiler| profiler.0.clone()).collect();
    let limits = max_steps.into_iter().fold(Limits::default(), Limits::with_steps);
    let results = work(args.py(), move || {
        let program = program.introduce();
        let watching =
            profilers.iter().enumerate().map(|(i, own)| own.table().key(format!("profiler {i}")));
        if is_encrypted {
            tables
                .into_iter()
                .chain(watching)
                .fold(workspace.set_limits(limits), Workspace::add_overlay);
            return Ok(link(program, &workspace, &entry)?.run_polled(data, poll)?);
        }
        let expand = |key: &String| match &**key {
            MAIN => [Workspace::TABLE_KEY, clear::KEY, MAIN].map(str::to_owned).to_vec(),
            _ => vec![key.clone()],
        };
        let interpreter = Interpreter::new(keys.iter().flat_map(expand))
            .register_all(clear::tables())
            .register_all(workspace.extension_tables())
            .register(clear::materials(&workspace.resolve_materials(&program)?))
            .register_all(tables)
            .limits(limits);
        let linked = watching.fold(interpreter, Interpreter::overlay).link(program, &entry)?;
        Ok(linked.run_polled(data, poll)?)
    })?;
    Ok(values::returned(args.py(), &results, keyring.as_ref())?)
}
