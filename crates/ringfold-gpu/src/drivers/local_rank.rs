//! Which of a host's GPUs a process takes, when a launcher has started several there.

/// Those of torchrun, Open MPI, MPICH and Intel MPI, MVAPICH, and Slurm, within which the others may run.
const VARIABLES: [&str; 5] = [
    "LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "SLURM_LOCALID",
];

/// The position of this process's GPU among `count`. Ranks past the last start again at the first.
pub(super) fn own_device(count: usize) -> Result<usize, String> {
    for name in VARIABLES {
        let text = std::env::var_os(name).unwrap_or_default();
        match text.to_string_lossy().trim() {
            // Training scripts set -1 where there is no launcher.
            "" | "-1" => {}
            text => {
                let wrong = |_| format!("{name} is {text:?}; it must be a whole number from 0");
                return text.parse().map(|rank: usize| rank % count.max(1)).map_err(wrong);
            }
        }
    }
    Ok(0)
}

/// `name`, with the device's position if there are several.
pub(super) fn numbered(name: &str, position: usize, count: usize) -> String {
    if count > 1 { format!("{name}, device {position}") } else { name.into() }
}
