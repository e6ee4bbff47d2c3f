//! What the state machine and its driver say to each other.

use std::{collections::BTreeMap, time::Duration};

/// A reading of the replica's own monotonic clock.
pub(crate) type Time = Duration;

/// One of an election's Leases.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Slot {
    /// Whoever holds it may work on the shard.
    Shard(u32),
    /// Announces a replica, by its id, so that the others leave it a share.
    Member(String),
}

/// A Lease, as far as the election cares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub(crate) version: String,
    pub(crate) holder: Option<String>,
    pub(crate) duration: Duration,
    /// The shard count of whoever wrote it.
    pub(crate) shards: u32,
}

/// All of an election's Leases at one moment.
pub(crate) type Snapshot = BTreeMap<Slot, Record>;

/// The next exchange with the server. Only one is ever under way, so replies cannot cross.
#[derive(Debug)]
pub(crate) enum Request {
    Read,
    Write(Vec<Write>),
}

#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub(crate) slot: Slot,
    pub(crate) action: Action,
    /// The version that the Lease must have. `None` creates it.
    pub(crate) version: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// Acquire or renew.
    Hold,
    Release,
    Delete,
}

#[derive(Debug)]
pub(crate) enum Reply {
    /// `None` if the read failed.
    Read(Option<Snapshot>),
    Write(Vec<(Write, Written)>),
}

#[derive(Debug)]
pub(crate) enum Written {
    Stored(Record),
    Deleted,
    /// The Lease is not as we last saw it.
    Conflict,
    /// The write may have landed, or may yet.
    Unknown,
}

/// An order about a shard's work. The driver answers each `Start` with one `stopped` in the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// Work until this deadline.
    Start(Time),
    /// The deadline has moved.
    Extend(Time),
    /// Take no new work, and finish what runs.
    Drain,
    /// Stop at once.
    Stop,
}

/// All that is due at one moment.
#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) orders: Vec<(u32, Order)>,
    pub(crate) request: Option<Request>,
    /// When to step again, if nothing else happens first.
    pub(crate) wake: Time,
}

/// A running replica with another shard count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rival {
    pub(crate) holder: String,
    pub(crate) shards: u32,
}
