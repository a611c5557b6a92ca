//! Every readiness code, and the report that carries them.

use ringfold_ckks::{EvaluationKeys, KeyKind, ParameterSpec};
use ringfold_dialects::registry;
use ringfold_ir::{Datum, ErrorKind, Program};
use ringfold_runtime::ReadinessCode::{self, *};
use ringfold_runtime::{CkksDatum, ReadinessReport, Runnable, Workspace, link, source_readiness};

use super::fixture::{Client, X, clear, function, module};

/// Asserts that `report` has exactly these diagnostics, each with a part of its message.
#[track_caller]
fn assert_finds(report: &ReadinessReport, expected: &[(ReadinessCode, &str)]) {
    let found = report.diagnostics();
    let agree = found
        .iter()
        .zip(expected)
        .all(|(found, (code, text))| found.code == *code && found.message.contains(text));
    assert!(agree && found.len() == expected.len(), "{report}");
    assert_eq!(report.runnable(), expected.iter().all(|(code, _)| *code == UnversionedProgram));
}

fn foreigner() -> Client {
    Client::with(&ParameterSpec::from_levels(6, 2, 30).build_insecure().unwrap())
}

#[test]
fn versions_and_the_entry() {
    let check = |attributes: &str, entry| {
        let text = format!(
            "module {attributes} {{ func.func @main() {{ return }} func.func private @declared() }}"
        );
        Program::parse(&registry(), &text, "test.mlir").unwrap().readiness(&Workspace::new(), entry)
    };
    let unversioned = (UnversionedProgram, "current ones are assumed");
    assert_finds(&check("", "main"), &[unversioned]);
    assert_finds(&check("", "other"), &[unversioned, (MissingEntry, "no function @other")]);
    assert_finds(&check("", "declared"), &[unversioned, (MissingEntry, "no body")]);
    let future = r#"attributes {fhelium.schema_version = "9", fhelium.dialect_version = "7.7"}"#;
    assert_finds(
        &check(future, "main"),
        &[(UnsupportedProgramVersion, "\"9\""), (UnsupportedProgramVersion, "\"7.7\"")],
    );
}

fn needy() -> Program {
    function(
        &[("%x", "!secret")],
        "%w = ref w :: !public
         %h = fhelium.resource.ref {symbol = \"card\"} :: !handle
         %a = acme.refresh %x %h :: !secret
         %b = acme.refresh %a %h :: !secret
         %c = torch.call %b {fhelium.call.target = \"torch.tanh\"} :: !secret
         %d = torch.call %w {fhelium.call.target = \"os.system\"} :: !public
         %e = ringfold_tensor.matmul %c %d :: !secret
         %r = semantic.multiply %e %e :: !secret
         return %r",
    )
}

#[test]
fn every_fault_is_listed_at_once_and_a_run_fails_with_them_all() {
    let (program, workspace) = (needy(), Workspace::new());
    let expected = [
        (MissingMaterial, "\"w\""),
        (MissingResource, "\"card\""),
        (MissingHandler, "acme.refresh"),
        (MissingTorchHandler, "\"torch.tanh\" is called on a secret"),
        (MissingTorchHandler, "\"os.system\" is not an audited"),
        (InvalidExecutableGraph, "compile the program first"),
        (MissingEngine, "no engine"),
        (MissingEvaluationKeys, "relinearization key"),
    ];
    let report = program.readiness(&workspace, "main");
    assert_finds(&report, &expected);
    assert_finds(
        &source_readiness(&program, &workspace, "main"),
        &[0, 1, 2, 4].map(|index| expected[index]),
    );

    let error = program.run(vec![clear(&X)], &workspace, "main").unwrap_err();
    assert_eq!((error.kind(), error.cause()), (ErrorKind::NotReady, Some(&report)));
    assert!(error.to_string().contains("\n  error[missing-resource]: test.mlir:3:"), "{error}");
    let json = serde_json::to_value(&report).unwrap();
    assert_eq!(
        (&json["runnable"], &json["diagnostics"][1]["code"]),
        (&false.into(), &"missing-resource".into())
    );
    assert_eq!(json["diagnostics"][1]["subject"], "card");
}

#[test]
fn only_what_the_entry_reaches_counts_and_nothing_is_called() {
    let program = module(
        r#"func.func @unused() { "acme.unknown"() : () -> () return }
        func.func @main() {
          %h = "fhelium.resource.ref"() {symbol = "card"} : () -> !handle
          "acme.scope"(%h) ({ "acme.inner"() : () -> () }) : (!handle) -> ()
          return
        }"#,
    );
    let mut workspace = Workspace::new();
    workspace
        .set_handler("acme.scope", |_, _, _| panic!("called"))
        .set_resource_resolver(|_, _, _, _| panic!("called"));
    assert_finds(&program.readiness(&workspace, "main"), &[]);
    assert_finds(&program.readiness(&workspace, "unused"), &[(MissingHandler, "acme.unknown")]);
}

#[test]
fn operations_that_cannot_run() {
    let client = Client::new();
    let mut workspace = client.workspace(&function(&[], "return"));
    workspace.set_resource("group", 0);
    let three = "!fhelium_ckks.ciphertext<{components = 3}>";
    let faults = [
        ("%r = ckks.multiply %t %x :: !ct", InvalidExecutableGraph, "2 components, not 3"),
        ("%r = ckks.mod_switch %x :: !ct", InvalidExecutableGraph, "target_depth"),
        ("%r = ckks.decrypt %x %x :: !pt", InvalidExecutableGraph, "cannot decrypt"),
        ("%c = cast %x :: i1\ncf.assert %c <{msg = \"\"}>", InvalidExecutableGraph, "secret"),
        (
            "%g = fhelium.resource.ref {symbol = \"group\"} :: !handle\n%r = dist.rank %g :: index",
            MalformedWorkspaceBinding,
            "must be a group of ranks",
        ),
        ("%r = fhelium.material.ref :: !public", MalformedReference, "symbol"),
        (
            "%r = ref rotation-key:1 :: !fhelium_ckks.evaluation_key<{rotation_step = 2}>",
            MalformedReference,
            "rotation-key:2",
        ),
        (
            "%r = ckks.mod_switch %x {target_depth = 6} :: !ct6",
            MissingEngine,
            "depth 6, but the parameters have 4",
        ),
    ];
    for (body, code, text) in faults {
        let program = function(&[("%x", "!ct"), ("%t", three)], &format!("{body}\nreturn"));
        assert_finds(&program.readiness(&workspace, "main"), &[(code, text)]);
    }
}

#[test]
fn bindings_that_cannot_stand() {
    let client = Client::new();
    let program = function(&[], "%w = ref w :: !public\n%k = ref to-bob :: !key\nreturn");
    let mut workspace = Workspace::new();
    workspace.set_material("w", client.encrypt(&X)).set_material("to-bob", 1.0);
    workspace.set_handler("fhelium_ckks.add", |_, _, _| Ok(vec![]));
    let expected =
        ["cannot replace the built-in fhelium_ckks.add", "must be public numbers", "must be a key"];
    assert_finds(
        &program.readiness(&workspace, "main"),
        &expected.map(|text| (MalformedWorkspaceBinding, text)),
    );
}

#[test]
fn evaluation_keys_that_are_absent_or_do_not_fit() {
    let program = function(
        &[("%x", "!ct1")],
        "%k = ref rotation-key:1 :: !key
         %l = ref rotation-key:2 :: !key
         %a = ckks.rotate %x %k :: !ct1
         %r = ckks.rotate %a %l :: !ct1
         return %r",
    );
    let (client, foreigner) = (Client::new(), foreigner());
    let key = |owner: &Client, step, depth| {
        owner.engine.generate_key(&owner.secret, KeyKind::Rotation(step), depth).unwrap()
    };
    let check = |keys: Option<Vec<_>>, second: Option<_>| {
        let mut workspace = Workspace::new();
        workspace.set_engine(client.engine.clone());
        if let Some(keys) = keys {
            workspace.set_evaluation_keys(EvaluationKeys::from_keys(keys).unwrap());
        }
        if let Some(key) = second {
            workspace.set_material("rotation-key:2", Datum::from_switching_key(key));
        }
        program.readiness(&workspace, "main")
    };
    let first = || key(&client, 1, 1);
    assert_finds(&check(Some(vec![first(), key(&client, 2, 0)]), None), &[]);
    assert_finds(
        &check(None, None),
        &[(MissingEvaluationKeys, "step 1, the rotation key for step 2")],
    );
    assert_finds(
        &check(Some(vec![first()]), None),
        &[(IncompleteEvaluationKeys, "lack the rotation key for step 2")],
    );
    let misfits = [
        (check(Some(vec![first(), key(&client, 2, 2)]), None), "serves depth 2 and later"),
        (
            check(Some(vec![key(&foreigner, 1, 0), key(&foreigner, 2, 0)]), None),
            "belongs to parameters",
        ),
        (
            check(Some(vec![first()]), Some(key(&Client::on(&client.engine), 2, 0))),
            "belongs to secret key",
        ),
        (check(Some(vec![first()]), Some(first())), "was given a rotation key for step 1"),
    ];
    for (report, text) in misfits {
        assert_finds(&report, &[(IncompatibleEvaluationKeys, text)]);
    }
}

#[test]
fn online_encryption_needs_a_public_key_that_fits() {
    let program =
        function(&[("%x", "!secret")], "%r = semantic.multiply %x %x :: !secret\nreturn %r");
    let client = Client::new();
    let mut workspace = Workspace::new();
    let keys = client.workspace(&program).evaluation_keys().unwrap().clone();
    workspace.set_engine(client.engine.clone()).set_evaluation_keys(keys);
    let attempts = [
        (None, MissingPublicKey, "set the workspace's public key"),
        (Some(foreigner()), IncompatiblePublicKey, "belongs to parameters"),
        (Some(Client::on(&client.engine)), IncompatiblePublicKey, "belongs to secret key"),
    ];
    for (owner, code, text) in attempts {
        if let Some(owner) = owner {
            workspace.set_public_key(owner.engine.generate_public_key(&owner.secret).unwrap());
        }
        let executable = link(program.clone(), &workspace, "main").unwrap();
        client.check(&executable.run(vec![client.encrypt(&X)]).unwrap()[0], X.map(|x| x * x));
        assert_finds(
            executable.run(vec![clear(&X)]).unwrap_err().cause().unwrap(),
            &[(code, text)],
        );
    }
}

#[test]
fn the_manual_lists_every_code() {
    let words: Vec<_> = ReadinessCode::ALL.iter().map(|code| format!("`{code}`")).collect();
    let manual = include_str!("../../../../../docs/reference/runtime.md");
    assert_eq!(words.iter().filter(|word| manual.contains(&**word)).count(), 16);
}
