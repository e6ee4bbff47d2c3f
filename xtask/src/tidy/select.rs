//! Finds each `select!` that picks a branch at random, which would keep a seed from repeating a run.

use std::{fs, path::Path};

use anyhow::Result;

pub(super) fn unbiased(path: &Path) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    if path.is_dir() {
        for entry in fs::read_dir(path)? {
            problems.extend(unbiased(&entry?.path())?);
        }
    } else if path.extension().is_some_and(|it| it == "rs") && has_one(&fs::read_to_string(path)?) {
        problems.push(format!(
            "begin each `select!` in {} with `biased;`",
            path.display()
        ));
    }
    Ok(problems)
}

fn has_one(source: &str) -> bool {
    let mut bodies = source.split("select! {").skip(1);
    bodies.any(|body| !body.trim_start().starts_with("biased;"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_select_is_looked_at() {
        let biased = "tokio::select! {\n    biased;\n}";
        assert!(!super::has_one(biased));
        assert!(super::has_one(&format!(
            "{biased} select! {{ _ = a => () }}"
        )));
    }
}
