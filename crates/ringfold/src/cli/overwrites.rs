//! The check, before any command starts, that no output would replace an input or another output.
//!
//! It takes the paths from the parsed command line: every path that is not one of the [`OUTPUTS`] is an input. Files are
//! told apart by device and inode, so links and other spellings of a path are the same file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::ArgMatches;
use ringfold_ir::{Error, ErrorKind, Location, Result};

use super::parties::PublicFile;
use crate::ClientPlan;

/// The arguments that name a file to write, each with its command if others read that file.
const OUTPUTS: [(&str, Option<&str>); 5] = [
    ("output", None),
    ("html", None),
    ("secret_key", Some("keygen")),
    ("evaluation_keys", Some("keygen")),
    ("public_key", Some("keygen")),
];
/// The symbolic links that are followed to a file that does not exist yet.
const MAX_LINKS: usize = 40;

/// Refuses an output of the command in `matches` that has no folder, or that is an input or another output.
pub(super) fn check(matches: &ArgMatches) -> Result<()> {
    let Some((command, matches)) = matches.subcommand() else { return Ok(()) };
    let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
    for id in matches.ids().map(clap::Id::as_str) {
        if OUTPUTS.iter().any(|&(own, only)| own == id && only.is_none_or(|only| only == command)) {
            outputs.extend(matches.get_raw(id).into_iter().flatten().map(PathBuf::from));
        } else if let Ok(Some(paths)) = matches.try_get_many::<PathBuf>(id) {
            inputs.extend(paths.cloned());
        } else if let Ok(Some(files)) = matches.try_get_many::<PublicFile>(id) {
            inputs.extend(files.map(|file| file.path.clone()));
        }
    }
    // A device, such as /dev/null, may take several.
    outputs.retain(|output| output.is_file() || !output.exists());
    if command == "compile" {
        let beside = outputs.first().map(ClientPlan::path_beside);
        // A new model may take the place of the one that it is compatible with, whose client file is then kept.
        let earlier = matches.get_one::<PathBuf>("compatible_with");
        if earlier.is_some_and(|own| Identity::of(own) == beside.as_deref().and_then(Identity::of))
        {
            inputs.retain(|input| Some(input) != earlier);
        }
        outputs.extend(beside);
    }
    if let Ok(Some(model)) = matches.try_get_one::<PathBuf>("path")
        && outputs.iter().any(|output| output.exists())
    {
        inputs.extend(files_behind(model));
    }
    let read = inputs.iter().filter_map(|path| Some((Identity::of(path)?, "reads", path)));
    let mut taken: Vec<_> = read.collect();
    for output in &outputs {
        let refusal = |cause| Error::new(ErrorKind::Io, cause).at(&Location::of_path(output));
        let own = Identity::of(output)
            .ok_or_else(|| refusal("cannot write the file: its folder does not exist".into()))?;
        if let Some((_, verb, other)) = taken.iter().find(|(other, ..)| *other == own) {
            let alias = (*other != output).then(|| format!(" as {}", other.display()));
            let alias = alias.unwrap_or_default();
            return Err(refusal(format!("the command {verb} this file{alias}; give another name")));
        }
        taken.push((own, "also writes", output));
    }
    Ok(())
}

/// The files that reading the source `model` opens beside it.
fn files_behind(model: &Path) -> Vec<PathBuf> {
    match model.extension() {
        _ if model == Path::new("-") => vec!["/dev/stdin".into()],
        Some(ending) if ending.eq_ignore_ascii_case("onnx") => ringfold_onnx::external_files(model),
        _ => Vec::from_iter(Some(model.with_extension("safetensors")).filter(|own| own.is_file())),
    }
}

/// What all the paths of a file have in common: the file, or if there is none yet, its folder and its name there.
#[derive(PartialEq)]
struct Identity(Node, Option<OsString>);

impl Identity {
    fn of(path: &Path) -> Option<Self> {
        if let Some(file) = node(path) {
            return Some(Self(file, None));
        }
        let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
        let links = std::iter::successors(std::path::absolute(path).ok(), follow);
        let target = links.take(MAX_LINKS).last()?;
        let folder = target.parent().filter(|folder| folder.is_dir())?;
        Some(Self(node(folder)?, Some(target.file_name()?.into())))
    }
}

#[cfg(unix)]
type Node = (u64, u64);

#[cfg(unix)]
fn node(path: &Path) -> Option<Node> {
    use std::os::unix::fs::MetadataExt;

    path.metadata().ok().map(|own| (own.dev(), own.ino()))
}

#[cfg(not(unix))]
type Node = PathBuf;

#[cfg(not(unix))]
fn node(path: &Path) -> Option<Node> {
    path.canonicalize().ok()
}
