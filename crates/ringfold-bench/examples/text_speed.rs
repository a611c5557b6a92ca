//! Times one reading, verifying and printing of a file, for `benchmarks/text.py`.
//!
//! Prints the seconds of CPU time, the number of operations, and the peak of resident memory in KiB where Linux tells it.

use cpu_time::ProcessTime;
use ringfold_ir::{Program, Registry};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("usage: text_speed FILE")?;
    let (registry, text) = (Registry::standard(), std::fs::read_to_string(&path)?);
    let start = ProcessTime::now();
    let program = Program::parse(&registry, &text, &path)?;
    std::hint::black_box(program.to_text());
    let seconds = start.elapsed().as_secs_f64();
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    println!("{seconds} {} {}", program.walk().count(), peak.unwrap_or("nan"));
    Ok(())
}
