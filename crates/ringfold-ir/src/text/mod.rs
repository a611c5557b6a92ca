//! MLIR text: reading a Program from it, and writing one.
//!
//! Printing is a fixed point: text that was printed reads back as a Program that prints the same.

mod excerpt;
mod lexer;
pub(crate) mod parse;
pub(crate) mod print;

use std::fmt;
use std::io::{Read, Write};
use std::path::Path;

pub(crate) use lexer::Token;
pub use print::PrintOptions;

use crate::{Attr, Error, ErrorKind, Location, Name, Program, Registry, Result, Type};
use parse::Parser;

/// The longest text, in bytes.
const MAX_TEXT_BYTES: usize = 1 << 30;

/// What a file held outside its module.
#[derive(Default)]
pub(crate) struct Surroundings {
    /// The aliases, with their sigils, in the order of their definitions. Unregistered bodies may mention them.
    aliases: Vec<(Name, Attr)>,
    /// The entries of `{-# ... #-}`, each under its section, its group and its key.
    resources: Vec<([Name; 3], Attr)>,
}

impl Program {
    /// Reads and verifies `text`. Errors, and operations with no `loc(...)`, are placed in `source_name`.
    pub fn parse(registry: &Registry, text: &str, source_name: &str) -> Result<Self> {
        Parser::new(registry, text, source_name)?.file()
    }

    /// Reads and verifies a UTF-8 file.
    pub fn load(registry: &Registry, path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().to_string_lossy();
        let failed = |cause| io_error("read", path.as_ref(), cause);
        let file = std::fs::File::open(&path).map_err(failed)?;
        check_size(file.metadata().map_err(failed)?.len(), &name)?;
        let mut bytes = Vec::new();
        file.take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(failed)?;
        match std::str::from_utf8(&bytes) {
            Ok(text) => Self::parse(registry, text, &name),
            Err(fault) => {
                let at = fault.valid_up_to();
                let shown = String::from_utf8_lossy(&bytes[..bytes.len().min(at + 80)]);
                let message = match bytes[..] {
                    [b'M', b'L', 0xEF, b'R', ..] => {
                        "this is MLIR bytecode; print it as text".into()
                    }
                    _ => {
                        format!("the byte 0x{:02X} is not UTF-8; save the file as UTF-8", bytes[at])
                    }
                };
                Err(excerpt::error(ErrorKind::Syntax, message, &name, &shown, at..at))
            }
        }
    }

    /// Writes the text with its locations. A failure leaves an earlier file at `path` as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let text = self.to_text_with(PrintOptions::default().with_locations(true));
        replace_file(path.as_ref(), &text).map_err(|cause| io_error("write", path.as_ref(), cause))
    }

    /// The text, in custom syntax where there is one, with type aliases and without locations.
    pub fn to_text(&self) -> String {
        self.to_text_with(PrintOptions::default())
    }

    /// The text. Any Program can be printed: an operation that breaks its rules takes the generic form.
    pub fn to_text_with(&self, options: PrintOptions) -> String {
        print::program(self, options)
    }
}

fn check_size(bytes: u64, source_name: &str) -> Result<()> {
    if bytes <= MAX_TEXT_BYTES as u64 {
        return Ok(());
    }
    let message = format!(
        "the text has {bytes} bytes, over the limit of {MAX_TEXT_BYTES}; bind large tensors as materials"
    );
    Err(Error::new(ErrorKind::Limit, message).at(&Location::file(source_name, 0, 0)))
}

fn io_error(verb: &str, path: &Path, cause: std::io::Error) -> Error {
    let cause = std::io::Error::new(cause.kind(), format!("cannot {verb} the file: {cause}"));
    Error::wrap(ErrorKind::Io, cause).at(&Location::of_path(path))
}

/// Writes beside `path` and renames, following links and keeping the permissions of a file that is there.
fn replace_file(path: &Path, text: &str) -> std::io::Result<()> {
    let existing = std::fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|found| !found.is_file()) {
        // A pipe or a device must be written to, not replaced.
        return std::fs::write(path, text);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut file = tempfile::Builder::new()
        .make_in(path.parent().unwrap_or(&path), |name| std::fs::File::create_new(name))?;
    if let Some(existing) = existing {
        file.as_file().set_permissions(existing.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(&path).map(drop).map_err(|failure| failure.error)
}

impl Type {
    /// Reads one type.
    pub fn parse(registry: &Registry, text: &str) -> Result<Self> {
        Parser::new(registry, text, "<type>")?.whole(Parser::ty)
    }
}

impl Attr {
    /// Reads one attribute.
    pub fn parse(registry: &Registry, text: &str) -> Result<Self> {
        Parser::new(registry, text, "<attribute>")?.whole(Parser::attr)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&print::Writer::render(|writer| writer.ty(self)))
    }
}

impl fmt::Display for Attr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&print::Writer::render(|writer| writer.attr(self)))
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_text())
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
