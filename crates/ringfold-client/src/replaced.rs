//! Client files that were replaced. Results that are on their way need the client file of their own compilation, so
//! that stays beside the new one, with the model's identity in its name: `model.3fa4c2d1.client.json`.

use std::path::{Path, PathBuf};

use ringfold_ckks::Identity;
use ringfold_files::{Hex, WriteMode, write_atomically};
use ringfold_ir::{Error, ErrorKind, Location, Result};
use serde::Deserialize;

use crate::{ClientPlan, json_at};

/// All that is read of a file that is replaced, which may be of any release.
#[derive(Deserialize)]
struct Named {
    model_id: Hex<16>,
}

/// Where the client file of `model` is kept when the one at `path` replaces it.
fn kept_path(path: &Path, model: Identity) -> PathBuf {
    let mut stem = path.to_owned();
    for extension in ["json", "client"] {
        if stem.extension().is_some_and(|own| own == extension) {
            stem.set_extension("");
        }
    }
    stem.as_mut_os_string().push(format!(".{model}.client.json"));
    stem
}

pub(crate) fn write_text(path: &Path, text: &[u8]) -> Result<()> {
    write_atomically(path, WriteMode::default(), |out| {
        out.write_all(text).map_err(|cause| Error::wrap(ErrorKind::Io, cause))
    })
}

impl ClientPlan {
    /// Copies the client file at `path` aside if it is another model's, and says where to.
    pub(crate) fn keep_replaced(&self, path: &Path) -> Result<Option<PathBuf>> {
        if !path.is_file() {
            return Ok(None);
        }
        let text = json_at(path).map_err(|fault| fault.at(&Location::of_path(path)))?;
        let Some(text) = text else { return Ok(None) };
        let named = serde_json::from_slice(crate::client_file::without_mark(&text));
        let old = named.ok().map(|Named { model_id }| model_id.into());
        let Some(old) = old.filter(|&old| old != self.model_id) else { return Ok(None) };
        let kept = kept_path(path, old);
        write_text(&kept, &text).map(|()| Some(kept))
    }

    /// What to do with results of the model `other`.
    pub(crate) fn advice_on_results_of(&self, other: Identity) -> String {
        let name = self.path.as_deref().unwrap_or("model.client.json".as_ref());
        match kept_path(name, other) {
            kept if self.path.is_some() && kept.is_file() => {
                format!(
                    "Decrypt them with the client file that this one replaced: {}",
                    kept.display()
                )
            }
            kept => format!(
                "They need the client file of their own compilation. Compiling again keeps it beside the new one, as {}",
                kept.file_name().unwrap_or_default().display()
            ),
        }
    }
}
