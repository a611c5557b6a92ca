//! The scheme's values as [`Datum`]s.
//!
//! A cast between levels changes no datum, so a ciphertext or plaintext can be read as a [`Bundle`] and back. A secret
//! carries the shape of the tensor that it stands for, where that is known.

use std::sync::Arc;

use ringfold_ckks::rns::Polynomial;
use ringfold_ckks::{
    Backend, Ciphertext, Complex64, Identity, LinearTransform, Plaintext, PublicKey, SwitchingKey,
};
use ringfold_dialects::ckks::ckks_error;
use ringfold_dialects::{State, tensor_shape};
use ringfold_files::refuse_raw_decryption;
use ringfold_ir::{Datum, Object, Result, Tensor, Type};

use crate::fault::Outcome;
use crate::packing::unpack_as;

pub(crate) type Shape = Option<Arc<[usize]>>;

/// Puts ciphertexts, plaintexts and keys into a [`Datum`], and takes them out. Nothing is copied.
pub trait CkksDatum: Sized + crate::sealed::Sealed {
    /// A ciphertext. Unless a type or [`with_shape`](Self::with_shape) says more, it is a vector of all its slots.
    fn from_ciphertext(ciphertext: Ciphertext) -> Self;

    /// A plaintext.
    fn from_plaintext(plaintext: Plaintext) -> Self;

    /// A key, for a material that `switch_key` or another operation takes.
    fn from_switching_key(key: Arc<SwitchingKey>) -> Self;

    /// A key, for a material that `encrypt` takes.
    fn from_public_key(key: PublicKey) -> Self;

    /// A device, as the target of `fhelium_memory.transfer`.
    fn from_backend(backend: Backend) -> Self;

    /// A batch. Operations apply to each item, and a batch of batches has two axes.
    fn from_batch(items: Vec<Self>) -> Self;

    /// The ciphertext, unless it was made from a raw decryption.
    fn ciphertext(&self) -> Result<Ciphertext>;

    /// The plaintext, unless it is a raw decryption.
    fn plaintext(&self) -> Result<Plaintext>;

    /// The switching key.
    fn switching_key(&self) -> Result<Arc<SwitchingKey>>;

    /// The public key.
    fn public_key(&self) -> Result<&PublicKey>;

    /// The device.
    fn backend(&self) -> Result<Backend>;

    /// The items, if this is a batch.
    fn batch(&self) -> Option<&[Self]>;

    /// Whether this is a ciphertext, a part of one, or a batch of such.
    fn is_secret(&self) -> bool;

    /// The shape of the tensor that a secret stands for, if it is known.
    fn shape(&self) -> Option<&[usize]>;

    /// This secret as a [packed](crate::pack) tensor of `shape`. Anything else stays as it is.
    #[must_use]
    fn with_shape(self, shape: &[usize]) -> Self;

    /// The tensor that this secret stands for, given its decrypted `slots`.
    fn unpack(&self, slots: &[f64]) -> Result<Tensor> {
        unpack_as(slots, self.shape())
    }
}

impl CkksDatum for Datum {
    fn from_ciphertext(ciphertext: Ciphertext) -> Self {
        encrypted(ciphertext, None)
    }

    fn from_plaintext(plaintext: Plaintext) -> Self {
        Self::object(Held(plaintext.untracked()))
    }

    fn from_switching_key(key: Arc<SwitchingKey>) -> Self {
        Self::object(Held(key))
    }

    fn from_public_key(key: PublicKey) -> Self {
        Self::object(Held(key))
    }

    fn from_backend(backend: Backend) -> Self {
        Self::object(Held(backend))
    }

    fn backend(&self) -> Result<Backend> {
        held(self).copied().ok_or_else(|| self.mismatch("a device: cpu, cuda or opencl"))
    }

    fn from_batch(items: Vec<Self>) -> Self {
        Self::object(Batch(items))
    }

    fn ciphertext(&self) -> Result<Ciphertext> {
        let ciphertext = match self.downcast::<Secret>().map(|secret| &secret.form) {
            Some(Form::Whole(ciphertext)) => Ok(ciphertext.clone()),
            Some(Form::Parts(Bundle { components, scale, owner: Some(owner) })) => {
                Ciphertext::from_components(components.clone(), *scale, owner.now)
                    .map_err(ckks_error)
            }
            Some(Form::Ahead { recompute, .. }) => Ok(recompute()?),
            _ => Err(self.mismatch("a ciphertext")),
        }?;
        refuse_raw_decryption(ciphertext.components(), "enter a run").map(|()| ciphertext)
    }

    fn plaintext(&self) -> Result<Plaintext> {
        let plaintext = match (held::<Plaintext>(self), held::<Bundle>(self)) {
            (Some(plaintext), _) => plaintext.clone(),
            (_, Some(Bundle { components, scale, .. })) if components.len() == 1 => {
                Plaintext::from_polynomial(components[0].clone(), *scale).map_err(ckks_error)?
            }
            _ => return Err(self.mismatch("a plaintext")),
        };
        // Decoding it, or encoding it anew, would lose the mark that keeps it in this process.
        refuse_raw_decryption([plaintext.polynomial()], "enter a run").map(|()| plaintext)
    }

    fn switching_key(&self) -> Result<Arc<SwitchingKey>> {
        held(self).cloned().ok_or_else(|| self.mismatch("a switching key"))
    }

    fn public_key(&self) -> Result<&PublicKey> {
        held(self).ok_or_else(|| self.mismatch("a public key"))
    }

    fn batch(&self) -> Option<&[Self]> {
        self.downcast::<Batch>().map(|batch| &batch.0[..])
    }

    fn is_secret(&self) -> bool {
        matches!(self, Self::Object(object) if object.is_secret())
    }

    fn shape(&self) -> Option<&[usize]> {
        match self.batch() {
            Some(items) => items.first()?.shape(),
            None => self.downcast::<Secret>()?.shape.as_deref(),
        }
    }

    fn with_shape(self, shape: &[usize]) -> Self {
        if let Some(items) = self.batch() {
            return Self::from_batch(
                items.iter().map(|item| item.clone().with_shape(shape)).collect(),
            );
        }
        match self.downcast::<Secret>() {
            Some(secret) => {
                Self::object(Secret { form: secret.form.clone(), shape: Some(shape.into()) })
            }
            None => self,
        }
    }
}

/// `ciphertext`, standing for a tensor of `shape`. A run is the server's side, so it gets no record of the values.
pub(crate) fn encrypted(ciphertext: Ciphertext, shape: Shape) -> Datum {
    Datum::object(Secret { form: Form::Whole(ciphertext.untracked()), shape })
}

/// The shape that `datum` carries.
pub(crate) fn shape_of(datum: &Datum) -> Shape {
    datum.downcast::<Secret>()?.shape.clone()
}

/// What a type says of a secret's shape.
pub(crate) struct DeclaredShape {
    shape: Option<Vec<usize>>,
    /// Whether it only counts slots, which any shape of as many elements fills.
    is_count: bool,
}

impl DeclaredShape {
    pub fn of(ty: &Type) -> Self {
        Self { shape: tensor_shape(ty), is_count: State::of(ty).shape.is_none() }
    }

    /// The shape of a value of this type that carries `carried`.
    pub fn settle(&self, carried: Option<&[usize]>) -> Shape {
        let fills = |declared: &[usize], carried: &[usize]| {
            self.is_count
                && ringfold_dialects::tensor::element_count(carried).ok() == Some(declared[0])
        };
        match (self.shape.as_deref(), carried) {
            (Some(declared), Some(carried)) if fills(declared, carried) => Some(carried.into()),
            (declared, carried) => declared.or(carried).map(Into::into),
        }
    }

    /// `datum` with the settled shape.
    pub fn stamp(&self, datum: Datum) -> Datum {
        match self.settle(datum.shape()) {
            Some(shape) if datum.shape() != Some(&shape) => datum.with_shape(&shape),
            _ => datum,
        }
    }
}

struct Secret {
    form: Form,
    shape: Shape,
}

type Recompute = dyn Fn() -> Outcome<Ciphertext> + Send + Sync;

#[derive(Clone)]
enum Form {
    Whole(Ciphertext),
    Parts(Bundle),
    /// A result whose rescale was computed in its place. Whoever wants the result itself pays for it.
    Ahead {
        rescaled: Ciphertext,
        recompute: Arc<Recompute>,
    },
}

/// The result of `recompute`, of which only the rescale is expected to be needed.
pub(crate) fn rescaled_ahead(
    rescaled: Ciphertext,
    shape: Shape,
    recompute: impl Fn() -> Outcome<Ciphertext> + Send + Sync + 'static,
) -> Datum {
    Datum::object(Secret { form: Form::Ahead { rescaled, recompute: Arc::new(recompute) }, shape })
}

/// The rescale of `datum`, if it was [computed ahead](rescaled_ahead).
pub(crate) fn ready_rescale(datum: &Datum) -> Option<&Ciphertext> {
    match &datum.downcast::<Secret>()?.form {
        Form::Ahead { rescaled, .. } => Some(rescaled),
        _ => None,
    }
}

impl Object for Secret {
    fn describe(&self) -> String {
        match &self.form {
            Form::Whole(ciphertext) => format!(
                "a ciphertext of {} components at depth {} and scale 2^{:.1}",
                ciphertext.components().len(),
                ciphertext.depth(),
                ciphertext.scale().log2()
            ),
            Form::Parts(bundle) => bundle.describe(),
            Form::Ahead { rescaled, .. } => {
                format!("a ciphertext at depth {} that awaits its rescale", rescaled.depth() - 1)
            }
        }
    }

    fn is_secret(&self) -> bool {
        true
    }
}

/// One or more polynomials of one depth, basis and domain, with what is known of the values that they hold.
#[derive(Clone, PartialEq)]
pub(crate) struct Bundle<P = Polynomial> {
    pub components: Vec<P>,
    pub scale: f64,
    /// None for public polynomials.
    pub owner: Option<Owner>,
}

/// The secret key of a bundle.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Owner {
    pub now: Identity,
    /// The key that it was switched from, whose parts may still be added to it.
    pub before: Identity,
}

impl Bundle {
    pub fn of(datum: &Datum) -> Result<Self> {
        if let Some(plaintext) = held::<Plaintext>(datum) {
            return Ok(Self::public(plaintext.polynomial().clone(), plaintext.scale()));
        }
        match datum.downcast::<Secret>().map(|secret| &secret.form) {
            Some(Form::Parts(bundle)) => Ok(bundle.clone()),
            Some(_) => datum.ciphertext().map(|ciphertext| Self::from(&ciphertext)),
            None => {
                held(datum).cloned().ok_or_else(|| datum.mismatch("a ciphertext or a plaintext"))
            }
        }
    }

    pub fn public(polynomial: Polynomial, scale: f64) -> Self {
        Self { components: vec![polynomial], scale, owner: None }
    }

    pub fn into_datum(self, shape: Shape) -> Datum {
        match self.owner {
            Some(_) => Datum::object(Secret { form: Form::Parts(self), shape }),
            None => Datum::object(Held(self)),
        }
    }
}

impl<P> Bundle<P> {
    pub fn first(&self) -> &P {
        &self.components[0]
    }

    /// `stage` of each component.
    pub fn map<Q>(&self, stage: impl FnMut(&P) -> ringfold_ckks::Result<Q>) -> Outcome<Bundle<Q>> {
        let components = self.components.iter().map(stage).collect::<Result<_, _>>()?;
        Ok(Bundle { components, scale: self.scale, owner: self.owner })
    }
}

impl From<&Ciphertext> for Bundle {
    fn from(ciphertext: &Ciphertext) -> Self {
        let owner = Some(Owner { now: ciphertext.secret_id(), before: ciphertext.secret_id() });
        Self { components: ciphertext.components().to_vec(), scale: ciphertext.scale(), owner }
    }
}

struct Batch(Vec<Datum>);

impl Object for Batch {
    fn describe(&self) -> String {
        format!("a batch of {}", self.0.len())
    }

    fn is_secret(&self) -> bool {
        self.0.iter().any(Datum::is_secret)
    }
}

/// Stands for a key or table that no method reads.
pub(crate) struct Placeholder(pub String);

impl Object for Placeholder {
    fn describe(&self) -> String {
        format!("nothing bound to {:?}", self.0)
    }
}

/// A public value of the scheme.
pub(crate) struct Held<T>(pub T);

pub(crate) fn held<T: Describe>(datum: &Datum) -> Option<&T> {
    datum.downcast::<Held<T>>().map(|held| &held.0)
}

impl<T: Describe> Object for Held<T> {
    fn describe(&self) -> String {
        self.0.describe()
    }

    fn is_key(&self) -> bool {
        T::IS_KEY
    }
}

pub(crate) trait Describe: Send + Sync + 'static {
    const IS_KEY: bool = false;

    fn describe(&self) -> String;
}

impl Describe for Plaintext {
    fn describe(&self) -> String {
        format!("a plaintext at depth {} and scale 2^{:.1}", self.depth(), self.scale().log2())
    }
}

impl Describe for Bundle {
    fn describe(&self) -> String {
        format!("a bundle of {} x {:?}", self.components.len(), self.first())
    }
}

impl Describe for Arc<SwitchingKey> {
    const IS_KEY: bool = true;

    fn describe(&self) -> String {
        format!("a {}", self.kind())
    }
}

impl Describe for Backend {
    fn describe(&self) -> String {
        format!("the device {self}")
    }
}

impl Describe for PublicKey {
    const IS_KEY: bool = true;

    fn describe(&self) -> String {
        "a public key".into()
    }
}

impl Describe for Arc<LinearTransform> {
    fn describe(&self) -> String {
        format!("diagonals encoded for depth {}", self.depth())
    }
}

impl Describe for Vec<Complex64> {
    fn describe(&self) -> String {
        format!("{} complex slots", self.len())
    }
}
