//! Leader election between real processes.

use serde_json::Value;
use windlass_testenv::{Fault, Match, Proxy, Signal, eventually};

use crate::fleet::{Fleet, Replica};

/// This Lease never expires within a test, so any hand-over was a release.
const LASTING: &str = "--leader-election-lease-duration=1h \
    --leader-election-renew-deadline=30m --leader-election-retry-period=100ms";
const BRIEF: &str = "--leader-election-lease-duration=4s \
    --leader-election-renew-deadline=2s --leader-election-retry-period=100ms";

fn leases() -> Match {
    Match::any().resource("leases")
}

/// A leader at work on one object, and a ready standby, each behind its own proxy.
struct Pair {
    fleet: Fleet,
    leader: Replica,
    standby: Replica,
    leader_proxy: Proxy,
    standby_proxy: Proxy,
}

impl Pair {
    async fn start(want: &str, flags: &str) -> Self {
        let fleet = Fleet::new().await;
        fleet.want("a", want).await;
        let flags = format!("{flags} --heartbeat={}", fleet.namespace);
        let [leader_proxy, standby_proxy] = [(); 2].map(|()| fleet.plane.proxy().unwrap());
        let leader = fleet.start(&leader_proxy, &flags);
        leader.works().await;
        leader_proxy
            .wait_for_request(Match::writes().name("heartbeat"))
            .await
            .unwrap();
        let standby = fleet.start(&standby_proxy, &flags);
        standby.ready().await;
        standby_proxy.wait_for_request(leases()).await.unwrap();
        Self {
            fleet,
            leader,
            standby,
            leader_proxy,
            standby_proxy,
        }
    }

    async fn holder(&self) -> Value {
        let namespace = &self.fleet.namespace;
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/replica");
        self.fleet.plane.get(&path).await.unwrap().unwrap()["spec"]["holderIdentity"].take()
    }

    /// Waits until the former leader has looked at the Lease several times more.
    async fn leader_stands_by(&self) {
        let looks = || self.leader_proxy.requests(leases().verb("get")).len();
        let before = looks();
        eventually("more looks", || async { looks() >= before + 5 }).await;
    }
}

#[tokio::test]
async fn a_standby_is_ready_and_warm_and_writes_nothing_even_as_it_stops() {
    let pair = Pair::start("1", LASTING).await;
    let (_, metrics) = pair.standby.get("metrics", "/metrics").await;
    for line in [
        r#"leader_election_master_status{name="replica"} 0"#,
        r#"windlass_cache_objects{group="",version="v1",kind="ConfigMap"} 1"#,
    ] {
        assert!(metrics.contains(line), "{line} in {metrics}");
    }
    pair.standby.0.signal(Signal::INT).unwrap();
    assert!(pair.standby.0.wait().await.unwrap().success());
    assert!(pair.standby.turns().is_empty());
    assert!(pair.standby_proxy.requests(Match::writes()).is_empty());
}

#[tokio::test]
async fn after_sigterm_the_standby_works_without_waiting_or_fetching_bodies() {
    let pair = Pair::start("child", LASTING).await;
    for resource in ["configmaps", "secrets", "namespaces"] {
        let watch = Match::any().resource(resource);
        pair.standby_proxy.wait_for_watch(watch).await.unwrap();
    }
    eventually("rest", || async { pair.leader.turns()[0].end }).await;
    pair.standby_proxy.clear_log();
    pair.leader.0.terminate().unwrap();
    assert!(pair.leader.0.wait().await.unwrap().success());
    pair.standby.works().await;
    eventually("rest", || async { pair.standby.turns()[0].end }).await;
    let beat = Match::writes().name("heartbeat");
    pair.standby_proxy.wait_for_request(beat).await.unwrap();
    let of_bodies = Match::lists().when(|list| !list.accept.contains("PartialObjectMetadata"));
    assert!(pair.standby_proxy.requests(of_bodies).is_empty());
    assert!(pair.standby.0.logs().contains(r#""wake":"shard gained""#));
}

#[tokio::test]
async fn a_standby_whose_watch_lags_never_acts_on_what_it_last_saw() {
    let pair = Pair::start("1", LASTING).await;
    pair.standby_proxy
        .add(Match::watches(), Fault::hold_events());
    pair.fleet.want("b", "1").await;
    let path = format!("/api/v1/namespaces/{}/configmaps/a", pair.fleet.namespace);
    pair.fleet.plane.delete(&path).await.unwrap();
    pair.leader.0.terminate().unwrap();
    assert_eq!(pair.standby.works().await.name, "b");
}

#[tokio::test]
async fn after_a_kill_the_standby_works_once_the_lease_expires() {
    let pair = Pair::start("1", BRIEF).await;
    pair.leader.0.kill().unwrap();
    pair.fleet.want("a", "2").await;
    let path = format!("/api/v1/namespaces/{}/configmaps/a", pair.fleet.namespace);
    eventually("the copy", || async {
        pair.fleet.plane.get(&path).await.unwrap().unwrap()["data"]["have"] == "2"
    })
    .await;
}

#[tokio::test]
async fn a_reconcile_that_outlasts_the_grace_period_is_dropped_before_the_release() {
    let pair = Pair::start("hang", &format!("{LASTING} --graceful-shutdown-timeout=1s")).await;
    pair.leader.0.terminate().unwrap();
    let successor = pair.standby.works().await;
    assert!(pair.leader.turns()[0].end.unwrap() < successor.start);
}

#[tokio::test]
async fn a_reconcile_that_cannot_be_dropped_keeps_the_lease_from_being_released() {
    let pair = Pair::start(
        "block",
        &format!("{LASTING} --graceful-shutdown-timeout=200ms"),
    )
    .await;
    let holder = pair.holder().await;
    pair.leader.0.terminate().unwrap();
    assert_eq!(pair.leader.0.wait().await.unwrap().code(), Some(1));
    let logs = pair.leader.0.logs();
    assert!(
        logs.contains("left to expire") && logs.contains("overdue"),
        "{logs}"
    );
    assert_eq!(pair.holder().await, holder);
    assert!(pair.standby.turns().is_empty());
}

#[tokio::test]
async fn a_shutdown_shows_in_readiness_and_a_second_signal_ends_it_at_once() {
    let pair = Pair::start("hang", &format!("{LASTING} --graceful-shutdown-timeout=1h")).await;
    pair.leader.0.terminate().unwrap();
    pair.leader.0.wait_for_log("shutting down").await.unwrap();
    assert_eq!(
        pair.leader.get("probes", "/readyz").await,
        (503, "shutting down\n".into())
    );
    assert_eq!(pair.leader.get("probes", "/healthz").await.0, 200);
    pair.leader.0.terminate().unwrap();
    assert_eq!(pair.leader.0.wait().await.unwrap().code(), Some(1));
    assert!(pair.standby.turns().is_empty());
}

#[tokio::test]
async fn a_leader_cut_off_from_its_lease_stops_before_the_standby_acquires() {
    for fault in [Fault::hold(), Fault::fail(500)] {
        let pair = Pair::start("hang", BRIEF).await;
        let cut = pair.leader_proxy.add(leases(), fault);
        let successor = pair.standby.works().await;
        assert!(pair.leader.turns()[0].end.unwrap() < successor.start);

        cut.remove();
        pair.leader_stands_by().await;
        let acquired = pair.standby_proxy.requests(Match::writes())[0].at;
        assert!(
            pair.leader_proxy
                .writes()
                .iter()
                .all(|write| write.at < acquired)
        );

        pair.standby.0.kill().unwrap();
        eventually("a new term", || async { pair.leader.turns().len() > 1 }).await;
    }
}

#[tokio::test]
async fn a_leader_that_was_paused_past_its_lease_starts_no_further_write() {
    let pair = Pair::start("1", BRIEF).await;
    eventually("rest", || async { pair.leader.turns()[0].end }).await;
    pair.leader.0.signal(Signal::STOP).unwrap();
    pair.standby.works().await;
    pair.fleet.want("a", "2").await;
    pair.leader_proxy.clear_log();
    pair.leader.0.signal(Signal::CONT).unwrap();
    pair.leader_stands_by().await;
    // The pause may have caught one heartbeat between the fence and the wire.
    let writes = pair.leader_proxy.writes();
    assert!(
        writes.len() <= 1 && writes.iter().all(|it| it.name == "heartbeat"),
        "{writes:?}"
    );
}
