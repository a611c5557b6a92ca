//! Reads a function as the classes and edges that the layout search works on.

use ringfold_dialects::tensor::Operation;
use ringfold_dialects::{ckks, logical};
use ringfold_ir::{Block, Error, ErrorKind, Op, OpRef, Program, Result, Value};
use rustc_hash::FxHashMap;

use crate::analyses::handler_keys;
use crate::analyses::shapes::Shapes;
use crate::pack::fuse_linear_maps::PRUNED;
use crate::pack::{Class, Edge, Sparse, relative};

/// What an operation is to the packer.
pub(super) enum Kind {
    /// It takes and gives no secret.
    Public,
    /// It works on each element in its place.
    Elementwise(Operation),
    LinearMap,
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
        Ok(LinearMap { .. })
            if !op.operands()[1..].iter().any(|&operand| shapes.is_secret(operand)) =>
        {
            Ok(Kind::LinearMap)
        }
        Ok(_) => {
            Err(op
                .error(ErrorKind::Unsupported, "cannot be computed on secrets with these operands"))
        }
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
            class_of: FxHashMap::default(),
            edge_of: FxHashMap::default(),
        };
        let arguments = program.arguments(block);
        for &value in arguments
            .iter()
            .chain(program.ops(block).flat_map(OpRef::results))
            .filter(|&&value| shapes.is_secret(value))
        {
            let class = *graph.class_of.entry(sets.root(value)).or_insert_with(|| {
                let shape = shapes.shape(value).unwrap_or_default().to_vec();
                graph.classes.push(Class {
                    shape,
                    pinned: false,
                    clean: false,
                    spoiled: false,
                    cost: 0.0,
                });
                graph.classes.len() - 1
            });
            graph.class_of.insert(value, class);
        }
        for argument in arguments.iter().filter(|&&value| shapes.is_secret(value)) {
            let class = &mut graph.classes[graph.class_of[argument]];
            (class.clean, class.pinned) = (true, !has_client);
        }
        for op in program.ops(block) {
            let kind = kind(op, shapes)?;
            if let Kind::LinearMap = kind {
                graph.add_edge(op, shapes, has_client)?;
                continue;
            }
            for secret in secrets(op, shapes) {
                let class = &mut graph.classes[graph.class_of[&secret]];
                class.clean |= !matches!(kind, Kind::Elementwise(Operation::Reshape { .. }));
                class.pinned |=
                    matches!(kind, Kind::Opaque) || (matches!(kind, Kind::Return) && !has_client);
                if let Kind::Opaque = kind {
                    check_rotation(op, class)?;
                    class.spoiled = true;
                }
            }
            if let Kind::Elementwise(operation) = &kind {
                let secret_operands =
                    op.operands().iter().filter(|&&operand| shapes.is_secret(operand)).count();
                graph.classes[graph.class_of[&op.results()[0]]].cost +=
                    relative::elementwise(operation, secret_operands);
            }
        }
        Ok(graph)
    }

    fn add_edge(&mut self, op: OpRef<'_>, shapes: &Shapes, has_client: bool) -> Result<()> {
        let (program, source, result) = (op.program(), op.operands()[0], op.results()[0]);
        let (from, to) = (self.class_of[&source], self.class_of[&result]);
        let constant = |index: usize| {
            shapes
                .constant(op.operands()[index])
                .map(|tensor| tensor.iter().copied().collect::<Vec<_>>())
        };
        let (Some(offsets), Some(columns)) = (constant(1), constant(2)) else {
            return Err(
                op.error(ErrorKind::Unsupported, "needs its offsets and columns at compile time")
            );
        };
        let live = shapes.constant(op.operands()[3]).is_none();
        let weights = constant(3)
            .unwrap_or_else(|| (1..=columns.len()).map(|position| position as f64).collect());
        let width = self.classes[from].shape.iter().product();
        let mut map =
            Sparse::from_compressed(width, &offsets, &columns, &weights).ok_or_else(|| {
                op.error(ErrorKind::Structure, "its rows must name distinct columns of its operand")
            })?;
        map.is_pruned |= PRUNED.get(op)?.unwrap_or(false);
        // A map that only copies takes no level, as long as the padding that it drags along holds zeros.
        self.classes[from].clean |=
            map.longest_row() == 1 && map.height() > width && map.uniform_weight().is_some();
        let (shape, sole_reader) =
            (shapes.shape(result).unwrap_or_default().to_vec(), program.uses(source).len() == 1);
        self.edge_of.insert(op.id(), self.edges.len());
        self.edges.push(Edge {
            from,
            to,
            map,
            shape,
            live,
            from_client: has_client && program.producer(source).is_none(),
            sole_reader,
        });
        Ok(())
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
