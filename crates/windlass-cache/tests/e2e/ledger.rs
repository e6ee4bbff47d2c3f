//! Read-your-writes, and which events count as echoes.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use windlass_cache::{Delete, Ledger, Notice, Subscription, Write, Writer};
use windlass_object::Key;
use windlass_testenv::{Fault, Match, Rule};

use crate::rig::{Rig, all, body, comes_to_hold, core, describe, next, soon, widgets};

/// The controller's side of one key. Its patience outlasts the test's, so a wait must truly end.
struct Books {
    ledger: Ledger,
    key: Key,
    writer: Writer,
    wakes: Arc<Mutex<Vec<String>>>,
}

impl Books {
    fn new(rig: &Rig) -> Self {
        let ledger = Ledger::new(&rig.cache).settle_timeout(Duration::MAX);
        Self {
            writer: ledger.writer(rig.key("owner"), "test"),
            ledger,
            key: rig.key("owner"),
            wakes: Arc::default(),
        }
    }

    async fn write(&self, write: Write) -> windlass_cache::Object {
        self.writer.write(write).await.unwrap()
    }

    async fn settle(&self) {
        soon(self.ledger.settle(&self.key)).await;
    }

    /// Checks that settling waits for the events that `held` keeps back.
    async fn settle_after(&self, held: Rule) {
        let mut settled = pin!(self.settle());
        let early = tokio::time::timeout(Duration::from_millis(200), &mut settled).await;
        assert!(early.is_err(), "it did not wait for the watch");
        held.remove();
        settled.await;
    }

    /// Puts the next event before the ledger, on behalf of `key`.
    async fn judge(&self, key: &Key, notices: &mut Subscription) {
        let notice = next(notices).await;
        let (wakes, text) = (self.wakes.clone(), describe(&notice));
        let Notice::Event(event) = notice else {
            panic!("{text} is not an event");
        };
        (self.ledger).unless_echo(key, &event, move || wakes.lock().push(text));
    }

    async fn is_woken_by_next(&self, notices: &mut Subscription) -> bool {
        self.judge(&self.key, notices).await;
        self.wakes.lock().pop().is_some()
    }
}

fn hold_events(rig: &Rig) -> Rule {
    rig.proxy.add(Match::watches(), Fault::hold_events())
}

fn generated(rig: &Rig) -> Write {
    let fields = json!({"metadata": {"generateName": "child-"}});
    Write::create(rig.core("ConfigMap", "", fields))
}

#[tokio::test]
async fn a_reconcile_behind_a_slow_watch_makes_no_duplicate_and_meets_no_conflict() {
    let rig = Rig::new().await;
    rig.put("owner", 1).await;
    let (owners, children) = (rig.view(widgets()).await, rig.view(core("ConfigMap")).await);
    let books = Books::new(&rig);
    let lag = Fault::delay_events(Duration::from_millis(700));
    rig.proxy.add(Match::watches(), lag);
    for pass in 0..3 {
        books.settle().await;
        for _ in all(&children).len()..3 {
            books.write(generated(&rig)).await;
        }
        let owner = owners.get(&books.key).unwrap();
        books
            .write(Write::status(&owner, json!({"pass": pass})))
            .await;
    }
    let live = rig.cache.list_live(&core("ConfigMap")).await.unwrap();
    assert_eq!(live.len(), 3);
}

#[tokio::test]
async fn every_kind_of_write_is_waited_for_by_its_own_key_alone() {
    let rig = Rig::new().await;
    let (view, books) = (rig.view(widgets()).await, Books::new(&rig));
    let finalizers =
        |list: Value| Write::merge_patch(rig.id("a"), json!({"metadata": {"finalizers": list}}));
    let apply = Write::apply(rig.widget("a", json!({"size": 1})));
    for write in [apply, finalizers(json!(["example.com/hold"]))] {
        let held = hold_events(&rig);
        let written = books.write(write).await;
        assert!(
            books
                .ledger
                .settle(&rig.key("other"))
                .now_or_never()
                .is_some()
        );
        books.settle_after(held).await;
        assert_eq!(view.get(&rig.key("a")).unwrap().meta(), written.meta());
    }

    let held = hold_events(&rig);
    books.writer.delete(Delete::new(rig.id("a"))).await.unwrap();
    books.settle_after(held).await;
    assert!(view.get(&rig.key("a")).unwrap().meta().is_deleting());

    let held = hold_events(&rig);
    books.write(finalizers(json!([]))).await;
    books.settle_after(held).await;
    assert!(all(&view).is_empty());
}

#[tokio::test]
async fn an_object_made_and_deleted_unseen_is_waited_for_through_a_watch_or_a_list() {
    let rig = Rig::new().await;
    let (view, books) = (rig.view(core("ConfigMap")).await, Books::new(&rig));
    for expire in [false, true] {
        let held = hold_events(&rig);
        let child = books.write(generated(&rig)).await;
        books.writer.delete(Delete::new(child.id())).await.unwrap();
        if expire {
            rig.proxy.expire_watches(Match::any());
            books.settle().await;
        } else {
            books.settle_after(held).await;
        }
        assert!(all(&view).is_empty());
    }
}

#[tokio::test]
async fn a_write_that_a_selector_hides_is_waited_for_only_until_the_old_version_goes() {
    let rig = Rig::new().await;
    let books = Books::new(&rig);
    let labelled = rig.view(widgets().labels("shown".parse().unwrap())).await;
    let named = rig.view(widgets().fields("metadata.name=a")).await;
    let label = |name, value: Value| {
        Write::merge_patch(
            rig.id(name),
            json!({"metadata": {"labels": {"shown": value}}}),
        )
    };

    let held = hold_events(&rig);
    books
        .write(Write::create(rig.widget("hidden", json!({}))))
        .await;
    books.settle().await;
    books.write(Write::create(rig.widget("a", json!({})))).await;
    books.settle_after(held).await;
    assert_eq!(all(&named), ["a"]);
    drop(named);

    for (value, expected) in [(json!("yes"), 1), (Value::Null, 0)] {
        let held = hold_events(&rig);
        books.write(label("a", value)).await;
        books.settle_after(held).await;
        assert_eq!(all(&labelled).len(), expected);
    }
}

#[tokio::test]
async fn a_write_whose_reply_was_lost_is_waited_for_too() {
    let rig = Rig::new().await;
    let (view, books) = (rig.view(core("ConfigMap")).await, Books::new(&rig));
    rig.proxy.add(Match::writes(), Fault::drop_reply());

    let held = hold_events(&rig);
    books.writer.write(generated(&rig)).await.unwrap_err();
    books.settle_after(held).await;
    let child = view.get(&rig.key(&all(&view)[0])).unwrap();

    let held = hold_events(&rig);
    books
        .writer
        .delete(Delete::new(child.id()))
        .await
        .unwrap_err();
    books.settle_after(held).await;
    assert!(all(&view).is_empty());
}

#[tokio::test]
async fn a_watch_that_never_shows_a_write_is_listed_afresh_but_not_for_what_changed_nothing() {
    let rig = Rig::new().await;
    rig.put("a", 1).await;
    let (view, books) = (rig.view(widgets()).await, Books::new(&rig));
    hold_events(&rig);
    let create = |name| Write::create(rig.widget(name, json!({})));
    books.write(create("b").dry_run()).await;
    books.writer.write(create("a")).await.unwrap_err();
    books
        .write(Write::merge_patch(rig.id("a"), json!({})))
        .await;
    books.write(generated(&rig)).await;
    books.settle().await;

    books.write(create("b")).await;
    let impatient = books
        .ledger
        .clone()
        .settle_timeout(Duration::from_millis(100));
    soon(impatient.settle(&books.key)).await;
    assert_eq!(all(&view), ["a", "b"]);
}

#[tokio::test]
async fn only_a_write_that_is_certainly_ours_is_an_echo() {
    let rig = Rig::new().await;
    let ((view, mut notices), books) = (rig.follow().await, Books::new(&rig));
    let mut of_another_key = view.subscribe();
    next(&mut of_another_key).await;
    let resize = |size| Write::merge_patch(rig.id("owner"), json!({"spec": {"size": size}}));

    let mut owner = books
        .write(Write::create(rig.widget("owner", json!({}))))
        .await;
    assert!(!books.is_woken_by_next(&mut notices).await);
    books.judge(&rig.key("other"), &mut of_another_key).await;
    assert_eq!(books.wakes.lock().pop().unwrap(), "Watch create owner");

    // A failing reconcile that counts its attempts in the status must not wake itself.
    for attempt in 1..=3 {
        owner = books
            .write(Write::status(&owner, json!({"attempt": attempt})))
            .await;
        assert!(!books.is_woken_by_next(&mut notices).await);
    }

    // Our patch changes nothing, so its reply has the version of someone else's edit.
    for guarded in [false, true] {
        let size = 10 + i64::from(guarded);
        let version = rig.put("owner", size).await;
        let patch = resize(size);
        books
            .write(if guarded {
                patch.if_version(version)
            } else {
                patch
            })
            .await;
        assert!(books.is_woken_by_next(&mut notices).await);
    }

    books.writer.delete(Delete::new(owner.id())).await.unwrap();
    assert!(books.is_woken_by_next(&mut notices).await);

    hold_events(&rig);
    books
        .write(Write::create(rig.widget("owner", json!({}))))
        .await;
    rig.proxy.expire_watches(Match::any());
    assert!(
        books.is_woken_by_next(&mut notices).await,
        "a re-list wakes"
    );
}

#[tokio::test]
async fn an_event_that_overtakes_the_reply_is_judged_after_it() {
    let rig = Rig::new().await;
    rig.put("owner", 1).await;
    let ((view, mut notices), books) = (rig.follow().await, Books::new(&rig));
    let status = Write::status(&view.get(&books.key).unwrap(), json!({"ready": true}));
    let held = rig.proxy.add(Match::writes(), Fault::hold_reply());
    tokio::join!(books.write(status), async {
        books.judge(&books.key, &mut notices).await;
        rig.put("edited", 1).await;
        books.judge(&books.key, &mut notices).await;
        assert!(books.wakes.lock().is_empty());
        held.remove();
    });
    assert_eq!(*books.wakes.lock(), ["Watch create edited"]);
    comes_to_hold(&view, &["edited", "owner"]).await;
}

#[tokio::test]
async fn an_edit_while_our_status_write_is_held_still_wakes() {
    let rig = Rig::new().await;
    rig.put("owner", 1).await;
    let ((view, mut notices), books) = (rig.follow().await, Books::new(&rig));
    let status = Write::status(&view.get(&books.key).unwrap(), json!({"ready": true}));
    let held = rig.proxy.add(Match::writes(), Fault::hold());
    let (written, ()) = tokio::join!(books.writer.write(status), async {
        held.wait_for_hits(1).await.unwrap();
        rig.put("owner", 2).await;
        books.judge(&books.key, &mut notices).await;
        held.remove();
    });
    assert!(written.unwrap_err().is_conflict());
    assert_eq!(*books.wakes.lock(), ["Watch update owner"]);
    assert_eq!(body(&view.get(&books.key).unwrap())["spec"]["size"], 2);
}
