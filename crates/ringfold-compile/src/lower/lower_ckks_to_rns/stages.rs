//! Adding RNS and NTT operations, each with the type that follows from its operands'.

use ringfold_dialects::{Domain, Residues, Role, State, core, ntt, rns};
use ringfold_ir::standard::builtin;
use ringfold_ir::{Builder, NewOp, Type, Value};

/// A value of the bundle type, and the facts on that.
#[derive(Clone)]
pub(super) struct Bundle {
    pub value: Value,
    pub state: State,
}

pub(super) struct Stages<'p> {
    pub builder: Builder<'p>,
    pub moduli: Value,
}

pub(super) fn cast(value: Value) -> NewOp {
    NewOp::new(builtin::CAST).operands([value])
}

/// The facts of the bundle that holds a ciphertext or plaintext of type `ty`.
pub(super) fn state_of(ty: &Type) -> State {
    let State { depth, domain, basis, components, .. } = State::of(ty);
    let kind = if Role::of(ty) == Some(Role::Plaintext) { "plaintext" } else { "ciphertext" };
    State {
        value_kind: Some(kind.into()),
        depth,
        domain,
        basis,
        component_count: components,
        ..State::default()
    }
}

impl Stages<'_> {
    pub fn emit(&mut self, op: NewOp, state: State) -> Bundle {
        Bundle { value: self.builder.value(op, rns::bundle_type(&state)), state }
    }

    /// Adds `op`, whose result has the facts of `model`.
    pub fn like(&mut self, op: NewOp, model: &Bundle) -> Bundle {
        self.emit(op, model.state.clone())
    }

    /// `value` as a bundle: the one that it was cast from, if there is one.
    pub fn enter(&mut self, value: Value) -> Bundle {
        let program = self.builder.program();
        let (source, state) = (core::uncast(program, value), state_of(program.type_of(value)));
        match program.type_of(source).as_open() {
            Some((rns::BUNDLE, _)) => Bundle { value: source, state },
            _ => self.emit(cast(value), state),
        }
    }

    /// `a` in `domain`, if one is asked for.
    pub fn in_domain(&mut self, a: &Bundle, domain: Option<Domain>) -> Bundle {
        let transform = match domain.filter(|_| domain != a.state.domain) {
            Some(Domain::Ntt) => ntt::forward,
            Some(Domain::Coefficient) => ntt::inverse,
            None => return a.clone(),
        };
        self.emit(
            transform(a.value, self.moduli, Residues::Standard),
            State { domain, ..a.state.clone() },
        )
    }

    pub fn in_ntt(&mut self, a: &Bundle) -> Bundle {
        self.in_domain(a, Some(Domain::Ntt))
    }

    pub fn component(&mut self, a: &Bundle, index: usize) -> Bundle {
        self.emit(
            rns::extract_component(a.value, index),
            State { component_count: Some(1), ..a.state.clone() },
        )
    }

    /// The first two components of `a`.
    pub fn split(&mut self, a: &Bundle) -> [Bundle; 2] {
        [0, 1].map(|index| self.component(a, index))
    }

    pub fn pair(&mut self, first: &Bundle, second: &Bundle) -> Bundle {
        let state = State { component_count: Some(2), ..first.state.clone() };
        self.emit(rns::pack_two_components(first.value, second.value), state)
    }

    /// `a + b`, in the domain of `a`.
    pub fn add(&mut self, a: &Bundle, b: &Bundle) -> Bundle {
        let add = if a.state.domain == Some(Domain::Ntt) {
            rns::add_montgomery_lazy
        } else {
            rns::add_standard
        };
        self.like(add(a.value, b.value, self.moduli), a)
    }
}
