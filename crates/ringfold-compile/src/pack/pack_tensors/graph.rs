//! Reads a function as the classes and edges that the layout search works on.

use ringfold_dialects::tensor::Operation;
use ringfold_dialects::tiles::Layout;
use ringfold_dialects::{State, ckks, logical};
use ringfold_ir::{Block, Error, ErrorKind, Op, OpRef, Program, Result, Value};
use rustc_hash::FxHashMap;

use crate::analyses::handler_keys;
use crate::analyses::linear_forms::{Linear, linear_form};
use crate::analyses::shapes::Shapes;
use crate::pack::kernels::{Library, Task};
use crate::pack::relative;
use crate::pack::search::{Class, Edge};

/// What an operation is to the packer.
pub(super) enum Kind {
    /// It takes and gives no secret.
    Public,
    /// It works on each element in its place.
    Elementwise(Operation),
    /// A linear map of one secret, or a product of two batches of secret matrices.
    Task(Operation),
    /// A slot-level operation or a user's: it is kept, and gets its secrets in order, in one ciphertext each.
    Opaque,
    Return,
}

pub(super) fn kind(op: OpRef<'_>, shapes: &Shapes) -> Result<Kind> {
    use Operation::*;
    if op.next().is_none() {
        return Ok(Kind::Return);
    }
    if secrets(op, shapes).next().is_none() {
        return Ok(Kind::Public);
    }
    match Operation::of(op) {
        Ok(Call(_)) | Err(_) => Ok(Kind::Opaque),
        Ok(
            operation @ (Add | Subtract | Multiply | Negate | Reshape { .. } | Polynomial { .. }),
        ) => Ok(Kind::Elementwise(operation)),
        Ok(operation @ (LinearMap { .. } | LinearNest { .. }))
            if !op.operands()[1..].iter().any(|&operand| shapes.is_secret(operand)) =>
        {
            Ok(Kind::Task(operation))
        }
        Ok(Matmul) if product_sizes(op, shapes).is_some() => Ok(Kind::Task(Matmul)),
        Ok(_) => {
            Err(op
                .error(ErrorKind::Unsupported, "cannot be computed on secrets with these operands"))
        }
    }
}

/// The sizes of the matrix product `op`, if it is one of two batches of as many secrets.
fn product_sizes(op: OpRef<'_>, shapes: &Shapes) -> Option<[usize; 4]> {
    let shape = |at: usize| {
        op.operands().get(at).filter(|&&it| shapes.is_secret(it)).and_then(|&it| shapes.shape(it))
    };
    match (shape(0)?, shape(1)?) {
        (&[batch, rows, inner], &[other, _, columns]) if batch == other => {
            Some([batch, rows, inner, columns])
        }
        _ => None,
    }
}

/// The secrets that `op` takes or gives, and those that its regions take from outside.
pub(super) fn secrets<'a>(op: OpRef<'a>, shapes: &'a Shapes) -> impl Iterator<Item = Value> + 'a {
    op.walk()
        .flat_map(OpRef::operands)
        .chain(op.results())
        .copied()
        .filter(|&value| shapes.is_secret(value))
}

/// The classes and edges of one block.
pub(super) struct Graph {
    pub(super) classes: Vec<Class>,
    pub(super) edges: Vec<Edge>,
    /// For each edge, its linear map if it is one.
    pub(super) maps: Vec<Option<Linear>>,
    pub(super) class_of: FxHashMap<Value, usize>,
    pub(super) edge_of: FxHashMap<Op, usize>,
}

/// Sets of values, joined by union-find.
#[derive(Default)]
struct Sets(FxHashMap<Value, Value>);

impl Sets {
    fn root(&mut self, value: Value) -> Value {
        let root = std::iter::successors(Some(value), |value| self.0.get(value).copied())
            .last()
            .unwrap_or(value);
        let mut step = value;
        while step != root {
            step = self.0.insert(step, root).unwrap_or(root);
        }
        root
    }

    fn join(&mut self, a: Value, b: Value) {
        let (a, b) = (self.root(a), self.root(b));
        if a != b {
            self.0.insert(b, a);
        }
    }
}

impl Graph {
    /// Reads `block`, all of whose secrets have a shape. Its arguments and results are in order unless `has_client`.
    pub(super) fn read(
        program: &Program,
        block: Block,
        shapes: &Shapes,
        has_client: bool,
        library: &Library,
    ) -> Result<Self> {
        let mut sets = Sets::default();
        for op in program.ops(block) {
            if let Kind::Elementwise(_) = kind(op, shapes)? {
                let count =
                    |value| shapes.shape(value).map(|shape| shape.iter().product::<usize>());
                for secret in secrets(op, shapes) {
                    if count(secret) != count(op.results()[0]) {
                        return Err(op.error(
                            ErrorKind::Unsupported,
                            "broadcasts a secret; run fuse-linear-maps first",
                        ));
                    }
                    sets.join(secret, op.results()[0]);
                }
            }
        }
        let mut graph = Self {
            classes: Vec::new(),
            edges: Vec::new(),
            maps: Vec::new(),
            class_of: FxHashMap::default(),
            edge_of: FxHashMap::default(),
        };
        let arguments = program.arguments(block);
        // An argument's class comes just before its first use, where the search can weigh its layouts.
        let values = program.ops(block).flat_map(|op| op.operands().iter().chain(op.results()));
        for &value in values.chain(arguments).filter(|&&value| shapes.is_secret(value)) {
            let class = *graph.class_of.entry(sets.root(value)).or_insert_with(|| {
                let shape = shapes.shape(value).unwrap_or_default().to_vec();
                graph.classes.push(Class {
                    shape,
                    pinned: false,
                    is_sent: false,
                    given: None,
                    clean: false,
                    spoiled: false,
                    cost: 0.0,
                });
                graph.classes.len() - 1
            });
            graph.class_of.insert(value, class);
            if let Some(text) = State::of(program.type_of(value)).layout {
                graph.classes[class]
                    .give(&text, library.slots)
                    .map_err(|it| it.at(program.value_location(value)))?;
            }
        }
        for argument in arguments.iter().filter(|&&value| shapes.is_secret(value)) {
            let class = &mut graph.classes[graph.class_of[argument]];
            (class.clean, class.is_sent, class.pinned) = (true, true, !has_client);
            class.cost += relative::INPUT;
        }
        for op in program.ops(block) {
            let kind = kind(op, shapes)?;
            if let Kind::Task(operation) = &kind {
                graph.add_edge((op, operation), shapes, has_client, library)?;
                continue;
            }
            for secret in secrets(op, shapes) {
                let class = &mut graph.classes[graph.class_of[&secret]];
                class.clean |= !matches!(kind, Kind::Elementwise(Operation::Reshape { .. }));
                class.pinned |=
                    matches!(kind, Kind::Opaque) || (matches!(kind, Kind::Return) && !has_client);
                class.is_sent |= matches!(kind, Kind::Return);
                if let Kind::Opaque = kind {
                    check_rotation(op, class)?;
                    class.spoiled = true;
                }
            }
            if let Kind::Elementwise(operation) = &kind {
                let secret_operands =
                    op.operands().iter().filter(|&&operand| shapes.is_secret(operand)).count();
                graph.classes[graph.class_of[&op.results()[0]]].cost +=
                    library.prices.elementwise(operation, secret_operands);
            }
        }
        Ok(graph)
    }

    fn add_edge(
        &mut self,
        (op, operation): (OpRef<'_>, &Operation),
        shapes: &Shapes,
        has_client: bool,
        library: &Library,
    ) -> Result<()> {
        let (program, source) = (op.program(), op.operands()[0]);
        let secrets = op.operands().iter().filter(|&&operand| shapes.is_secret(operand));
        let from = Vec::from_iter(secrets.map(|operand| self.class_of[operand]));
        let map = linear_form(op, operation, shapes)?.and_then(|mut form| form.terms.pop()?.1);
        let task = map.as_ref().map(Task::of).or(product_sizes(op, shapes).map(Task::Product));
        let task = task.ok_or_else(|| {
            op.error(ErrorKind::Unsupported, "the shape of an operand is not known")
        })?;
        // A map that only copies takes no level, as long as the padding that it drags along holds zeros.
        let only_copies = |map: &Linear| {
            map.only_picks()
                && map.nest.outputs() > map.nest.inputs()
                && map.common_factor().is_some()
        };
        from.iter()
            .for_each(|&class| self.classes[class].clean |= map.as_ref().is_none_or(only_copies));
        self.edge_of.insert(op.id(), self.edges.len());
        self.edges.push(Edge {
            task: library.number(task),
            from,
            to: self.class_of[&op.results()[0]],
            from_client: has_client && map.is_some() && program.producer(source).is_none(),
            sole_reader: program.uses(source).len() == 1,
        });
        self.maps.push(map);
        Ok(())
    }
}

impl Class {
    /// Takes the layout in `text`, whose tiles may have up to `slots`.
    fn give(&mut self, text: &str, slots: usize) -> Result<()> {
        let (layout, elements) = (text.parse::<Layout>()?, self.shape.iter().product::<usize>());
        let (kind, fault) = match &self.given {
            _ if layout.elements() != elements => {
                (ErrorKind::Input, format!("is not one of {elements} elements"))
            }
            _ if layout.period() > slots => {
                (ErrorKind::Limit, format!("does not fit the {slots} slots of a sample"))
            }
            Some(other) if *other != layout => {
                (ErrorKind::Input, format!("meets the layout {other} in an element-wise operation"))
            }
            _ => {
                self.given = Some(layout);
                return Ok(());
            }
        };
        Err(Error::new(kind, format!("the layout {layout} {fault}")))
    }
}

/// Slots rotate with their padding, which is the rotation of the tensor only where there is none.
fn check_rotation(op: OpRef<'_>, class: &Class) -> Result<(), Error> {
    let rotates = [
        logical::ROLL,
        logical::LINEAR_TRANSFORM,
        ckks::ROTATE,
        ckks::HOISTED_ROTATE_MANY,
        ckks::GROUPED_ROTATION_WEIGHTED_SUM,
        ckks::LINEAR_TRANSFORM,
    ];
    let is_vector = matches!(class.shape[..], [length] if length.is_power_of_two());
    // A handler's roll of any tensor without padding is a rotation.
    let has_padding = !class.shape.iter().product::<usize>().is_power_of_two();
    let rolls = handler_keys(op, |_| None)?.iter().any(|key| matches!(key, ckks::Key::Rotation(_)));
    if is_vector || !(rotates.contains(&op.name()) || rolls && has_padding) {
        return Ok(());
    }
    let message = format!(
        "rotates slots, which needs a vector whose length is a power of two, not the shape {:?}",
        class.shape
    );
    Err(op.error(ErrorKind::Unsupported, message).note("fhelium_semantic.roll takes any shape."))
}
