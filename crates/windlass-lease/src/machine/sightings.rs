//! What a replica has seen of the Leases, and when.

use std::collections::BTreeMap;

use super::protocol::{Record, Slot, Snapshot, Time};

/// Expiry never looks at the times in a Lease, which come from another machine's clock. A Lease has
/// expired once it has kept one version, under our own eyes, for the duration that it states.
#[derive(Debug, Default)]
pub(super) struct Sightings(BTreeMap<Slot, Sighting>);

#[derive(Debug)]
pub(super) struct Sighting {
    pub(super) record: Record,
    expiry: Time,
    /// Deleted while it was held. Its holder may not know yet, so it still has to expire.
    vanished: bool,
    /// Its holder has written it since we first saw it, so is not merely waiting to expire.
    pub(super) renewed: bool,
    /// A restore has taken it back, so until then its holder from before that may be at work.
    doubtful_until: Time,
}

impl Sighting {
    pub(super) fn holder_at(&self, now: Time) -> Option<&str> {
        self.record.holder.as_deref().filter(|_| now < self.expiry)
    }
}

impl Sightings {
    pub(super) fn see_all(&mut self, snapshot: Snapshot, now: Time) {
        self.0.retain(|slot, seen| {
            if snapshot.contains_key(slot) {
                return true;
            }
            if !std::mem::replace(&mut seen.vanished, true) {
                seen.expiry = now + seen.record.duration;
            }
            matches!(slot, Slot::Shard(_)) && seen.record.holder.is_some()
        });
        for (slot, record) in snapshot {
            self.see(slot, record, now);
        }
    }

    pub(super) fn see(&mut self, slot: Slot, record: Record, now: Time) {
        let before = self.0.get(&slot).map(|seen| &seen.record);
        if before.is_some_and(|before| before.version == record.version) {
            return;
        }
        let number = |record: &Record| record.version.parse::<u64>().ok();
        let versions = before.and_then(number).zip(number(&record));
        let doubtful_until = match self.0.get(&slot) {
            Some(seen) if versions.is_some_and(|(earlier, later)| later < earlier) => {
                now + seen.record.duration
            }
            seen => seen.map_or(Time::ZERO, |it| it.doubtful_until),
        };
        let sighting = Sighting {
            doubtful_until,
            renewed: before.is_some_and(|before| before.holder == record.holder),
            expiry: now + record.duration,
            vanished: false,
            record,
        };
        self.0.insert(slot, sighting);
    }

    pub(super) fn forget(&mut self, slot: &Slot) {
        self.0.remove(slot);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Slot, &Sighting)> {
        self.0.iter()
    }

    /// The Lease as the server has it.
    pub(super) fn stored(&self, slot: &Slot) -> Option<&Record> {
        self.0
            .get(slot)
            .filter(|seen| !seen.vanished)
            .map(|seen| &seen.record)
    }

    /// Whether the stored Lease names `identity`, expired or not.
    pub(super) fn names(&self, slot: &Slot, identity: &str) -> bool {
        self.stored(slot)
            .is_some_and(|record| record.holder.as_deref() == Some(identity))
    }

    /// Who may be at work under the Lease.
    pub(super) fn holder_at(&self, slot: &Slot, now: Time) -> Option<&str> {
        self.0.get(slot)?.holder_at(now)
    }

    pub(super) fn is_in_doubt(&self, slot: &Slot, now: Time) -> bool {
        self.0.get(slot).is_some_and(|it| now < it.doubtful_until)
    }

    pub(super) fn expiries(&self) -> impl Iterator<Item = Time> {
        self.0.values().map(|seen| seen.expiry)
    }
}
