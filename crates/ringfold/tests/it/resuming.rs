//! A job from file to file that is stopped, and started again.

use std::fs;
use std::path::{Path, PathBuf};

use ringfold::distributed::{Group, Partition, Progress};
use ringfold::files::Stored;
use ringfold::trace::{Input, trace};
use ringfold::{Batch, Client, Error, ErrorKind, Model, Options, Result, Server, Tensor, compile};

use crate::command::ringfold;
use crate::random::Random;
use crate::same_bits::assert_same_results;

const SAMPLES: usize = 59;

struct Job {
    folder: tempfile::TempDir,
    model: Model,
    client: Client,
    server: Server,
    calls: Vec<Vec<Tensor>>,
}

impl Job {
    /// With two samples to a run, or else with a public result.
    fn new(has_lanes: bool) -> Self {
        let inputs = [("x", Input::encrypted([4])), ("w", Input::message([4]))];
        let source = match has_lanes {
            true => trace([("x", Input::encrypted([4]))], |[x]| x * x),
            false => trace(inputs, |[x, w]| vec![x * x + w, w * 2.0]),
        };
        let calls = Random::new(0).calls(&vec![vec![4]; 2 - usize::from(has_lanes)], SAMPLES);
        let options = Options::default().with_batch(Batch::Size(1 + usize::from(has_lanes)));
        let model = compile(source.unwrap(), &calls, &options).unwrap();
        let client = model.client().unwrap();
        let server = model.server(client.evaluation_keys().unwrap()).unwrap();
        let job = Self { folder: tempfile::tempdir().unwrap(), model, client, server, calls };
        job.encrypt();
        job
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn encrypt(&self) {
        self.client.encrypt_all(&self.calls).unwrap().save(self.path("x.ct")).unwrap();
    }

    /// Runs on one thread, and so run by run, and stops once `limit` samples are done.
    fn run_up_to(&self, limit: usize) -> Result<Progress> {
        let stop = |now: Progress| match now.done >= limit {
            true => Err(Error::new(ErrorKind::Execution, "stopped")),
            false => Ok(()),
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        pool.install(|| self.server.run_file(self.path("x.ct"), self.path("y.ct"), stop))
    }

    /// The output must be what a run in memory gives, bit for bit, and nothing else may be left.
    #[track_caller]
    fn assert_finished(&self) {
        let whole = self.server.run(&Stored::load(self.path("x.ct")).unwrap()).unwrap();
        let written = Stored::load(self.path("y.ct")).unwrap();
        assert_same_results(self.model.client_plan(), &written, &whole);
        assert!(!self.path("y.ct.progress").exists());
    }
}

fn pieces(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn finished_samples_are_skipped_by_any_number_of_ranks() {
    for has_lanes in [false, true] {
        let job = Job::new(has_lanes);
        for limit in [10, 24] {
            let fault = job.run_up_to(limit).unwrap_err().to_string();
            assert!(
                fault.contains(&format!("{limit} of {SAMPLES} samples are kept in")),
                "{fault}"
            );
            assert!(!job.path("y.ct").exists());
        }
        let done = Group::on_threads(3, |group| {
            let keys = Some(job.client.evaluation_keys().unwrap().into());
            let server = job.model.server_over(keys, &group, Partition::Batch).unwrap();
            server.run_file(job.path("x.ct"), job.path("y.ct"), |_| Ok(())).unwrap()
        });
        let counts = done.iter().map(|own| own.map(|own| (own.samples, own.done, own.skipped)));
        assert_eq!(Vec::from_iter(counts), [Some((SAMPLES, SAMPLES, 24)), None, None]);
        job.assert_finished();
    }
}

#[test]
fn a_damaged_piece_and_those_of_another_input_are_not_used() {
    let job = Job::new(true);
    job.run_up_to(10).unwrap_err();
    let sound = pieces(&job.path("y.ct.progress"));
    job.run_up_to(20).unwrap_err();
    for path in pieces(&job.path("y.ct.progress")).iter().filter(|own| !sound.contains(own)) {
        let mut bytes = fs::read(path).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(path, bytes).unwrap();
    }
    assert_eq!(job.run_up_to(usize::MAX).unwrap().skipped, 10);
    job.assert_finished();

    job.run_up_to(30).unwrap_err();
    job.encrypt();
    assert_eq!(job.run_up_to(usize::MAX).unwrap().skipped, 0);
    job.assert_finished();
}

#[test]
fn a_piece_under_the_name_of_other_runs_is_not_used() {
    let job = Job::new(true);
    job.run_up_to(10).unwrap_err();
    let kept = pieces(&job.path("y.ct.progress"));
    let first = kept.iter().filter_map(|path| path.to_str()?.strip_suffix("-0.ct")).next().unwrap();
    fs::copy(format!("{first}-0.ct"), format!("{first}-10.ct")).unwrap();
    assert_eq!(job.run_up_to(usize::MAX).unwrap().skipped, 10);
    job.assert_finished();
}

#[test]
fn the_command_skips_them_too_and_leaves_other_files_in_the_folder() {
    let job = Job::new(false);
    job.run_up_to(7).unwrap_err();
    job.model.save(job.path("m.rf")).unwrap();
    job.client.evaluation_keys().unwrap().save(job.path("keys")).unwrap();
    fs::write(job.path("y.ct.progress/notes.ct"), "mine").unwrap();
    let [model, keys, x, y] =
        ["m.rf", "keys", "x.ct", "y.ct"].map(|own| job.path(own).display().to_string());
    let command = ["eval", &model, "--evaluation-keys", &keys, "--input", &x, "-o", &y];
    let errors = ringfold(&command).errors;
    assert!(
        errors.contains("Skipping 7 samples") && errors.contains("Evaluating 52 samples"),
        "{errors}"
    );
    fs::remove_file(job.path("y.ct.progress/notes.ct")).unwrap();
    fs::remove_dir(job.path("y.ct.progress")).unwrap();
    job.assert_finished();

    ringfold(&[&command[..], &["--distributed", "mpi"]].concat()).refuses(&["Python package"]);
    let onto_input = job.server.run_file(&x, &x, |_| Ok(())).unwrap_err();
    assert!(onto_input.to_string().contains("it is the input"), "{onto_input}");
}
