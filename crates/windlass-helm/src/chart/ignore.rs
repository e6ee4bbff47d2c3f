//! `.helmignore`. A file that Helm never reads must not change the digest and cause an upgrade.

use std::{fs, io::ErrorKind, path::Path};

use glob::{MatchOptions, Pattern};

/// The first is Helm's. The second is the dated folder in a mounted ConfigMap, which differs in every Pod.
const ALWAYS: [&str; 2] = ["templates/.?*", "/..?*/"];

pub(super) struct Rules(Vec<Rule>);

struct Rule {
    pattern: Pattern,
    negated: bool,
    folders_only: bool,
    whole_path: bool,
}

impl Rules {
    pub(super) fn read(folder: &Path) -> Result<Self, String> {
        let bytes = match fs::read(folder.join(".helmignore")) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.map_err(|error| format!(".helmignore: {error}"))?,
        };
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let written = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
        written
            .chain(ALWAYS)
            .map(Rule::parse)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// Unlike Git, Helm takes `!pattern` to ignore everything else.
    pub(super) fn ignores(&self, path: &str, is_folder: bool) -> bool {
        self.0
            .iter()
            .any(|rule| rule.matches(path, is_folder) != rule.negated)
    }
}

impl Rule {
    fn parse(line: &str) -> Result<Self, String> {
        let positive = line.strip_prefix('!').unwrap_or(line);
        let path = positive.strip_suffix('/').unwrap_or(positive);
        // Go negates a character class with `^`.
        let pattern = Pattern::new(&path.trim_start_matches('/').replace("[^", "[!"));
        Ok(Self {
            pattern: pattern.map_err(|error| format!(".helmignore: {line:?}: {}", error.msg))?,
            negated: line.starts_with('!'),
            folders_only: positive.ends_with('/'),
            whole_path: path.contains('/'),
        })
    }

    fn matches(&self, path: &str, is_folder: bool) -> bool {
        let subject = match path.rsplit_once('/') {
            Some((_, name)) if !self.whole_path => name,
            _ => path,
        };
        let options = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        (is_folder || !self.folders_only) && self.pattern.matches_with(subject, options)
    }
}
