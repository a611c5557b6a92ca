//! The model's file, and the files that hold its external weights.
//!
//! A model chooses the paths of its weights, so each must resolve, links and all, to a plain file inside the model's
//! [`Folder`]. Offsets and lengths are checked against that file's size before anything is allocated.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use prost::Message;
use ringfold_ir::{Error, ErrorKind, Result};

use super::proto::{Entry, GraphProto, ModelProto, lookup};
use super::{invalid, printable};

/// The largest model file, which is also the largest protobuf message.
const MAX_BYTES: u64 = 1 << 31;

/// The bytes of the model at `path`.
pub(crate) fn model(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |cause| Error::new(ErrorKind::Io, format!("cannot be read: {cause}"));
    let file = File::open(path).map_err(unreadable)?;
    let mut bytes = Vec::new();
    // A pipe states no length.
    if file.metadata().map_err(unreadable)?.len() <= MAX_BYTES
        && file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 <= MAX_BYTES
    {
        return Ok(bytes);
    }
    Err(Error::new(ErrorKind::Limit, format!("the file passes the limit of {MAX_BYTES} bytes")))
}

/// The main graph of the model at `path`, if it is a sound file that can be read again, as a pipe cannot.
pub(crate) fn preview(path: &Path) -> Option<GraphProto> {
    let bytes = path.is_file().then(|| model(path).ok())??;
    ModelProto::decode(prost::bytes::Bytes::from(bytes)).ok()?.graph
}

/// Where a model's external weights may lie.
pub(crate) struct Folder {
    /// The folder that the model was opened in, with its links resolved.
    own: PathBuf,
    /// The folders of blobs, if the model is a link from a snapshot of Hugging Face's cache into one of them.
    blobs: Vec<PathBuf>,
}

impl Folder {
    /// That of the model at `path`.
    pub fn of(path: &Path) -> Option<Self> {
        let own = Path::new(".").join(path.parent()?).canonicalize().ok()?;
        let snapshots = own.ancestors().filter(|folder| folder.ends_with("snapshots"));
        let mut blobs = Vec::new();
        for repository in snapshots.filter_map(Path::parent) {
            // A repository's blob may itself link to one that the whole cache shares.
            let shared = repository.with_file_name("blobs");
            blobs.extend(shared.join(".huggingface-shared-blobs").is_file().then_some(shared));
            blobs.push(repository.join("blobs"));
        }
        if !path.canonicalize().is_ok_and(|model| blobs.iter().any(|own| model.starts_with(own))) {
            blobs.clear();
        }
        Some(Self { own, blobs })
    }
}

/// The files in which the model at `path` says that it has weights; none if it cannot be read.
pub fn external_files(path: &Path) -> Vec<PathBuf> {
    let graph = preview(path);
    let (mut graphs, mut dense, mut sparse) = (Vec::from_iter(&graph), Vec::new(), Vec::new());
    while let Some(graph) = graphs.pop() {
        dense.extend(&graph.initializer);
        sparse.extend(&graph.sparse_initializer);
        for attribute in graph.node.iter().flat_map(|node| &node.attribute) {
            graphs.extend(attribute.g.as_deref());
            dense.extend(attribute.t.as_deref());
            sparse.extend(attribute.sparse_tensor.as_deref());
        }
    }
    dense.extend(sparse.iter().flat_map(|own| own.values.iter().chain(&own.indices)).map(|t| &**t));
    let locations = dense.iter().filter_map(|tensor| lookup(&tensor.external_data, "location"));
    locations.map(|location| path.with_file_name(location)).collect()
}

/// The `length` bytes that `entries` place in a file under `folder`.
pub(crate) fn external(
    folder: Option<&Folder>,
    entries: &[Entry],
    length: usize,
) -> Result<Vec<u8>> {
    let location = lookup(entries, "location").unwrap_or_default();
    let subject = format!("its data is in \"{}\"", printable(location));
    let refusal = |why: &str| invalid(format!("{subject}, {why}"));
    let unreadable = |cause: io::Error| {
        Error::new(ErrorKind::Io, format!("{subject}, which cannot be read: {cause}"))
            .note("keep the file of weights beside the model")
    };
    let number = |key| {
        let parse = |text: &str| {
            text.parse::<u64>().map_err(|_| refusal(&format!("with {key} \"{}\"", printable(text))))
        };
        lookup(entries, key).map(parse).transpose()
    };
    let outside = || refusal("which is not a file inside the model's folder");

    let folder = folder.ok_or_else(|| refusal("but the model was not read from a folder"))?;
    let goes_down = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if !Path::new(location).components().all(goes_down) {
        return Err(outside());
    }
    let path = folder.own.join(location).canonicalize().map_err(unreadable)?;
    if !path.is_file() || !folder.blobs.iter().chain([&folder.own]).any(|own| path.starts_with(own))
    {
        return Err(outside());
    }

    let mut file = File::open(path).map_err(unreadable)?;
    let size = file.metadata().map_err(unreadable)?.len();
    let offset = number("offset")?.unwrap_or(0);
    let stated = number("length")?.unwrap_or(length as u64);
    if offset.checked_add(stated).is_none_or(|end| end > size) {
        return Err(refusal(&format!(
            "{stated} bytes from byte {offset}, but that file has {size}"
        )));
    }
    if stated != length as u64 {
        return Err(refusal(&format!("as {stated} bytes, but its shape and type need {length}")));
    }
    let mut bytes = vec![0; length];
    file.seek(SeekFrom::Start(offset))
        .and_then(|_| file.read_exact(&mut bytes))
        .map_err(unreadable)?;
    Ok(bytes)
}
