//! Checks a `watches.yaml` and its charts.
#![allow(dead_code, reason = "the commands that use these modules follow")]

mod chart;
mod duration;
mod overrides;
mod settings;
mod watches;

fn main() -> anyhow::Result<()> {
    let path = std::env::args_os().nth(1).unwrap_or("watches.yaml".into());
    let environment = overrides::Environment::of_process();
    for watch in watches::load(path.as_ref(), std::time::Duration::ZERO, &environment)? {
        let overrides: Vec<_> = watch.overrides.iter().collect();
        eprintln!(
            "{} {} {} {overrides:?} {:?} {}",
            watch.gvk,
            watch.chart.name(),
            watch.selector,
            watch.reconcile_period,
            watch.watch_dependent_resources
        );
    }
    Ok(())
}
