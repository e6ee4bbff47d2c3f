//! Keeps one Helm operator under random churn and faults, and watches it for leaks.
//!
//! `cargo xtask soak` builds and starts it. Each round has a seed. When its faults end, the cluster
//! must come to match what was asked for, and the operator must fall quiet. It is then measured.

mod churn;
mod faults;
mod usage;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use windlass_testenv::{ControlPlane, Process, Proxy, free_port, try_eventually};

use self::churn::Apps;
use self::usage::Usage;

const ACTIONS_PER_ROUND: usize = 6;
/// Three of the operator's reconcile periods.
const QUIET_PERIOD: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(300);
const ROUNDS_PER_RESTART: u64 = 20;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Start no round after this long
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=10_080))]
    minutes: u64,
    /// Stop after this many rounds, which have the seeds 0, 1, 2 and so on
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    seeds: Option<u64>,
}

pub(crate) async fn run(flags: Flags) -> Result<()> {
    let plane = ControlPlane::start().await?;
    let mut apps = Apps::install(&plane).await?;
    let proxy = plane.proxy()?;
    let metrics = format!("127.0.0.1:{}", free_port()?);
    let program = std::env::current_exe()?.with_file_name("windlass-helm-operator");
    let operator = Process::spawn(
        proxy
            .command(program)
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/soak"))
            .env_remove("WATCH_NAMESPACE")
            .args([
                "run",
                "--reconcile-period=1s",
                "--health-probe-bind-address=0",
            ])
            .args(["--metrics-bind-address", &metrics]),
    )?;

    println!("minute  seed  converged in   memory  tasks  open files");
    let (began, mut samples) = (Instant::now(), Vec::new());
    for seed in 0..flags.seeds.unwrap_or(u64::MAX) {
        let took = round(&plane, &proxy, &mut apps, seed)
            .await
            .with_context(|| {
                let log = operator.logs();
                let tail = Vec::from_iter(log.lines().rev().take(30));
                let tail = Vec::from_iter(tail.into_iter().rev()).join("\n");
                format!("seed {seed} failed; the end of the operator's log:\n{tail}")
            })?;
        ensure!(operator.exit_status()?.is_none(), "the operator has ended");
        let usage = Usage::read(&metrics).await?;
        let minute = began.elapsed().as_secs_f64() / 60.0;
        println!(
            "{minute:6.1} {seed:5} {:11.1} s {usage}",
            took.as_secs_f64()
        );
        samples.push(usage);
        if began.elapsed().as_secs() >= flags.minutes * 60 {
            break;
        }
    }
    println!("\nAll {} rounds converged and were quiet.", samples.len());
    println!("{}", usage::judge(&samples)?);
    Ok(())
}

/// Gives the time from the end of the faults to convergence.
async fn round(
    plane: &ControlPlane,
    proxy: &Proxy,
    apps: &mut Apps<'_>,
    seed: u64,
) -> Result<Duration> {
    let mut random = Rng::with_seed(seed);
    for _ in 0..ACTIONS_PER_ROUND {
        faults::inject(proxy, &mut random);
        apps.act(&mut random).await?;
        tokio::time::sleep(Duration::from_millis(random.u64(..600))).await;
    }
    if seed % ROUNDS_PER_RESTART == ROUNDS_PER_RESTART - 1 {
        plane.restart_api_server().await?;
    }
    proxy.heal();

    let healed = Instant::now();
    try_eventually("convergence", PATIENCE, || apps.verify()).await?;
    let took = healed.elapsed();
    try_eventually("quiet", PATIENCE, || async {
        proxy.clear_log();
        tokio::time::sleep(QUIET_PERIOD).await;
        let writes = proxy.writes();
        writes.is_empty().then_some(()).ok_or(writes)
    })
    .await?;
    apps.verify().await.context("the state changed again")?;
    Ok(took)
}
