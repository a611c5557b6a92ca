//! The manual's operation tables come from the specs. `RINGFOLD_BLESS=1` writes them again.

use ringfold_dialects::{Components, Count, Expect, Port, Signature, registry, torch};
use ringfold_ir::{Dialect, Effect, OperationSpec};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/dialects.md");
const MARKER: &str =
    "<!-- The rest is generated: RINGFOLD_BLESS=1 cargo test -p ringfold-dialects manual -->\n";

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

fn port(port: &Port) -> String {
    let count = match port.count {
        Count::One => "",
        Count::Optional => "?",
        Count::Many => "\\*",
    };
    match port.expects {
        Expect::Public | Expect::Plaintext
            if !["public", "plaintext"].iter().any(|role| port.name.starts_with(role)) =>
        {
            format!("{}{count} ({})", port.name, port.expects.as_str())
        }
        _ => format!("{}{count}", port.name),
    }
}

fn row(spec: &OperationSpec) -> Option<String> {
    let signature = spec.fact::<Signature>()?;
    let operands = list(signature.operands.iter().map(port));
    let optional = |required| if required { "" } else { "?" };
    let attributes =
        list(signature.attributes.iter().map(|a| format!("`{}`{}", a.name, optional(a.required))));
    let components = spec.fact::<Components>().map_or(String::new(), |contract| {
        let operands = list(contract.operands.iter().map(usize::to_string));
        format!(" Components: {operands} to {}.", contract.results)
    });
    let effect = match spec.effect() {
        Effect::Pure => "",
        Effect::RngWrite => " Draws randomness.",
        _ => " Opaque.",
    };
    let name = spec.name().split_once('.')?.1;
    Some(format!(
        "| `{name}` | {operands} | {attributes} | {}{components}{effect} |\n",
        spec.summary()
    ))
}

fn section(dialect: &Dialect) -> Option<String> {
    let rows: String = dialect.operations().iter().map(row).collect::<Option<_>>()?;
    let mut notes = match list(dialect.open_types().iter().map(|name| format!("`!{name}`"))) {
        types if types.is_empty() => types,
        types => format!("Types: {types}.\n\n"),
    };
    if dialect.name() == torch::DIALECT {
        let targets = list(torch::audited_targets().map(|name| format!("`{name}`")));
        notes += &format!(
            "Audited targets: {targets}, and each [function of one number](functions.md#functions-of-one-number) in `torch` and `torch.special`.\n\n"
        );
    }
    let head = "| Operation | Operands | Attributes | Meaning |\n| --- | --- | --- | --- |";
    Some(format!("\n### `{}`\n\n{notes}{head}\n{rows}", dialect.name()))
}

#[test]
fn the_tables_are_current() {
    let page = std::fs::read_to_string(PAGE).unwrap().replace("\r\n", "\n");
    let (prose, _) = page.split_once(MARKER).expect("the page has its marker");
    let current =
        format!("{prose}{MARKER}{}", registry().dialects().filter_map(section).collect::<String>());
    if std::env::var_os("RINGFOLD_BLESS").is_some_and(|value| value == "1") {
        return std::fs::write(PAGE, current).unwrap();
    }
    assert!(page == current, "{PAGE} is stale; run this test with RINGFOLD_BLESS=1");
}
