//! The RNS and NTT levels, and the pass that leads to them.

use ringfold_ckks::{ParameterSpec, Parameters};
use ringfold_dialects::ckks;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Binding, Datum, OpRef, Program};
use ringfold_runtime::{CkksDatum, ReadinessCode, Runnable, Workspace};

use super::ckks_level::{COEFFICIENTS, Case, arguments, cases, switching_program};
use super::fixture::{Client, X, Y, clear, each, function, module, rolled, tensor, transformed};

/// `program` lowered, and read back from its text.
fn lowered(program: &Program, parameters: Option<&Parameters>) -> Program {
    transformed(program, "lower-ckks-to-rns", parameters)
}

#[track_caller]
fn assert_same_bits(
    client: &Client,
    program: &Program,
    workspace: &Workspace,
    arguments: &[Datum],
) {
    let lowered = lowered(program, Some(client.engine.parameters()));
    let is_arithmetic = |op: &OpRef<'_>| {
        op.dialect().ends_with("_ckks")
            && op.operand_types().next().is_some_and(ringfold_dialects::is_secret)
    };
    assert_eq!(lowered.walk().find(is_arithmetic).map(OpRef::name), None);
    let [expected, found] = [program, &lowered].map(|program| {
        let results = program.run(arguments.to_vec(), workspace, "main");
        client.bits(&results.unwrap_or_else(|error| panic!("{error}\n{program}")))
    });
    assert!(expected == found, "{program}\n{lowered}");
}

#[test]
fn a_lowered_program_gives_the_same_bits() {
    // One digit; several digits; and levels of two primes each.
    let specs = [(40, 1), (40, 3), (70, 2)]
        .map(|(bits, digits)| ParameterSpec::from_levels(7, 4, bits).with_digits(digits));
    for client in specs.iter().map(|spec| Client::with(&spec.build_insecure().unwrap())) {
        for Case { program, .. } in ["!ct0", COEFFICIENTS].into_iter().flat_map(cases) {
            if program.walk().all(|op| op.name() != ckks::ENCRYPT) {
                assert_same_bits(
                    &client,
                    &program,
                    &client.workspace(&program),
                    &arguments(&client),
                );
            }
        }
        let (program, other) = (switching_program(), Client::on(&client.engine));
        let key = client.engine.generate_switch_key(&client.secret, &other.secret, 0).unwrap();
        let mut workspace = client.workspace(&program);
        workspace.set_material("to-bob", Datum::from_switching_key(key));
        assert_same_bits(&client, &program, &workspace, &[client.encrypt(&X)]);
    }
}

#[test]
fn what_depends_on_unknown_primes_stays_and_a_wrong_depth_is_refused() {
    let client = Client::new();
    let program = function(
        &[("%x", "!ct")],
        "%k = ref rotation-key:1 :: !key
         %n = ckks.negate %x :: !ct3
         %r = ckks.rotate %n %k :: !ct3
         return %r",
    );
    let partly = lowered(&program, None);
    let names: Vec<_> =
        partly.walk().filter(|op| op.dialect() == ckks::DIALECT).map(OpRef::name).collect();
    assert_eq!(names, [ckks::ROTATE]);
    let wholly = lowered(&program, Some(client.engine.parameters()));
    let error = client.run(&wholly, vec![client.encrypt(&X)]).unwrap_err();
    assert!(error.message().contains("those of depth 3, but the value is at depth 0"), "{error}");
}

#[test]
fn one_function_mixes_every_level_and_a_vendor_operation() {
    let program = function(
        &[("%x", "!secret"), ("%w", "!public")],
        "%a = semantic.multiply %x %w :: !secret
         %b = cast %a :: !slots
         %c = logical.roll.encrypted %b {shift = 2} :: !slots
         %d = cast %c :: !ct
         %e = ckks.add_scalar %d {scalar = 1.0} :: !ct
         %f = acme.double %e :: !ct
         %g = cast %f :: !rns
         %m = ref rns-parameters :: !moduli
         %h = ntt.ntt_montgomery_to_coefficient_standard %g %m :: !rns
         %i = rns.negate_standard %h %m :: !rns
         %device = fhelium.resource.ref {symbol = \"cpu\"} :: !handle
         %j = memory.transfer %i %device :: !rns
         %k = cast %j :: !secret
         %r = semantic.add %k %x :: !secret
         return %r",
    );
    let client = Client::new();
    let mut workspace = client.workspace(&program);
    workspace.set_resource("cpu", Datum::from_backend(ringfold_ckks::Backend::Cpu));
    workspace.set_handler("acme.double", |_, operands, workspace| {
        let doubled = workspace.engine().unwrap().multiply_integer(&operands[0].ciphertext()?, 2);
        Ok(vec![Datum::from_ciphertext(doubled.unwrap())])
    });
    let results = program.run(vec![clear(&X), clear(&Y)], &workspace, "main").unwrap();
    client.check(&results[0], each(|i| X[i] - 2.0 * (rolled(&X, 2, i) * rolled(&Y, 2, i) + 1.0)));
}

pub fn fused_doubling() -> Program {
    module(
        r#"func.func @main(%x: !ct) -> !ct {
          %r = "fhelium_fusion.execute"(%x) ({
          ^bb0(%a: !ct):
            %s = "fhelium_ckks.add"(%a, %a) : (!ct, !ct) -> !ct
            "fhelium_fusion.yield"(%s) : (!ct) -> ()
          }) : (!ct) -> !ct
          return %r : !ct
        }"#,
    )
}

#[test]
fn a_fusion_region_runs_its_operations_at_either_level() {
    let (client, program) = (Client::new(), fused_doubling());
    client.check(&client.run(&program, vec![clear(&X)]).unwrap()[0], X.map(|x| 2.0 * x));
    assert_same_bits(&client, &program, &client.workspace(&program), &[client.encrypt(&X)]);
}

#[test]
fn a_compiled_program_is_lowered_by_the_parameters_that_it_records() {
    let source = function(
        &[("%x", "!fhelium_semantic.secret<{shape = [8]}>")],
        "%w = ref w :: !public
         %a = ringfold_tensor.matmul %w %x :: !secret
         %r = semantic.multiply %a %a :: !secret
         return %r",
    );
    let weights: Vec<_> = (0..64).map(|i| X[i / 8] * Y[(i + i / 8) % 8]).collect();
    let weights = Binding::new(tensor(&[8, 8], &weights));
    let mut compilation = Compilation::new(source).with_materials([("w".into(), weights)].into());
    let mut goal = ringfold_compile::Goal::default();
    (goal.examples, goal.tolerance) = (vec![vec![tensor(&[8], &X)]], Some(1e-3));
    goal.store(&mut compilation);
    let compiled = ringfold_compile::default_pipeline().run(&compilation).unwrap();
    let parameters =
        ringfold_dialects::ckks::recorded_parameters(&compiled.program).unwrap().unwrap();
    let (client, program) = (Client::with(&parameters), &compiled.program);
    let mut workspace = client.workspace(program);
    workspace.add_materials(compiled.material_bindings.clone());
    assert!(lowered(program, None).walk().all(|op| op.name() != ckks::RESCALE));
    assert_same_bits(&client, program, &workspace, &[client.encrypt(&X)]);
    workspace.set_engine(Client::new().engine);
    assert!(program.readiness(&workspace, "main").has(ReadinessCode::MissingEngine));
}
