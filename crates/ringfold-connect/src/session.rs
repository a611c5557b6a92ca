//! One version of a served model, with the client that holds its secret key.

use std::path::Path;
use std::sync::Arc;

use ringfold_client::service::{Offer, Terms};
use ringfold_client::{Client, ClientPlan, save_secret_key};
use ringfold_ir::Result;
use ringfold_sync::Turn;
use ureq::http::Method;

use crate::ConnectOptions;
use crate::http::{Call, Http};
use crate::progress::Watcher;

/// The largest client file.
const CLIENT_FILE_BYTES: u64 = 1 << 28;

/// One version of a served model, as a client has accepted it.
pub struct Session {
    pub(crate) terms: Terms,
    pub(crate) client: Client,
    /// How often the server has been found to have the keys. One thread at a time uploads.
    pub(crate) confirmations: Turn<u64>,
}

impl Session {
    /// The plan for the arguments that a client gives, which are those that the server does not bind.
    #[expect(clippy::misnamed_getters, reason = "the whole plan is the client's")]
    pub fn plan(&self) -> &Arc<ClientPlan> {
        &self.terms.own
    }

    /// The holder of the secret key, with the whole model's plan.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The session for what the server has now, which is `earlier` if nothing has changed.
    pub(crate) fn current(
        http: &Http,
        options: &ConnectOptions,
        earlier: Option<&Arc<Self>>,
        watcher: Watcher<'_>,
    ) -> Result<Arc<Self>> {
        let offer = Offer::from_metadata(&http.send(&Call::new(Method::GET, ""), watcher)?.body)?;
        if let Some(earlier) = earlier.filter(|own| own.terms.offer == offer) {
            return Ok(earlier.clone());
        }
        let mut call = Call::new(Method::GET, "/client");
        call.limit = CLIENT_FILE_BYTES;
        let mut terms = Terms::accept(&http.send(&call, watcher)?.body, offer, &options.trust)?;
        // The model may have been replaced between the two answers.
        terms.offer.model_id = terms.plan.model_id().into();
        earlier.iter().try_for_each(|earlier| terms.check_follows(&earlier.terms))?;
        let plan = terms.plan.clone();
        let kept = earlier.filter(|own| own.terms.plan.parameters() == plan.parameters());
        let client = match (&options.secret_key, kept) {
            (Some(path), _) => client_at(plan, path)?,
            (None, Some(own)) => Client::with_secret_key(plan, own.client.secret_key().clone())?,
            (None, None) => Client::new(plan)?,
        };
        Ok(Arc::new(Self { terms, client, confirmations: Turn::default() }))
    }
}

/// The client with the key at `path`, which is made if it is absent, and is never replaced.
fn client_at(plan: Arc<ClientPlan>, path: &Path) -> Result<Client> {
    if !path.exists() {
        let saved = save_secret_key(Client::new(plan.clone())?.secret_key(), path, false);
        // Of two processes that start together, the second takes the first one's key.
        saved.or_else(|fault| if path.exists() { Ok(()) } else { Err(fault) })?;
    }
    Client::with_secret_key_file(plan, path)
        .map_err(|fault| fault.note("A new key is made at any path that has no file."))
}
