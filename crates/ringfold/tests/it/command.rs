//! Runs the `ringfold` command, for the tests of the command line.

use std::path::{Path, PathBuf};
use std::process::Command;

const PROGRAM: &str = env!("CARGO_BIN_EXE_ringfold");

pub struct Outcome {
    pub status: Option<i32>,
    pub output: String,
    pub errors: String,
}

impl Outcome {
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        assert_eq!(self.status, Some(0), "{}", self.errors);
        serde_json::from_str(&self.output).unwrap()
    }

    /// Asserts exit status 1, nothing on standard output, and a message with all of `parts`.
    #[track_caller]
    pub fn refuses(&self, parts: &[&str]) {
        assert_eq!((self.status, self.output.as_str()), (Some(1), ""), "{}", self.errors);
        for part in parts {
            assert!(self.errors.contains(part), "no {part:?} in: {}", self.errors);
        }
    }
}

pub fn ringfold(arguments: &[&str]) -> Outcome {
    ringfold_in(Path::new("."), arguments)
}

pub fn ringfold_in(folder: &Path, arguments: &[&str]) -> Outcome {
    outcome(Command::new(PROGRAM).args(arguments).current_dir(folder))
}

/// Runs the command after the shell's `limits`, such as a `ulimit`.
#[cfg(unix)]
pub fn limited(limits: &str, arguments: &[&str]) -> Outcome {
    let script = format!("{limits}; exec \"$0\" \"$@\"");
    outcome(Command::new("sh").args(["-c", &script, PROGRAM]).args(arguments))
}

fn outcome(command: &mut Command) -> Outcome {
    let done = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { status: done.status.code(), output: text(done.stdout), errors: text(done.stderr) }
}

/// The path of a file of the digits example.
pub fn digits(name: &str) -> String {
    format!("{}/../../examples/digits/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Writes `text` to `name` in `folder`, and returns the path.
pub fn file(folder: &Path, name: &str, text: &str) -> String {
    let path = folder.join(name);
    std::fs::write(&path, text).unwrap();
    path.display().to_string()
}

/// A folder of the shared material.
pub fn shared(folder: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("RINGFOLD_SHARED").expect("RINGFOLD_SHARED")).join(folder)
}

/// Every number in a nest of lists.
pub fn numbers(json: &serde_json::Value) -> Vec<f64> {
    match json.as_array() {
        Some(items) => items.iter().flat_map(numbers).collect(),
        None => vec![json.as_f64().unwrap()],
    }
}

/// The largest distance between two lists of one length.
#[track_caller]
pub fn distance(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap()
}
