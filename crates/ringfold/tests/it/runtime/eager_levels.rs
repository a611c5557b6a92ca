//! Semantic and logical operations on ciphertexts, against the clear run of the same program.

use ringfold_ir::{Datum, Program};
use ringfold_runtime::{CkksDatum, Workspace};

use super::fixture::{Client, X, Y, clear, function, module, tensor};

/// Runs `program` on clear `arguments`, with and without encryption.
#[track_caller]
fn agree(client: &Client, program: &Program, arguments: Vec<Datum>) {
    let reference = Workspace::new().clear_interpreter().link(program.clone(), "main").unwrap();
    let expected = reference.run(arguments.clone()).unwrap()[0].tensor().unwrap();
    let result =
        &client.run(program, arguments).unwrap_or_else(|error| panic!("{error}\n{program}"))[0];
    assert!(
        result.shape().is_none_or(|shape| shape == expected.shape()),
        "{:?}\n{program}",
        result.shape()
    );
    client.check(result, expected.iter().copied());
}

fn shaped(shape: &[usize]) -> (String, Datum) {
    let values: Vec<_> =
        (0..shape.iter().product()).map(|i: usize| (i as f64 + 0.7).sin()).collect();
    (format!("!fhelium_semantic.secret<{{shape = {shape:?}}}>"), tensor(shape, &values).into())
}

#[test]
fn a_roll_is_right_for_any_shape_and_axis() {
    let client = Client::new();
    for shape in [&[1][..], &[5], &[8], &[63], &[64], &[3, 4], &[4, 4], &[1, 8], &[2, 3, 5]] {
        let axes =
            (0..shape.len()).map(|axis| format!(", dimension = {axis}")).chain([String::new()]);
        for (axis, shift) in axes.flat_map(|axis| [1, -2, 5, 12].map(|shift| (axis.clone(), shift)))
        {
            let (ty, x) = shaped(shape);
            let roll = format!("{{shift = {shift}{axis}}} :: !secret");
            let body = format!(
                "%n = semantic.negate %x :: !secret\n%a = semantic.roll %n {roll}\n%b = semantic.roll %a {roll}\nreturn %b"
            );
            agree(&client, &function(&[("%x", &ty)], &body), vec![x]);
        }
    }
}

#[test]
fn a_shape_that_only_the_run_knows_is_never_rolled_wrongly() {
    let client = Client::new();
    let roll = |attributes| {
        function(
            &[("%x", "!secret")],
            &format!("%r = semantic.roll %x {attributes} :: !secret\nreturn %r"),
        )
    };
    let error = client.run(&roll("{shift = 1}"), vec![clear(&X[..5])]).unwrap_err();
    assert!(error.message().contains("rotation key for step -4"), "{error}");
    let bare = Datum::from_ciphertext(client.encrypt(&X).ciphertext().unwrap());
    let error = client.run(&roll("{shift = 1, dimension = 1}"), vec![bare]).unwrap_err();
    assert!(error.message().contains("shape is unknown"), "{error}");
}

#[test]
fn public_operands_and_single_secrets_broadcast() {
    let client = Client::new();
    let pairs = [
        (&[2, 3][..], &[3][..]),
        (&[2, 3], &[2, 1]),
        (&[5], &[]),
        (&[1], &[2, 3]),
        (&[3], &[1, 3]),
    ];
    for name in ["add", "subtract", "multiply"] {
        for (operands, (secret, public)) in
            ["%x %w", "%w %x"].into_iter().flat_map(|order| pairs.map(|pair| (order, pair)))
        {
            let ((ty, x), (_, w)) = (shaped(secret), shaped(public));
            let body = format!(
                "%a = semantic.{name} {operands} :: !secret\n%r = semantic.{name} %a %x :: !secret\nreturn %r"
            );
            agree(&client, &function(&[("%x", &ty), ("%w", "!public")], &body), vec![x, w]);
        }
    }
    let program = function(
        &[("%x", "!secret"), ("%w", "!public")],
        "%r = semantic.add %x %w :: !secret\nreturn %r",
    );
    let error = client.run(&program, vec![shaped(&[3]).1, shaped(&[2, 3]).1]).unwrap_err();
    assert!(error.to_string().contains("Compile the program first"), "{error}");
}

#[test]
fn logical_operations_align_their_operands() {
    let program = function(
        &[("%x", "!slots"), ("%w", "!public"), ("%d", "!public")],
        "%a = logical.multiply.encrypted_encrypted %x %x :: !slots
         %b = logical.multiply.public_encrypted %w %a :: !slots
         %c = logical.roll.encrypted %b {shift = -3} :: !slots
         %e = logical.subtract.encrypted_encrypted %x %c :: !slots
         %f = logical.subtract.public_encrypted %w %e :: !slots
         %g = ringfold_logical.linear_transform %f %d {steps = array<i64: 0, 3>} :: !slots
         %h = logical.negate.encrypted %g :: !slots
         %r = logical.add.encrypted_public %h %w :: !slots
         return %r",
    );
    agree(&Client::new(), &program, vec![clear(&X), clear(&Y[..4]), tensor(&[2, 4], &Y).into()]);
}

#[test]
fn ciphertexts_go_through_loops_branches_and_calls() {
    let program = module(
        r#"func.func @square(%x: !secret) -> !secret {
          %r = "fhelium_semantic.multiply"(%x, %x) : (!secret, !secret) -> !secret
          return %r : !secret
        }
        func.func @main(%x: !secret, %n: index, %flip: i1) -> !secret {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %y = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> (!secret) {
            %s = func.call @square(%a) : (!secret) -> !secret
            %t = "fhelium_semantic.add"(%s, %x) : (!secret, !secret) -> !secret
            scf.yield %t : !secret
          }
          cf.cond_br %flip, ^negate, ^done(%y : !secret)
        ^negate:
          %m = "fhelium_semantic.negate"(%y) : (!secret) -> !secret
          cf.br ^done(%m : !secret)
        ^done(%r: !secret):
          return %r : !secret
        }"#,
    );
    let client = Client::new();
    for (trips, flip) in [(0, 0), (3, 1), (2, 0)] {
        agree(&client, &program, vec![clear(&X), trips.into(), flip.into()]);
    }
    let error = client.run(&program, vec![clear(&X), 5.into(), 0.into()]).unwrap_err();
    assert!(
        matches!(error.cause(), Some(ringfold_ckks::Error::OutOfLevels { depth: 5, levels: 4 })),
        "{error}"
    );
}
