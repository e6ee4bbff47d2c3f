//! A map of objects with a garbage collector, and the least driver that a plan can have.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::{Value, json};
use windlass_object::{Gvk, Meta, Propagation, Scope};
use windlass_ownership::{Owner, Signature, is_kept, marks};

use super::manifests::{HOME, id, object};
use crate::{
    Action, Answer, Area, Child, Command, Contents, Desired, Fights, Goal, Hold, Identity, Kind,
    Live, Observed, Question, State, Wish, defined_kind, has_applied, is_namespace, is_surely_met,
    plan,
};

#[derive(Clone, Debug)]
pub(super) struct Stored(Arc<(Gvk, Meta, Value)>);

impl Stored {
    pub(super) fn new(object: Value) -> Self {
        let meta = serde_json::from_value(object["metadata"].clone()).unwrap();
        Self(Arc::new((id(&object).gvk().clone(), meta, object)))
    }

    pub(super) fn value(&self) -> Value {
        self.0.2.clone()
    }
}

impl Live for Stored {
    fn gvk(&self) -> &Gvk {
        &self.0.0
    }

    fn meta(&self) -> &Meta {
        &self.0.1
    }

    fn body(&self) -> Result<Value, String> {
        Ok(self.value())
    }
}

pub(super) struct Toy {
    pub(super) owner: Value,
    pub(super) signature: Signature,
    pub(super) objects: BTreeMap<Identity, Stored>,
    /// Whether the server's owner is no longer the one that the sets are made from.
    pub(super) is_stale: bool,
    /// The same for the other objects that they are made from.
    pub(super) has_stale_inputs: bool,
    pub(super) hold: Option<Hold>,
    /// A kind whose lists fail.
    pub(super) unlistable: &'static str,
    pub(super) now: Duration,
    /// Each command, in a word and a name.
    pub(super) writes: Vec<String>,
    /// All that a deletion removed, directly or not.
    pub(super) lost: Vec<Stored>,
    pub(super) questions: usize,
    fights: Fights,
    serial: usize,
}

pub(super) fn wish(object: Value, stage: usize) -> Wish {
    Wish {
        object,
        stage,
        ..Wish::default()
    }
}

impl Toy {
    pub(super) fn new() -> Self {
        let mut toy = Self {
            owner: Value::Null,
            signature: Signature::new(Some("program"), "app"),
            objects: BTreeMap::new(),
            is_stale: false,
            has_stale_inputs: false,
            hold: None,
            unlistable: "",
            now: Duration::ZERO,
            writes: Vec::new(),
            lost: Vec::new(),
            questions: 0,
            fights: Fights::default(),
            serial: 0,
        };
        toy.new_owner();
        toy
    }

    pub(super) fn with(children: impl IntoIterator<Item = Value>) -> Self {
        let mut toy = Self::new();
        toy.apply(children);
        toy
    }

    pub(super) fn new_owner(&mut self) {
        self.owner = object("example.com/v1", "App", Some(HOME), "one");
        self.owner["metadata"]["uid"] = self.serial().into();
        self.hold = None;
    }

    /// Everything gets a new UID, and loses its references and field managers.
    pub(super) fn restore(&mut self) {
        self.owner["metadata"]["uid"] = self.serial().into();
        for mut object in std::mem::take(&mut self.objects)
            .values()
            .map(Stored::value)
        {
            object["metadata"]["ownerReferences"] = Value::Null;
            self.create(object);
        }
    }

    pub(super) fn is_held(&self) -> bool {
        self.signature.holds(Stored::new(self.owner.clone()).meta())
    }

    pub(super) fn get(&self, object: &Value) -> Option<Stored> {
        self.objects.get(&(&id(object)).into()).cloned()
    }

    pub(super) fn uid(&self, object: &Value) -> Option<String> {
        self.get(object).map(|it| it.meta().uid().to_owned())
    }

    /// As a person would, so that the object has no field manager of ours.
    pub(super) fn create(&mut self, mut object: Value) -> Stored {
        object["metadata"]["uid"] = self.serial().into();
        object["metadata"]["managedFields"] = Value::Null;
        self.put(object)
    }

    pub(super) fn copy(&mut self, original: &Value, name: &str) -> Value {
        let mut copy = self.get(original).unwrap().value();
        copy["metadata"]["name"] = name.into();
        self.create(copy).value()
    }

    pub(super) fn patch(&mut self, object: &Value, patch: &Value) -> Option<Stored> {
        let mut patched = self.get(object)?.value();
        json_patch::merge(&mut patched, patch);
        let stored = self.put(patched);
        if stored.meta().is_deleting() && stored.meta().finalizers().next().is_none() {
            self.remove(&stored, Propagation::Background);
        }
        self.get(object)
    }

    /// Gives the object if a finalizer holds it.
    pub(super) fn delete(&mut self, object: &Value, propagation: Propagation) -> Option<Stored> {
        let live = self.get(object)?;
        if live.meta().finalizers().next().is_some() {
            return self.patch(object, &json!({"metadata": {"deletionTimestamp": "now"}}));
        }
        self.remove(&live, propagation);
        None
    }

    /// Deletes the owner, with the controller up, and makes a namesake.
    pub(super) fn delete_owner(&mut self, propagation: Propagation) {
        let uid = self.owner["metadata"]["uid"].as_str().unwrap().to_owned();
        self.owner["metadata"]["deletionTimestamp"] = "now".into();
        if propagation != Propagation::Background {
            self.collect(&uid, propagation);
        }
        if self.is_held() {
            self.run(&self.set([], Goal::Finalize));
        }
        self.collect(&uid, Propagation::Background);
        self.new_owner();
    }

    pub(super) fn set(&self, wishes: impl IntoIterator<Item = Wish>, goal: Goal) -> Desired {
        let child = |wish: Wish| {
            let scope = id(&wish.object)
                .key()
                .namespace()
                .map_or(Scope::Cluster, |_| Scope::Namespaced);
            let kind = Kind {
                scope,
                has_status_subresource: true,
                strategy: None,
            };
            Child::new(wish, &kind, &self.as_owner(), &[]).unwrap()
        };
        let mut desired = Desired::new(wishes.into_iter().map(child).collect()).unwrap();
        desired.last_stage = desired.children().last().map_or(0, |it| it.stage);
        (desired.goal, desired.hold) = (goal, self.hold);
        desired
    }

    pub(super) fn whole(&self, children: impl IntoIterator<Item = Value>) -> Desired {
        self.set(children.into_iter().map(|it| wish(it, 0)), Goal::Whole)
    }

    pub(super) fn apply(
        &mut self,
        children: impl IntoIterator<Item = Value>,
    ) -> Vec<State<Stored>> {
        self.settle(&self.whole(children))
    }

    /// Runs the plan, and checks that a second run has nothing to write.
    pub(super) fn settle(&mut self, desired: &Desired) -> Vec<State<Stored>> {
        self.writes.clear();
        let states = self.run(desired);
        let writes = self.writes.len();
        self.run(desired);
        assert_eq!(
            self.writes[writes..],
            [""; 0],
            "after {:?}",
            &self.writes[..writes]
        );
        states
    }

    pub(super) fn run(&mut self, desired: &Desired) -> Vec<State<Stored>> {
        let owner = |toy: &Self| Stored::new(toy.owner.clone());
        let mut observed =
            Observed::new(self.as_owner(), owner(self).meta(), &self.signature, None).unwrap();
        (observed.fights, observed.now) = (self.fights.clone(), self.now);
        for _ in 0..100 {
            let mut decision = plan(desired, &observed);
            if decision.is_final() {
                self.fights = observed.fights;
                return decision.states;
            }
            if !decision.questions.is_empty() {
                decision.commands.clear();
            }
            let confirms = decision
                .questions
                .iter()
                .any(|it| matches!(it, Question::ConfirmOwner))
                || matches!(decision.commands[..], [Command::Record(_)]);
            let asks_of_inputs =
                (decision.questions.iter()).any(|it| matches!(it, Question::ConfirmInputs));
            if (confirms && self.is_stale) || (asks_of_inputs && self.has_stale_inputs) {
                return Vec::new();
            }
            decision
                .questions
                .into_iter()
                .for_each(|it| self.answer(it, &mut observed));
            decision
                .commands
                .into_iter()
                .for_each(|it| self.carry_out(it, &mut observed));
            if confirms {
                observed.recorded(owner(self).meta()).unwrap();
            }
        }
        panic!("no end: {:?}", self.writes);
    }

    fn answer(&mut self, question: Question<'_, Stored>, observed: &mut Observed<Stored>) {
        self.questions += 1;
        let is_live = matches!(question, Question::Recheck(_));
        let (id, answer) = match question {
            Question::List(place) | Question::Recheck(place) => {
                let is_listed = |it: &&Stored| {
                    let label = it.meta().labels().get(marks::OWNER_LABEL);
                    *it.gvk() == place.kind
                        && (place.area == Area::Everywhere
                            || place.namespace() == it.meta().key().namespace())
                        && observed.claimant().uids().any(|uid| Some(uid) == label)
                };
                let found = self.objects.values().filter(is_listed).cloned().collect();
                let found = Some(found).filter(|_| place.kind.kind() != self.unlistable);
                return observed.list(place, found.ok_or("the list failed".into()), is_live);
            }
            Question::Find(id) => {
                return observed.find(&id, self.objects.get(&(&id).into()).cloned());
            }
            Question::ConfirmOwner => return,
            Question::ConfirmInputs => return observed.confirm_inputs(),
            Question::Drift(draft, live) => {
                let mut applied = live.value();
                if !is_surely_met(&draft.unmarked_form().unwrap(), &applied) {
                    json_patch::merge(&mut applied, &draft.unmarked_form().unwrap());
                }
                (
                    live.id(),
                    Answer::Drift(draft.child.changes()(live.value(), applied)),
                )
            }
            Question::Creatable(draft) => (draft.child.id().clone(), Answer::Creatable),
            Question::Authored(live) => (
                live.id(),
                Answer::Authored(has_applied(self.signature.controller(), &live.value())),
            ),
            Question::Contents(live) => {
                let inside = self.contents(&live);
                let kept = inside.iter().find(|it| is_kept(it.meta())).map(Live::id);
                let contents = Contents {
                    defined: defined_kind(&live.value()),
                    kept,
                    is_unseen: false,
                    owns_claims: !inside.is_empty(),
                };
                (live.id(), Answer::Contents(contents))
            }
            Question::HasRun(job) => (
                job.id(),
                Answer::HasRun(job.value()["status"]["podHasRun"] == true),
            ),
            Question::Served(live) => (live.id(), Answer::Served),
        };
        observed.answer(&id, answer);
    }

    fn carry_out(&mut self, command: Command<'_, Stored>, observed: &mut Observed<Stored>) {
        observed.doubt_owner();
        match command {
            Command::Record(patch) => {
                self.writes.push("record".into());
                json_patch::merge(&mut self.owner["metadata"], &patch);
            }
            Command::Write {
                draft,
                live,
                is_repair,
                undoes,
                ..
            } => {
                let (mut form, id) = (draft.form().unwrap(), draft.child.id());
                if form["spec"]["invalid"] == true {
                    return observed.answer(id, Answer::Failed("it is invalid".into()));
                }
                let mut object = live.as_ref().map_or_else(
                    || json!({"metadata": {"uid": self.serial()}}),
                    Stored::value,
                );
                if live.is_some() && object["spec"]["fixed"] != form["spec"]["fixed"] {
                    return observed
                        .answer(id, Answer::Immutable("spec.fixed is immutable".into()));
                }
                self.writes.push(format!(
                    "{} {}",
                    if live.is_some() { "apply" } else { "create" },
                    id.key().name()
                ));
                form["metadata"]["annotations"][marks::DIGEST] = Value::Null;
                json_patch::merge(&mut object, &form);
                observed.find(id, Some(self.put(object)));
                observed.answer(id, Answer::Drift(Vec::new()));
                if is_repair {
                    observed.fights.note(draft.child, undoes, self.now);
                }
            }
            Command::Relink(relink) => {
                let (live, id) = (relink.live.value(), relink.live.id());
                self.writes.push(format!("relink {}", id.key().name()));
                observed.find(
                    &id,
                    self.patch(&live, &relink.patch(&live["metadata"]["ownerReferences"])),
                );
            }
            Command::Delete {
                live,
                propagation,
                action,
                ..
            } => {
                assert!(matches!(action, Action::Prune | Action::Recreate));
                self.writes
                    .push(format!("{action} {}", live.meta().key().name()));
                match self.delete(&live.value(), propagation) {
                    Some(held) => observed.find(&live.id(), Some(held)),
                    None => observed.remove(live),
                }
            }
        }
    }

    /// What is in a namespace, of a defined kind, or owned.
    fn contents(&self, outer: &Stored) -> Vec<Stored> {
        let is_inside = |it: &&Stored| {
            (is_namespace(outer.gvk())
                && it.meta().key().namespace() == Some(outer.meta().key().name()))
                || defined_kind(&outer.value()).as_ref() == Some(it.gvk().group_kind())
                || it
                    .meta()
                    .owners()
                    .any(|owner| owner.uid == outer.meta().uid())
        };
        self.objects.values().filter(is_inside).cloned().collect()
    }

    fn remove(&mut self, live: &Stored, propagation: Propagation) {
        self.objects.remove(&(&live.id()).into());
        self.lost.push(live.clone());
        // A claim holds no objects, and some tests have thousands.
        if live.gvk().kind() == "PersistentVolumeClaim" {
            return;
        }
        self.collect(live.meta().uid(), propagation);
        for inner in self.contents(live) {
            self.delete(&inner.value(), Propagation::Background);
        }
    }

    fn collect(&mut self, uid: &str, propagation: Propagation) {
        let is_owned = |it: &&Stored| it.meta().owners().any(|owner| owner.uid == uid);
        for dependent in Vec::from_iter(self.objects.values().filter(is_owned).map(Stored::value)) {
            match propagation {
                Propagation::Orphan => {
                    self.patch(&dependent, &json!({"metadata": {"ownerReferences": null}}))
                }
                _ => self.delete(&dependent, Propagation::Background),
            };
        }
    }

    pub(super) fn put(&mut self, mut object: Value) -> Stored {
        object["metadata"]["resourceVersion"] = self.serial().into();
        let stored = Stored::new(object);
        self.objects.insert((&stored.id()).into(), stored.clone());
        stored
    }

    pub(super) fn as_owner(&self) -> Owner {
        let owner = Stored::new(self.owner.clone());
        Owner::of(owner.gvk(), owner.meta()).unwrap()
    }

    fn serial(&mut self) -> String {
        self.serial += 1;
        self.serial.to_string()
    }
}
