//! Requests that hold some of a model's arguments, through the Rust API and as forged files.

use ndarray::arr1;
use ringfold::files::Stored;
use ringfold::trace::{Input, trace};
use ringfold::{Encrypted, Encryptor, Model, Options, Tensor, compile};
use serde_json::{Value, json};

use crate::command::distance;
use crate::forgery::Parts;

fn pair(a: f64, b: f64) -> Tensor {
    arr1(&[a, b]).into_dyn().into_shared()
}

/// `(a - b) * c`, of which `c` is public.
fn model() -> Model {
    let secret = || Input::encrypted([2]);
    let inputs = [("a", secret()), ("b", secret()), ("c", Input::message([2]))];
    let source = trace(inputs, |[a, b, c]| (a - b) * c).unwrap();
    compile(source, &[vec![pair(-4.0, 4.0); 3]], &Options::default().with_tolerance(1e-3)).unwrap()
}

#[test]
fn two_parties_and_the_server_each_give_an_argument() {
    let model = model();
    let client = model.client().unwrap();
    let party = Encryptor::new(client.plan().clone(), client.public_key().unwrap().clone());
    let a = client.encrypt_only(&["a"], &[vec![pair(3.0, 1.0)]]).unwrap();
    let b = party.unwrap().encrypt_only(&["b"], &[vec![pair(1.0, 2.0)]]).unwrap();
    let server = model.server(client.evaluation_keys().unwrap()).unwrap();
    for (c, expected) in [(pair(2.0, 3.0), [4.0, -3.0]), (pair(-1.0, 0.5), [-2.0, -0.5])] {
        let bound = server.bind(&[&Encrypted::public(server.plan(), "c", &[c]).unwrap()]).unwrap();
        let y = client.decrypt(&bound.run_together(&[&b, &a], || Ok(())).unwrap()).unwrap();
        assert!(distance(y[0].as_slice().unwrap(), &expected) <= 1e-3, "{y:?}");
    }
}

#[test]
fn a_request_that_lies_about_its_arguments_is_refused() {
    let model = model();
    let client = model.client().unwrap();
    let server = model.server(client.evaluation_keys().unwrap()).unwrap();
    let honest = client.encrypt_only(&["a"], &[vec![pair(3.0, 1.0)]]).unwrap();
    let parts = Parts::of(&honest.to_bytes().unwrap()).unwrap();
    let is_accepted = |arguments: &Value| {
        let mut parts = parts.clone();
        let text = parts.metadata["description"].as_str().unwrap();
        let mut description: Value = serde_json::from_str(text).unwrap();
        description["arguments"] = arguments.clone();
        parts.metadata["description"] = description.to_string().into();
        Encrypted::from_bytes(&parts.sealed()).and_then(|request| server.bind(&[&request])).is_ok()
    };
    assert!(is_accepted(&json!([0])));
    let lies = json!([[], [2], [3], [0, 0], [0, 1], [u64::MAX], [-1], null]);
    for arguments in lies.as_array().unwrap() {
        assert!(!is_accepted(arguments), "{arguments}");
    }
}
