//! kubectl is the reference for what a manifest means.

#![cfg(test)]

use serde_json::{Value, json};
use windlass_manifest as manifest;
use windlass_testenv::{ControlPlane, Process};

async fn spec_as_kubectl_reads_it(stream: &str) -> Value {
    let plane = ControlPlane::shared().await.unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, stream).unwrap();
    let mut kubectl = plane.command(plane.kubectl());
    kubectl
        .args([
            "label",
            "--local",
            "--output=json",
            "read=yes",
            "--filename",
        ])
        .arg(file.path());
    let output = Process::run(&mut kubectl).await.unwrap();
    serde_json::from_str::<Value>(&output).unwrap()["spec"].take()
}

#[tokio::test]
async fn a_manifest_is_read_as_kubectl_reads_it() {
    let stream = "apiVersion: example.com/v1
kind: Thing
metadata: {name: a}
spec:
  numbers: [0644, 0o17, 0x1F, 0b11, 1_000, +1, -0, 089, 1e+06, 1.0, 1.50, .5, 9007199254740993]
  booleans: [y, N, yes, No, ON, off, True]
  nulls: [~, null, NULL]
  strings: [1:30, 2026-01-02, 2026-01-02T03:04:05Z, 1.2.3, 100m, 1Gi, inf, nan, '0644', !!str 1, =]
  bases: [0X1F, 0O17, 0B11, -0x1F, 0x, 0x_1, 0_7, 1__0, _1, 1., -.5, +.5e1, 1e, 18446744073709551616]
  lookalikes: [123e4567, tRUE, yEs, nULL, oN, -, +, ., 1e3e, 0x+1, -inf, +nan, .Nan, ._5]
  tags: [!!binary aGk=, !!int '1', !!float 1, !!bool 'yes', !custom 1, !!null '']
  blank: !!str
  keys: {on: a, 'no': b, 0x10: c, 010: d, 1.50: e, '<<': f}
  overridden: {a: 0, <<: [{a: 1}, {a: 2, b: 2}]}
  again: [&twice 1, *twice, &twice 2, *twice]
  tabbed:\tvalue\t# comment
  quoted: \"one
two\"
  base: &base {a: 1, b: 2}
  merged:
    <<: *base
    b: 3
  repeated: 1
  repeated: 2
  80: web
  folded: >-
    one
    two
  kept: |+
    text

  crowded: 'text'# comment
  dashes: [-, cat, -]
  outdented:
  |
    text
  separated: |
    one\u{2028}      two
  separated in quotes: 'one\u{2029}    two'
  flow: [
  unindented ]
";
    assert_eq!(
        manifest::parse(stream.as_bytes()).unwrap()[0]["spec"],
        spec_as_kubectl_reads_it(stream).await
    );
}

#[tokio::test]
async fn kubectl_reads_back_what_was_written() {
    let words = "y N on null ~ 0644 0o17 089 1_000 1e3 123e4567 .inf 1:30 2026-01-02 << = - ? *a &a !a #a a:".split(' ');
    let texts = [
        "",
        " a",
        "a ",
        "a: b",
        "a #b",
        "a\n---\nb\n",
        "\n a\n\n",
        " a\nb",
        "a\n\tb\n",
        "\n\n",
        " \na",
        "a\r\nb",
        "a \nb",
        "\n",
        "\u{85}\u{2028}é\0",
    ];
    let long = "word ".repeat(300);
    let strings: Vec<_> = words.chain(texts).chain([&*long]).collect();
    check_written(&strings).await;
}

#[tokio::test]
async fn kubectl_reads_back_text_that_starts_with_a_tab() {
    check_written(&["\n\ta\nb"]).await;
}

async fn check_written(strings: &[&str]) {
    let spec = json!({"values": strings, "keys": Value::from_iter(strings.iter().map(|text| (*text, *text)))});
    let object = json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": spec});
    assert_eq!(
        spec_as_kubectl_reads_it(&manifest::write(&[object]).unwrap()).await,
        spec
    );
}
