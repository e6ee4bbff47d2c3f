use std::os::unix::fs::symlink;

use flate2::{Compression, write::GzEncoder};
use serde_json::json;
use tempfile::TempDir;

use super::*;

const MANIFEST: (&str, &str) = ("Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.10\n");

fn write(folder: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    write(folder.path(), files);
    folder
}

/// Entries are name, declared size and bytes, unchecked.
fn raw_archive<'a>(entries: impl IntoIterator<Item = (String, u64, &'a [u8])>) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, size, bytes) in entries {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(size);
        header.set_cksum();
        archive.append(&header, bytes).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

fn archive(files: &[(&str, &str)]) -> Vec<u8> {
    raw_archive(
        files
            .iter()
            .map(|(name, text)| (format!("top/{name}"), text.len() as u64, text.as_bytes())),
    )
}

fn load_archive(bytes: &[u8]) -> Result<Chart, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Chart::load(file.path())
}

fn digest(files: &[(&str, &str)]) -> String {
    Chart::load(folder(files).path()).unwrap().digest
}

#[test]
fn a_folder_and_its_archive_are_the_same_chart() {
    let files = [MANIFEST, ("templates/a.yaml", "kind: A")];
    let chart = load_archive(&archive(&files)).unwrap();
    assert_eq!((chart.name(), chart.version()), ("web", "1.1"));
    assert_eq!(chart.digest(), digest(&files));
}

#[test]
fn the_digest_follows_names_and_bytes() {
    let digests = [("a", "bc"), ("ab", "c"), ("a", "bd"), ("charts/_a/b", "")]
        .map(|file| digest(&[MANIFEST, file]));
    assert_eq!(std::collections::BTreeSet::from(digests).len(), 4);
}

#[test]
fn only_files_that_helm_reads_change_the_digest() {
    let rules = (
        ".helmignore",
        "\u{feff}*.swp\r\n# a comment\r\n.git/\r\n/notes.txt\r\nci/*.yaml\r\n",
    );
    let plain = digest(&[MANIFEST, rules]);
    for ignored in [
        "templates/a.swp",
        ".git/HEAD",
        "notes.txt",
        "ci/a.yaml",
        "templates/.hidden",
        "..2031_01_01/a",
    ] {
        assert_eq!(
            digest(&[MANIFEST, rules, (ignored, "x")]),
            plain,
            "{ignored}"
        );
    }
    for read in ["files/notes.txt", "ci/deep/a.yaml", "files/.git", ".hidden"] {
        assert_ne!(digest(&[MANIFEST, rules, (read, "x")]), plain, "{read}");
    }
}

#[test]
fn a_source_follows_edits_and_recovers_from_broken_ones() {
    let chart = folder(&[MANIFEST]);
    let source = ChartSource::open(chart.path()).unwrap();
    let first = source.current().unwrap();
    assert!(Arc::ptr_eq(&first, &source.current().unwrap()));

    write(
        chart.path(),
        &[("Chart.yaml", "name: other\nversion: 1.0.0")],
    );
    assert!(
        source
            .current()
            .unwrap_err()
            .to_string()
            .contains("needs a restart")
    );

    write(chart.path(), &[MANIFEST, ("values.yaml", "replicas: 2")]);
    let second = source.current().unwrap();
    assert_ne!(second.digest(), first.digest());
    assert_eq!(
        Value::from(second.default_values().unwrap()),
        json!({"replicas": 2})
    );
}

#[test]
fn crds_come_from_the_chart_and_its_enabled_subcharts() {
    let chart = folder(&[
        (
            "Chart.yaml",
            "name: web\nversion: 1.0.0\ndependencies:\n- {name: db, alias: store, condition: 'missing,store.enabled', tags: [data]}\n- {name: mail, tags: [data]}",
        ),
        (
            "crds/two.yaml",
            "apiVersion: v1\nkind: A\n---\napiVersion: v1\nkind: B",
        ),
        ("crds/README.md", "not: [yaml"),
        ("charts/db/Chart.yaml", "name: db\nversion: 1.0.0"),
        ("charts/db/values.yaml", "enabled: false"),
        (
            "charts/db/crds/db.json",
            r#"{"apiVersion": "v1", "kind": "Db"}"#,
        ),
    ]);
    let mail = archive(&[
        ("Chart.yaml", "name: mail\nversion: 1.0.0"),
        ("crds/mail.yml", "apiVersion: v1\nkind: Mail"),
    ]);
    fs::write(chart.path().join("charts/mail-1.0.0.tgz"), mail).unwrap();
    let chart = Chart::load(chart.path()).unwrap();

    for (values, expected) in [
        (json!({}), ["A", "B", "Mail"].as_slice()),
        (json!({"tags": {"data": false}}), &["A", "B"]),
        (
            json!({"tags": {"data": false}, "store": {"enabled": true}}),
            &["A", "B", "Db"],
        ),
    ] {
        let crds = chart.crds(values.as_object().unwrap()).unwrap();
        assert_eq!(
            crds.iter().map(|crd| &crd["kind"]).collect::<Vec<_>>(),
            expected,
            "{values}"
        );
    }
}

#[test]
fn a_chart_that_cannot_be_installed_is_refused_with_the_cause() {
    for (file, cause) in [
        (("values.yaml", ""), "no Chart.yaml"),
        (("Chart.yaml", "name: web"), "version: a value is required"),
        (
            ("Chart.yaml", "name: my web\nversion: 1.0.0"),
            "label value",
        ),
        (
            ("Chart.yaml", "name: web\nversion: 1.0.0\ntype: library"),
            "library",
        ),
        (
            (
                "Chart.yaml",
                "name: web\nversion: 1.0.0\ndependencies: [{name: db}]",
            ),
            "helm dependency build",
        ),
    ] {
        let chart = folder(&[file]);
        let error = Chart::load(chart.path()).unwrap_err().to_string();
        assert!(
            error.contains(cause) && error.contains(chart.path().to_str().unwrap()),
            "{error}"
        );
    }
}

#[test]
fn broken_and_oversized_archives_are_refused() {
    let mut nested = archive(&[MANIFEST]);
    for _ in 0..20 {
        let entries = [
            ("top/Chart.yaml", MANIFEST.1.as_bytes()),
            ("top/charts/a.tgz", &nested),
        ];
        nested =
            raw_archive(entries.map(|(name, bytes)| (name.to_owned(), bytes.len() as u64, bytes)));
    }
    for (bytes, cause) in [
        (
            b"plain text, long enough for a header".to_vec(),
            ".tgz archive",
        ),
        (
            archive(&[MANIFEST, ("../escape", "")]),
            "outside the chart's folder",
        ),
        (
            raw_archive([("top/huge".to_owned(), 1 << 30, &[][..])]),
            "at most 100 MiB",
        ),
        (nested, "nest at most"),
    ] {
        let error = load_archive(&bytes).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_chart_yaml_reads_as_helm_reads_it() {
    let comments = format!("icon:\n{}", "# example\n".repeat(99));
    for text in [
        "Name: web\nVERSION: 2\nappVersion: 1.5\n---\nname: other",
        "\u{feff}name: web\r\nversion: '2'\r\ndependencies:\r\n",
        &format!("name: old\nname: web\n{comments}version: 2"),
    ] {
        let chart = Chart::load(folder(&[("Chart.yaml", text)]).path()).unwrap();
        assert_eq!((chart.name(), chart.version()), ("web", "2"), "{text}");
    }
}

#[test]
fn only_a_disabled_dependency_may_be_missing() {
    let listed = "name: web\nversion: 1.0.0\ndependencies: [{name: db, condition: db.enabled}]";
    let source = folder(&[
        ("Chart.yaml", listed),
        ("values.yaml", "db: {enabled: false}"),
    ]);
    let (chart, copy) = (Chart::load(source.path()).unwrap(), TempDir::new().unwrap());
    let complete = |values: Value| chart.complete_in(copy.path(), values.as_object().unwrap());
    let completed = Chart::load(&complete(json!({})).unwrap()).unwrap();
    assert!(chart.lacks_dependencies && !completed.lacks_dependencies);
    let error = complete(json!({"db": {"enabled": true}})).unwrap_err();
    assert!(
        error.to_string().contains("helm dependency build"),
        "{error}"
    );
}

#[test]
fn a_link_loop_is_refused() {
    let chart = folder(&[MANIFEST]);
    symlink(chart.path(), chart.path().join("again")).unwrap();
    assert!(
        Chart::load(chart.path())
            .unwrap_err()
            .to_string()
            .contains("loop")
    );
}
