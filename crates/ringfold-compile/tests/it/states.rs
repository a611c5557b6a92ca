//! The range and CKKS-state analyses, and the placement of rescales.

use ringfold_ckks::ParameterSpec;
use ringfold_compile::analyses::analyze_ckks_states;
use ringfold_compile::analyses::range::prove_ranges;
use ringfold_compile::default_pipeline;
use ringfold_dialects::Interval;
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Program, Value};

/// A function of `%x` with this `body`, where `!t` is the type `ty`.
fn program(ty: &str, body: &str) -> Program {
    let text =
        format!("!t = {ty}\nfunc.func @main(%x: !t) -> !t {{\n{body}\nfunc.return %y : !t\n}}");
    Program::parse(&ringfold_dialects::registry(), &text, "test.mlir").unwrap()
}

fn result(program: &Program) -> Value {
    program.last_op(program.single_block("main").unwrap()).unwrap().operands()[0]
}

const SECRET: &str = "!fhelium_semantic.secret<{shape = [4]}>";
const CIPHERTEXT: &str = "!fhelium_ckks.ciphertext<{}>";

/// `%y` is `%x` after three trips of `step`, which makes `%next` from `%held`.
fn thrice(step: &str) -> String {
    format!(
        "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n%c3 = arith.constant 3 : index
         %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%held = %x) -> (!t) {{\n{step}\nscf.yield %next : !t\n}}"
    )
}

#[test]
fn ranges_know_squares_and_follow_constant_loops() {
    let range = |body: &str| {
        let source = Compilation::new(program(SECRET, body));
        prove_ranges(&source, &[Interval { low: -1.0, high: 2.0 }]).unwrap()
            [&result(&source.program)]
    };
    assert_eq!(
        range(r#"%y = "fhelium_semantic.multiply"(%x, %x) : (!t, !t) -> !t"#),
        Interval { low: 0.0, high: 4.0 }
    );
    let step = r#"%next = "fhelium_semantic.add"(%held, %x) : (!t, !t) -> !t"#;
    assert_eq!(range(&thrice(step)), Interval { low: -4.0, high: 8.0 });
}

#[test]
fn inconsistent_and_incomplete_states_parse_and_are_reported() {
    let body = r#"%low = "fhelium_ckks.rescale"(%x) : (!t) -> !t
                  %y = "fhelium_ckks.add"(%x, %low) : (!t, !t) -> !t"#;
    let (program, parameters) =
        (program(CIPHERTEXT, body), ParameterSpec::from_levels(13, 2, 40).build().unwrap());
    let recorded = analyze_ckks_states(&program, "main", None).unwrap();
    assert_eq!((recorded.inconsistent.len(), recorded.incomplete.len()), (0, 2));
    let derived = analyze_ckks_states(&program, "main", Some(&parameters)).unwrap();
    assert!(
        derived.inconsistent.iter().any(|fault| fault.message.contains("depths 0 and 1")),
        "{derived:?}"
    );
    assert!(derived.incomplete.is_empty());
}

#[test]
fn a_loop_keeps_the_facts_that_its_trips_agree_on() {
    let parameters = ParameterSpec::from_levels(14, 4, 40).build().unwrap();
    let state = |step: &str| {
        let program = program(CIPHERTEXT, &thrice(step));
        analyze_ckks_states(&program, "main", Some(&parameters)).unwrap().get(result(&program))
    };
    let steady = state(r#"%next = "fhelium_ckks.add"(%held, %x) : (!t, !t) -> !t"#);
    assert_eq!((steady.depth, steady.scale), (Some(0), Some(parameters.scale(0))));
    let sinking = state(r#"%next = "fhelium_ckks.rescale"(%held) : (!t) -> !t"#);
    assert_eq!((sinking.depth, sinking.components), (None, Some(2)));
}

#[test]
fn a_sum_of_products_is_relinearized_and_rescaled_once() {
    let body = r#"%r = "fhelium_semantic.roll"(%x) {shift = 1} : (!t) -> !t
                  %a = "fhelium_semantic.multiply"(%x, %x) : (!t, !t) -> !t
                  %b = "fhelium_semantic.multiply"(%x, %r) : (!t, !t) -> !t
                  %c = "fhelium_semantic.add"(%a, %b) : (!t, !t) -> !t
                  %y = "fhelium_semantic.add"(%c, %x) : (!t, !t) -> !t"#;
    let lowered = default_pipeline().run(&Compilation::new(program(SECRET, body))).unwrap().program;
    let count = |name: &str| {
        lowered.walk().filter(|op| op.name() == format!("fhelium_ckks.{name}")).count()
    };
    assert_eq!(
        ["multiply", "rotate", "relinearize", "rescale"].map(count),
        [2, 1, 1, 1],
        "{lowered}"
    );
}
