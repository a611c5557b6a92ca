//! The inventory, value states, and the requirements of an entry.

use std::collections::BTreeMap;

use ringfold_compile::analyses::{
    KeyRequirements, analyze_evaluation_key_requirements, analyze_requirements,
    analyze_value_states, inventory_program,
};
use ringfold_dialects::Role;
use ringfold_dialects::ckks::Key::{Conjugation, Relinearization, Rotation};

use crate::text::{parse, shared};

fn keys(text: &str) -> KeyRequirements {
    analyze_evaluation_key_requirements(&parse(text), "main").unwrap()
}

const MIXED: &str = r#"
    func.func private @helper(%x: !enc) {
      %w = "fhelium.material.ref"() {symbol = "w"} : () -> !public
      %t = "torch.call"(%w) {fhelium.call.target = "torch.sqrt"} : (!public) -> !public
      return
    }
    func.func @apart() {
      %w = "fhelium.material.ref"() {symbol = "elsewhere"} : () -> !public
      return
    }
    func.func @main(%x: !fhelium.encrypted<{level = 2}>, %y: !enc, %c: i1) {
      scf.if %c {
        %card = "fhelium.resource.ref"() {symbol = "card"} : () -> !fhelium.resource<{}>
        %r = "fhelium.ckks.rotate"(%x) {shift = -3} : (!fhelium.encrypted<{level = 2}>) -> !enc
        func.call @helper(%r) : (!enc) -> ()
      }
      %nameless = "fhelium.material.ref"() : () -> !public
      return
    }"#;

#[test]
fn the_inventory_covers_the_whole_program_as_written() {
    let inventory = inventory_program(&parse(MIXED));
    assert_eq!(inventory.functions, ["helper", "apart", "main"]);
    assert_eq!(inventory.operation_counts["fhelium.material.ref"], 3);
    assert_eq!(Vec::from_iter(&inventory.dialects), ["builtin", "fhelium", "func", "scf", "torch"]);
    assert_eq!(Vec::from_iter(&inventory.unregistered), ["fhelium.ckks.rotate"]);
}

#[test]
fn value_states_give_roles_and_recorded_facts() {
    let states = analyze_value_states(&parse(MIXED), "main").unwrap();
    let seen: Vec<_> =
        states.iter().map(|s| (s.name.as_deref().unwrap(), s.role, s.state.depth)).collect();
    let expected = [
        ("x", Some(Role::Encrypted), Some(2)),
        ("y", Some(Role::Encrypted), None),
        ("c", None, None),
        ("card", None, None),
        ("r", Some(Role::Encrypted), None),
        ("nameless", Some(Role::Message), None),
    ];
    assert_eq!(seen, expected);
    assert_eq!(states[0].metadata.get("level").unwrap().as_i64(), Some(2));
    assert!(
        analyze_value_states(&parse(MIXED), "absent").unwrap_err().message().contains("@absent")
    );
}

#[test]
fn an_entry_needs_what_it_reaches_and_no_more() {
    let needs = analyze_requirements(&parse(MIXED), "main").unwrap();
    assert_eq!(needs.functions, ["main", "helper"]);
    assert_eq!(Vec::from_iter(&needs.materials), ["w"]);
    assert_eq!(Vec::from_iter(&needs.resources), ["card"]);
    assert_eq!(Vec::from_iter(&needs.torch_targets), ["torch.sqrt"]);
    assert!(needs.operations.contains("fhelium.ckks.rotate"));
    assert_eq!(needs.keys.keys, BTreeMap::from([(Rotation(-3), 2)]));
    assert_eq!(needs.malformed.len(), 1);
}

#[test]
fn logical_operations_need_keys_and_tensor_operations_do_not_yet() {
    let found = keys(
        r#"func.func @main(%x: !enc, %d: !public) {
             %a = "fhelium_logical.roll.encrypted"(%x) {shift = 0} : (!enc) -> !enc
             %b = "fhelium_logical.roll.encrypted"(%x) {shift = 5} : (!enc) -> !enc
             %c = "fhelium_logical.multiply.encrypted_encrypted"(%x, %x) : (!enc, !enc) -> !enc
             %e = "ringfold_logical.linear_transform"(%x, %d) {steps = array<i64: 0, -2, 7>} : (!enc, !public) -> !enc
             %f = "fhelium_semantic.roll"(%x) {shift = 9} : (!enc) -> !enc
             return
           }"#,
    );
    assert_eq!(found.rotation_steps(), [-2, 5, 7]);
    assert!(found.relinearization() && !found.conjugation());
}

#[test]
fn each_key_has_the_least_depth_of_its_uses() {
    let found = keys(
        r#"!one = !fhelium_ckks.ciphertext<{depth = 1}>
           !three = !fhelium_ckks.ciphertext<{depth = 3}>
           func.func @main(%a: !one, %b: !three, %c: !ct, %d: !public, %given: !key) {
             %r1 = "fhelium.material.ref"() {symbol = "rotation-key:1"} : () -> !key
             %r4 = "fhelium.material.ref"() {symbol = "rotation-key:4"} : () -> !key
             %idle = "fhelium.material.ref"() {symbol = "rotation-key:99"} : () -> !key
             %own = "fhelium.material.ref"() {symbol = "to-bob"} : () -> !key
             %0 = "fhelium_ckks.rotate"(%a, %r1) : (!one, !key) -> !one
             %1 = "ringfold_ckks.linear_transform"(%b, %d, %r1, %r4) {steps = array<i64: 0, 1, 5>, baby_count = 4}
                  : (!three, !public, !key, !key) -> !three
             %2 = "fhelium_ckks.conjugate"(%b, %given) : (!three, !key) -> !three
             %3 = "fhelium_ckks.conjugate"(%c, %given) : (!ct, !key) -> !ct
             %4 = "fhelium_ckks.switch_key"(%b, %own) : (!three, !key) -> !three
             %5 = "fhelium_ckks.switch_key"(%a, %given) : (!one, !key) -> !one
             %6 = "fhelium_ckks.multiply"(%a, %a) : (!one, !one) -> !one
             return
           }"#,
    );
    assert_eq!(found.keys, BTreeMap::from([(Rotation(1), 1), (Rotation(4), 3), (Conjugation, 0)]));
    assert_eq!(found.switch_keys, BTreeMap::from([("to-bob".into(), 3), ("given".into(), 1)]));
    assert!(found.unresolved.is_empty());
}

#[test]
fn a_key_that_is_handed_down_is_not_lost() {
    let found = keys(
        r#"func.func private @turn(%x: !ct, %key: !key) {
             %r = "fhelium_ckks.rotate"(%x, %key) : (!ct, !key) -> !ct
             func.call @turn(%r, %key) : (!ct, !key) -> ()
             return
           }
           func.func @main(%x: !ct) {
             %key = "fhelium.material.ref"() {symbol = "rotation-key:6"} : () -> !key
             func.call @turn(%x, %key) : (!ct, !key) -> ()
             return
           }"#,
    );
    assert_eq!((found.rotation_steps(), found.unresolved.len()), (vec![6], 1));
}

#[test]
#[ignore = "needs RINGFOLD_SHARED"]
fn fhelium_programs_need_the_keys_that_they_were_made_with_needs_shared() {
    let expected = [
        ("v030_gated_logical", vec![Rotation(2), Relinearization]),
        ("v030_gated_ckks", vec![Rotation(2), Relinearization]),
        ("v030_slotsum_ckks", vec![Rotation(-4), Rotation(-2), Rotation(-1)]),
        ("v030_eager_hoist_conj_ckks", vec![Rotation(1), Rotation(3), Conjugation]),
        ("v030_eager_mul_ckks", vec![Relinearization]),
        ("v030_rotate_2primes_rns", vec![Rotation(1)]),
        ("v010_scaled_ckks", vec![]),
    ];
    for (name, expected) in expected {
        let program = shared(name);
        let found = analyze_evaluation_key_requirements(&program, "main").unwrap();
        assert!(found.switch_keys.is_empty() && found.unresolved.is_empty(), "{name}: {found:?}");
        assert_eq!(Vec::from_iter(found.keys.into_keys()), expected, "{name}");
    }
}
