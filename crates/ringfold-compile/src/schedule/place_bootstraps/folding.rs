//! Divides a slot vector by a number at no level, by scaling the weights that it is made from.

use ringfold_dialects::logical::{self, Arithmetic, Sides};
use ringfold_dialects::tensor::Operation;
use ringfold_dialects::{Role, State, core, is_secret, tiles};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Builder, Op, OpRef, Program, Value};
use rustc_hash::FxHashSet;

use crate::analyses::shapes::Shapes;
use crate::approximate::watch::OperandMarks;
use crate::emit::bind;
use crate::schedule::lower_logical_to_ckks::whole_factor;

/// The places to scale so that one value, and nothing else that is used, is scaled.
pub(super) struct Fold {
    /// Operations, each with its constant operand.
    constants: Vec<(Op, usize)>,
    /// The operations that lay out public operands, which have a factor of their own.
    recipes: Vec<Op>,
    polynomials: Vec<Op>,
}

impl Fold {
    /// Walks back from `value` through sums and rolls, to products with constants and to polynomials.
    /// It passes none of the values that are `raised`, which have their own scaling.
    pub(super) fn find(
        program: &Program,
        shapes: &Shapes,
        value: Value,
        raised: &FxHashSet<Value>,
    ) -> Option<Self> {
        let mut fold = Self { constants: Vec::new(), recipes: Vec::new(), polynomials: Vec::new() };
        let (mut open, mut scaled, mut passing) =
            (vec![value], FxHashSet::default(), FxHashSet::default());
        while let Some(next) = open.pop() {
            if !scaled.insert(next) {
                continue;
            }
            let op = program.producer(next).filter(|_| next == value || !raised.contains(&next))?;
            let (secrets, publics): (Vec<_>, Vec<_>) = (0..op.operands().len())
                .partition(|&index| is_secret(program.type_of(op.operands()[index])));
            let is_whole = |&index: &usize| whole_factor(program, op.operands()[index]).is_some();
            let (passes_on, constants) = match (logical::as_binary(op.name()), op.name()) {
                (Some((Arithmetic::Multiply, Sides::EncryptedEncrypted)), _) => return None,
                (Some((Arithmetic::Multiply, _)), _) if publics.iter().all(is_whole) => {
                    (true, Vec::new())
                }
                (Some((Arithmetic::Multiply, _)), _) | (_, logical::LINEAR_TRANSFORM) => {
                    (false, publics)
                }
                (Some(_), _) | (_, logical::ROLL | logical::NEGATE | tiles::COMBINE) => {
                    (true, publics)
                }
                _ => {
                    // Whole coefficients take no level, and would once they are scaled.
                    let Ok(Operation::Polynomial { coefficients, .. }) = Operation::of(op) else {
                        return None;
                    };
                    coefficients.last().filter(|last| last.fract() != 0.0)?;
                    fold.polynomials.push(op.id());
                    continue;
                }
            };
            for index in constants {
                let operand = op.operands()[index];
                let is_recipe =
                    |it: &OpRef<'_>| [tiles::LAY_OUT, tiles::DIAGONALS].contains(&it.name());
                if let Some(recipe) = program.producer(operand).filter(is_recipe) {
                    fold.recipes.push((program.uses(operand).len() == 1).then_some(recipe.id())?);
                    continue;
                }
                shapes.constant(operand)?;
                fold.constants.push((op.id(), index));
            }
            if passes_on {
                passing.insert(op.id());
                open.extend(secrets.into_iter().map(|index| op.operands()[index]));
            }
        }
        let is_private = |&inner: &Value| {
            inner == value || program.uses(inner).iter().all(|user| passing.contains(&user.op))
        };
        scaled.iter().all(is_private).then_some(fold)
    }

    /// Multiplies the value by `factor`.
    pub(super) fn apply(&self, compilation: &mut Compilation, shapes: &Shapes, factor: f64) {
        for &recipe in &self.recipes {
            let held = tiles::attr::FACTOR.get(compilation.program.op(recipe)).ok().flatten();
            tiles::attr::FACTOR
                .set(compilation.program.attributes_mut(recipe), held.unwrap_or(1.0) * factor);
        }
        for &(op, index) in &self.constants {
            let operand = compilation.program.op(op).operands()[index];
            let Some(scaled) =
                shapes.constant(operand).map(|tensor| (tensor * factor).into_shared())
            else {
                continue;
            };
            let ty = logical::value_type(Role::Message, &State::shaped(scaled.shape()));
            let constant = match scaled.first().filter(|_| scaled.ndim() == 0) {
                Some(&number) => core::constant(number),
                None => core::material_ref(&bind(compilation, "scaled", scaled)),
            };
            let constant = Builder::before(&mut compilation.program, op).value(constant, ty);
            compilation.program.set_operand(op, index, constant);
        }
        for &id in &self.polynomials {
            let op = compilation.program.op(id);
            let (Ok(Operation::Polynomial { mut coefficients, interval }), Ok(marks)) =
                (Operation::of(op), OperandMarks::of(op))
            else {
                continue;
            };
            coefficients.iter_mut().for_each(|coefficient| *coefficient *= factor);
            let scaled =
                Operation::Polynomial { coefficients, interval }.to_op(op.operands().to_vec());
            let ty = compilation.program.type_of(op.results()[0]).clone();
            // The operation stays, since the placement refers to it and to its result.
            let scaled =
                Builder::before(&mut compilation.program, id).push(marks.on(scaled).result(ty));
            let attributes = compilation.program.op(scaled).attributes().clone();
            *compilation.program.attributes_mut(id) = attributes;
            compilation.program.erase_op(scaled);
        }
    }
}
