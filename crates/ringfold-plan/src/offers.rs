//! The offers of a user's back ends to run operations. A workspace makes them, and `select-implementations` reads them.

use std::sync::Arc;

use ringfold_ir::OpRef;

type Accepts = Arc<dyn Fn(OpRef<'_>) -> bool + Send + Sync>;

/// The back ends to choose from, the preferred one first.
#[derive(Clone, Default)]
pub struct Offers(Vec<(String, Accepts)>);

impl Offers {
    /// The key of the offers in a compilation's workspace.
    pub const KEY: &str = "implementations";

    /// These offers, and then that of the back end `name` for the operations that it `accepts`.
    #[must_use]
    pub fn with(
        mut self,
        name: impl Into<String>,
        accepts: impl Fn(OpRef<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.0.push((name.into(), Arc::new(accepts)));
        self
    }

    /// The back ends that offer to run `op`, in order.
    pub fn willing(&self, op: OpRef<'_>) -> impl Iterator<Item = &String> {
        self.0.iter().filter(move |(_, accepts)| accepts(op)).map(|(name, _)| name)
    }
}
