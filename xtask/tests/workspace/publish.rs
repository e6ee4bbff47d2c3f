//! The real `cargo publish`, against a registry on loopback that has a limit.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{OPERATOR, Project, QUEUE};

#[derive(Default)]
struct Registry {
    /// How to answer the next uploads.
    statuses: VecDeque<u16>,
    uploads: Vec<(String, u16)>,
    files: BTreeMap<String, Vec<u8>>,
}

impl Registry {
    fn answer(&mut self, mut stream: TcpStream) {
        let mut reader = BufReader::new(&stream);
        let lines = (&mut reader).lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let length = head.iter().find_map(|it| {
            it.to_lowercase()
                .strip_prefix("content-length: ")?
                .parse()
                .ok()
        });
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body).unwrap();
        let (status, body) = match head[0].split(' ').nth(1).unwrap() {
            "/api/v1/crates/new" => self.upload(&body),
            path => (self.files.get(path)).map_or((404, Vec::new()), |it| (200, it.clone())),
        };
        write!(stream, "HTTP/1.0 {status} -\r\n\r\n").unwrap();
        stream.write_all(&body).unwrap();
    }

    /// The body is the metadata and then the crate, each after its length.
    fn upload(&mut self, body: &[u8]) -> (u16, Vec<u8>) {
        let length = u32::from_le_bytes(body[..4].try_into().unwrap()) as usize;
        let metadata: Value = serde_json::from_slice(&body[4..][..length]).unwrap();
        let (name, archive) = (metadata["name"].as_str().unwrap(), &body[length + 8..]);
        let status = self.statuses.pop_front().unwrap();
        self.uploads.push((name.to_owned(), status));
        if status != 200 {
            return (status, br#"{"errors": [{"detail": "not now"}]}"#.into());
        }
        let sum = hex::encode(Sha256::digest(archive));
        let entry =
            json!({"name": name, "vers": "0.1.0", "deps": [], "features": {}, "cksum": sum});
        self.files
            .insert(format!("/wi/nd/{name}"), entry.to_string().into());
        self.files
            .insert(format!("/{name}/0.1.0/download"), archive.into());
        (200, b"{}".into())
    }
}

#[test]
fn publishing_goes_in_order_waits_for_the_limit_and_resumes_after_a_failure() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let registry = Arc::new(Mutex::new(Registry {
        statuses: [200, 429, 429, 403, 200].into(),
        files: [(
            "/config.json".into(),
            json!({"dl": url, "api": url}).to_string().into(),
        )]
        .into(),
        ..Registry::default()
    }));
    let served = registry.clone();
    std::thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|it| served.lock().unwrap().answer(it))
    });

    let project = Project::new("publish");
    let needs = format!(
        "[dev-dependencies]\n{QUEUE} = {{ path = \"../{QUEUE}\", version = \"0.1.0\", registry = \"test\" }}\n"
    );
    project.add_crate(OPERATOR, "main.rs", "fn main() {}", &needs);
    project.write(
        ".cargo/config.toml",
        &format!("[registries.test]\nindex = \"sparse+{url}/\"\n"),
    );
    project.succeed("cargo generate-lockfile");
    project.commit();
    let environment = "CARGO_HOME=$PWD/target/home CARGO_NET_OFFLINE=false CARGO_HTTP_PROXY= no_proxy=127.0.0.1 CARGO_REGISTRIES_TEST_TOKEN=test";
    let publish = format!(r#"{environment} "$XTASK" publish --registry test --pause 0"#);

    project.succeed(&publish);
    assert_eq!(registry.lock().unwrap().uploads, []);
    let errors = project.shell(&format!("{publish} --execute")).unwrap_err();
    assert!(
        errors.contains(&format!("cannot publish {OPERATOR}@0.1.0")),
        "{errors}"
    );
    project.succeed(&format!("{publish} --execute"));
    let uploads = [
        (QUEUE, 200),
        (OPERATOR, 429),
        (OPERATOR, 429),
        (OPERATOR, 403),
        (OPERATOR, 200),
    ];
    assert_eq!(
        registry.lock().unwrap().uploads,
        uploads.map(|(name, status)| (name.to_owned(), status))
    );
}

#[test]
fn tidy_finds_crates_that_could_never_be_published() {
    let project = Project::new("publish-cycle");
    let add = |name, table: &str, other: &str, version: &str| {
        let line = format!("[{table}]\n{other} = {{ path = \"../{other}\"{version} }}\n");
        project.add_crate(name, "lib.rs", "", &line);
    };
    let version = ", version = \"0.1.0\"";
    add("windlass-sim", "dependencies", QUEUE, version);
    add(QUEUE, "dev-dependencies", "windlass-sim", "");
    project.succeed(r#""$XTASK" tidy --no-build"#);
    add(QUEUE, "dev-dependencies", "windlass-sim", version);
    project.refuse("tidy --no-build", "before the others: windlass-");
}
