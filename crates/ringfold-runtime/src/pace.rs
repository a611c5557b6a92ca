//! What an encrypted run may do at the same time.
//!
//! Built-in operations change nothing but their results, so any order gives the same bits. A user's code may have effects,
//! so it runs on the calling thread and in the order of the program, sample after sample.

use ringfold_ckks::Engine;
use ringfold_dialects::{ckks, core, fusion, rns};
use ringfold_ir::interp::Pace;
use ringfold_ir::standard::builtin;
use ringfold_ir::{OpRef, Program};
use ringfold_sync::threads;

use crate::Workspace;
use crate::origins::Origins;
use crate::workspace::{Source, is_built_in};

/// Looking ahead holds about this much in results that are not needed yet.
const WINDOW_BYTES: usize = 256 << 20;
const WINDOW: [usize; 2] = [4, 32];
/// Samples run side by side up to this much in fresh ciphertexts. Larger ones have limbs enough for many threads.
const WIDTH_BYTES: usize = 64 << 20;

/// These share their operands' memory, and compute nothing.
const VIEWS: [&str; 9] = [
    builtin::CAST,
    core::MATERIAL_REF,
    ckks::MOD_SWITCH,
    ckks::REINTERPRET_SCALE,
    rns::RESTRICT_DEPTH,
    rns::REINTERPRET_SCALE,
    rns::EXTRACT_COMPONENT,
    rns::PACK_TWO_COMPONENTS,
    rns::PACK_THREE_COMPONENTS,
];

/// The limits of one link.
#[derive(Clone, Copy)]
pub(crate) struct Pacing {
    /// Whether a run can reach a user's code.
    pub calls_back: bool,
    /// Whether memory is too short for more than one operation at a time.
    is_tight: bool,
    /// Whether the engine only queues its work. One thread then keeps its GPU busy, and repeats the same launches.
    pub is_queued: bool,
    ciphertext_bytes: usize,
}

impl Pacing {
    pub fn new(program: &Program, workspace: &Workspace) -> Self {
        let parameters = workspace.engine().map(|engine| engine.parameters());
        Self {
            calls_back: program.walk().any(|op| calls_back(workspace, op)),
            is_tight: workspace.residency().is_tight,
            is_queued: workspace.engine().is_some_and(Engine::is_queued),
            ciphertext_bytes: parameters.map_or(1, |p| 16 * p.degree() * p.limbs(0)),
        }
    }

    /// How many heavy operations a run looks ahead.
    pub fn window(self) -> usize {
        (WINDOW_BYTES / self.ciphertext_bytes).clamp(WINDOW[0], WINDOW[1])
    }

    /// How many samples run at once on the current pool.
    pub fn width(self) -> usize {
        let most = if self.calls_back || self.is_tight || self.is_queued {
            1
        } else {
            (WIDTH_BYTES / self.ciphertext_bytes).max(2)
        };
        most.min(threads::current_num_threads())
    }

    /// How many samples are worth giving at once: several for each thread, so that few threads wait for the last one,
    /// or as many as may share a GPU's launches.
    pub fn calls_at_once(self) -> usize {
        match self.width() {
            _ if self.is_queued && !self.is_tight => {
                (WIDTH_BYTES / self.ciphertext_bytes).clamp(1, 64)
            }
            0 | 1 => 1,
            width => 4 * width,
        }
    }

    pub fn pace(workspace: &Workspace, origins: &Origins, op: OpRef<'_>) -> Pace {
        let is_control = matches!(op.dialect(), "func" | "scf" | "cf");
        let is_known = is_built_in(op.name());
        let is_straight = op.regions().is_empty() || op.name() == fusion::EXECUTE;
        if workspace.residency().is_tight
            || workspace.engine().is_some_and(Engine::is_queued)
            || is_control
            || !is_known
            || !is_straight
            || calls_back(workspace, op)
        {
            Pace::InOrder
        } else if VIEWS.contains(&op.name()) || !op.results().iter().any(|&x| origins.is_secret(x))
        {
            Pace::Light
        } else {
            Pace::Heavy
        }
    }
}

/// Whether an overlay, a handler, a back end, a resolver or a group's transport sees `op`.
fn calls_back(workspace: &Workspace, op: OpRef<'_>) -> bool {
    let is_reference = matches!(op.name(), core::MATERIAL_REF | core::RESOURCE_REF);
    workspace.has_overlays()
        || ringfold_dialects::dist::group_operand(op).is_some()
        || op.result_types().any(crate::collectives::is_group)
        || workspace.handler_of(op).or(workspace.implementation_of(op)).is_some()
        || is_reference && matches!(workspace.source_of(op), Ok(Source::Resolved(..)))
}
