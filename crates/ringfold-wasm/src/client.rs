//! The holder of a secret key.

use std::io;

use ringfold_client::service::inference_body;
use ringfold_client::{secret_key_from_bytes, secret_key_to_bytes};
use wasm_bindgen::prelude::wasm_bindgen;
use zeroize::Zeroizing;

use crate::fault::Result;
use crate::plan::Plan;

#[wasm_bindgen]
extern "C" {
    /// Takes bytes that are valid only during the call.
    #[wasm_bindgen(typescript_type = "{ write(bytes: Uint8Array): void }")]
    pub type Sink;

    #[wasm_bindgen(method, js_name = write)]
    fn take(this: &Sink, bytes: &[u8]);
}

impl io::Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.take(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The holder of a secret key, which `free` wipes.
#[wasm_bindgen]
pub struct Client(pub(crate) ringfold_client::Client);

#[wasm_bindgen]
impl Client {
    /// A client with a new secret key.
    #[wasm_bindgen(constructor)]
    pub fn new(plan: &Plan) -> Result<Self> {
        Ok(Self(ringfold_client::Client::new(plan.0.plan.clone())?))
    }

    /// A client with the secret key in `file`.
    pub fn with_secret_key(plan: &Plan, file: Vec<u8>) -> Result<Self> {
        let secret = secret_key_from_bytes(&Zeroizing::new(file))?;
        Ok(Self(ringfold_client::Client::with_secret_key(plan.0.plan.clone(), secret)?))
    }

    /// The client of a later `plan`: with this one's key if that serves, and if neither has decryptions to count.
    pub fn following(&self, plan: &Plan) -> Result<Self> {
        let (old, new) = (self.0.plan(), &plan.0.plan);
        if old.parameters() != new.parameters() || old.flooding().or(new.flooding()).is_some() {
            return Self::new(plan);
        }
        let secret = self.0.secret_key().clone();
        Ok(Self(ringfold_client::Client::with_secret_key(new.clone(), secret)?))
    }

    /// The identity of the secret key, in hexadecimal digits.
    pub fn key_id(&self) -> String {
        ringfold_files::Hex::from(self.0.secret_id()).to_string()
    }

    /// Writes the secret key's file, in one piece.
    pub fn write_secret_key(&self, sink: &Sink) -> Result<()> {
        sink.take(&secret_key_to_bytes(self.0.secret_key())?);
        Ok(())
    }

    /// Makes new evaluation keys, and writes their file with only one key in memory at a time.
    pub fn write_evaluation_keys(&self, mut sink: Sink) -> Result<()> {
        Ok(self.0.write_evaluation_keys(&mut sink).map(drop)?)
    }

    /// Writes the body of an inference of the `count` samples in `values`, in one piece. It gives the length of its JSON.
    pub fn encrypt(&self, plan: &Plan, values: &[f64], count: usize, sink: &Sink) -> Result<usize> {
        let request =
            self.0.sender().with_plan(&plan.0.own).encrypt(&plan.calls(values, count)?)?;
        let (body, json_length) = inference_body(&[&request])?;
        sink.take(&body);
        Ok(json_length)
    }

    /// The runs whose results may still be decrypted. Without noise flooding there is no end to them.
    pub fn decryptions_left(&self) -> f64 {
        self.0.decryptions_left().map_or(f64::INFINITY, |left| left as f64)
    }
}
