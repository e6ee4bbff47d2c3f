//! Turns the children that an owner should have, and what is known of the cluster, into the next
//! steps. It is the only place that decides to delete. It is synchronous and needs no client.
//!
//! A driver calls [`plan`] in a loop. It answers the [`Question`]s, or if there are none carries
//! out the [`Command`]s, and adds what it learns to [`Observed`]. When neither is left, the
//! [`State`]s say where each child stands. `windlass-actuation` is such a driver.
//!
//! # A deletion needs evidence
//!
//! | Evidence | What it stops |
//! |---|---|
//! | The object is ours | A copy, another program's child, a namesake's |
//! | The desired set is whole | "Not listed yet" or "not reached yet" read as "not wanted" |
//! | Nothing keeps it | The keep policy, a pause, an abandon or orphan deletion |
//! | It takes nothing kept with it | A Namespace or definition around a kept object; a StatefulSet's claims |
//! | The server has just confirmed the owner | A lagging or rewound cache |
//!
//! An owner reference is a deletion put off, so it is set only where a deletion would be allowed.

#![expect(
    clippy::result_large_err,
    reason = "an early answer is the usual result, and no larger than the late one"
)]

mod autoscalers;
mod blanks;
mod child;
mod clash;
mod converge;
mod decision;
mod deletion;
mod desired;
mod diff;
mod draft;
mod field;
mod fight;
mod form;
mod ignore;
mod inventory;
mod job;
mod kinds;
mod leftovers;
mod managed;
mod observed;
mod places;
mod record;
mod relink;
mod situation;
mod stages;
#[cfg(test)]
mod tests;
mod three_way;

pub use autoscalers::{AUTOSCALER, address_of, target_of};
pub use child::{Child, Wish};
pub use clash::Merged;
pub use decision::{Action, Command, Decision, Question, State};
pub use desired::{Desired, Drift, Goal, Hold, Rules, Unusable};
pub use diff::{FieldChange, is_surely_met};
pub use draft::Draft;
pub use fight::Fights;
pub use ignore::{Ignore, IgnoreError};
pub use inventory::{Inventory, InventoryError};
pub use job::has_run;
pub use kinds::{Identity, Kind, defined_kind, is_definition, is_job, is_namespace, served_kinds};
pub use managed::{
    PATCH_MANAGER, drop_abandoned, has_applied, is_admissions_work, is_sole_author,
    status_fields_of,
};
pub use observed::{Answer, Contents, Live, Observed};
pub use places::{Area, Place};
pub use relink::Relink;
pub use three_way::three_way;

/// The next steps towards `desired`. The same arguments give the same decision.
pub fn plan<'a, O: Live>(desired: &'a Desired, observed: &Observed<O>) -> Decision<'a, O> {
    let mut decision = Decision::default();
    let Some(situation) = situation::Situation::survey(desired, observed, &mut decision) else {
        return decision;
    };
    let progress = stages::walk(&situation, &mut decision);
    if decision.is_final() && desired.goal != Goal::Verbatim {
        leftovers::sweep(&situation, &progress, &mut decision);
    }
    record::update(&situation, &progress, &mut decision);
    decision
}
