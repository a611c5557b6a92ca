//! Small files of our own, one for each part of the grammar, and what they are read as.

use std::path::Path;

use ringfold_ir::{
    Attr, AttrKind, Dialect, Dict, NewOp, PrintOptions, Program, Registry, Tensor, Type,
};

use super::oracle::{assert_round_trips, files_in, stable_prints};
use super::parse;

fn own_files() -> Vec<(String, String)> {
    files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/text/valid"))
}

fn with_open_type() -> Registry {
    Registry::standard().with(Dialect::new("open").with_open_type("open.value")).unwrap()
}

fn attr(text: &str) -> Attr {
    Attr::parse(&Registry::standard(), text).unwrap()
}

#[test]
#[ignore = "needs RINGFOLD_PYTHON"]
fn each_construct_round_trips_needs_python() {
    assert_round_trips(&with_open_type(), &own_files());
}

#[test]
#[ignore = "needs RINGFOLD_PYTHON"]
#[should_panic(expected = "changed: default differs")]
fn the_oracle_notices_another_module_needs_python() {
    // To xDSL the text of an unknown type is all of it, and a type that spans lines is printed afresh.
    let text = "\"t.a\"() : () -> !open.value<{a =\n1}>";
    assert_round_trips(&with_open_type(), &[("changed".into(), text.into())]);
}

#[test]
fn the_files_use_every_standard_operation_in_its_own_syntax() {
    let prints: String = own_files().iter().map(|(_, text)| parse(text).to_text()).collect();
    for spec in Registry::standard().specs().iter().filter(|spec| &**spec.name() != "scf.parallel")
    {
        assert!(prints.contains(&format!(" {}", spec.name())), "{}", spec.name());
    }
}

#[test]
fn what_only_mlir_reads_round_trips() {
    let program = parse(include_str!("mlir_only.mlir"));
    program.verify_strict().unwrap();
    let (_, text) = stable_prints(&program).unwrap().pop().unwrap();
    for piece in [
        "%x: f32 loc(\"late.py\":5:6)",
        "sparse<[[0, 1], [1, 2]], [1.5, 2.5]> : tensor<2x3xf32>",
        "loc(\"f\":1:2 to 1:9)",
        "verbose: true",
    ] {
        assert!(text.contains(piece), "{piece} is not in\n{text}");
    }
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let located = PrintOptions::default().with_locations(true);
    let broken_body = "\"t.a\"() : () -> !t.b<1,\n2>\n".to_owned();
    for text in own_files().into_iter().map(|(_, text)| text).chain([broken_body]) {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(parse(&windows).to_text_with(located), parse(&text).to_text_with(located));
    }
}

#[test]
fn numbers_are_read_as_their_types_hold_them() {
    assert_eq!(attr("255 : i8"), attr("-1 : i8"));
    assert_eq!(attr("255 : ui8").as_i64(), Some(255));
    assert_eq!(attr("-1 : i1"), Attr::from(true));
    assert_eq!(attr("0.1 : f32").as_f64(), Some(f64::from(0.1f32)));
    assert_eq!(attr("0xFF800000 : f32").as_f64(), Some(f64::NEG_INFINITY));
    assert_eq!(attr(r#""\C3\A9""#).as_str(), Some("é"));
    assert_eq!(*attr(r#""\FF""#).kind(), AttrKind::Bytes(vec![0xFF]));
    assert_eq!(Attr::from(2f64.powi(40)).to_string(), "1099511627776.0 : f64");
}

#[test]
fn dense_elements_become_tensors() {
    let tensor =
        |shape: &[usize], numbers: &[f64]| Tensor::from_shape_vec(shape, numbers.to_vec()).ok();
    let cases = [
        ("dense<[[1, 2], [3, -4]]> : tensor<2x2xi8>", tensor(&[2, 2], &[1.0, 2.0, 3.0, -4.0])),
        ("dense<0.5> : vector<3xf16>", tensor(&[3], &[0.5; 3])),
        ("dense<\"0x0000803F00000040\"> : tensor<2xf32>", tensor(&[2], &[1.0, 2.0])),
        ("dense<[0x7F800000, 1.0]> : tensor<2xf32>", tensor(&[2], &[f64::INFINITY, 1.0])),
        ("dense<[true, false]> : tensor<2xi1>", tensor(&[2], &[1.0, 0.0])),
        ("dense<> : tensor<0xf64>", tensor(&[0], &[])),
        ("dense<(1, 2)> : tensor<complex<i8>>", None),
    ];
    for (text, expected) in cases {
        assert_eq!(attr(text).as_tensor(), expected, "{text}");
        if let Some(tensor) = expected {
            assert_eq!(attr(&Attr::dense(&tensor).to_string()).as_tensor(), Some(tensor));
        }
    }
}

#[test]
fn names_are_kept_and_numbers_start_again_in_each_function() {
    let text = "\
builtin.module {
  func.func @f(%x: i32) -> i32 {
    %pair:2 = arith.mulsi_extended %x, %x : i32
    %0 = arith.addi %pair#0, %pair#1 : i32
    cf.br ^exit
  ^exit:
    func.return %0 : i32
  }
  func.func @g(%x: i32) {
    %0 = arith.constant 1 : i32
    func.return
  }
}
";
    assert_eq!(parse(text).to_text(), text);
}

#[test]
fn an_operation_without_a_location_is_placed_in_the_text() {
    let program = parse(
        "// é\n\"t.é\"() : () -> ()  \"t.b\"() : () -> ()\n\"t.c\"() : () -> () loc(\"m.py\":9:1)",
    );
    let places: Vec<_> = program.walk().skip(1).map(|op| op.location().to_string()).collect();
    assert_eq!(places, ["test.mlir:2:1", "test.mlir:2:21", "m.py:9:1"]);
}

#[test]
fn aliases_inside_unknown_bodies_keep_their_definitions() {
    let text = parse(include_str!("valid/unknown.mlir")).to_text();
    let definitions: Vec<_> = text.lines().take_while(|line| !line.contains("module")).collect();
    let expected = [
        "#map = affine_map<(d0) -> (d0 + 1)>",
        "#ring = #poly.ring<modulus = 17, layout = #map>",
        "!poly = !poly.polynomial<ring = #ring>",
    ];
    assert_eq!(definitions, expected);
}

#[test]
fn long_repeated_open_types_print_as_aliases() {
    let registry = with_open_type();
    let (depth, basis) = (("depth", Attr::from(3i64)), ("basis", Attr::from("a long description")));
    let ty = Type::open("open.value", Dict::from_iter([depth.clone(), basis.clone()]));
    let reordered = Type::open("open.value", Dict::from_iter([basis, depth]));
    let foreign = Type::parse(&registry, "!t.box<!value0>").unwrap();
    let program =
        Program::from_function(&registry, "main", [ty.clone(), foreign], |builder, inputs| {
            Ok(vec![builder.value(NewOp::new("t.copy").operands([inputs[0]]), reordered)])
        });
    let program = program.unwrap();
    let text = program.to_text();
    assert!(text.starts_with(&format!("!value1 = {ty}\n")), "{text}");
    assert_eq!(text.matches("depth").count(), 1, "{text}");
    let prints = stable_prints(&program).unwrap();
    assert_eq!(prints[1].1.matches(&ty.to_string()).count(), 6);
}

#[test]
fn spellings_of_one_open_type_are_made_one_where_they_must_match() {
    let text = "func.func @f(%x: !open.value<{a, b}>) -> !open.value<{b, a}> {
      return %x : !open.value<{a, b}>
    }";
    let printed = Program::parse(&with_open_type(), text, "test.mlir").unwrap().to_text();
    assert_eq!(parse(&printed).to_text().matches("{a, b}").count(), 3);
}
