//! Leadership, and the shards held.

use std::fmt;

use prometheus_client::{
    collector::Collector,
    encoding::DescriptorEncoder,
    metrics::{counter::ConstCounter, gauge::ConstGauge},
};
use windlass_lease::Shards;

use super::family;

#[derive(Debug)]
pub(super) struct Election {
    pub(super) lease: String,
    pub(super) shards: Shards,
}

impl Collector for Election {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let labels = || vec![("name", &*self.lease)];
        let held = self.shards.held();
        for (name, help, value) in [
            (
                "leader_election_master_status",
                "1 if this replica is the leader, or holds shard 0.",
                i64::from(held.contains(&0)),
            ),
            (
                "windlass_shards_held",
                "The shards that this replica works on.",
                held.len() as i64,
            ),
            (
                "windlass_shards",
                "The shards that the keys are divided into.",
                i64::from(self.shards.count()),
            ),
        ] {
            family(
                &mut encoder,
                name,
                help,
                [(labels(), ConstGauge::new(value))],
            )?;
        }
        family(
            &mut encoder,
            "leader_election_slowpath",
            "Renewals that failed, so that the Lease was read again.",
            [(labels(), ConstCounter::new(self.shards.slow_renewals()))],
        )
    }
}
