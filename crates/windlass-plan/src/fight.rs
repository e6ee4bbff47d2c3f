//! Slows the repairs of a child that another writer keeps changing back.

use std::{collections::BTreeMap, time::Duration};

use crate::{Child, Identity};

/// So many repairs in a row are made at once: they may be a person's edits.
const FREE_ROUNDS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// A fight is over when a repair has lasted this much longer than the pause after it.
const PEACE: Duration = Duration::from_secs(60);

/// The recent repairs of one owner's children. Times count from any fixed moment.
#[derive(Clone, Debug, Default)]
pub struct Fights(BTreeMap<Identity, Fight>);

#[derive(Clone, Debug)]
struct Fight {
    digest: String,
    fields: Vec<String>,
    rounds: u32,
    last: Duration,
}

impl Fight {
    fn next_round(&self) -> Duration {
        let doublings = self.rounds.checked_sub(FREE_ROUNDS).map(|it| it.min(16));
        self.last
            + doublings.map_or(Duration::ZERO, |it| {
                LONGEST_PAUSE.min(FIRST_PAUSE * (1 << it))
            })
    }

    fn end(&self) -> Duration {
        self.next_round() + PEACE
    }
}

impl Fights {
    /// Counts a write that undid someone's change to these fields.
    pub fn note(&mut self, child: &Child, fields: Vec<String>, now: Duration) {
        let before = self.over(child, &fields, now).map_or(0, |it| it.rounds);
        let fight = Fight {
            digest: child.digest.clone(),
            fields,
            rounds: before.saturating_add(1),
            last: now,
        };
        self.0.insert(child.identity.clone(), fight);
    }

    /// Frees what is held for those that are over.
    pub fn forget_ended(&mut self, now: Duration) {
        self.0.retain(|_, fight| now < fight.end());
    }

    /// How long a repair of these fields has to wait.
    pub(crate) fn pause(
        &self,
        child: &Child,
        fields: &[String],
        now: Duration,
    ) -> Option<Duration> {
        let wait = self.over(child, fields, now)?.next_round().checked_sub(now);
        wait.filter(|it| !it.is_zero())
    }

    /// How long until a fight that has been slowed is over, if nothing more happens.
    pub(crate) fn remainder(&self, child: &Child, now: Duration) -> Option<Duration> {
        let fight = self
            .current(child, now)
            .filter(|it| it.rounds > FREE_ROUNDS)?;
        fight.end().checked_sub(now)
    }

    fn current(&self, child: &Child, now: Duration) -> Option<&Fight> {
        (self.0.get(&child.identity)).filter(|it| it.digest == child.digest && now < it.end())
    }

    fn over(&self, child: &Child, fields: &[String], now: Duration) -> Option<&Fight> {
        // The first few stand for all, so that a large object costs no square.
        (self.current(child, now)).filter(|it| {
            fields
                .iter()
                .take(16)
                .any(|field| it.fields.contains(field))
        })
    }
}
