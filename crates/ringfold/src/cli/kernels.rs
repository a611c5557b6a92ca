//! `ringfold opt --kernels`: the GPU kernels of a Program's fusion regions.

use clap::ValueEnum;
use ringfold_ckks::{Engine, ParameterSpec, Parameters};
use ringfold_dialects::ckks::{ckks_error, recorded_parameters};
use ringfold_dialects::{State, fusion};
use ringfold_ir::{Error, ErrorKind, Program, Result};
use ringfold_runtime::gpu_kernels;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Part {
    /// The functions that a kernel calls before its first stage and after its last
    Generated,
    /// All that the compiler is given
    Whole,
}

/// Parameters for a program that records none: its ring, or N = 2^16, with a level for each depth in it.
fn stand_in(program: &Program) -> Result<Parameters> {
    let states: Vec<_> = program.walk().flat_map(|op| op.result_types().map(State::of)).collect();
    let levels = states.iter().filter_map(|state| state.depth).max().unwrap_or(0).saturating_add(1);
    let log_n = states.iter().find_map(|state| state.ring_dimension?.checked_ilog2()).unwrap_or(16);
    ParameterSpec::from_levels(log_n, levels, 40).build_insecure().map_err(ckks_error)
}

/// A comment on one line, whatever `text` holds.
fn comment(text: impl std::fmt::Display) -> String {
    format!("// {}.\n", text.to_string().replace(char::is_control, " ").trim_end_matches('.'))
}

pub(super) fn text(program: &Program, part: Part) -> Result<String> {
    let regions: Vec<_> = program.walk().filter(|op| op.name() == fusion::EXECUTE).collect();
    if regions.is_empty() {
        return Err(Error::new(ErrorKind::Input, "the program has no fusion region")
            .note("The default pipeline fuses only runs of element-wise work. Add lower-ckks-to-rns,fuse-rns to fuse more."));
    }
    let engine =
        Engine::shared(&recorded_parameters(program)?.map_or_else(|| stand_in(program), Ok)?);
    let mut text =
        comment(format_args!("For CUDA and OpenCL, at N = 2^{}", engine.parameters().log_n()));
    for (number, region) in (1..).zip(regions) {
        let kernels = gpu_kernels(region, &engine).unwrap_or_else(|fault| {
            text +=
                &format!("\n{}", comment(format_args!("Region {number} has no kernel: {fault}")));
            Vec::new()
        });
        for (position, kernel) in (1..).zip(&kernels) {
            let title =
                format!("Region {number}, kernel {position} of {}: {}", kernels.len(), kernel.name);
            let source = if part == Part::Whole { &kernel.text } else { &kernel.generated };
            text += &format!("\n{}{source}", comment(title));
        }
    }
    Ok(text)
}
