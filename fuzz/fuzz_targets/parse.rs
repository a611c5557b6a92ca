//! Any text is refused with a place, or reads as a Program whose every print is a fixed point.

#![no_main]

use std::sync::LazyLock;

use ringfold_ir::{Dialect, PrintOptions, Program, Registry};

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    Registry::standard().with(Dialect::new("open").with_open_type("open.value")).unwrap()
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let program = match Program::parse(&REGISTRY, text, "input") {
        Ok(program) => program,
        Err(error) => return assert!(error.location().position().is_some(), "{error}"),
    };
    let is_strict = program.verify_strict().is_ok();
    for (generic, locations) in [(false, false), (false, true), (true, false)] {
        let options = PrintOptions::default().with_generic(generic).with_locations(locations);
        let options = options.with_aliases(!generic);
        let first = program.to_text_with(options);
        let again = Program::parse(&REGISTRY, &first, "print").expect(&first);
        assert_eq!(again.to_text_with(options), first);
        assert_eq!(again.walk().count(), program.walk().count(), "{first}");
        assert_eq!(again.verify_strict().is_ok(), is_strict, "{first}");
    }
});
