//! Traced values, and the tape that records what is done with them.
//!
//! Each thread has a stack of tapes, one for each trace in progress, and steps go to the top one. That makes a value
//! a plain copyable handle without a lifetime. It names its tape, so using it in another trace is an error.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};

use ndarray::{ArrayBase, Data, Dimension, aview0, aview1};
use ringfold_dialects::TensorBuilder;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Error, ErrorKind, Location, Result, Value};

/// A tensor inside [`trace`](super::trace). It has a shape, but no elements yet.
///
/// Numbers, slices and `ndarray` arrays convert to it, as constants. It cannot leave its thread.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Traced {
    /// The identity of its tape, or 0 if it was made outside every trace.
    tape: u64,
    /// None if the step that made it failed.
    value: Option<Value>,
    thread: PhantomData<*const ()>,
}

struct Tape {
    identity: u64,
    builder: TensorBuilder,
    faults: Vec<Error>,
}

thread_local! {
    static TAPES: RefCell<Vec<Tape>> = const { RefCell::new(Vec::new()) };
}

fn refusal(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Input, message)
}

#[track_caller]
fn caller() -> Location {
    let caller = std::panic::Location::caller();
    Location::file(caller.file(), caller.line(), caller.column())
}

impl Tape {
    /// The builder's values for `operands`; none if one of them has already failed.
    fn values(&self, operands: &[Traced]) -> Result<Option<Vec<Value>>> {
        if operands.iter().any(|operand| operand.tape != self.identity) {
            return Err(refusal("this uses a value that was made outside this trace"));
        }
        Ok(operands.iter().map(|operand| operand.value).collect())
    }

    /// Keeps `fault`, unless a loop has met it before.
    fn report(&mut self, fault: Error) {
        let same =
            |seen: &Error| seen.location() == fault.location() && seen.message() == fault.message();
        if !self.faults.iter().any(same) {
            self.faults.push(fault);
        }
    }
}

/// Records one `step` on `operands`, at the caller's line.
#[track_caller]
pub(super) fn record(
    operands: &[Traced],
    step: impl FnOnce(&mut TensorBuilder, &[Value]) -> Result<Value>,
) -> Traced {
    let location = caller();
    let (tape, value) = TAPES.with_borrow_mut(|tapes| {
        let Some(tape) = tapes.last_mut() else { return (0, None) };
        tape.builder.set_location(location.clone());
        let values = tape.values(operands);
        let value = values.and_then(|all| all.map(|all| step(&mut tape.builder, &all)).transpose());
        (tape.identity, value.map_err(|fault| tape.report(fault.at(&location))).ok().flatten())
    });
    Traced { tape, value, thread: PhantomData }
}

/// A trace in progress. Dropping it takes its tape away, even when the closure panics.
pub(super) struct Recording {
    depth: usize,
}

impl Recording {
    pub fn start() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let identity = NEXT.fetch_add(1, Ordering::Relaxed);
        TAPES.with_borrow_mut(|tapes| {
            tapes.push(Tape { identity, builder: TensorBuilder::new(), faults: Vec::new() });
            Self { depth: tapes.len() - 1 }
        })
    }

    #[track_caller]
    pub fn finish(self, results: &[Traced]) -> Result<Compilation> {
        let location = caller();
        let tape = TAPES.with_borrow_mut(|tapes| tapes.remove(self.depth));
        let values = tape.values(results).map_err(|fault| fault.at(&location));
        Error::all(tape.faults.into_iter().chain(values.as_ref().err().cloned()))?;
        let values = values?.filter(|values| !values.is_empty());
        let values = values.ok_or_else(|| refusal("the closure returns nothing").at(&location))?;
        let (program, materials) = tape.builder.finish(&values)?;
        Ok(Compilation::new(program).with_materials(materials))
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        TAPES.with_borrow_mut(|tapes| tapes.truncate(self.depth));
    }
}

impl Traced {
    /// A copy of `array`, as a material named `name`. An array that is used often is then stored once.
    #[track_caller]
    pub fn constant<S: Data<Elem = f64>, D: Dimension>(
        name: &str,
        array: &ArrayBase<S, D>,
    ) -> Self {
        record(&[], |builder, _| {
            ringfold_dialects::tensor::weight_count(array.shape())?;
            match array.iter().find(|number| !number.is_finite()) {
                Some(number) => {
                    Err(refusal(format!("a constant must be finite, but holds {number}")))
                }
                None => builder.constant(name, &array.to_owned().into_dyn().into_shared()),
            }
        })
    }

    /// The shape; none if the step that made this value failed, or its trace is over.
    pub fn shape(self) -> Option<Vec<usize>> {
        TAPES.with_borrow(|tapes| {
            let tape = tapes.iter().find(|tape| tape.identity == self.tape)?;
            Some(tape.builder.shape(self.value?).ok()?.to_vec())
        })
    }
}

impl From<&Traced> for Traced {
    fn from(value: &Traced) -> Self {
        *value
    }
}

macro_rules! constants {
    ($([$($generics:tt)*] $value:ident: $ty:ty => $array:expr;)*) => {$(
        impl<$($generics)*> From<$ty> for Traced {
            #[track_caller]
            fn from($value: $ty) -> Self {
                Self::constant("constant", $array)
            }
        }
    )*};
}

constants! {
    [] number: f64 => &aview0(&number);
    [] numbers: &[f64] => &aview1(numbers);
    [] numbers: Vec<f64> => &aview1(&numbers);
    [const N: usize] numbers: [f64; N] => &aview1(&numbers);
    [S: Data<Elem = f64>, D: Dimension] array: ArrayBase<S, D> => &array;
    [S: Data<Elem = f64>, D: Dimension] array: &ArrayBase<S, D> => array;
}
