//! Turns a scrape into a Markdown table.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use kube::{Client, Config};

#[derive(Default)]
struct Family<'a> {
    kind: &'a str,
    help: &'a str,
    labels: BTreeSet<&'a str>,
}

/// The metrics served at `address`, without the rows that the table `except` has.
pub(crate) async fn table(address: &str, except: &str) -> Result<String> {
    let client = Client::try_from(Config::new(format!("http://{address}").parse()?))?;
    let request = http::Request::get("/metrics").body(Vec::new())?;
    let text = client.request_text(request).await?;
    let mut table = "| Name | Type | Labels | Meaning |\n|---|---|---|---|\n".to_owned();
    for (name, Family { kind, help, labels }) in families(&text) {
        let labels: Vec<_> = labels.iter().map(|label| format!("`{label}`")).collect();
        let row = format!("| `{name}` | {kind} | {} | {help} |\n", labels.join(", "));
        if !except.contains(&row) {
            table.push_str(&row);
        }
    }
    Ok(table)
}

fn families(text: &str) -> BTreeMap<&str, Family<'_>> {
    let mut families = BTreeMap::<_, Family<'_>>::new();
    let mut current = "";
    for line in text.lines() {
        match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            ["#", "HELP", name, help] => families.entry(name).or_default().help = help,
            ["#", "TYPE", name, kind] => {
                families.entry(name).or_default().kind = kind;
                current = name;
            }
            _ => {
                let pairs = line.split(['{', ',']).filter_map(|it| it.split_once("=\""));
                let labels = pairs.map(|(label, _)| label).filter(|label| *label != "le");
                families.entry(current).or_default().labels.extend(labels);
            }
        }
    }
    families
}
