//! A file of encrypted arguments or results, whose ciphertexts are read when they are asked for.

use std::ops::Range;
use std::path::Path;

use ringfold_ckks::Engine;
use ringfold_files::{Kind, Reader, engine_for};
use ringfold_ir::{Error, ErrorKind, Result};

use crate::encrypted::{Description, Presentation, check_model};
use crate::{ClientPlan, Encrypted, Outline};

/// The most memory for the ciphertexts that a client works on together, unless one takes more.
const WORKING_BYTES: usize = 64 << 20;
/// Making or opening a ciphertext takes the room of about this many of its polynomials.
const WORKING_POLYNOMIALS: usize = 8;

/// How many pieces of work fit a client's memory at once, if each holds polynomials of `limbs` in all.
pub(crate) fn at_once(engine: &Engine, limbs: usize) -> usize {
    let bytes = limbs.max(1) * engine.parameters().degree() * size_of::<u64>();
    (WORKING_BYTES / WORKING_POLYNOMIALS / bytes).max(1)
}

/// An open file of ciphertexts.
pub struct EncryptedFile {
    /// The container.
    pub reader: Reader<'static>,
    /// Its header.
    pub description: Description,
}

impl EncryptedFile {
    /// Reads the header, and refuses a file of another model than `plan`'s.
    pub fn open(path: &Path, plan: &ClientPlan) -> Result<Self> {
        let file = Self::new(Reader::open(path)?)?;
        let Description { model_id, are_results, calls, ref runs, .. } = file.description;
        let place = file.reader.place();
        check_model(plan, model_id.into(), are_results).map_err(|fault| fault.at(place))?;
        if runs.len() != calls.div_ceil(plan.batch_size()) {
            let fault = Error::new(ErrorKind::Input, "its samples are not in the model's form");
            return Err(fault.at(place));
        }
        Ok(file)
    }

    /// Reads the header of a file of any model.
    pub fn new(reader: Reader<'static>) -> Result<Self> {
        reader.expect(Kind::Encrypted)?;
        let description: Description = reader.description()?;
        description.check(&reader).map(|()| Self { reader, description })
    }

    /// The number of calls in it.
    pub fn calls(&self) -> usize {
        self.description.calls
    }

    /// How they were given.
    pub fn presentation(&self) -> Presentation {
        self.description.presentation
    }

    /// What it says of itself.
    pub fn outline(&self) -> Outline<'_> {
        let Description { ref arguments, calls, presentation, .. } = self.description;
        Outline { given: arguments.as_deref(), calls, presentation }
    }

    /// The runs in `range`, as if each of them were full.
    pub fn read(&self, range: Range<usize>, lanes: usize, engine: &Engine) -> Result<Encrypted> {
        let engine = engine_for(&self.description.parameters.0, Some(engine));
        let engine = engine.map_err(|fault| fault.at(self.reader.place()))?;
        Ok(Encrypted {
            calls: range.len() * lanes,
            ..self.description.read(&self.reader, range, engine)?
        })
    }

    /// Checks all of the file, a run at a time. Gives the first run, if there is one, and the number of all ciphertexts.
    pub fn survey(&self) -> Result<(Encrypted, usize)> {
        let (engine, runs) =
            (Engine::shared(&self.description.parameters.0), &self.description.runs);
        let first = self.read(0..runs.len().min(1), 1, &engine)?;
        (1..runs.len()).try_for_each(|run| self.read(run..run + 1, 1, &engine).map(drop))?;
        self.reader.verify().map(|()| (first, runs.iter().flatten().flatten().count()))
    }
}

impl ClientPlan {
    /// How the calls in the file of ciphertexts at `path` were given.
    #[doc(hidden)]
    pub fn presentation_of(&self, path: &Path) -> Result<Presentation> {
        Ok(EncryptedFile::open(path, self)?.presentation())
    }
}
