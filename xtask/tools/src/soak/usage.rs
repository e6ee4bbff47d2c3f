//! What the operator holds at rest, and whether that grows.

use std::fmt;

use anyhow::{Context, Result, ensure};

/// With fewer, a third of the rounds has no meaningful median.
const MIN_SAMPLES: usize = 15;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    megabytes: f64,
    tasks: f64,
    files: f64,
}

impl Usage {
    /// From the operator's metrics, which have memory and files only on Linux.
    pub(crate) async fn read(address: &str) -> Result<Self> {
        let config = kube::Config::new(format!("http://{address}").parse()?);
        let request = http::Request::get("/metrics").body(Vec::new())?;
        let metrics = kube::Client::try_from(config)?
            .request_text(request)
            .await?;
        let gauge = |name: &str| {
            let mut values = metrics
                .lines()
                .filter_map(|line| line.strip_prefix(name)?.rsplit(' ').next());
            let value = values.find_map(|value| value.parse::<f64>().ok());
            value.with_context(|| format!("the operator has no metric {name}"))
        };
        Ok(Self {
            megabytes: gauge("process_resident_memory_bytes")? / 1e6,
            tasks: gauge("windlass_tasks")?,
            files: gauge("process_open_fds")?,
        })
    }

    fn median(samples: &[Self]) -> Self {
        let of = |field: fn(&Self) -> f64| {
            let mut values: Vec<_> = samples.iter().map(field).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        Self {
            megabytes: of(|it| it.megabytes),
            tasks: of(|it| it.tasks),
            files: of(|it| it.files),
        }
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:5.1} MB {:6} {:11}",
            self.megabytes, self.tasks, self.files
        )
    }
}

/// The first third is warm-up. Fails if the last third holds more than the second.
pub(crate) fn judge(samples: &[Usage]) -> Result<String> {
    if samples.len() < MIN_SAMPLES {
        return Ok(format!(
            "Growth is not judged in fewer than {MIN_SAMPLES} rounds."
        ));
    }
    let third = samples.len() / 3;
    let (before, after) = (
        Usage::median(&samples[third..2 * third]),
        Usage::median(&samples[2 * third..]),
    );
    let table = format!("Median of the second third {before}\nMedian of the last third   {after}");
    // Each idle connection of the client's pool is a task and a file.
    let is_flat = after.megabytes <= before.megabytes * 1.05
        && after.tasks <= before.tasks + 4.0
        && after.files <= before.files + 4.0;
    ensure!(is_flat, "the operator grows:\n{table}");
    Ok(format!("{table}\nMemory, tasks and open files are flat."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_growth_fails_where_warm_up_and_a_spike_do_not() {
        let judged = |usage: fn(f64) -> [f64; 3]| {
            let samples = (0..30).map(|round| usage(round.into()));
            let samples = samples.map(|[megabytes, tasks, files]| Usage {
                megabytes,
                tasks,
                files,
            });
            judge(&Vec::from_iter(samples)).is_ok()
        };
        assert!(judged(|round| [20.0 + round.min(10.0), 9.0, 9.0]));
        assert!(judged(|round| [
            if round == 29.0 { 99.0 } else { 20.0 },
            9.0,
            9.0
        ]));
        assert!(!judged(|round| [20.0 + round / 5.0, 9.0, 9.0]));
        assert!(!judged(|round| [20.0, round, 9.0]));
        assert!(!judged(|round| [20.0, 9.0, round]));
    }
}
