//! `fuse-linear-maps`: folds runs of linear operations on secrets into few `ringfold_tensor.linear_nest`s.
//!
//! The result of a linear operation is held back as an affine form of earlier values. The next linear operation is
//! composed with that form, unless the product would be larger than its factors. A form is written out when something
//! else needs its value. So a batch norm, a transposition or the normalisation before a polynomial costs no level.

use std::rc::Rc;
use std::sync::Arc;

use ringfold_dialects::tensor::Operation;
use ringfold_dialects::tiles::{Loop, Nest, Term as Turn};
use ringfold_dialects::{State, core};
use ringfold_ir::pass::{self, Compilation, Pass, PassResult};
use ringfold_ir::{Location, Op, Result, Tensor, Value};
use rustc_hash::FxHashMap;

use super::shared_factors;
use crate::analyses::linear_forms::{Linear, LinearForm, PRUNED, linear_form, squeezed};
use crate::analyses::shapes::{DERIVED, Shapes};
use crate::emit::{Emit, finish, snapshot, straight_line, sweep};
use crate::prepare::UNFUSED;

/// A form with more terms than this is written out, which keeps long sums linear in time.
const MOST_TERMS: usize = 16;
/// A loop that lists a whole matrix of this size gets weights of its own.
const LEAST_MATRIX: usize = 64;

/// The pass.
pub fn fuse_linear_maps() -> Arc<dyn Pass> {
    pass::from_fn(
        "fuse-linear-maps",
        "Folds linear operations on secrets into few nests of loops.",
        run,
    )
}

/// `map * source`, or `source` itself.
#[derive(Clone)]
struct Term {
    source: Value,
    map: Option<Rc<Linear>>,
}

impl Term {
    /// The sign, if the term is its source or the negative of that.
    fn sign(&self) -> Option<f64> {
        let Some(map) = &self.map else { return Some(1.0) };
        let sign = map.common_factor().filter(|factor| factor.abs() == 1.0)?;
        (map.is_diagonal() && map.nest.products() == map.nest.outputs() as f64).then_some(sign)
    }
}

/// A value that has not been written out.
#[derive(Clone)]
struct Affine {
    terms: Vec<Term>,
    bias: Option<Vec<f64>>,
    /// The shape before any closing reshape, whose axes mean something to the layout.
    shape: Vec<usize>,
    /// The place of the operation that gave the most products, and their number.
    origin: (Location, f64),
}

impl Affine {
    /// Whether it only picks elements of one value, so that each user can have a copy.
    fn only_moves(&self) -> bool {
        let picks = |map: &Linear| map.only_picks() && map.common_factor() == Some(1.0);
        self.bias.is_none()
            && matches!(&self.terms[..], [term] if term.map.as_deref().is_none_or(picks))
    }

    /// `outer` applied to this, unless that is more costly than applying them in turn.
    fn then(&self, outer: &Rc<Linear>) -> Option<Self> {
        if self.terms.iter().filter(|term| term.sign().is_some()).count() > 1 {
            return None;
        }
        let products = |term: &Term| {
            term.map.as_ref().map_or(outer.nest.inputs() as f64, |map| map.nest.products())
        };
        let mut room =
            1.5 * (outer.nest.products() + self.terms.iter().map(products).sum::<f64>()) + 256.0;
        let compose = |term: &Term| {
            let map = match &term.map {
                None => outer.clone(),
                Some(inner) => Rc::new(outer.after(inner, room)?),
            };
            room -= map.nest.products();
            (room >= 0.0).then_some(Term { source: term.source, map: Some(map) })
        };
        let terms = self.terms.iter().map(compose).collect::<Option<_>>()?;
        let bias = self.bias.as_ref().map_or(Some(None), |bias| outer.apply(bias).map(Some))?;
        Some(Self { terms, bias, shape: self.shape.clone(), origin: self.origin.clone() })
    }

    fn add_bias(&mut self, bias: Option<Vec<f64>>) {
        match (&mut self.bias, bias) {
            (Some(held), Some(bias)) => {
                held.iter_mut().zip(bias).for_each(|(held, term)| *held += term)
            }
            (held, bias) => *held = held.take().or(bias),
        }
    }

    fn add(&mut self, other: Self) {
        for term in other.terms {
            let map = |term: &Term| {
                term.map.clone().unwrap_or_else(|| Rc::new(Nest::identity(&self.shape).into()))
            };
            let alike =
                self.terms.iter().enumerate().filter(|(_, held)| held.source == term.source);
            match alike.into_iter().find_map(|(at, held)| Some((at, map(held).plus(&map(&term))?)))
            {
                Some((at, sum)) => self.terms[at].map = Some(Rc::new(sum)),
                None => self.terms.push(term),
            }
        }
        self.add_bias(other.bias);
        if other.origin.1 > self.origin.1 {
            self.origin = other.origin;
        }
    }
}

struct Fusion<'a> {
    compilation: &'a mut Compilation,
    shapes: Shapes,
    /// The forms that are held back, with the operation that gave each.
    forms: FxHashMap<Value, (Op, Affine)>,
    written: FxHashMap<Value, Value>,
}

fn run(compilation: &mut Compilation) -> Result<PassResult> {
    let Some(block) = straight_line(compilation) else { return Ok(PassResult::unchanged()) };
    let mut shapes = Shapes::of(compilation)?;
    shared_factors::fold(compilation, &mut shapes, block)?;
    let mut fusion =
        Fusion { compilation, shapes, forms: FxHashMap::default(), written: FxHashMap::default() };
    for id in snapshot(fusion.compilation, block) {
        fusion.broadcast_secrets(id)?;
    }
    let mut absorbed = Vec::new();
    for id in snapshot(fusion.compilation, block) {
        if fusion.absorb(id)? {
            absorbed.push(id);
        } else {
            fusion.write_operands(id)?;
        }
    }
    absorbed.iter().for_each(|&id| compilation.program.erase_op(id));
    sweep(compilation, block);
    finish(compilation);
    Ok(PassResult::changed(absorbed.len()))
}

impl Fusion<'_> {
    /// The tensor operation `id`, if it takes a secret.
    fn on_secrets(&self, id: Op) -> Option<Operation> {
        let op = self.compilation.program.op(id);
        Operation::of(op).ok().filter(|_| self.shapes.takes_secret(op) && op.results().len() == 1)
    }

    /// Makes the broadcasting of an element-wise operation's secrets explicit.
    fn broadcast_secrets(&mut self, id: Op) -> Result<()> {
        let Some(Operation::Add | Operation::Subtract | Operation::Multiply) = self.on_secrets(id)
        else {
            return Ok(());
        };
        let op = self.compilation.program.op(id);
        let Some(shape) = self.shapes.shape(op.results()[0]).map(<[usize]>::to_vec) else {
            return Ok(());
        };
        for (index, operand) in op.operands().to_vec().into_iter().enumerate() {
            if self.shapes.is_secret(operand)
                && self.shapes.shape(operand).is_some_and(|own| own != shape)
            {
                let mut emit = Emit::before(self.compilation, &mut self.shapes, id);
                let wide = emit.op(Operation::Broadcast { shape: shape.clone() }, &[operand])?;
                self.compilation.program.set_operand(id, index, wide);
            }
        }
        Ok(())
    }

    /// Holds back the result of `id`, if that is linear in its secrets.
    fn absorb(&mut self, id: Op) -> Result<bool> {
        let Some(operation) = self.on_secrets(id) else { return Ok(false) };
        let op = self.compilation.program.op(id);
        let Some(LinearForm { terms, bias }) = linear_form(op, &operation, &self.shapes)? else {
            return Ok(false);
        };
        let (result, location) = (op.results()[0], op.location().clone());
        let shape = self.shapes.shape(result).unwrap_or_default().to_vec();
        let mut sum: Option<Affine> = None;
        for (operand, map) in terms {
            let mut form = self.form_of(operand)?;
            if let Some(map) = map.map(Rc::new) {
                form = match form.then(&map) {
                    Some(composed) => composed,
                    None => self.apply_in_turn(operand, form, &map)?,
                };
                if !map.is_diagonal() {
                    form.shape = shape.clone();
                }
                if map.nest.products() > form.origin.1 {
                    form.origin = (location.clone(), map.nest.products());
                }
            }
            match &mut sum {
                Some(sum) => sum.add(form),
                None => sum = Some(form),
            }
        }
        let Some(mut sum) = sum else { return Ok(false) };
        sum.add_bias(bias);
        if sum.origin.1 == 0.0 {
            sum.origin.0 = location;
        }
        self.forms.insert(result, (id, sum));
        if self.compilation.program.op(id).attr(UNFUSED.name()).is_some() {
            self.value_of(result)?;
        }
        // A value whose type names a layout is really computed, in that layout.
        if let layout @ Some(_) = State::of(self.compilation.program.type_of(result)).layout {
            let (written, program) = (self.value_of(result)?, &mut self.compilation.program);
            let ty = State { layout, ..State::default() }.merged_into(program.type_of(written));
            program.set_type(written, ty);
        }
        Ok(true)
    }

    fn plain(&self, source: Value) -> Affine {
        let shape = self.shapes.shape(source).unwrap_or_default().to_vec();
        Affine {
            terms: vec![Term { source, map: None }],
            bias: None,
            shape,
            origin: (Location::Unknown, 0.0),
        }
    }

    /// `value` as a form for one of its users to build on.
    fn form_of(&mut self, value: Value) -> Result<Affine> {
        let is_sole_user =
            self.compilation.program.uses(value).len() == 1 && !self.written.contains_key(&value);
        match self.forms.get(&value) {
            Some((_, form)) if form.only_moves() && !self.written.contains_key(&value) => {
                Ok(form.clone())
            }
            Some((_, form)) if is_sole_user && form.terms.len() <= MOST_TERMS => Ok(form.clone()),
            _ => self.value_of(value).map(|written| self.plain(written)),
        }
    }

    /// Writes out `form`, that of `value`, and applies `outer` to the result. A factor that all of its weights share
    /// moves into `outer`, so an average is a plain sum.
    fn apply_in_turn(&mut self, value: Value, mut form: Affine, outer: &Linear) -> Result<Affine> {
        let mut factor = 1.0;
        if let [Term { map: Some(map), .. }] = &mut form.terms[..] {
            factor = map.common_factor().filter(|factor| factor.is_normal()).unwrap_or(1.0);
            *map = Rc::new(map.over(factor));
            form.bias.iter_mut().flatten().for_each(|term| *term /= factor);
        }
        let source = self.write(value, &form)?;
        let map = Some(Rc::new(outer.times(factor)));
        Ok(Affine { terms: vec![Term { source, map }], ..self.plain(source) })
    }

    /// A value that equals `value`, and is really computed.
    fn value_of(&mut self, value: Value) -> Result<Value> {
        if let Some(&written) = self.written.get(&value) {
            return Ok(written);
        }
        let Some((_, form)) = self.forms.get(&value) else { return Ok(value) };
        let written = self.write(value, &form.clone())?;
        let program = &mut self.compilation.program;
        if let Some(name) = program
            .value_name(value)
            .filter(|_| program.value_name(written).is_none())
            .map(str::to_owned)
        {
            program.set_value_name(written, name);
        }
        self.written.insert(value, written);
        Ok(written)
    }

    /// Computes `form` where `value` is defined, in the shape of `value`.
    fn write(&mut self, value: Value, form: &Affine) -> Result<Value> {
        let Some(&(id, _)) = self.forms.get(&value) else { return Ok(value) };
        self.compilation.program.set_location(id, form.origin.0.clone());
        let mut emit = Emit::before(self.compilation, &mut self.shapes, id);
        let mut terms: Vec<_> = form.terms.iter().map(|term| (term.sign(), term)).collect();
        terms.sort_by_key(|(sign, _)| *sign == Some(-1.0));
        let mut sum = None;
        for (sign, term) in terms {
            let part = match term.map.as_deref().filter(|_| sign.is_none()) {
                None => emit.reshape(term.source, &form.shape)?,
                Some(map) => match map
                    .is_diagonal()
                    .then(|| map.apply(&vec![1.0; map.nest.inputs()]))
                    .flatten()
                {
                    Some(diagonal) => {
                        let operands = [
                            emit.reshape(term.source, &form.shape)?,
                            constant(&mut emit, &form.shape, diagonal)?,
                        ];
                        emit.op(Operation::Multiply, &operands)?
                    }
                    None => linear_nest(&mut emit, term.source, map, form.shape.clone())?,
                },
            };
            sum = Some(match (sum, sign == Some(-1.0)) {
                (None, false) => part,
                (None, true) => emit.op(Operation::Negate, &[part])?,
                (Some(sum), negated) => emit
                    .op(if negated { Operation::Subtract } else { Operation::Add }, &[sum, part])?,
            });
        }
        let mut sum = sum.unwrap_or(value);
        if let Some(bias) = form.bias.clone().filter(|bias| bias.iter().any(|&term| term != 0.0)) {
            let bias = constant(&mut emit, &form.shape, bias)?;
            sum = emit.op(Operation::Add, &[sum, bias])?;
        }
        let shape = emit.shape(value)?;
        emit.reshape(sum, &shape)
    }

    /// Gives `id`, and what is nested in it, real values for the operands that were held back.
    fn write_operands(&mut self, id: Op) -> Result<()> {
        let uses = |op: ringfold_ir::OpRef<'_>| {
            op.operands()
                .iter()
                .enumerate()
                .map(|(index, &operand)| (op.id(), index, operand))
                .collect::<Vec<_>>()
        };
        for (user, index, operand) in
            self.compilation.program.op(id).walk().flat_map(uses).collect::<Vec<_>>()
        {
            let written = self.value_of(operand)?;
            self.compilation.program.set_operand(user, index, written);
        }
        Ok(())
    }
}

/// A constant that broadcasts to these `elements` of `shape`: one number if all are alike.
fn constant(emit: &mut Emit<'_>, shape: &[usize], elements: Vec<f64>) -> Result<Value> {
    let tensor = Tensor::from_shape_vec(shape, elements);
    let tensor = squeezed(
        tensor
            .map_err(|cause| ringfold_ir::Error::wrap(ringfold_ir::ErrorKind::Structure, cause))?,
    );
    Ok(match tensor.first().filter(|_| tensor.len() == 1) {
        Some(&number) => emit.number(number),
        None => emit.constant(tensor),
    })
}

/// The user's own material that holds the elements of `weights`, or else `weights`. A file then has them once.
fn stored(emit: &mut Emit<'_>, weights: Value, known: Option<&Tensor>) -> Result<Value> {
    let is_same = |held: &Tensor| {
        known.is_some_and(|it| {
            (it.as_ptr(), it.len()) == (held.as_ptr(), held.len()) && it.is_standard_layout()
        }) && held.is_standard_layout()
    };
    let is_derived = emit
        .compilation
        .program
        .producer(weights)
        .is_some_and(|op| core::symbol(op).is_ok_and(|it| it.starts_with(DERIVED)));
    let bound = emit
        .compilation
        .material_bindings
        .iter()
        .filter(|it| is_derived && !it.0.starts_with(DERIVED));
    let mut tensors =
        bound.filter_map(|(symbol, cell)| Some((symbol.clone(), cell.get().tensor().ok()?)));
    Ok(tensors
        .find(|it| is_same(&it.1))
        .map_or(weights, |(symbol, tensor)| emit.material(&symbol, tensor)))
}

/// `nest` with plain loops over new weights in the place of a loop that lists a whole matrix, and those weights.
fn with_matrix(nest: &Nest) -> Option<(Nest, Vec<f64>)> {
    let count = |spans: &[ringfold_dialects::tiles::Span]| {
        spans.iter().map(|span| span.extent).product::<usize>()
    };
    let at = nest.loops.iter().position(|own| {
        let is_varied = own.terms.iter().any(|term| term.factor.abs() != own.terms[0].factor.abs());
        own.terms.len() == count(&own.outs) * count(&own.ins)
            && own.terms.len() >= LEAST_MATRIX
            && is_varied
    })?;
    let mut nest = nest.clone();
    let Loop { outs, ins, terms } = nest.loops.remove(at);
    let (width, mut terms) = (count(&ins), terms.to_vec());
    terms.sort_by_key(|term| (term.out, term.from));
    let rows = terms
        .iter()
        .step_by(width)
        .zip(0..)
        .map(|(term, row)| Turn::new(term.out as usize, 0, row * width, 1.0));
    let columns = terms[..width]
        .iter()
        .zip(0..)
        .map(|(term, column)| Turn::new(0, term.from as usize, column, 1.0));
    nest.loops.extend([Loop::new(outs, [], rows), Loop::new([], ins, columns)]);
    Some((nest, terms.iter().map(|term| term.factor).collect()))
}

fn linear_nest(
    emit: &mut Emit<'_>,
    source: Value,
    map: &Linear,
    shape: Vec<usize>,
) -> Result<Value> {
    let (nest, weights) =
        match (&map.weights, map.weights.is_none().then(|| with_matrix(&map.nest)).flatten()) {
            (Some((weights, known)), _) => {
                (map.nest.clone(), stored(emit, *weights, known.as_ref())?)
            }
            (None, Some((nest, weights))) => (nest, emit.tensor(&[weights.len()], weights)?),
            (None, None) => (map.nest.clone(), emit.number(1.0)),
        };
    let ((loops, tables), mut operands) = (nest.to_text(), vec![source, weights]);
    operands.extend(tables.into_iter().map(|table| emit.constant(table)));
    let product =
        emit.op(Operation::LinearNest { loops, factor: nest.factor, shape }, &operands)?;
    let program = &mut emit.compilation.program;
    if let Some(op) = program.producer(product).map(|op| op.id()).filter(|_| map.is_pruned) {
        PRUNED.set(program.attributes_mut(op), true);
    }
    Ok(product)
}
