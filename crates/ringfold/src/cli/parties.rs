//! The public arguments that a server gives from its own files.

use std::path::PathBuf;
use std::str::FromStr;

use ringfold_ir::Result;

use super::calls::Calls;
use crate::{ClientPlan, Encrypted};

/// The value of a flag that is written `NAME=DATA`.
#[derive(Clone)]
pub(super) struct PublicFile {
    pub(super) name: String,
    pub(super) path: PathBuf,
}

impl FromStr for PublicFile {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts =
            text.split_once('=').filter(|(name, path)| !name.is_empty() && !path.is_empty());
        let (name, path) = parts.ok_or("write the argument and its file, as in table=table.npy")?;
        Ok(Self { name: name.into(), path: path.into() })
    }
}

impl PublicFile {
    /// The request that gives this argument of `plan`.
    pub(super) fn request(&self, plan: &ClientPlan) -> Result<Encrypted> {
        let part = plan.only(&[&self.name])?;
        let input = Calls::read_part(&self.path, plan, &part)?;
        input.check(&part)?;
        let request = Encrypted::public(plan, &self.name, &input.calls.concat())?;
        Ok(request.presented(input.has_rows, false))
    }
}
