//! Handlers, overlays and back ends.

use std::sync::{Arc, Mutex};

use ringfold_compile::pass_table;
use ringfold_dialects::ckks::ckks_error;
use ringfold_dialects::{ckks, fusion};
use ringfold_ir::interp::MethodTable;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Datum, Error, ErrorKind, OpRef, Result};
use ringfold_runtime::{CkksDatum, OperationBackend, ReadinessCode, Runnable, Workspace};

use super::fixture::{Client, X, Y, clear, each, function};
use super::lowering::fused_doubling;

/// The handler that multiplies its first operand by `factor`, be it clear or encrypted.
fn times(factor: i64) -> impl Fn(OpRef<'_>, &[Datum], &Workspace) -> Result<Vec<Datum>> {
    move |_, operands, workspace| {
        Ok(vec![match workspace.engine().filter(|_| operands[0].is_secret()) {
            Some(engine) => {
                let product = engine.multiply_integer(&operands[0].ciphertext()?, factor);
                Datum::from_ciphertext(product.map_err(ckks_error)?)
            }
            None => (operands[0].tensor()? * factor as f64).into(),
        }])
    }
}

#[test]
fn handlers_and_resources_serve_clear_and_encrypted_runs() {
    let program = function(
        &[("%x", "!secret"), ("%w", "!public")],
        "%h = fhelium.resource.ref {symbol = \"card\", kind = \"device\"} :: !handle
         %a = acme.scale %x %h :: !secret
         %t = torch.call %w {fhelium.call.target = \"torch.tanh\"} :: !public
         %b = torch.call %a {fhelium.call.target = \"torch.tanh\"} :: !secret
         %r = semantic.add %b %t :: !secret
         return %r",
    );
    let (client, mut workspace) = (Client::new(), Workspace::new());
    workspace
        .set_resource_resolver(|symbol, kind, _, _| {
            Ok(Datum::Int((symbol.len() + kind.unwrap().len()) as i64))
        })
        .set_handler("acme.scale", |op, x, workspace| {
            times(x[1].tensor()?.sum() as i64)(op, x, workspace)
        })
        .set_torch_handler("torch.tanh", times(-1));
    let expected = each(|i| -10.0 * X[i] + Y[i].tanh());
    let in_clear = workspace.clear_interpreter().link(program.clone(), "main").unwrap();
    let results = in_clear.run(vec![clear(&X), clear(&Y)]).unwrap();
    assert_eq!(results[0].tensor().unwrap().as_slice().unwrap(), expected);
    client.equip(&mut workspace, &program);
    client
        .check(&program.run(vec![clear(&X), clear(&Y)], &workspace, "main").unwrap()[0], expected);
}

#[test]
fn a_handlers_fault_reaches_the_caller_with_its_line() {
    let (program, mut workspace) =
        (function(&[], "%a = acme.fail :: f64\nreturn %a"), Workspace::new());
    workspace.set_handler("acme.fail", |_, _, _| {
        Err(Error::wrap(ErrorKind::Execution, std::fmt::Error))
    });
    let error = program.run(vec![], &workspace, "main").unwrap_err();
    assert!(
        error.cause::<std::fmt::Error>().is_some() && error.to_string().starts_with("test.mlir:2:"),
        "{error}"
    );
    workspace.set_handler("acme.fail", |_, _, _| Ok(vec![]));
    let error = program.run(vec![], &workspace, "main").unwrap_err();
    assert!(error.message().contains("has 1 results, but its handler gave 0"), "{error}");
}

#[test]
fn overlays_are_asked_in_order_and_see_every_true_value() {
    let program = function(
        &[("%x", "!ct")],
        "%k = ref relinearization-key :: !key
         %p = ckks.multiply %x %x :: !ct
         %l = ckks.relinearize %p %k :: !ct
         %r = ckks.rescale %l :: !ct
         return %r",
    );
    let (client, log) = (Client::new(), Arc::new(Mutex::new(Vec::new())));
    let mut workspace = client.workspace(&program);
    for key in ["inner", "outer"] {
        let log = log.clone();
        workspace.add_overlay(MethodTable::<Datum>::new(ckks::DIALECT).key(key).method(
            ckks::RESCALE,
            move |call| {
                log.lock().unwrap().push((key, call.operand(0)?.ciphertext()?.depth()));
                call.next()
            },
        ));
    }
    let result = program.run(vec![clear(&X)], &workspace, "main").unwrap().remove(0);
    client.check(&result, X.map(|x| x * x));
    assert_eq!(result.ciphertext().unwrap().depth(), 1);
    assert_eq!(*log.lock().unwrap(), [("outer", 0), ("inner", 0)]);
}

#[test]
fn a_pass_selects_among_back_ends_by_operation_and_by_region() {
    let client = Client::new();
    let plain =
        function(&[("%x", "!ct")], "%a = acme.op %x :: !ct\n%r = ckks.add %a %a :: !ct\nreturn %r");
    let mut workspace = client.workspace(&plain);
    let has_sum = |region: OpRef<'_>| region.walk().any(|op| op.name() == ckks::ADD);
    workspace
        .add_operation_backend(
            OperationBackend::new("first")
                .operation(ckks::ADD, times(3))
                .regions_if(|_| false, times(0)),
        )
        .add_operation_backend(
            OperationBackend::new("second")
                .operation(ckks::ADD, times(0))
                .operation("acme.op", times(5))
                .regions_if(has_sum, times(7)),
        );
    let report = plain.readiness(&workspace, "main");
    assert!(
        report.to_string().contains("\"second\" can run it; run select-implementations"),
        "{report}"
    );

    for (program, choices, factor) in
        [(plain, &["second", "first"][..], 15.0), (fused_doubling(), &["second"], 7.0)]
    {
        let mut compilation = Compilation::new(program);
        workspace.offer_operation_backends(&mut compilation);
        let selected = pass_table()
            .pipeline("select-implementations")
            .unwrap()
            .run(&compilation)
            .unwrap()
            .program;
        let recorded =
            selected.walk().filter_map(|op| fusion::attr::IMPLEMENTATION.get(op).unwrap());
        assert_eq!(recorded.collect::<Vec<_>>(), choices);
        client.check(
            &selected.run(vec![clear(&X)], &workspace, "main").unwrap()[0],
            X.map(|x| factor * x),
        );
        assert!(
            selected
                .readiness(&client.workspace(&selected), "main")
                .has(ReadinessCode::MissingHandler)
        );
    }
}
