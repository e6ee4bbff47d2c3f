//! Random lives of an owner, against a model that simply remembers who made what.

use std::collections::BTreeSet;

use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::{Value, json};
use windlass_object::Propagation;
use windlass_ownership::{Signature, is_kept};

use super::{
    manifests::*,
    toy::{Stored, Toy},
};
use crate::{Goal, Hold, Identity, Live, is_namespace};

#[derive(Clone, Debug)]
enum Happening {
    /// For each of the pool: whether it is wanted, and its version.
    Declare(Vec<Option<u8>>),
    Outdated(Vec<Option<u8>>),
    Partial(Vec<Option<u8>>),
    Hold(Option<Hold>),
    Keep(Index),
    Copy(Index),
    PersonMakes(Index),
    PersonDeletes(Index),
    OtherProgramApplies,
    Restore,
    DeleteOwner(Propagation),
}

fn pool() -> [Value; 7] {
    [
        map("a"),
        map("b"),
        kept(map("c")),
        role("r"),
        namespace("far"),
        claim("far", "data"),
        kept(claim("far", "safe")),
    ]
}

fn happenings() -> impl Strategy<Value = Vec<Happening>> {
    let set = || prop::collection::vec(prop::option::weighted(0.6, 0..2u8), pool().len());
    let holds = [None, None, Some(Hold::Pause), Some(Hold::Abandon)];
    let modes = [
        Propagation::Background,
        Propagation::Foreground,
        Propagation::Orphan,
    ];
    let happening = prop_oneof![
        6 => set().prop_map(Happening::Declare),
        1 => set().prop_map(Happening::Outdated),
        1 => set().prop_map(Happening::Partial),
        1 => prop::sample::select(holds.to_vec()).prop_map(Happening::Hold),
        1 => any::<Index>().prop_map(Happening::Keep),
        1 => any::<Index>().prop_map(Happening::Copy),
        1 => any::<Index>().prop_map(Happening::PersonMakes),
        1 => any::<Index>().prop_map(Happening::PersonDeletes),
        1 => Just(Happening::OtherProgramApplies),
        1 => Just(Happening::Restore),
        2 => prop::sample::select(modes.to_vec()).prop_map(Happening::DeleteOwner),
    ];
    prop::collection::vec(happening, 1..14)
}

struct Model {
    toy: Toy,
    /// What this controller made for the present owner, or for the one that it was restored from.
    made: BTreeSet<Identity>,
}

fn identity(object: &Stored) -> Identity {
    (&object.id()).into()
}

fn chosen(versions: &[Option<u8>]) -> Vec<Value> {
    std::iter::zip(pool(), versions)
        .filter_map(|(it, version)| Some(with(it, "version", (*version)?)))
        .collect()
}

impl Model {
    /// Runs `act`, after which exactly those of ours are gone that `may_go` picks and nothing keeps.
    fn expect(
        &mut self,
        may_go: impl Fn(&Stored) -> bool,
        is_thorough: bool,
        act: impl FnOnce(&mut Toy),
    ) {
        let before = self.toy.objects.clone();
        self.toy.lost.clear();
        act(&mut self.toy);
        let is_due =
            |it: &Stored| self.made.contains(&identity(it)) && may_go(it) && !is_kept(it.meta());
        let is_inside = |it: &&Stored| it.meta().key().namespace() == Some("far");
        let lost_namespace = self
            .toy
            .lost
            .iter()
            .any(|it| is_namespace(it.gvk()) && is_due(it));
        for lost in &self.toy.lost {
            // What people put in a namespace goes with it, unless they keep it.
            let went_with_it =
                lost_namespace && is_inside(&lost) && may_go(lost) && !is_kept(lost.meta());
            assert!(is_due(lost) || went_with_it, "{} was deleted", lost.id());
        }
        let shelters = |it: &Stored| {
            it.meta().key().name() == "far" && self.toy.objects.values().any(|it| is_inside(&it))
        };
        for left in before
            .values()
            .filter(|it| is_thorough && is_due(it) && !shelters(it))
        {
            assert!(
                !self.toy.objects.contains_key(&identity(left)),
                "{} is left",
                left.id()
            );
        }
        self.made.retain(|it| self.toy.objects.contains_key(it));
        self.made.extend(
            self.toy
                .objects
                .keys()
                .filter(|it| !before.contains_key(it))
                .cloned(),
        );
    }

    /// The controller's turn when the reconciler is not called.
    fn guard(&mut self) {
        self.expect(
            |_| false,
            true,
            |toy| drop(toy.settle(&toy.set([], Goal::Partial))),
        );
    }

    fn declare(&mut self, children: &[Value], goal: Goal) {
        let prunes =
            goal == Goal::Whole && !self.toy.is_stale && self.toy.hold != Some(Hold::Pause);
        let may_go = |it: &Stored| prunes && children.iter().all(|child| id(child) != it.id());
        self.expect(may_go, true, |toy| {
            let mut desired = toy.whole(children.to_vec());
            desired.goal = goal;
            toy.settle(&desired);
        });
    }

    fn delete_owner(&mut self, propagation: Propagation) {
        let is_witnessed = self
            .toy
            .objects
            .values()
            .any(|it| it.meta().owners().next().is_some() && self.made.contains(&identity(it)));
        if self.toy.hold == Some(Hold::Pause)
            || (propagation == Propagation::Orphan && !is_witnessed)
        {
            return;
        }
        // The collector takes a copy that has the reference, and another program's child, by itself.
        let is_referring = |it: &Stored| it.meta().owners().next().is_some();
        self.toy
            .objects
            .retain(|identity, it| self.made.contains(identity) || !is_referring(it));
        let deletes = propagation != Propagation::Orphan && self.toy.hold.is_none();
        // A namespace that was once spared holds nothing up, so its owner may go before it.
        let is_thorough =
            self.toy.is_held() || !self.made.contains(&(&id(&namespace("far"))).into());
        self.expect(
            |_| deletes,
            is_thorough,
            |toy| toy.delete_owner(propagation),
        );
        self.made.clear();
    }

    fn live(&mut self, happening: &Happening) {
        let pick = |at: &Index| at.get(&pool()).clone();
        match happening {
            Happening::Declare(versions) => self.declare(&chosen(versions), Goal::Whole),
            Happening::Partial(versions) => self.declare(&chosen(versions), Goal::Partial),
            Happening::Outdated(versions) => {
                self.toy.is_stale = true;
                self.declare(&chosen(versions), Goal::Whole);
                self.toy.is_stale = false;
            }
            Happening::Hold(hold) => self.toy.hold = *hold,
            Happening::Keep(at) => drop(self.toy.patch(&pick(at), &kept(json!({})))),
            Happening::Copy(at) if self.toy.get(&pick(at)).is_some() => {
                drop(self.toy.copy(&pick(at), "copy"))
            }
            Happening::PersonMakes(at) if self.toy.get(&pick(at)).is_none() => {
                drop(self.toy.create(pick(at)))
            }
            Happening::Copy(_) | Happening::PersonMakes(_) => {}
            Happening::PersonDeletes(at) => {
                self.toy.delete(&pick(at), Propagation::Background);
                self.made.retain(|it| self.toy.objects.contains_key(it));
            }
            Happening::OtherProgramApplies => {
                let ours = std::mem::replace(
                    &mut self.toy.signature,
                    Signature::new(Some("other"), "app"),
                );
                self.expect(|_| false, true, |toy| drop(toy.apply([map("theirs")])));
                self.made.remove(&(&id(&map("theirs"))).into());
                self.toy.signature = ours;
            }
            Happening::Restore => self.toy.restore(),
            Happening::DeleteOwner(propagation) => self.delete_owner(*propagation),
        }
        self.guard();
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// [`Toy::settle`] also checks that planning again gives no step.
    #[test]
    fn exactly_what_is_ours_unwanted_and_not_kept_is_deleted(happenings in happenings()) {
        let mut model = Model { toy: Toy::new(), made: BTreeSet::new() };
        happenings.iter().for_each(|it| model.live(it));
    }
}
