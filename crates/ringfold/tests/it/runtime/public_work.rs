//! Bindings, resolvers, and the work on constants that is done once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ringfold_ir::{Binding, Bindings, Datum, Program};
use ringfold_runtime::{CkksDatum, Runnable, Workspace, link, prepare_material_bindings};

use super::fixture::{Client, X, Y, clear, each, function, module, rolled};

/// `roll(x * -w, 1) + b + input`, with three results of public work on constants.
fn layer() -> Program {
    function(
        &[("%x", "!ct0"), ("%input", "!public")],
        "%w = ref w :: !public
         %b = ref b :: !public
         %k = ref rotation-key:1 :: !key
         %n = semantic.negate %w :: !public
         %p = ckks.prepare.multiply.message %n %x :: !pt
         %m = ckks.multiply_plaintext %x %p :: !ct0
         %s = ckks.rescale %m :: !ct1
         %t = ckks.rotate %s %k :: !ct1
         %u = semantic.add %t %b :: !secret
         %r = semantic.add %u %input :: !secret
         return %r",
    )
}

fn expected(w: &[f64]) -> Vec<f64> {
    each(|i| -rolled(&X, 1, i) * rolled(w, 1, i) + X[i] + Y[i])
}

fn weights() -> Workspace {
    let mut workspace = Workspace::new();
    workspace.set_material("w", Y.to_vec()).set_material("b", X.to_vec());
    workspace
}

#[test]
fn an_update_in_place_is_seen_and_a_replacement_needs_a_new_link() {
    let (client, program, mut workspace) = (Client::new(), layer(), weights());
    client.equip(&mut workspace, &program);
    let executable = link(program.clone(), &workspace, "main").unwrap();
    let run = || executable.run(vec![clear(&X), clear(&Y)]).unwrap().remove(0);
    assert_eq!(workspace.public_work(), 0);
    for _ in 0..3 {
        client.check(&run(), expected(&Y));
        program.run(vec![clear(&X), clear(&Y)], &workspace, "main").unwrap();
    }
    assert_eq!(workspace.public_work(), 3);

    workspace.materials()["w"].set(X.to_vec());
    client.check(&run(), expected(&X));
    client.check(&run(), expected(&X));
    assert_eq!(workspace.public_work(), 5, "the work on b is kept");

    workspace.set_material("w", vec![2.0; 8]);
    client.check(&run(), expected(&X));
    let relinked = program.run(vec![clear(&X), clear(&Y)], &workspace, "main").unwrap();
    client.check(&relinked[0], expected(&[2.0; 8]));
}

#[test]
fn clients_on_several_threads_share_one_encoding() {
    let (engine, program, mut shared) = (Client::new().engine, Arc::new(layer()), weights());
    shared.set_engine(engine.clone());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let (client, mut workspace) = (Client::on(&engine), shared.clone());
                client.equip(&mut workspace, &program);
                let executable = link(program.clone(), &workspace, "main").unwrap();
                client.check(&executable.run(vec![clear(&X), clear(&Y)]).unwrap()[0], expected(&Y));
            });
        }
    });
    assert_eq!(shared.public_work(), 3);
}

#[test]
fn a_function_keeps_the_encoding_of_each_weight_that_it_is_called_with() {
    let program = module(
        r#"func.func @scale(%x: !secret, %w: !public) -> !secret {
          %r = "fhelium_semantic.multiply"(%x, %w) : (!secret, !public) -> !secret
          return %r : !secret
        }
        func.func @main(%x: !secret) -> !secret {
          %w = "fhelium.material.ref"() {symbol = "w"} : () -> !public
          %b = "fhelium.material.ref"() {symbol = "b"} : () -> !public
          %y = func.call @scale(%x, %w) : (!secret, !public) -> !secret
          %z = func.call @scale(%y, %b) : (!secret, !public) -> !secret
          %r = func.call @scale(%z, %w) : (!secret, !public) -> !secret
          return %r : !secret
        }"#,
    );
    let (client, mut workspace) = (Client::new(), weights());
    client.equip(&mut workspace, &program);
    for _ in 0..2 {
        let results = program.run(vec![clear(&X)], &workspace, "main").unwrap();
        client.check(&results[0], each(|i| (X[i] * Y[i]).powi(2)));
    }
    assert_eq!(workspace.public_work(), 3);
}

#[test]
fn a_resolver_is_called_when_a_run_needs_it_and_after_an_update() {
    let (client, program, mut workspace) = (Client::new(), layer(), Workspace::new());
    workspace.insert("calls", AtomicUsize::new(0)).unwrap().set_material("w", 1.0);
    workspace.set_material_resolver(|symbol, _, binding, workspace| {
        workspace.get::<AtomicUsize>("calls").unwrap().fetch_add(1, Ordering::Relaxed);
        Ok(match (symbol, binding) {
            ("w", Some(&Datum::Float(factor))) => clear(&Y.map(|y| factor * y)),
            _ => clear(&X),
        })
    });
    client.equip(&mut workspace, &program);
    let calls = || workspace.get::<AtomicUsize>("calls").unwrap().load(Ordering::Relaxed);
    assert!(program.readiness(&workspace, "main").runnable());
    let executable = link(program.clone(), &workspace, "main").unwrap();
    assert_eq!((calls(), workspace.public_work()), (0, 0));
    for (factor, total) in [(1.0, 2), (1.0, 2), (3.0, 3)] {
        workspace.materials()["w"].set(factor);
        client.check(
            &executable.run(vec![clear(&X), clear(&Y)]).unwrap()[0],
            expected(&Y.map(|y| factor * y)),
        );
        assert_eq!(calls(), total);
    }
    let resolved = workspace.resolve_materials(&program).unwrap();
    assert_eq!(resolved.keys().collect::<Vec<_>>(), ["b", "w"]);
    assert_eq!(resolved["w"].get().tensor().unwrap()[0], 3.0 * Y[0]);
}

#[test]
fn preparing_bindings_fills_only_what_is_absent() {
    let (client, program) = (Client::new(), layer());
    let keys = client.workspace(&program).evaluation_keys().cloned();
    let mut bindings = Bindings::from([("w".into(), Binding::new(1.0))]);
    let unbound =
        prepare_material_bindings(&program, &mut bindings, &[&|_, _| Ok(None)], None).unwrap();
    assert_eq!(unbound, ["b", "rotation-key:1"]);
    let unbound = prepare_material_bindings(
        &program,
        &mut bindings,
        &[&|_, _| Ok(Some(2.0.into()))],
        keys.as_ref(),
    );
    assert!(unbound.unwrap().is_empty());
    assert!(bindings["w"].get().is(&1.0.into()) && bindings["b"].get().is(&2.0.into()));
    assert!(bindings["rotation-key:1"].get().switching_key().is_ok());

    let mut workspace = Workspace::new();
    workspace.set_engine(client.engine.clone()).add_materials(bindings);
    let results = program.run(vec![client.encrypt(&X), 0.0.into()], &workspace, "main").unwrap();
    client.check(&results[0], each(|i| 2.0 - rolled(&X, 1, i)));
}

#[test]
fn a_users_entry_is_neither_a_runtime_key_nor_a_secret() {
    let mut workspace = Workspace::new();
    assert!(workspace.insert("engine", 1).unwrap_err().message().contains("setter"));
    assert!(
        workspace
            .insert("mine", Client::new().secret)
            .unwrap_err()
            .message()
            .contains("secret key")
    );
}

#[test]
fn encrypted_materials_and_clear_plaintexts_are_operands_too() {
    let program = function(
        &[("%input", "!pt")],
        "%m = ref hidden :: !fhelium.material<{}>
         %x = cast %m :: !ct
         %w = ref w :: !public
         %p = ckks.prepare.add.message %w %x :: !pt
         %a = ckks.add_plaintext %x %p :: !ct
         %b = ckks.add_plaintext %a %input :: !ct
         %r = ckks.multiply_plaintext %b %input :: !ct
         return %r",
    );
    let (client, mut workspace) = (Client::new(), weights());
    client.equip(workspace.set_material("hidden", client.encrypt(&X)), &program);
    let results = program.run(vec![clear(&X)], &workspace, "main").unwrap();
    client.check(&results[0], each(|i| (2.0 * X[i] + Y[i]) * X[i]));
}
