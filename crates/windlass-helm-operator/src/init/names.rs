//! What a project calls things, checked against the server's rules before anything is written.

use anyhow::{Context, Result, ensure};

use super::InitFlags;
use crate::watches::check_name;

/// Leaves room for the suffixes of derived names, within a DNS label's 63 characters.
const LONGEST_STEM: usize = 40;

pub(super) struct Names {
    pub(super) group: String,
    pub(super) version: String,
    pub(super) kind: String,
    pub(super) plural: String,
    pub(super) is_cluster_scoped: bool,
    pub(super) operator: String,
    pub(super) namespace: String,
    pub(super) image: String,
    pub(super) sample: String,
}

impl Names {
    pub(super) fn new(flags: &InitFlags, chart: &str) -> Result<Self> {
        let words = || chart.split(['-', '_', '.']).filter(|word| !word.is_empty());
        let kind = flags
            .kind
            .clone()
            .unwrap_or_else(|| words().map(capitalize).collect());
        ensure!(
            kind.starts_with(|c: char| c.is_ascii_uppercase()),
            "--kind: {kind:?} must start with a capital letter"
        );
        check_label(&format!("{kind}List").to_ascii_lowercase()).context("--kind")?;
        ensure!(
            flags.version.starts_with(|c: char| c.is_ascii_lowercase()),
            "--version: it must start with a letter"
        );
        check_label(&flags.version).context("--version")?;
        ensure!(
            flags.group.contains('.'),
            "--group: it must be a domain with a dot, such as charts.example.com"
        );
        flags
            .group
            .split('.')
            .try_for_each(check_label)
            .context("--group")?;

        let stem = words().collect::<Vec<_>>().join("-").to_ascii_lowercase();
        let stem: String = stem.chars().take(LONGEST_STEM).collect();
        let stem = stem.trim_end_matches('-');
        // A Service's name starts with a letter.
        let prefix = if stem.starts_with(|c: char| c.is_ascii_digit()) {
            "chart-"
        } else {
            ""
        };
        let operator = format!("{prefix}{stem}-operator");
        let namespace = flags.namespace.clone().unwrap_or_else(|| operator.clone());
        check_label(&namespace).context("--namespace")?;
        Ok(Self {
            group: flags.group.clone(),
            version: flags.version.clone(),
            plural: plural(&kind),
            kind,
            is_cluster_scoped: flags.cluster_scoped,
            image: flags
                .image
                .clone()
                .unwrap_or_else(|| format!("{operator}:latest")),
            sample: format!("{prefix}{stem}-sample"),
            operator,
            namespace,
        })
    }
}

/// The resource of a kind, by the English rules that Kubernetes' own kinds follow.
pub(super) fn plural(kind: &str) -> String {
    let kind = kind.to_ascii_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ if ["endpoints", "securitycontextconstraints"].contains(&kind.as_str()) => kind,
        _ if ["s", "x", "ch", "sh"].iter().any(|end| kind.ends_with(end)) => kind + "es",
        _ => kind + "s",
    }
}

fn capitalize(word: &str) -> String {
    let mut letters = word.chars();
    letters
        .next()
        .map(|first| first.to_ascii_uppercase())
        .into_iter()
        .chain(letters)
        .collect()
}

fn check_label(name: &str) -> Result<()> {
    check_name(name, "-")?;
    ensure!(name.len() <= 63, "{name:?} is longer than 63 characters");
    ensure!(
        name.trim_matches('-') == name,
        "{name:?} may not start or end with '-'"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plurals_follow_kubernetes() {
        let kinds = [
            "Pod",
            "Ingress",
            "NetworkPolicy",
            "Gateway",
            "Endpoints",
            "Prometheus",
            "Nginx",
        ];
        let plurals = [
            "pods",
            "ingresses",
            "networkpolicies",
            "gateways",
            "endpoints",
            "prometheuses",
            "nginxes",
        ];
        assert_eq!(kinds.map(plural), plurals);
    }
}
