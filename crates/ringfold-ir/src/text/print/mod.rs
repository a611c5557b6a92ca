//! Printing a Program: the aliases that it needs, its module, and its resources.

mod names;
mod numbers;
mod open_types;
mod ops;
mod writer;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use ops::{Entry, Printer};
pub(crate) use writer::Writer;

use crate::{Attr, Name, Program, Registry};
use names::Names;

/// How to print a Program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct PrintOptions {
    /// Whether every operation takes the generic form. Off by default.
    pub generic: bool,
    /// Whether source locations are written. Off by default.
    pub locations: bool,
    /// Whether open types that are long and repeated are written once, as aliases. On by default.
    pub aliases: bool,
}

impl PrintOptions {
    /// Sets [`generic`](Self::generic).
    pub fn with_generic(self, generic: bool) -> Self {
        Self { generic, ..self }
    }

    /// Sets [`locations`](Self::locations).
    pub fn with_locations(self, locations: bool) -> Self {
        Self { locations, ..self }
    }

    /// Sets [`aliases`](Self::aliases).
    pub fn with_aliases(self, aliases: bool) -> Self {
        Self { aliases, ..self }
    }
}

impl Default for PrintOptions {
    fn default() -> Self {
        Self { generic: false, locations: false, aliases: true }
    }
}

pub(super) fn program(program: &Program, options: PrintOptions) -> String {
    let names = Names::of(program);
    let knows_open_types = program.registry().dialects().any(|it| !it.open_types().is_empty());
    let (mut reserved, mut keeps_spellings) = (BTreeSet::new(), true);
    loop {
        let mut writer = Writer::default();
        writer.open_types.keeps_spellings = keeps_spellings;
        if options.aliases && knows_open_types {
            count_types(program, &mut writer);
        }
        let made = writer.define_aliases(&reserved);
        let mut writer = Printer::module(program, &names, options, writer);
        write_resources(&program.surroundings.resources, &mut writer);
        let kept = kept_aliases(program, &mut writer.mentioned);
        // What unregistered bodies mention is known only now. If it clashes, the next round avoids it.
        if made.iter().any(|alias| writer.mentioned.contains(alias)) {
            reserved.append(&mut writer.mentioned);
            continue;
        }
        writer.out.insert_str(0, &kept);
        // A reader that does not know an open type tells its spellings apart. They are kept if it can still
        // read the text, and otherwise made one.
        if !writer.open_types.has_variants()
            || Program::parse(&Registry::standard(), &writer.out, "").is_ok()
        {
            return writer.out;
        }
        keeps_spellings = false;
    }
}

fn count_types(program: &Program, writer: &mut Writer) {
    for op in program.walk() {
        let blocks = op.regions().iter().flat_map(|&region| program.blocks(region));
        for &value in op.results().iter().chain(blocks.flat_map(|&block| program.arguments(block)))
        {
            writer.count_type(program.type_of(value), 1 + program.uses(value).len());
        }
    }
}

/// The definitions of the source's aliases that are `mentioned`, and of those that they mention in turn.
fn kept_aliases(program: &Program, mentioned: &mut BTreeSet<String>) -> String {
    let aliases = &program.surroundings.aliases;
    let positions: BTreeMap<&str, usize> =
        aliases.iter().map(|(name, _)| &**name).zip(0..).collect();
    let mut pending: Vec<String> = mentioned.iter().cloned().collect();
    let mut lines = BTreeMap::new();
    while let Some(name) = pending.pop() {
        let Some(&position) = positions.get(&*name) else { continue };
        let mut writer = Writer { out: name + " = ", ..Writer::default() };
        writer.attr(&aliases[position].1);
        pending
            .extend(writer.mentioned.into_iter().filter(|inner| mentioned.insert(inner.clone())));
        lines.insert(position, writer.out + "\n");
    }
    lines.into_values().collect()
}

fn write_resources(resources: &[([Name; 3], Attr)], writer: &mut Writer) {
    let mut previous: Option<&[Name; 3]> = None;
    for (path, value) in resources {
        let shared = previous.map_or(0, |last| (0..2).take_while(|&i| last[i] == path[i]).count());
        writer.text(match (previous, shared) {
            (None, _) => "\n{-#",
            (_, 0) => "\n    }\n  },",
            (_, 1) => "\n    },",
            _ => ",",
        });
        for (level, key) in path.iter().enumerate().skip(shared) {
            writer.text(&"\n      "[..3 + 2 * level]);
            writer.key(key);
            writer.text(if level < 2 { ": {" } else { ": " });
        }
        writer.attr(value);
        previous = Some(path);
    }
    if previous.is_some() {
        writer.text("\n    }\n  }\n#-}\n");
    }
}
