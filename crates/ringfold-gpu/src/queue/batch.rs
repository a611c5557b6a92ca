//! Launches that are submitted together, with one copy of their table of jobs.

use ringfold_ring::{Error, Result};

use super::{Counts, Task};
use crate::drivers::{Driver, Launch};

const TABLE_WORDS: usize = 1 << 20;
/// CUDA's limit on the second dimension of a launch.
const MOST_JOBS: usize = 65_535;
/// The passes of a transform take limbs of about this many residues at a time, which stay in the cache between them.
const CACHED_RESIDUES: usize = 3 << 20;

pub(super) struct Batch {
    /// The table on the device.
    address: u64,
    table: Vec<u64>,
    launches: Vec<Launch>,
}

impl Batch {
    pub fn new(driver: &mut dyn Driver) -> Result<Self> {
        let (needed, available) = (8 * TABLE_WORDS as u64, driver.budget(0)?);
        let address = driver.allocate(needed)?.ok_or(Error::DeviceMemory { needed, available })?;
        Ok(Self { address, table: Vec::new(), launches: Vec::new() })
    }

    /// Refuses a task of which not even one job fits.
    pub fn check(task: &Task) -> Result<()> {
        if task.stride <= TABLE_WORDS {
            return Ok(());
        }
        Err(Error::Device(format!(
            "a kernel has {} operands, past the limit of {TABLE_WORDS}",
            task.stride
        )))
    }

    /// Adds `tasks`, which have one routine and one stride, whose blocks have memory, and none of which waits for another.
    pub fn add(
        &mut self,
        mut tasks: Vec<Task>,
        driver: &mut dyn Driver,
        counts: &mut Counts,
    ) -> Result<()> {
        let Some(&Task { routine, stride, .. }) = tasks.first() else { return Ok(()) };
        tasks.iter_mut().for_each(Task::locate);
        // Jobs of one prime share twiddles or digits, so the tasks take turns, counted from their ends.
        let longest = tasks.iter().map(Task::jobs).max().unwrap_or(0);
        let turn = |left| tasks.iter().filter_map(move |task| task.words.rchunks(stride).nth(left));
        let jobs: Vec<_> = (0..longest).rev().flat_map(turn).collect();
        let mut most = MOST_JOBS.min(TABLE_WORDS / stride);
        if let [Some(first), Some(_), _] = routine {
            most = most.min(CACHED_RESIDUES / (16 * first.threads * first.blocks) as usize).max(1);
        }
        for jobs in jobs.chunks(jobs.len().div_ceil(jobs.len().div_ceil(most).max(1)).max(1)) {
            if self.table.len() + jobs.len() * stride > TABLE_WORDS {
                self.submit(driver, counts)?;
            }
            let (start, stride, count) =
                (self.table.len() as u32, stride as u32, jobs.len() as u32);
            let launch = |kernel| Launch { kernel, start, stride, jobs: count };
            self.launches.extend(routine.into_iter().flatten().map(launch));
            jobs.iter().for_each(|job| self.table.extend_from_slice(job));
        }
        Ok(())
    }

    /// Hands the launches so far to the driver.
    pub fn submit(&mut self, driver: &mut dyn Driver, counts: &mut Counts) -> Result<()> {
        if self.launches.is_empty() {
            return Ok(());
        }
        driver.write(self.address, &self.table)?;
        counts.replays += u64::from(driver.launch(self.address, &self.launches)?);
        counts.launches += self.launches.len() as u64;
        counts.batches += 1;
        self.table.clear();
        self.launches.clear();
        Ok(())
    }
}
