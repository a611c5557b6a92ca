//! Costly results that one compilation needs more than once, since `choose-ring` lowers copies of the program before the
//! pipeline lowers the program itself.

use std::any::{Any, TypeId};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use ringfold_ir::pass::Compilation;
use ringfold_ir::{Datum, Result};
use ringfold_sync::{Mutex, lock};
use rustc_hash::FxHashMap;

use super::Target;
use crate::analyses::shapes::DERIVED;

/// Derived materials up to this size are made anew for each copy, and so are told apart by their elements.
const MOST_HASHED: usize = 1 << 22;

/// Results by their type and a hash of all that they depend on. Clones share them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Memo(Arc<Mutex<FxHashMap<(TypeId, u64), Known>>>);

type Known = Arc<dyn Any + Send + Sync>;

impl Memo {
    /// What `compute` gives, which depends on the program of `compilation`, on its materials and on `others`.
    pub(crate) fn get<T: Any + Send + Sync>(
        compilation: &Compilation,
        others: impl Hash,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let Some(memo) = Target::of(compilation).and_then(|target| target.memo.clone()) else {
            return compute().map(Arc::new);
        };
        let key = (TypeId::of::<T>(), fingerprint(compilation, others));
        if let Some(known) = lock(&memo.0).get(&key).and_then(|known| known.clone().downcast().ok())
        {
            return Ok(known);
        }
        let result = Arc::new(compute()?);
        lock(&memo.0).insert(key, result.clone());
        Ok(result)
    }
}

fn fingerprint(compilation: &Compilation, others: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    others.hash(&mut hasher);
    for op in compilation.program.walk() {
        (op.name(), op.operands(), op.results(), op.properties(), op.attributes())
            .hash(&mut hasher);
        op.operand_types().chain(op.result_types()).for_each(|ty| ty.hash(&mut hasher));
    }
    for (symbol, binding) in &compilation.material_bindings {
        symbol.hash(&mut hasher);
        match binding.get() {
            Datum::Tensor(tensor) if symbol.starts_with(DERIVED) && tensor.len() <= MOST_HASHED => {
                tensor.iter().for_each(|element| hasher.write_u64(element.to_bits()));
            }
            Datum::Tensor(tensor) => tensor.as_ptr().hash(&mut hasher),
            other => format!("{other:?}").hash(&mut hasher),
        }
    }
    hasher.finish()
}
