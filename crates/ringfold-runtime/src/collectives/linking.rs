//! The groups of a linked function. Each of its runs is one job of each, so a fault anywhere in it reaches every rank.

use std::sync::Arc;

use ringfold_dialects::{core, dist};
use ringfold_ir::{Datum, OpRef, Program, Result, Type, Value};
use rustc_hash::FxHashSet;

use super::Group;
use crate::{Workspace, link};

type Poll<'a> = &'a (dyn Fn() -> Result<()> + Sync);
type Run<'a> = &'a dyn Fn(Vec<Datum>, Poll<'_>) -> Result<Vec<Datum>>;

/// Whether `ty` is the type of a group.
pub fn is_group(ty: &Type) -> bool {
    ty.as_open().is_some_and(|(name, _)| name == dist::GROUP)
}

/// The resource references among `ops` that are typed as groups, or used as groups.
pub(crate) fn group_references<'p>(ops: impl Iterator<Item = OpRef<'p>>) -> Vec<OpRef<'p>> {
    let mut seen = FxHashSet::default();
    let reference = |op: OpRef<'p>| match dist::group_operand(op) {
        Some(group) => op.program().producer(core::uncast(op.program(), group)),
        None => op.result_types().any(is_group).then_some(op),
    };
    let references = ops.filter_map(reference).filter(|op| op.name() == core::RESOURCE_REF);
    references.filter(|op| seen.insert(op.id())).collect()
}

/// An argument of the entry function that is a group.
pub(crate) struct GroupArgument {
    index: usize,
    pub value: Value,
    /// Its name, if it is one of several.
    pub name: Option<String>,
    /// What a run that leaves it out gets: the resource of its name, or else the one called `group`.
    pub group: Option<Group>,
}

fn bound(workspace: &Workspace, symbol: &str) -> Option<Group> {
    workspace.resources().get(symbol)?.get().downcast().cloned()
}

pub(crate) fn group_arguments(
    program: &Program,
    workspace: &Workspace,
    entry: &str,
) -> Vec<GroupArgument> {
    let values = program.function_arguments(entry).unwrap_or_default().iter().copied();
    let groups: Vec<_> =
        values.enumerate().filter(|own| is_group(program.type_of(own.1))).collect();
    let argument = |&(index, value): &(usize, Value)| {
        let name = program.value_name(value);
        let group = name.into_iter().chain([dist::GROUP_SYMBOL]).find_map(|s| bound(workspace, s));
        let name = name.filter(|_| groups.len() > 1).map(Into::into);
        GroupArgument { index, value, name, group }
    };
    groups.iter().map(argument).collect()
}

pub(crate) struct Groups {
    resources: Vec<Group>,
    arguments: Vec<GroupArgument>,
    argument_count: usize,
}

impl Groups {
    pub fn of(program: &Program, workspace: &Workspace, entry: &str) -> Self {
        let functions = program.reachable_functions(entry).unwrap_or_default();
        let references = group_references(functions.into_iter().flat_map(OpRef::walk));
        let resource = |op| bound(workspace, core::symbol(op).ok()?);
        Self {
            resources: references.into_iter().filter_map(resource).collect(),
            arguments: group_arguments(program, workspace, entry),
            argument_count: program.function_arguments(entry).map_or(0, <[Value]>::len),
        }
    }

    /// `run` within a job of each group. Where `arguments` leaves the groups out, they are the workspace's.
    pub fn run(
        &self,
        mut arguments: Vec<Datum>,
        poll: Poll<'_>,
        run: Run<'_>,
    ) -> Result<Vec<Datum>> {
        if arguments.len() + self.arguments.len() == self.argument_count {
            for GroupArgument { index, group, .. } in &self.arguments {
                let index = arguments.len().min(*index);
                arguments.splice(index..index, group.clone().map(Datum::from));
            }
        }
        let mut groups: Vec<Group> = Vec::new();
        for group in arguments.iter().filter_map(Datum::downcast).chain(&self.resources) {
            if !groups.iter().any(|known| known.is(group)) {
                groups.push(group.clone());
            }
        }
        in_jobs(&groups, arguments, poll, run)
    }
}

fn in_jobs(
    groups: &[Group],
    given: Vec<Datum>,
    poll: Poll<'_>,
    run: Run<'_>,
) -> Result<Vec<Datum>> {
    let Some((group, rest)) = groups.split_first() else { return run(given, poll) };
    group.job(|job| in_jobs(rest, given, &|| poll().and_then(|()| job.poll()), run))
}

/// [Links](link) the function `entry` and runs it once. A group that is given as an argument need not be in the
/// workspace, and a program that is not ready on this rank fails on all ranks of its groups.
pub fn link_and_run(
    program: impl Into<Arc<Program>>,
    workspace: &Workspace,
    entry: &str,
    arguments: Vec<Datum>,
    poll: impl Fn() -> Result<()> + Sync,
) -> Result<Vec<Datum>> {
    let (program, mut workspace) = (program.into(), std::borrow::Cow::Borrowed(workspace));
    for own in group_arguments(&program, &workspace, entry) {
        if let Some(given) = arguments.get(own.index).filter(|x| x.downcast::<Group>().is_some())
            && own.group.is_none()
        {
            let symbol = program.value_name(own.value).unwrap_or(dist::GROUP_SYMBOL);
            workspace.to_mut().set_resource(symbol, given.clone());
        }
    }
    match link(program.clone(), &workspace, entry) {
        Ok(executable) => executable.run_polled(arguments, poll),
        Err(fault) => Groups::of(&program, &workspace, entry)
            .run(arguments, &poll, &|_, _| Err(fault.clone())),
    }
}
