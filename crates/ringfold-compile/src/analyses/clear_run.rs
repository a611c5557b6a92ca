//! Runs a compilation's entry function on clear tensors, at whatever level it has reached.

use ringfold_dialects::clear;
use ringfold_dialects::rns::is_on_residues;
use ringfold_ir::interp::{Interpreter, Linked, MethodTable, as_argument};
use ringfold_ir::pass::Compilation;
use ringfold_ir::{Datum, Error, ErrorKind, Result, Tensor, Type};

/// The user's handlers and resources as method tables, which every clear run of a compilation uses.
#[derive(Clone, Default)]
pub struct ClearExtensions(pub Vec<MethodTable<Datum>>);

/// An entry function, linked to its clear meanings and its materials.
pub struct ClearRun {
    linked: Linked<Datum>,
    arguments: Vec<Type>,
}

impl ClearRun {
    /// Links the entry function of `compilation`.
    pub fn new(compilation: &Compilation) -> Result<Self> {
        Self::link(compilation, None)
    }

    /// As [`ClearRun::new`], with `overlay` looked at first.
    pub(crate) fn with_overlay(
        compilation: &Compilation,
        overlay: MethodTable<Datum>,
    ) -> Result<Self> {
        Self::link(compilation, Some(overlay))
    }

    fn link(compilation: &Compilation, overlay: Option<MethodTable<Datum>>) -> Result<Self> {
        let Compilation { program, material_bindings, .. } = compilation;
        let base = Interpreter::new(["clear", "main"]).register_all(clear::tables());
        let base = base.register(clear::materials(material_bindings));
        let extensions =
            ClearExtensions::of(compilation).map(|tables| tables.0.clone()).unwrap_or_default();
        let interpreter = extensions.into_iter().chain(overlay).fold(base, Interpreter::overlay);
        let explain = |fault: Error| {
            let uncovered = interpreter.uncovered(program, compilation.entry()).unwrap_or_default();
            let Some(&op) = uncovered.iter().find(|&&op| is_on_residues(op)) else {
                let advice = "Ringfold has no operation of that name. Check its spelling, lower \
                              it with a pass, or bind a handler.";
                let is_unknown = uncovered.first().is_some_and(|op| op.spec().is_none());
                return if is_unknown { fault.note(advice) } else { fault };
            };
            let message = "works on the residues of given primes, so the program has no clear \
                           results and cannot be compiled";
            op.error(ErrorKind::Unsupported, message).note(
                "Give the program as it was before lower-ckks-to-rns, or run this one as it is \
                 written, through Program.run or ringfold run --backend cpu.",
            )
        };
        let linked = interpreter.link(program.clone(), compilation.entry()).map_err(explain)?;
        let arguments = program.function_arguments(compilation.entry())?.iter();
        Ok(Self {
            linked,
            arguments: arguments.map(|&value| program.type_of(value).clone()).collect(),
        })
    }

    /// The Program that was linked.
    pub fn program(&self) -> &ringfold_ir::Program {
        self.linked.program()
    }

    /// The results for `arguments`.
    pub fn run(&self, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        let (needed, given) = (self.arguments.len(), arguments.len());
        if needed != given {
            return Err(Error::new(
                ErrorKind::Input,
                format!("the program takes {needed} arguments, and was given {given}"),
            ));
        }
        let arguments =
            self.arguments.iter().zip(arguments).map(|(ty, tensor)| as_argument(ty, tensor));
        self.linked.run(arguments.collect::<Result<_>>()?)?.iter().map(Datum::tensor).collect()
    }
}

ringfold_ir::workspace_entry! { ClearExtensions = "clear_extensions" }
