//! What a project calls things, checked against the rules of Kubernetes, Cargo and Rust.

use anyhow::{Context, Result, ensure};

use crate::New;

/// What the template calls them. It is a project that compiles as it stands.
const PLACEHOLDERS: [&str; 4] = ["website-operator", "example.com", "Website", "websites"];
/// The most that `windlass::Manifests` takes.
const LONGEST_NAME: usize = 55;
/// With `List` after it, it must fit a DNS label.
const LONGEST_KIND: usize = 59;
/// With a plural before it, it must fit a definition's name.
const LONGEST_GROUP: usize = 189;
/// The names in scope where the kind is derived.
const TAKEN_KINDS: &str = "Box Clone CustomResource Debug Default Deserialize Err JsonSchema None Ok \
    Option Result Self Serialize Some StandardStatus String Vec";
/// Cargo's own folders, and the project's dependencies.
const TAKEN_NAMES: &str = "anyhow build deps examples incremental k8s-openapi kube schemars serde \
    serde-json tokio windlass windlass-sim";

pub(crate) struct Names([String; 4]);

impl Names {
    pub(crate) fn of(new: &New) -> Result<Self> {
        let name = match &new.name {
            Some(name) => name.clone(),
            None => {
                let folder = std::path::absolute(&new.folder)?;
                let name = folder.file_name().unwrap_or_default().to_string_lossy();
                name.to_ascii_lowercase().replace(['_', ' ', '.'], "-")
            }
        };
        check_name(&name).with_context(|| format!("--name: it cannot be {name:?}"))?;
        let (group, kind) = (&new.group, &new.kind);
        check_group(group).with_context(|| format!("--group: it cannot be {group:?}"))?;
        check_kind(kind).with_context(|| format!("--kind: it cannot be {kind:?}"))?;
        Ok(Self([name, group.clone(), kind.clone(), plural(kind)]))
    }

    /// In one pass, since a name may contain a placeholder.
    pub(crate) fn fill(&self, mut template: &str) -> String {
        let mut text = String::new();
        loop {
            let pairs = PLACEHOLDERS.iter().zip(&self.0);
            let found = pairs.filter_map(|(old, new)| Some((template.find(old)?, old, new)));
            let Some((start, old, new)) = found.min() else {
                return text + template;
            };
            text.extend([&template[..start], new]);
            template = &template[start + old.len()..];
        }
    }
}

fn plural(kind: &str) -> String {
    let kind = kind.to_ascii_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ if kind.ends_with(['s', 'x', 'z']) || kind.ends_with("ch") || kind.ends_with("sh") => {
            kind + "es"
        }
        _ => kind + "s",
    }
}

fn check_name(name: &str) -> Result<()> {
    ensure!(
        is_label(name, LONGEST_NAME) && name.starts_with(|it: char| it.is_ascii_lowercase()),
        "use at most {LONGEST_NAME} lower-case letters, digits and inner hyphens, and start with a letter"
    );
    ensure!(!is_among(name, TAKEN_NAMES), "the build uses that name");
    Ok(())
}

fn check_group(group: &str) -> Result<()> {
    ensure!(
        group.contains('.') && group.split('.').all(|it| is_label(it, 63)),
        "use a domain in lower case with a dot, such as shop.example.com"
    );
    ensure!(
        group.len() <= LONGEST_GROUP,
        "it is over {LONGEST_GROUP} characters"
    );
    let is_under = |domain| format!(".{group}").ends_with(domain);
    ensure!(
        !is_under(".k8s.io") && !is_under(".kubernetes.io"),
        "that domain is reserved for Kubernetes"
    );
    Ok(())
}

fn check_kind(kind: &str) -> Result<()> {
    ensure!(
        kind.starts_with(|it: char| it.is_ascii_uppercase())
            && kind.bytes().all(|it| it.is_ascii_alphanumeric())
            && kind.len() <= LONGEST_KIND,
        "use at most {LONGEST_KIND} letters and digits, and start with a capital, as in Website"
    );
    ensure!(
        !is_among(kind, TAKEN_KINDS),
        "the Rust code needs that name"
    );
    Ok(())
}

fn is_label(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len())
        && (text.bytes()).all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && text.trim_matches('-') == text
}

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|it| it == word)
}
