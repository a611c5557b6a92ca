//! `fhelium_dist` and `ringfold_dist`: what one rank asks of its group of processes.
//!
//! Every rank must reach a collective, so collectives are opaque: no pass removes, merges or moves them.

use ringfold_ir::{Dialect, Effect, NewOp, OpRef, Region, Result, Trait, Type, Value};

use crate::Expect::{Any, Encrypted, Group, Index};
use crate::State;
use crate::ckks::constructors;
use crate::define::{Definition, TABLES, define, directly_in, ensure, names, one, pure_body};

names! {
    DIALECT = "fhelium_dist";
    GROUP = "fhelium_dist.group";
    RANK = "fhelium_dist.rank";
    GROUP_SIZE = "fhelium_dist.group_size";
    BROADCAST = "fhelium_dist.broadcast";
    ALL_REDUCE = "fhelium_dist.all_reduce";
    ALL_REDUCE_ADD_CIPHERTEXT = "fhelium_dist.all_reduce_add_ciphertext";
    YIELD = "fhelium_dist.yield";
    EXTENSION = "ringfold_dist";
    SCATTER = "ringfold_dist.scatter";
    GATHER = "ringfold_dist.gather";
    SEND = "ringfold_dist.send";
    RECEIVE = "ringfold_dist.receive";
}

/// The resource that holds the group of a partitioned program.
pub const GROUP_SYMBOL: &str = "group";

/// The attributes.
pub mod attr {
    crate::attribute::attributes! {
        /// The rank whose value is broadcast or scattered, or that gathers.
        ROOT: usize = "root";
        /// The ranks that a value is sent to.
        TO: Vec<usize> = "to";
        /// The rank that a value comes from.
        FROM: usize = "from";
        /// The number that pairs a send with its receive.
        TAG: usize = "tag";
    }
}

constructors! {
    /// This process's position in `group`.
    rank(group) => RANK;
    /// The number of processes in `group`.
    group_size(group) => GROUP_SIZE;
    /// The `value` of the rank `root`.
    broadcast(value, group; root: usize = ROOT) => BROADCAST;
    /// The sum of every rank's ciphertext.
    all_reduce_add_ciphertext(value, group) => ALL_REDUCE_ADD_CIPHERTEXT;
    /// The end of a combine region.
    yield_value(value) => YIELD;
    /// This rank's item of the batch, or row of the tensor, that the rank `root` gives.
    scatter(value, group; root: usize = ROOT) => SCATTER;
    /// Every rank's `value` on the rank `root`: a batch of secrets, or the rows of a tensor.
    gather(value, group; root: usize = ROOT) => GATHER;
    /// Sends `value`, and does not wait.
    send(value, group; to: Vec<usize> = TO; tag: usize = TAG) => SEND;
    /// The value that the rank `from` sends with `tag`.
    receive(group; from: usize = FROM; tag: usize = TAG) => RECEIVE;
}

/// The type of a group.
pub fn group_type() -> Type {
    State::default().to_type(GROUP)
}

/// The group that `op` works in, if it is an operation of these dialects that takes one.
pub fn group_operand(op: OpRef<'_>) -> Option<Value> {
    let index = match op.name() {
        RANK | GROUP_SIZE | RECEIVE => 0,
        BROADCAST | ALL_REDUCE | ALL_REDUCE_ADD_CIPHERTEXT | SCATTER | GATHER | SEND => 1,
        _ => return None,
    };
    op.operands().get(index).copied()
}

/// Every rank's `value`, folded with the region `combine`.
pub fn all_reduce(value: Value, group: Value, combine: Region) -> NewOp {
    NewOp::new(ALL_REDUCE).operands([value, group]).region(combine)
}

pub(crate) fn dialect() -> Dialect {
    let group = one("group", Group);
    let query = |name, summary| define(name, "group", summary).takes(&[group]).gives(Index);
    let collective = |name, summary, expects| {
        let spec = define(name, "collective", summary).takes(&[one("value", expects), group]);
        spec.gives(expects).effect(Effect::Opaque)
    };
    let operations = [
        query(RANK, "This process's position in its group."),
        query(GROUP_SIZE, "The number of processes in a group."),
        collective(BROADCAST, "The root's value, on every rank.", Any).needs(attr::ROOT),
        collective(ALL_REDUCE, "Every rank's value, folded with a region of two arguments.", Any)
            .region()
            .promises(Trait::Isolated)
            .structure(check_combine),
        collective(ALL_REDUCE_ADD_CIPHERTEXT, "The sum of every rank's ciphertext.", Encrypted)
            .takes(&[TABLES]),
        define(YIELD, "terminator", "Ends a combine region with its result.")
            .takes(&[one("value", Any)])
            .promises(Trait::Terminator)
            .structure(|op| directly_in(op, ALL_REDUCE)),
    ];
    Dialect::new(DIALECT).with_open_type(GROUP).with_operations(operations.map(Definition::finish))
}

pub(crate) fn extension() -> Dialect {
    let (value, group) = (one("value", Any), one("group", Group));
    let start = |name, family, summary| define(name, family, summary).effect(Effect::Opaque);
    let rooted = |name, summary| {
        start(name, "collective", summary).takes(&[value, group]).gives(Any).needs(attr::ROOT)
    };
    let operations = [
        rooted(SCATTER, "Item r of the root's batch, or row r of its tensor, on rank r."),
        rooted(GATHER, "Every rank's value as the root's batch or rows; an empty one elsewhere."),
        start(SEND, "message", "Sends a value to other ranks, and does not wait.")
            .takes(&[value, group])
            .needs(attr::TO)
            .needs(attr::TAG),
        start(RECEIVE, "message", "The value that another rank sends with the same tag.")
            .takes(&[group])
            .gives(Any)
            .needs(attr::FROM)
            .needs(attr::TAG),
    ];
    Dialect::new(EXTENSION).with_operations(operations.map(Definition::finish))
}

fn check_combine(op: OpRef<'_>) -> Result<()> {
    let (block, end) = pure_body(op, YIELD)?;
    let (arguments, yielded) = (op.program().arguments(block), end.operands());
    ensure(op, arguments.len() == 2 && yielded.len() == 1, || {
        let (taken, given) = (arguments.len(), yielded.len());
        format!("its region must take 2 values and yield 1, not take {taken} and yield {given}")
    })?;
    let values = [op.operands().get(..1).unwrap_or_default(), arguments, yielded, op.results()];
    let alike =
        values.concat().windows(2).all(|pair| crate::fusion::same_kind(op, pair[0], pair[1]));
    ensure(op, alike, || "its value, block arguments, yield and result must be of one type".into())
}
