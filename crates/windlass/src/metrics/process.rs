//! The `process_*` metrics that controller dashboards plot. They need Linux's `/proc`.

use std::{fmt, fs, time::SystemTime};

use prometheus_client::{
    collector::Collector,
    encoding::DescriptorEncoder,
    metrics::{counter::ConstCounter, gauge::ConstGauge},
};

use super::family;

/// `USER_HZ`, which Linux fixes whatever its own tick is.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Debug)]
pub(super) struct Process {
    started: f64,
}

impl Process {
    pub(super) fn new(now: SystemTime) -> Self {
        let started = now
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default();
        Self {
            started: started.as_secs_f64(),
        }
    }
}

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let (cpu, memory) = (
            cpu_seconds(&read("/proc/self/stat")),
            resident_bytes(&read("/proc/self/status")),
        );
        family(
            &mut encoder,
            "process_cpu_seconds",
            "CPU time, in user and system mode.",
            cpu.map(|seconds| (Vec::new(), ConstCounter::new(seconds))),
        )?;
        family(
            &mut encoder,
            "process_resident_memory_bytes",
            "Resident memory.",
            memory.map(|bytes| (Vec::new(), ConstGauge::new(bytes))),
        )?;
        let files = fs::read_dir("/proc/self/fd").ok().map(Iterator::count);
        family(
            &mut encoder,
            "process_open_fds",
            "Open file descriptors.",
            files.map(|count| (Vec::new(), ConstGauge::new(count as i64))),
        )?;
        let runtime = tokio::runtime::Handle::try_current().ok();
        let tasks = runtime.map(|runtime| runtime.metrics().num_alive_tasks());
        family(
            &mut encoder,
            "windlass_tasks",
            "Tasks alive on the tokio runtime.",
            tasks.map(|count| (Vec::new(), ConstGauge::new(count as i64))),
        )?;
        family(
            &mut encoder,
            "process_start_time_seconds",
            "When the manager was built, in Unix time.",
            [(Vec::new(), ConstGauge::new(self.started))],
        )
    }
}

/// Fields 14 and 15, counted from the end of the program's name, which may hold anything.
fn cpu_seconds(stat: &str) -> Option<f64> {
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11);
    let mut ticks = || fields.next()?.parse::<f64>().ok();
    Some((ticks()? + ticks()?) / TICKS_PER_SECOND)
}

fn resident_bytes(status: &str) -> Option<i64> {
    let line = status.lines().find_map(|it| it.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<i64>().ok()? * 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_cpu_time_and_memory_as_linux_writes_them() {
        let stat = "7 (an) odd name) S 1 7 7 0 -1 4194304 90 0 0 0 150 25 3 4 20 0 1 0";
        assert_eq!(cpu_seconds(stat), Some(1.75));
        let status = "VmHWM:\t 9 kB\nVmRSS:\t       2 kB\n";
        assert_eq!(resident_bytes(status), Some(2048));
        assert_eq!((cpu_seconds(""), resident_bytes("")), (None, None));
    }
}
