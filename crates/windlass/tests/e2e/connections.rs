//! A process's connections: what they say, which way they go, and how many files they take.

use std::process::Command;

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::mpsc,
};
use windlass_testenv::{Fault, Match, Process, Reply, eventually};

use crate::fleet::{Fleet, Replica, program};

/// A replica with no election, whose hard limit is this many files.
fn limited(fleet: &Fleet, files: u32) -> Command {
    let mut command = fleet.plane.command("sh");
    command.args(["-c", &format!(r#"ulimit -n {files} && exec "$0" "$@""#)]);
    command.arg(program()).arg("--log-format=json");
    command.args(["health-probe", "metrics"].map(|it| format!("--{it}-bind-address=127.0.0.1:0")));
    command.env("WATCH_NAMESPACE", &fleet.namespace);
    command
}

/// Changes an object, and waits until a replica has answered.
async fn is_served(fleet: &Fleet, want: &str) {
    fleet.want("a", want).await;
    let path = format!("/api/v1/namespaces/{}/configmaps/a", fleet.namespace);
    eventually("the copy", || async {
        fleet.plane.get(&path).await.unwrap().unwrap()["data"]["have"] == want
    })
    .await;
}

/// So many namespaces that the fleet's own, which sorts last, is watched over HTTP/2.
fn namespaces(fleet: &Fleet, count: usize) -> String {
    let others = (1..count).map(|number| format!("0-{number},"));
    String::from_iter(others) + &fleet.namespace
}

#[tokio::test]
async fn requests_name_the_program_and_a_warning_is_logged_once() {
    let fleet = Fleet::new().await;
    let proxy = fleet.plane.proxy().unwrap();
    let warning = Reply::status(500).header("warning", r#"299 - "knots are deprecated""#);
    proxy.add(
        Match::lists().resource("configmaps").times(3),
        Fault::reply(warning),
    );
    let replica = fleet.start(&proxy, "");
    is_served(&fleet, "1").await;
    assert_eq!(replica.0.logs().matches("knots are deprecated").count(), 1);
    for request in proxy.requests(Match::any()) {
        let agent = &request.user_agent;
        assert!(
            agent.starts_with("replica/1.2.3 (") && agent.contains(") windlass/"),
            "{agent}"
        );
    }
}

#[tokio::test]
async fn a_thousand_namespaces_are_watched_within_1024_files() {
    let fleet = Fleet::new().await;
    let mut command = limited(&fleet, 1024);
    command.env("WATCH_NAMESPACE", namespaces(&fleet, 1000));
    let replica = Replica(Process::spawn(&mut command).unwrap());
    replica.ready().await;
    for want in ["1", "2"] {
        is_served(&fleet, want).await;
    }
    let (_, metrics) = replica.get("metrics", "/metrics").await;
    let files = metrics
        .lines()
        .find_map(|it| it.strip_prefix("process_open_fds")?.rsplit(' ').next());
    assert!(files.unwrap().parse::<u32>().unwrap() < 512, "{files:?}");
    assert!(!replica.0.logs().contains("Too many open files"));
}

#[tokio::test]
async fn silent_clients_leave_files_for_the_work_and_room_for_probes() {
    let fleet = Fleet::new().await;
    let replica = Replica(Process::spawn(&mut limited(&fleet, 110)).unwrap());
    let mut silent = Vec::new();
    for port in ["metrics", "probes"] {
        let address = replica.address(port).await;
        for _ in 0..120 {
            silent.push(TcpStream::connect(address).await.unwrap());
        }
    }
    is_served(&fleet, "1").await;
    assert_eq!(replica.get("probes", "/healthz").await.0, 200);
    assert!(!replica.0.logs().contains("Too many open files"));
}

/// Tunnels every client to `port` on loopback, and reports the head of each request.
async fn tunnel(listener: TcpListener, port: u16, heads: mpsc::UnboundedSender<String>) {
    while let Ok((client, _)) = listener.accept().await {
        let heads = heads.clone();
        tokio::spawn(async move {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while client.read_line(&mut head).await? > 2 {}
            let _ = heads.send(head);
            let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }
}

#[tokio::test]
async fn https_proxy_carries_every_connection_unless_no_proxy_names_the_server() {
    let fleet = Fleet::new().await;
    let port = fleet.plane.config().cluster_url.port_u16().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = format!("http://user:word@{}", listener.local_addr().unwrap());
    let (sender, mut heads) = mpsc::unbounded_channel();
    tokio::spawn(tunnel(listener, port, sender));

    // This address reaches our own server too, but is not exempt as loopback is.
    let text = std::fs::read(fleet.plane.kubeconfig()).unwrap();
    let mut kubeconfig: Value = serde_json::from_slice(&text).unwrap();
    let cluster = &mut kubeconfig["clusters"][0]["cluster"];
    cluster["server"] = json!(format!("https://0.0.0.0:{port}"));
    cluster["tls-server-name"] = json!("127.0.0.1");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    let start = |exempt: &str, count: usize| {
        let mut command = limited(&fleet, 1024);
        command
            .env("KUBECONFIG", file.path())
            .env("WATCH_NAMESPACE", namespaces(&fleet, count));
        Process::spawn(command.env("HTTPS_PROXY", &proxy).env("NO_PROXY", exempt)).unwrap()
    };

    let direct = start(".svc,0.0.0.0/8", 1);
    is_served(&fleet, "1").await;
    drop(direct);
    assert!(heads.is_empty());

    let _proxied = start(".svc", 150);
    is_served(&fleet, "2").await;
    is_served(&fleet, "3").await;
    assert!(!heads.is_empty());
    while let Ok(head) = heads.try_recv() {
        assert!(
            head.starts_with(&format!("CONNECT 0.0.0.0:{port} ")),
            "{head}"
        );
        assert!(head.contains("Basic dXNlcjp3b3Jk"), "{head}");
    }
}
