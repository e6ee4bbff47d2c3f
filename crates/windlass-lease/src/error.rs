use std::time::Duration;

/// Why an election cannot start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// With these timings two replicas could work at once, or none for long.
    #[error("unsafe lease timings: {0}")]
    Timings(String),
    /// A name or the shard count is not usable.
    #[error("invalid lease setting: {0}")]
    Setting(String),
    /// The server refused a request, and will until someone changes RBAC or creates the namespace.
    #[error("cannot {verb} Lease {lease}")]
    #[non_exhaustive]
    Refused {
        /// The RBAC verb.
        verb: &'static str,
        /// The Lease, as `namespace/name`.
        lease: String,
        /// The server's answer.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// A running replica divides the keys differently.
    #[error(
        "this replica's shard count is {ours}, but {holder} holds Lease {lease} with {theirs}; \
         stop every replica before changing the count"
    )]
    #[non_exhaustive]
    ShardCount {
        /// The election's Lease, as `namespace/name`.
        lease: String,
        /// The other replica's identity.
        holder: String,
        /// Our number of shards.
        ours: u32,
        /// The other replica's number of shards.
        theirs: u32,
    },
    /// A claim outlived the shutdown, so its Lease was not released.
    #[error("work under Lease {lease} did not stop within {waited:?}; the Lease is left to expire")]
    #[non_exhaustive]
    StillWorking {
        /// The election's Lease, as `namespace/name`.
        lease: String,
        /// How long the shutdown waited.
        waited: Duration,
    },
}
