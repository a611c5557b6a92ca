//! How much more memory this process can take.

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

/// The bytes that are free for this process, within the limits of its control group and of its address space.
///
/// There is no figure where the system gives none.
pub fn free_memory() -> Option<u64> {
    let mut system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    let free = Some(system.available_memory()).filter(|&bytes| bytes > 0)?;
    // A group's own figure of what is free counts cached files as taken.
    let in_group = system.cgroup_limits().map(|group| group.total_memory.saturating_sub(group.rss));
    let addressable = address_limit().and_then(|limit| {
        let pid = sysinfo::get_current_pid().ok()?;
        let memory = ProcessRefreshKind::nothing().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory);
        Some(limit.saturating_sub(system.process(pid)?.virtual_memory()))
    });
    in_group.into_iter().chain(addressable).chain([free]).min()
}

fn address_limit() -> Option<u64> {
    #[cfg(target_os = "linux")]
    return rustix::process::getrlimit(rustix::process::Resource::As).current;
    #[cfg(not(target_os = "linux"))]
    None
}
