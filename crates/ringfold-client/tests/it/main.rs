//! The client alone, on bytes. `scripts/portable` runs this with no feature: one thread, and memory from the allocator.

use ringfold_ckks::Engine;
use ringfold_client::{
    Client, ClientPlan, Encrypted, Encryptor, ErrorKind, EvaluationKeys, Result, Stored, Tensor,
    secret_key_from_bytes,
};

/// A file of the model `(W x + b)²`, whose results for [`X`] are [`Y`].
macro_rules! fixture {
    ($name:literal) => {
        include_bytes!(concat!("../../../ringfold/tests/fixtures/v1/", $name))
    };
}

const X: [f64; 4] = [0.5, -1.0, 0.25, 1.0];
const Y: [f64; 2] = [0.0625, 6.25];

fn plan() -> Result<ClientPlan> {
    ClientPlan::from_json_insecure(fixture!("model.client.json"))
}

#[test]
fn a_servers_reply_is_decrypted() -> Result<()> {
    let client = Client::with_secret_key(plan()?, secret_key_from_bytes(fixture!("secret.key"))?)?;
    let y = client.decrypt(&Encrypted::from_bytes(fixture!("y.ct"))?)?;
    assert!(y[0].len() == 2 && y[0].iter().zip(Y).all(|(a, b)| (a - b).abs() <= 1e-3), "{y:?}");
    Ok(())
}

#[test]
fn a_request_under_new_keys_holds_the_input() -> Result<()> {
    let client = Client::new(plan()?)?;
    let keys = EvaluationKeys::from_bytes(&client.evaluation_keys()?.to_bytes()?)?;
    assert_eq!(keys.secret_id(), Some(client.secret_key().id()));

    let x = Tensor::from_shape_vec(vec![4], X.to_vec()).unwrap();
    let stranger = Encryptor::new(plan()?, client.public_key()?.clone())?;
    let call = [x.clone()];
    for request in [client.encrypt(&call)?, stranger.encrypt(&call)?] {
        let request = Encrypted::from_bytes(&request.to_bytes()?)?;
        let (engine, first) = (Engine::new(request.parameters()), request.ciphertexts().next());
        let slots = engine.decrypt_values(first.unwrap(), client.secret_key()).unwrap();
        assert!(X.iter().all(|x| slots.iter().any(|slot| (slot - x).abs() < 1e-5)), "{slots:?}");
    }
    assert_eq!(client.encrypt(&[x * 9.0]).unwrap_err().kind(), ErrorKind::Range);
    Ok(())
}
