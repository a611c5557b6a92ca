//! What a client holds a client file and a server's results to, and the files that it streams.

use ndarray::Array1;
use ringfold::files::Stored;
use ringfold::trace::{Input, trace};
use ringfold::{
    Client, ClientPlan, Encrypted, Encryptor, Flooding, Model, Options, Result, Tensor, compile,
};
use serde_json::{Value, json};

use crate::command::{distance, file, ringfold_in};
use crate::forgery::{Parts, edited_plan};
use crate::random::Random;

const TOLERANCE: f64 = 1e-3;
const WIDTH: usize = 512;

fn options() -> Options {
    Options::default().with_tolerance(TOLERANCE).with_range("x", -1.0, 1.0)
}

fn square(options: &Options) -> Result<Model> {
    compile(trace([("x", Input::encrypted([WIDTH]))], |[x]| x * x)?, &[], options)
}

/// Of `x·x + w` and `2 w`, where `w` is public.
fn with_public_argument(shape: usize) -> Result<Model> {
    let inputs = [("x", Input::encrypted([shape])), ("w", Input::message([shape]))];
    let source = trace(inputs, |[x, w]| vec![x * x + w, w * 2.0])?;
    compile(source, &[], &options().with_range("w", -1.0, 1.0))
}

fn plan_of(model: &Model, change: impl FnOnce(&mut Value)) -> Result<ClientPlan> {
    ClientPlan::from_json(edited_plan(model.client_plan().to_json()?.as_bytes(), change))
}

fn reply_to_zeros(model: &Model, client: &Client) -> Result<Encrypted> {
    let zeros = Array1::zeros(WIDTH).into_dyn().into_shared();
    model.server(client.evaluation_keys()?)?.run(&client.encrypt(&[zeros])?)
}

/// `results`, whose first ciphertext claims `factor` times its scale.
fn rescaled(results: &Encrypted, factor: f64) -> Result<Encrypted> {
    let mut parts = Parts::of(&results.to_bytes()?).unwrap();
    let mut description: Value = parts.metadata["description"].as_str().unwrap().parse().unwrap();
    let scale = &mut description["runs"][0][0]["scale"];
    *scale = json!(scale.as_f64().unwrap() * factor);
    parts.metadata["description"] = description.to_string().into();
    Encrypted::from_bytes(&parts.sealed())
}

#[test]
fn results_of_another_scale_or_depth_are_refused_and_cost_no_decryption() -> Result<()> {
    let model = square(&options().with_flooding(Flooding::new(20, 5)))?;
    let client = Client::new(plan_of(&model, |_| {})?)?;
    let reply = reply_to_zeros(&model, &client)?;
    let elsewhere = plan_of(&model, |plan| plan["results"][0][0] = 0.into())?;
    let other = Client::with_secret_key(elsewhere, client.secret_key().clone())?;
    for fault in [
        client.decrypt(&rescaled(&reply, 0.5)?).unwrap_err(),
        client.decrypt(&rescaled(&reply, 1.001)?).unwrap_err(),
        other.decrypt(&reply).unwrap_err(),
    ] {
        assert!(fault.to_string().contains("the scale and the depth"), "{fault}");
    }
    client.decrypt(&reply)?;
    assert_eq!(client.decryptions_left(), Some(4));
    Ok(())
}

#[test]
fn a_client_file_that_pins_no_scale_floods_a_shrunken_one_no_less() -> Result<()> {
    let model = square(&options().with_flooding(Flooding::new(20, 5)))?;
    let planned = model.client_plan().flooding().unwrap().deviation;
    let old = plan_of(&model, |plan| {
        plan.as_object_mut().unwrap().shift_remove("results").unwrap();
        // A grid that is fine enough to show the flood.
        plan["tolerance"] = json!(planned * model.parameters().degree().isqrt() as f64 * 4.0);
    })?;
    let client = Client::new(old)?;
    let reply = reply_to_zeros(&model, &client)?;
    let flood = |factor| {
        Ok::<_, ringfold::Error>(client.decrypt(&rescaled(&reply, factor)?)?[0].std(0.0) * factor)
    };
    let (honest, shrunken) = (flood(1.0)?, flood(0.25)?);
    assert!(honest > planned && (shrunken / honest - 1.0).abs() < 0.3, "{shrunken} for {honest}");
    Ok(())
}

#[test]
fn only_an_argument_that_is_named_travels_in_the_clear() -> Result<()> {
    let (model, call) = (with_public_argument(2)?, vec![Tensor::zeros(&[2][..]); 2]);
    let key = model.client()?.public_key()?.clone();
    let encrypt = |plan: ClientPlan| {
        let third_party = Encryptor::new(plan.clone(), key.clone())?.encrypt(&call);
        let own = Client::new(plan)?.encrypt(&call);
        assert_eq!(own.is_ok(), third_party.is_ok());
        own.map(|request| request.ciphertexts().count())
    };
    let honest = plan_of(&model, |_| {})?;
    assert!(encrypt(honest.clone()).unwrap_err().to_string().contains(r#"public=["w"]"#));
    assert_eq!(encrypt(honest.clone().with_public(["w", "x"])?)?, 1);
    assert!(honest.with_public(["v"]).unwrap_err().message().contains(r#"["x", "w"]"#));

    let copy = json!({"argument": 0, "depth": 0, "table": null});
    let twice = plan_of(&model, |plan| plan["feeds"].as_array_mut().unwrap().push(copy))?;
    assert!(encrypt(twice.with_public(["w"])?).unwrap_err().message().contains(r#"["x"]"#));
    let namesakes = plan_of(&model, |plan| plan["inputs"][0]["name"] = "w".into());
    assert!(namesakes.unwrap_err().message().contains("two arguments have one name"));
    Ok(())
}

#[test]
fn the_command_sends_no_secret_column_as_a_public_argument() -> Result<()> {
    let (model, folder) = (with_public_argument(1)?, tempfile::tempdir().unwrap());
    model.save(folder.path().join("m.rf"))?;
    model.client()?.public_key()?.save(folder.path().join("public.key"))?;
    let swapped = edited_plan(model.client_plan().to_json()?.as_bytes(), |plan| {
        plan["convention"] = json!({"columns": ["w", "x"]});
    });
    std::fs::write(folder.path().join("swapped.json"), swapped).unwrap();
    file(folder.path(), "x.csv", "x,w\n0.5,0.25\n");
    let encrypt = |rest: &str| {
        let line = format!("encrypt --public-key public.key --input x.csv -o x.ct {rest}");
        ringfold_in(folder.path(), &Vec::from_iter(line.split(' ')))
    };
    encrypt("m.client.json").refuses(&["in the clear", r#"--public "w""#]);
    encrypt("m.rf").refuses(&["in the clear"]);
    encrypt("swapped.json --public w").refuses(&[r#"the column "x""#]);
    assert!(!folder.path().join("x.ct").exists());
    assert_eq!(encrypt("m.client.json --public w").status, Some(0));
    file(folder.path(), "x.csv", "X,W\n0.5,0.25\n");
    encrypt("swapped.json --public w").refuses(&[r#"the column "X""#]);
    assert_eq!(encrypt("swapped.json --public w --public X").status, Some(0));
    Ok(())
}

#[test]
fn streamed_files_are_those_of_whole_requests() -> Result<()> {
    let (model, folder) = (with_public_argument(4)?, tempfile::tempdir().unwrap());
    let [x, y] = ["x.ct", "y.ct"].map(|name| folder.path().join(name));
    // More than are encrypted together.
    let (client, calls) = (model.client()?, Random::new(0).calls(&[vec![4], vec![4]], 100));
    let third_party = Encryptor::new(client.plan().clone(), client.public_key()?.clone())?;
    let server = model.server(client.evaluation_keys()?)?;
    for is_own in [true, false] {
        match is_own {
            true => client.encrypt_to_file(&calls, &x)?,
            false => third_party.encrypt_to_file(&calls, &x)?,
        }
        let request = Encrypted::load(&x)?;
        assert!(request.to_bytes()? == std::fs::read(&x).unwrap());
        let seeds =
            std::collections::HashSet::<_>::from_iter(request.ciphertexts().map(|own| own.seed()));
        assert_eq!(seeds.len(), if is_own { calls.len() } else { 1 });
        server.run(&request)?.save(&y)?;
        let results = client.decrypt_file(&y)?;
        assert_eq!(results, client.decrypt_all(&Encrypted::load(&y)?)?);
        for (found, call) in results.iter().zip(&calls) {
            let expected = &call[0] * &call[0] + &call[1];
            assert!(
                distance(found[0].as_slice().unwrap(), expected.as_slice().unwrap()) <= TOLERANCE
            );
            assert_eq!(found[1], &call[1] * 2.0);
        }
    }
    let too_many = client.encrypt_to_file(&vec![Vec::new(); 300_000], &x).unwrap_err();
    assert_eq!(too_many.kind(), ringfold::ErrorKind::Limit);
    assert!(client.decrypt_file(&x).unwrap_err().message().contains("where results are needed"));
    Ok(())
}
