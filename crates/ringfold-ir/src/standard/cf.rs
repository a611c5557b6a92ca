//! The `cf` dialect: branches between the blocks of a region, and assertions.

use super::form::Syntax;
use super::rules::{BOOLEAN, COUNTER, ensure, groups, have_types, is_of, segments, types_of};
use super::{Form, OPERAND_SEGMENTS};
use crate::dense::{push_integer, scalar_size};
use crate::text::Token;
use crate::text::parse::{Draft, Parser};
use crate::text::print::Printer;
use crate::{
    Arity, Attr, AttrKind, Block, DenseElements, Dialect, ErrorKind, OpRef, OperationSpec, Result,
    Trait, Type, TypeKind, Value,
};

/// Stops the run with [`MESSAGE`] unless its operand is true.
pub const ASSERT: &str = "cf.assert";
/// Branches to one block.
pub const BR: &str = "cf.br";
/// Branches to the first block if its condition is true, else to the second.
pub const COND_BR: &str = "cf.cond_br";
/// Branches to the block of the matching case, else to the first block.
pub const SWITCH: &str = "cf.switch";

/// The property that holds an assertion's message.
pub const MESSAGE: &str = "msg";
/// The property that holds the values of a switch's cases.
pub const CASE_VALUES: &str = "case_values";
/// The property that holds how many operands each case passes.
pub const CASE_OPERAND_SEGMENTS: &str = "case_operand_segments";

pub(crate) const NAME: &str = "cf";

pub(super) fn dialect() -> Dialect {
    let branch = |name: &str, summary: &str, successors, properties, syntax| {
        OperationSpec::new(name, "control")
            .with_summary(summary)
            .with_arity(Arity::AtLeast(0), 0)
            .with_trait(Trait::Terminator)
            .with_structure(check_branch)
            .with_fact(Form { successors, properties, ..Form::new(NAME, Some(syntax)) })
    };
    Dialect::new(NAME).with_operations([
        OperationSpec::new(ASSERT, "control")
            .with_summary("Stops the run unless its operand is true.")
            .with_arity(1, 0)
            .with_structure(|op| {
                op.required(MESSAGE, "a string", Attr::as_str)?;
                is_of(op, "the condition", op.operands()[0], BOOLEAN)
            })
            .with_fact(Form { properties: &[MESSAGE], ..Form::new(NAME, Some(ASSERT_SYNTAX)) }),
        branch(BR, "Branches to a block.", 1.into(), &[], BR_SYNTAX),
        branch(
            COND_BR,
            "Branches to one of two blocks.",
            2.into(),
            &[OPERAND_SEGMENTS],
            COND_BR_SYNTAX,
        ),
        branch(
            SWITCH,
            "Branches to the block of the case that equals its first operand.",
            Arity::AtLeast(1),
            &[OPERAND_SEGMENTS, CASE_VALUES, CASE_OPERAND_SEGMENTS],
            Syntax { parse: parse_switch, print: print_switch },
        ),
    ])
}

/// Each successor of `op` with the values passed to it. An operation of another dialect gives none.
pub(crate) fn edges(op: OpRef<'_>) -> Result<Vec<(Block, &[Value])>> {
    let passed = match op.name() {
        BR => vec![op.operands()],
        COND_BR | SWITCH => {
            let [selector, first, rest] = segments(op)?;
            ensure(op, selector.len() == 1, || format!("{OPERAND_SEGMENTS} must start with 1"))?;
            let is_switch = op.name() == SWITCH;
            let rest =
                if is_switch { groups(op, CASE_OPERAND_SEGMENTS, rest)? } else { vec![rest] };
            [vec![first], rest].concat()
        }
        _ => return Ok(Vec::new()),
    };
    let (lists, blocks) = (passed.len(), op.successors().len());
    ensure(op, lists == blocks, || format!("has {lists} lists of operands for {blocks} blocks"))?;
    Ok(op.successors().iter().copied().zip(passed).collect())
}

/// The integer for each successor of a `switch` after the first.
pub(crate) fn case_values(switch: OpRef<'_>) -> Result<Vec<Attr>> {
    let count = switch.successors().len().saturating_sub(1);
    let flag = switch.operand_types().next();
    let values = switch.attr(CASE_VALUES).map_or(Some(Vec::new()), |attr| match attr.kind() {
        AttrKind::Dense(dense)
            if dense.ty().shape() == Some(&[Some(count as u64)])
                && dense.ty().element() == flag =>
        {
            let stored: Vec<_> = dense.stored().collect();
            Some(stored.into_iter().cycle().take(count).collect())
        }
        _ => None,
    });
    values.filter(|values| values.len() == count).ok_or_else(|| {
        let message = format!("{CASE_VALUES} must be {count} dense integers of the flag's type");
        switch.error(ErrorKind::Structure, message)
    })
}

fn check_branch(op: OpRef<'_>) -> Result<()> {
    edges(op)?;
    match op.name() {
        COND_BR => is_of(op, "the condition", op.operands()[0], BOOLEAN),
        SWITCH => is_of(op, "the flag", op.operands()[0], COUNTER).and(case_values(op).map(drop)),
        _ => Ok(()),
    }
}

/// Checks that a branch passes each block the types of its arguments.
pub(crate) fn check_passed_values(op: OpRef<'_>) -> Result<()> {
    edges(op)?.into_iter().enumerate().try_for_each(|(index, (block, passed))| {
        let what = format!("the values passed to successor {index}");
        have_types(op, &what, passed, types_of(op, op.program().arguments(block)))
    })
}

/// Reads `%condition`, of type `i1`, into `draft`.
pub(super) fn parse_condition(parser: &mut Parser<'_>, draft: &mut Draft) -> Result<()> {
    let condition = parser.operand()?;
    parser.resolve(draft, condition, &Type::int(1))
}

/// Reads `^block(%a : type)` into `draft`, and returns the number of values.
fn parse_edge(parser: &mut Parser<'_>, draft: &mut Draft) -> Result<usize> {
    draft.successors.push(parser.successor()?);
    if !parser.eat(Token::OpenParen) {
        return Ok(0);
    }
    let count = parser.typed_operands(draft)?;
    parser.expect(Token::CloseParen).map(|_| count)
}

fn print_edge(printer: &mut Printer<'_>, prefix: &str, (block, passed): (Block, &[Value])) {
    printer.text(prefix);
    printer.label(block);
    printer.typed_values(["(", ")"], passed);
}

/// `%condition, "message" {...}`.
const ASSERT_SYNTAX: Syntax = Syntax {
    parse: |parser, draft| {
        parse_condition(parser, draft)?;
        parser.expect(Token::Comma)?;
        draft.properties.insert(MESSAGE, parser.string()?);
        parser.attributes(draft)
    },
    print: |printer, op| {
        printer.operands(op.operands());
        printer.text(", ");
        printer.attr(op.attr(MESSAGE)?);
        printer.attributes(" ", op.attributes());
        Some(())
    },
};

/// `^block(%a : type) {...}`.
const BR_SYNTAX: Syntax = Syntax {
    parse: |parser, draft| {
        parse_edge(parser, draft)?;
        parser.attributes(draft)
    },
    print: |printer, op| {
        print_edge(printer, " ", (op.successors()[0], op.operands()));
        printer.attributes(" ", op.attributes());
        Some(())
    },
};

/// `%condition, ^then(%a : type), ^else {...}`.
const COND_BR_SYNTAX: Syntax = Syntax {
    parse: |parser, draft| {
        parse_condition(parser, draft)?;
        let mut sizes = [1; 3];
        for size in &mut sizes[1..] {
            parser.expect(Token::Comma)?;
            *size = parse_edge(parser, draft)?;
        }
        draft.properties.insert(OPERAND_SEGMENTS, Attr::i32_array(sizes));
        parser.attributes(draft)
    },
    print: |printer, op| {
        printer.operands(&op.operands()[..1]);
        edges(op).ok()?.into_iter().for_each(|edge| print_edge(printer, ", ", edge));
        printer.attributes(" ", op.attributes());
        Some(())
    },
};

/// The type that the custom syntax gives to the values of `count` cases.
fn cases_type(count: usize, element: Type) -> Type {
    Type::new(TypeKind::Vector { shape: vec![Some(count as u64)], scalable: vec![false], element })
}

/// `%flag : type, [default: ^block, 42: ^block(%a : type)] {...}`.
fn parse_switch(parser: &mut Parser<'_>, draft: &mut Draft) -> Result<()> {
    let flag = parser.operand()?;
    parser.expect(Token::Colon)?;
    let (start, ty) = (parser.start(), parser.ty()?);
    let size = scalar_size(&ty).filter(|&size| size <= 16 && COUNTER.1(&ty)).ok_or_else(|| {
        parser.error_at(start, format!("the flag must be {} of up to 128 bits", COUNTER.0))
    })?;
    parser.resolve(draft, flag, &ty)?;
    parser.expect(Token::Comma)?;
    parser.expect(Token::OpenSquare)?;
    parser.expect_word("default")?;
    parser.expect(Token::Colon)?;
    let default = parse_edge(parser, draft)?;
    let (mut bytes, mut sizes) = (Vec::new(), Vec::new());
    while parser.eat(Token::Comma) {
        push_integer(&mut bytes, &parser.integer(&ty)?, size);
        parser.expect(Token::Colon)?;
        sizes.push(parse_edge(parser, draft)?);
    }
    parser.expect(Token::CloseSquare)?;
    let segments = Attr::i32_array([1, default, sizes.iter().sum()]);
    let values = DenseElements::new(cases_type(sizes.len(), ty), bytes);
    draft.properties.insert(CASE_OPERAND_SEGMENTS, Attr::i32_array(sizes));
    if let Some(values) = values.filter(|values| values.count() > 0) {
        draft.properties.insert(CASE_VALUES, Attr::new(AttrKind::Dense(values)));
    }
    draft.properties.insert(OPERAND_SEGMENTS, segments);
    parser.attributes(draft)
}

fn print_switch<'p>(printer: &mut Printer<'p>, op: OpRef<'p>) -> Option<()> {
    let (edges, values) = (edges(op).ok()?, case_values(op).ok()?);
    let flag = op.operand_types().next().filter(|flag| flag.width() <= Some(128))?;
    let written = (!values.is_empty()).then(|| cases_type(values.len(), flag.clone()));
    if op.attr(CASE_VALUES).and_then(Attr::ty) != written.as_ref() {
        return None;
    }
    printer.typed_values([" ", ", ["], &op.operands()[..1]);
    printer.new_line(1);
    print_edge(printer, "default: ", edges[0]);
    for (value, &edge) in values.iter().zip(&edges[1..]) {
        printer.text(",");
        printer.new_line(1);
        printer.untyped(value);
        print_edge(printer, ": ", edge);
    }
    printer.new_line(0);
    printer.text("]");
    printer.attributes(" ", op.attributes());
    Some(())
}
