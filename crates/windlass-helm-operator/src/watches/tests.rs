use std::fs;

use serde_json::{Map, Value, json};
use tempfile::TempDir;

use super::*;

const PERIOD: Duration = Duration::from_secs(60);
const MINIMAL: &str = "- group: example.com\n  version: v1\n  kind: Web\n  chart: CHART\n";

/// Writes `text` beside a chart, whose path replaces `CHART`.
fn save(text: &str) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let chart = folder.path().join("web");
    fs::create_dir(&chart).unwrap();
    fs::write(chart.join("Chart.yaml"), "name: web\nversion: 1.0.0").unwrap();
    let path = folder.path().join("watches.yaml");
    fs::write(&path, text.replace("CHART", chart.to_str().unwrap())).unwrap();
    (folder, path)
}

fn read(text: &str) -> Result<Vec<Value>, String> {
    let environment = Environment::from_iter([("TAG".into(), "7".into())]);
    let (_folder, path) = save(text);
    let watches = load(&path, PERIOD, &environment).map_err(|error| format!("{error:#}"))?;
    let summary = |watch: Watch| {
        let mut overrides = Map::new();
        watch.overrides.apply(&mut overrides);
        json!({
            "kind": watch.gvk.to_string(),
            "chart": watch.chart.name(),
            "dependents": watch.watch_dependent_resources,
            "overrides": overrides,
            "selector": watch.selector.to_string(),
            "period": watch.reconcile_period.as_secs(),
            "crds": watch.upgrade_crds,
        })
    };
    Ok(watches.into_iter().map(summary).collect())
}

#[test]
fn fields_that_are_left_out_empty_or_zero_have_defaults() {
    let expected = json!({
        "kind": "Web.v1.example.com", "chart": "web", "dependents": true, "overrides": {},
        "selector": "", "period": 60, "crds": false,
    });
    for more in [
        "",
        "  reconcilePeriod: 0s",
        "  selector: {}",
        "  selector:\n  overrideValues:\n  watchDependentResources:",
    ] {
        assert_eq!(
            read(&format!("{MINIMAL}{more}")),
            Ok(vec![expected.clone()]),
            "{more}"
        );
    }
    assert_eq!(
        read("- {version: v1, kind: ConfigMap, chart: CHART}").unwrap()[0]["kind"],
        "ConfigMap.v1"
    );
}

#[test]
fn every_field_is_read_and_overrides_keep_their_spelling() {
    let more = "  watchDependentResources: false
  reconcilePeriod: 1m30s
  dryRunOption: server
  upgradeCRDs: true
  selector: {matchExpressions: [{key: tier, operator: Exists}]}
  overrideValues: {image.tag: $TAG, version: 1.10, debug: true, none: }";
    let expected = json!({
        "kind": "Web.v1.example.com", "chart": "web", "dependents": false,
        "overrides": {"image": {"tag": "7"}, "version": "1.10", "debug": "true", "none": ""},
        "selector": "tier", "period": 90, "crds": true,
    });
    assert_eq!(read(&format!("{MINIMAL}{more}")), Ok(vec![expected]));
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = format!("{MINIMAL}{}", MINIMAL.replace("Web", "Shop"));
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("# Made by a generator\n---\n{}# +scaffold:watch\n", clean.replace("v1\n", "v1  # stable\n")),
        format!("{clean}---\n"),
        clean.replace("group", "Group").replace("kind", "Kind"),
        "- &web {group: example.com, version: v1, kind: Web, chart: CHART}\n- <<: *web\n  kind: Shop".into(),
        "[\n\t{\"group\": \"example.com\", \"version\": \"v1\", \"kind\": \"Web\", \"chart\": \"CHART\"},\n\t{\"group\":\"example.com\",\"version\":\"v1\",\"kind\":\"Shop\",\"chart\":\"CHART\"}\n]".into(),
    ] {
        assert_eq!(read(&saved), Ok(read(&clean).unwrap()), "{saved}");
    }
}

#[test]
fn unknown_keys_are_named_at_any_depth() {
    let (_folder, path) = save(&format!(
        "{MINIMAL}  colour: [red]\n  selector: {{matchLabel: {{a: b}}}}"
    ));
    assert_eq!(
        Document::read(&path).unwrap().unknown_keys,
        ["[0].colour", "[0].selector.matchLabel"]
    );
}

#[test]
fn an_error_names_the_file_the_field_and_the_cause() {
    let with = |more: &str| format!("{MINIMAL}  {more}");
    for (text, field, cause) in [
        (String::new(), "", "no watches"),
        ("[]".into(), "", "no watches"),
        ("kind: Web".into(), "", "line 1"),
        ("- [".into(), "", "line 1"),
        ("#".repeat(5 << 20), "", "at most 4 MiB"),
        (MINIMAL.repeat(2), "[1]", "already watched by [0]"),
        (MINIMAL.replace("  kind: Web\n", ""), "[0].kind", "missing"),
        (MINIMAL.replace("v1", "apps/v1"), "[0].version", "'/'"),
        (MINIMAL.replace("CHART", ""), "[0].chart", "missing"),
        (
            MINIMAL.replace("CHART", "CHART/absent"),
            "[0].chart",
            "No such file",
        ),
        (
            with("reconcilePeriod: 5"),
            "[0].reconcilePeriod",
            "not a duration",
        ),
        (
            with("watchDependentResources: maybe"),
            "[0].watchDependentResources",
            "bool",
        ),
        (
            with("selector: {matchExpressions: [{key: a, operator: Like}]}"),
            "[0].selector",
            "Like",
        ),
        (
            with("overrideValues: {image: {tag: a}}"),
            "[0].overrideValues.image",
            "string",
        ),
        (
            with("overrideValues: {tag: '{{ now }}'}"),
            "[0].overrideValues",
            "`now`",
        ),
    ] {
        let error = read(&text).unwrap_err();
        assert!(
            error.contains(&format!("watches.yaml: {field}")) && error.contains(cause),
            "{field} {cause}: {error}"
        );
    }
}
