//! A served model, run on clear values.
//!
//! A run has two halves: [`Remote::evaluate`] does all the talking and no decrypting, and [`Replies::decrypt`] the
//! reverse. So nothing that the server sees can depend on a decryption.

use std::fmt;
use std::sync::Arc;

use ringfold_client::{ClientPlan, Encrypted, Refusals};
use ringfold_ir::{Error, ErrorKind, Result, Tensor};
use ringfold_sync::{Mutex, lock};
use ureq::http::Method;

use crate::http::{Call, Http, code_of};
use crate::progress::Watcher;
use crate::{ConnectOptions, RemoteProgress, Session};

/// How often one run follows the server to another version.
const VERSIONS: usize = 3;

/// A model that `ringfold serve` serves. Any number of threads may run it at once.
pub struct Remote {
    http: Http,
    options: ConnectOptions,
    session: Mutex<Arc<Session>>,
}

/// The server's replies to some calls, still encrypted.
pub struct Replies {
    session: Arc<Session>,
    replies: Vec<Encrypted>,
    calls: usize,
    /// The calls that are out of bounds, and so were not sent.
    refusals: Refusals,
}

fn unwatched(_: RemoteProgress) -> Result<()> {
    Ok(())
}

impl Remote {
    /// Fetches and checks the client file of the model at `url`, such as `http://127.0.0.1:8000/digits`.
    ///
    /// Evaluation keys are made and uploaded by the first run, unless the server has them.
    pub fn connect(url: &str, options: ConnectOptions) -> Result<Self> {
        let http = Http::new(url, &options)?;
        let session = Mutex::new(Session::current(&http, &options, None, &unwatched)?);
        Ok(Self { http, options, session })
    }

    /// The version that was last seen.
    pub fn session(&self) -> Arc<Session> {
        lock(&self.session).clone()
    }

    /// Its plan for the arguments that a run takes, which are those that the server does not bind.
    pub fn plan(&self) -> Arc<ClientPlan> {
        self.session().plan().clone()
    }

    /// The version that the server has now. It is an error if that takes other arguments, or gives other results.
    pub fn refresh(&self, progress: impl Fn(RemoteProgress) -> Result<()>) -> Result<Arc<Session>> {
        let known = self.session();
        let current = Session::current(&self.http, &self.options, Some(&known), &progress)?;
        let mut held = lock(&self.session);
        // If another thread has moved on to this version, its keys serve both.
        if Arc::ptr_eq(&held, &known) || held.terms.offer != current.terms.offer {
            *held = current;
        }
        Ok(held.clone())
    }

    /// Encrypts one call, has the server evaluate it, and decrypts its results.
    pub fn run(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        match <[_; 1]>::try_from(self.run_all(&[arguments.to_vec()], unwatched)?) {
            Ok([results]) => Ok(results),
            Err(all) => {
                let message =
                    format!("the server has {} samples of its own; use run_all", all.len());
                Err(Error::new(ErrorKind::Input, message))
            }
        }
    }

    /// [`Remote::run`] for many calls. An error from `progress` cancels the run, on the server too.
    ///
    /// If samples are refused, the error's cause is a [`Refused`](ringfold_client::Refused) with the results of the others.
    pub fn run_all(
        &self,
        calls: &[Vec<Tensor>],
        progress: impl Fn(RemoteProgress) -> Result<()>,
    ) -> Result<Vec<Vec<Tensor>>> {
        let session = self.successor(&self.session(), &progress)?;
        let (results, refusals) = self.evaluate(session, calls, &progress)?.decrypt()?;
        refusals.into_result(results.len(), Some(&results)).map(|()| results)
    }

    /// The server's reply to `requests`, which each hold some of the arguments, and are for this client's key.
    pub fn send(
        &self,
        requests: &[&Encrypted],
        progress: impl Fn(RemoteProgress) -> Result<()>,
    ) -> Result<Encrypted> {
        self.session().infer(&self.http, requests, &progress)
    }

    /// Has the server delete this client's evaluation keys. A later run would upload new ones.
    pub fn delete_keys(&self) -> Result<()> {
        let call = Call::new(Method::DELETE, self.session().keys_path());
        self.http.send(&call, &unwatched).map(drop)
    }

    /// Asks the server once to delete keys that nobody can use again, since their secret key ends with this client.
    pub fn close(&self) {
        if self.options.secret_key.is_none() {
            self.http.notify(Call::new(Method::DELETE, self.session().keys_path()));
        }
    }

    /// The first half of a run, for `calls` that were read by the plan of `session`.
    #[doc(hidden)]
    pub fn evaluate(
        &self,
        mut session: Arc<Session>,
        calls: &[Vec<Tensor>],
        watcher: Watcher<'_>,
    ) -> Result<Replies> {
        for _ in 1..VERSIONS {
            let fault = match self.exchange(session.clone(), calls, watcher) {
                // Keys are refused too if the model was replaced while they were made.
                Err(fault) if matches!(code_of(&fault), "wrong_model" | "bad_keys") => fault,
                outcome => return outcome,
            };
            let next = self.successor(&session, watcher)?;
            if Arc::ptr_eq(&next, &session) {
                return Err(fault);
            }
            // Samples that are out of bounds are left out, so a second request would show how the bounds cut them.
            for bounds in [&session, &next] {
                if !bounds.terms.own.out_of_bounds(calls)?.samples().is_empty() {
                    return Err(fault.note("The model has changed, and some samples are out of its bounds. They are not sent twice."));
                }
            }
            session = next;
        }
        self.exchange(session, calls, watcher)
    }

    /// The current version, if calls that were read for `known` mean the same to it.
    fn successor(&self, known: &Session, watcher: Watcher<'_>) -> Result<Arc<Session>> {
        let current = self.refresh(watcher)?;
        if current.terms.has_categories_of(&known.terms) {
            return Ok(current);
        }
        let message = "the server has just replaced the model by one with other categories";
        Err(Error::new(ErrorKind::Input, message)
            .note("Read the input by its plan, and run again."))
    }

    fn exchange(
        &self,
        session: Arc<Session>,
        calls: &[Vec<Tensor>],
        watcher: Watcher<'_>,
    ) -> Result<Replies> {
        let (terms, sender) = (&session.terms, session.client.sender());
        let (refusals, sender) = (terms.own.out_of_bounds(calls)?, sender.with_plan(&terms.own));
        let sound = refusals.others(calls.len());
        if terms.offer.bound_samples != 1 && sound.len() < calls.len() {
            // Samples are matched with the server's own by their positions, so none can be left out.
            terms.own.out_of_bounds(calls)?.into_result(calls.len(), None)?;
        }
        let (mut replies, mut done) = (Vec::new(), 0);
        for samples in sound.chunks(terms.samples_at_once()) {
            let of_all = |progress| match progress {
                RemoteProgress::Evaluating(share) => {
                    let done = done as f64 + share * samples.len() as f64;
                    watcher(RemoteProgress::Evaluating(done / sound.len() as f64))
                }
                other => watcher(other),
            };
            let request =
                sender.encrypt(&Vec::from_iter(samples.iter().map(|&at| calls[at].clone())))?;
            let reply = session.infer(&self.http, &[&request], &of_all)?;
            if calls.len() > 1 && reply.calls() != samples.len() {
                let message = "the server has answered one of several samples with many";
                return Err(Error::new(ErrorKind::Input, message));
            }
            replies.push(reply);
            done += samples.len();
        }
        Ok(Replies { session, replies, calls: calls.len(), refusals })
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Remote({})", self.plan().parameters())
    }
}

impl Replies {
    /// The version that answered.
    pub fn session(&self) -> &Arc<Session> {
        &self.session
    }

    /// The results of every sample, with NaN in those that are refused.
    pub fn decrypt(self) -> Result<(Vec<Vec<Tensor>>, Refusals)> {
        let Self { session, replies, calls, mut refusals } = self;
        // One call gets a result for each of the server's own samples.
        let samples = calls.max(replies.iter().map(Encrypted::calls).sum());
        let mut results = vec![session.plan().refused_results(); samples];
        let mut sent = refusals.others(samples).into_iter();
        for reply in &replies {
            for (outcome, sample) in session.client.decrypt_each(reply)?.into_iter().zip(&mut sent)
            {
                match outcome {
                    Ok(own) => results[sample] = own,
                    Err(reason) => refusals.add(sample, reason),
                }
            }
        }
        Ok((results, refusals))
    }
}
