//! One server over several ranks: processes that `torchrun` or `mpiexec` has started, or threads.
//!
//! Every rank makes the same calls. Keys and ciphertexts are needed on rank 0 only, which gets the results. A [`Group`]
//! runs over any [`Transport`]; the Python package has those for `torch.distributed` and MPI.
//!
//! ```
//! use ringfold::distributed::{Group, Partition};
//! use ringfold::{Options, compile, ir, ndarray::array};
//!
//! let program = ir::parse(
//!     r#"!secret = !fhelium_semantic.secret<{}>
//!        func.func @main(%x: !secret) -> !secret {
//!          %square = "fhelium_semantic.multiply"(%x, %x) : (!secret, !secret) -> !secret
//!          func.return %square : !secret
//!        }"#,
//! )?;
//! let calls = [1.0, -2.0, 3.0].map(|x| vec![array![x].into_dyn().into_shared()]);
//! let model = compile(program, &calls, &Options::default().with_tolerance(1e-4))?;
//! let client = model.client()?;
//! let (keys, x) = (client.evaluation_keys()?, client.encrypt_all(&calls)?);
//!
//! let mut results = Group::on_threads(2, |group| {
//!     let is_first = group.rank() == 0;
//!     let server = model.server_over(is_first.then(|| keys.into()), &group, Partition::Batch)?;
//!     server.run(is_first.then_some(&x))
//! });
//! let y = client.decrypt_all(&results.remove(0)?.unwrap())?;
//! assert!((y[2][0][0] - 9.0).abs() <= 1e-4);
//! # Ok::<(), ringfold::Error>(())
//! ```

pub use ringfold_runtime::collectives::{Arrival, Group, GroupFault, Traffic, Transport};
pub use ringfold_runtime::distributed::{DistributedServer as Server, Keys, Partition, Progress};
