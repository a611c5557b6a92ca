//! The facts on an open type, as a typed view of its dictionary.
//!
//! Every fact is optional, and nothing here asks them to agree. An entry that cannot be read, such as
//! `scale = "unknown"`, is an unknown fact. Entries that the view does not name are kept when facts are written back.

use ringfold_ir::{Attr, AttrKind, Dict, Type, TypeKind};

use crate::attribute::keywords;
use crate::{AttrValue, Role};

keywords! {
    /// How polynomials are stored.
    Domain {
        /// By coefficients.
        Coefficient = "coefficient",
        /// By values at the roots of unity.
        Ntt = "ntt",
    }
}

keywords! {
    /// The primes that a value has residues for.
    Basis {
        /// The ciphertext primes.
        Q = "Q",
        /// Those and the special primes of key switching.
        Qp = "QP",
    }
}

keywords! {
    /// How residues are stored.
    Residues {
        /// As they are.
        Standard = "standard",
        /// Times the Montgomery radix.
        Montgomery = "montgomery",
    }
}

macro_rules! state {
    ($($(#[$doc:meta])* $field:ident: $ty:ty = $key:literal,)*) => {
        /// What is known of a value. Build one as `State { depth: Some(1), ..State::default() }`.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct State {
            $($(#[$doc])* pub $field: Option<$ty>,)*
        }

        impl State {
            /// The facts on `ty`; none if it is not an open type.
            pub fn of(ty: &Type) -> Self {
                let mut state = Self::default();
                for (key, attr) in ty.as_open().into_iter().flat_map(|(_, facts)| facts.iter()) {
                    match &**key {
                        $($key => state.$field = read_fact(attr),)*
                        _ => {}
                    }
                }
                state
            }

            fn write(&self, mut facts: Dict) -> Dict {
                $(if let Some(fact) = &self.$field {
                    facts.insert($key, write_fact(fact));
                })*
                // FHElium reads the slot count as text.
                self.slots.into_iter().fold(facts, |facts, slots| facts.with("slots", slots.to_string()))
            }

            fn erase(facts: &mut Dict) {
                $(facts.remove($key);)*
            }
        }
    };
}

state! {
    /// The declared role. [`Role::of`] also knows the roles that a type's name implies.
    role: Role = "role",
    /// The shape of the tensor that the value stands for.
    shape: Vec<usize> = "shape",
    /// Of a secret tensor: its [`Layout`](crate::tiles::Layout), as text.
    layout: String = "layout",
    /// The number of slots in use.
    slots: usize = "slots",
    /// The axes of a batch of ciphertexts.
    batch_shape: Vec<usize> = "batch_shape",
    /// The number of rescales so far.
    depth: usize = "depth",
    /// The factor between the numbers and their encoding.
    scale: f64 = "scale",
    /// The number of polynomials in a ciphertext.
    components: usize = "components",
    /// How polynomials are stored.
    domain: Domain = "polynomial_domain",
    /// How residues are stored.
    residues: Residues = "residue_representation",
    /// Whether the special primes are present.
    basis: Basis = "basis",
    /// The positions of the active primes.
    prime_ids: Vec<usize> = "prime_ids",
    /// The degree of the ring.
    ring_dimension: usize = "ring_dimension",
    /// Of a plaintext: `integer_coefficients` or `rns`.
    representation: String = "representation",
    /// Of a bundle: `ciphertext`, `plaintext` or `polynomial`.
    value_kind: String = "value_kind",
    /// Of a bundle: the number of its polynomials.
    component_count: usize = "component_count",
    /// Of a key: what it is for.
    kind: String = "kind",
    /// Of a rotation key: the step, in the direction of `numpy.roll`.
    rotation_step: i64 = "rotation_step",
    /// Of a key: the exponent of its automorphism.
    galois_element: usize = "galois_element",
}

/// Reads a fact; captured programs hold numbers as strings of digits.
fn read_fact<T: AttrValue>(attr: &Attr) -> Option<T> {
    T::read(attr).or_else(|| {
        let digits = attr.as_str()?;
        let whole = digits.parse::<i64>().map(Attr::from);
        T::read(&whole.or_else(|_| digits.parse::<f64>().map(Attr::from)).ok()?)
    })
}

/// Writes a fact; lists on types are plain arrays, as FHElium reads them.
fn write_fact(fact: &impl AttrValue) -> Attr {
    let attr = fact.write();
    match attr.kind() {
        AttrKind::DenseArray(_, items) => items.clone().into(),
        _ => attr,
    }
}

impl State {
    /// A state that has a tensor shape and nothing else.
    pub fn shaped(shape: impl Into<Vec<usize>>) -> Self {
        Self { shape: Some(shape.into()), ..Self::default() }
    }

    /// The open type `name` with just these facts.
    pub fn to_type(&self, name: &str) -> Type {
        Type::open(name, self.write(Dict::new()))
    }

    /// `ty` with the known facts set, and its others kept. A type that is not open stays as it is.
    pub fn merged_into(&self, ty: &Type) -> Type {
        self.rewrite(ty, |_| {})
    }

    /// `ty` with exactly these facts: as [`State::merged_into`], but those that are unknown here are taken out.
    pub fn replacing(&self, ty: &Type) -> Type {
        self.rewrite(ty, Self::erase)
    }

    fn rewrite(&self, ty: &Type, prepare: fn(&mut Dict)) -> Type {
        let Some((name, facts)) = ty.as_open() else { return ty.clone() };
        let mut facts = facts.clone();
        prepare(&mut facts);
        Type::open(name, self.write(facts))
    }
}

/// The shape of the tensor that values of `ty` stand for: its `shape`, or else a vector of its `slots`.
/// A builtin number or tensor has its own shape.
///
/// A ciphertext or key with `strides` uses `shape` for the layout of its residues, which is not taken for one.
pub fn tensor_shape(ty: &Type) -> Option<Vec<usize>> {
    if matches!(ty.kind(), TypeKind::Int(..) | TypeKind::Index | TypeKind::Float(_)) {
        return Some(Vec::new());
    }
    if let Some(extents) = ty.shape() {
        return extents.iter().map(|&extent| extent?.try_into().ok()).collect();
    }
    let state = State::of(ty);
    let is_storage = state.ring_dimension.is_some() && ty.as_open()?.1.get("strides").is_some();
    state.shape.filter(|_| !is_storage).or(state.slots.map(|slots| vec![slots]))
}
