//! CPU time and memory, as Linux and glibc report them.

use std::fs;

use anyhow::{Context, Result, ensure};
use rustix::time::{ClockId, clock_gettime};

use crate::Figures;

/// The user and system time of this process so far, in nanoseconds.
pub fn cpu() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

/// The bytes that this process has allocated and not freed, the allocator's padding included.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "a counting allocator would slow what is timed")]
pub fn heap() -> Result<f64> {
    // SAFETY: it takes no argument and returns plain numbers.
    let info = unsafe { libc::mallinfo2() };
    Ok((info.uordblks + info.hblkhd) as f64)
}

/// Fails, so that the workspace still builds here.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn heap() -> Result<f64> {
    anyhow::bail!("the benchmarks need Linux and glibc")
}

/// The user and system time of a process and of the children that it has waited for, in seconds.
pub fn cpu_of(process: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let (_, fields) = stat.rsplit_once(')').context("no name in stat")?;
    let ticks = fields.split_whitespace().skip(11).take(4);
    let ticks = ticks.map(str::parse::<u64>).sum::<Result<u64, _>>()?;
    Ok(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
}

/// A field of a process's `status`, such as `VmRSS`, in megabytes.
pub fn megabytes(process: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let value = status.split_once(field).map(|(_, rest)| rest);
    let value = value.and_then(|rest| rest.split_whitespace().nth(1));
    Ok(value.context("no such field in status")?.parse::<f64>()? * 1024.0 / 1e6)
}

/// The resident megabytes of a process and its descendants. One that has just ended counts as none.
pub fn family_megabytes(process: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{process}/task"));
    let children: String = (threads.into_iter().flatten().flatten())
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    let children = children.split_whitespace().filter_map(|id| id.parse().ok());
    megabytes(process, "VmRSS").unwrap_or_default() + children.map(family_megabytes).sum::<f64>()
}

/// Measures what filling a cache costs.
pub struct Filling {
    heap: f64,
    cpu: f64,
}

impl Filling {
    /// Call it before the client is made.
    pub fn begin() -> Result<Self> {
        let heap = heap()?;
        Ok(Self { heap, cpu: cpu() })
    }

    /// Milliseconds of CPU, peak megabytes, and heap bytes per object.
    pub fn end(self, expected: usize, cached: impl FnOnce() -> usize) -> Result<Figures> {
        let figures = [
            ("sync", (cpu() - self.cpu) / 1e6),
            ("peak", megabytes(std::process::id(), "VmHWM")?),
            ("heap", (heap()? - self.heap) / expected as f64),
        ];
        let cached = cached();
        ensure!(cached == expected, "cached {cached} of {expected} objects");
        Ok(figures.map(|(name, value)| (name.to_owned(), value)).into())
    }
}
