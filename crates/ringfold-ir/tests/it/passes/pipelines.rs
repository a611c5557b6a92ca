//! What a pipeline promises about its source, its passes and its reports.

use std::sync::Arc;

use ringfold_ir::pass::{self, Compilation, DecisionRecord, Pass, PassResult, PassTable, Pipeline};
use ringfold_ir::{Binding, Error, ErrorKind, Position, Program, Registry, passes};

use super::{count, general_passes, parse};

const SOURCE: &str = "func.func @main(%x: i32) -> i32 {
  %dead = arith.muli %x, %x : i32
  %a = arith.addi %x, %x : i32
  %b = arith.addi %a, %x : i32
  return %b : i32
}";

fn idle(name: &str) -> Arc<dyn Pass> {
    pass::from_fn(name, "", |_| Ok(PassResult::unchanged()))
}

#[test]
fn the_source_is_never_changed() {
    let source = Compilation::new(parse(SOURCE)).with_entry("other");
    let write = pass::from_fn("write", "", |compilation| {
        compilation.workspace.insert("answer", 42);
        compilation.material_bindings.insert("w".into(), Binding::new(1.0));
        Ok(PassResult::unchanged())
    });
    let read = pass::from_fn("read", "", |compilation| {
        let answer = compilation.workspace.get::<i32>("answer").unwrap();
        let decision = DecisionRecord::new(compilation.entry(), answer.to_string(), "it was there");
        Ok(PassResult::unchanged().decision(decision))
    });
    let mut seen = Vec::new();
    let done = Pipeline::new([write, passes::eliminate_dead_values(), read])
        .run_observed(&source, |current, report| {
            seen.push((count(&current.program, "arith.muli"), report.to_string()));
            Ok(())
        })
        .unwrap();

    let expected = [
        (1, "write: 0 changed, 0 skipped, 6 -> 6 operations"),
        (0, "eliminate-dead-values: 1 changed, 0 skipped, 6 -> 5 operations"),
        (0, "read: 0 changed, 0 skipped, 5 -> 5 operations\n  other: 42 (it was there)"),
    ];
    assert_eq!(seen, expected.map(|(count, report)| (count, report.to_owned())));
    assert_eq!((done.reports.len(), done.material_bindings.len()), (3, 1));
    assert_eq!(source.program.to_text(), parse(SOURCE).to_text());
    assert!(source.workspace.get::<i32>("answer").is_none());
    assert!(source.material_bindings.is_empty() && source.reports.is_empty());
}

#[test]
fn a_pass_that_breaks_dominance_is_named() {
    let swap = pass::from_fn("swap", "", |compilation| {
        let adds = compilation.program.walk().filter(|op| op.name() == "arith.addi");
        let adds: Vec<_> = adds.map(|op| op.id()).collect();
        compilation.program.move_op(adds[1], Position::Before(adds[0]));
        // Saying that nothing changed does not get round the verifier.
        Ok(PassResult::unchanged())
    });
    let error = Pipeline::new([idle("first"), swap]).run(&parse(SOURCE).into()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Structure);
    assert!(
        error.to_string().contains("the pass swap (2 of 2) left the program invalid"),
        "{error}"
    );
}

#[test]
fn a_pass_keeps_its_own_error() {
    let fail = pass::from_fn("fail", "", |_| Err(Error::wrap(ErrorKind::Range, std::fmt::Error)));
    let error = Pipeline::new([fail]).run(&parse(SOURCE).into()).unwrap_err();
    assert_eq!((error.kind(), error.message()), (ErrorKind::Range, &*std::fmt::Error.to_string()));
    assert!(error.cause::<std::fmt::Error>().is_some());
    assert_eq!(error.notes(), ["in the pass fail (1 of 1)"]);
}

#[test]
fn passes_that_match_nothing_succeed() {
    let source = parse(r#""vendor.thing"() ({}) : () -> ()"#);
    let done = Pipeline::new(general_passes()).run(&source.clone().into()).unwrap();
    assert_eq!(done.program.to_text(), source.to_text());
    assert!(done.reports.iter().all(|report| report.result == PassResult::unchanged()));
}

#[test]
#[ignore = "needs RINGFOLD_SHARED"]
fn other_projects_files_come_through_every_pass_needs_shared() {
    let shared = std::env::var_os("RINGFOLD_SHARED").expect("RINGFOLD_SHARED");
    let pipeline = Pipeline::new(general_passes());
    let mut changes = 0;
    for file in std::fs::read_dir(std::path::Path::new(&shared).join("mlir/generic")).unwrap() {
        let source = Program::load(&Registry::standard(), file.unwrap().path()).unwrap();
        let done = pipeline.run(&source.into()).unwrap();
        changes += done.reports.iter().map(|report| report.result.stats.changed).sum::<usize>();
    }
    assert!(changes > 0);
}

#[test]
fn pipelines_are_spelled_and_edited_by_name() {
    let table = PassTable::new([idle("a"), idle("b")]).unwrap();
    let edit = |pipeline: Pipeline| {
        let pipeline = pipeline.insert_before("b", idle("c"))?.insert_after("b", idle("d"))?;
        pipeline.replace("a", idle("e"))?.without("b")
    };
    assert_eq!(edit(table.pipeline("a, b,a").unwrap()).unwrap().to_string(), "e,c,d,e");
    assert_eq!(edit(Pipeline::default()).unwrap_err().kind(), ErrorKind::Input);
    let unknown = table.pipeline("a,z").unwrap_err();
    assert_eq!(unknown.to_string(), "there is no pass called \"z\"\n  the passes are a, b");
    assert_eq!(
        table.extended([idle("a")]).unwrap_err().message(),
        "the pass a is registered twice"
    );
}
