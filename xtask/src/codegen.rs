//! Writes the committed files that follow from the code, or checks that they are current.
//!
//! In Markdown, it fills what lies between `<!-- generated: WHAT -->` and `<!-- end -->`.

mod api;
mod blocks;
mod graph;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};

use crate::cargo::{OPERATOR, TOOLS, build_programs, output, root};
use crate::packages::{is_library, published, workspace_at};

const HEADER: &str = "Written by `cargo xtask codegen`. Do not edit.";

pub(crate) fn codegen(check: bool) -> Result<()> {
    let mut stale = Vec::new();
    for (path, text) in files()? {
        let file = root().join(&path);
        if fs::read_to_string(&file).is_ok_and(|old| old == text) {
            continue;
        }
        if !check {
            fs::create_dir_all(file.parent().unwrap_or(&file))?;
            fs::write(&file, text).with_context(|| format!("cannot write {}", path.display()))?;
            eprintln!("wrote {}", path.display());
        }
        stale.push(path.display().to_string());
    }
    ensure!(
        !check || stale.is_empty(),
        "out of date: {}\nrun `cargo xtask codegen`, and commit the result",
        stale.join(", ")
    );
    Ok(())
}

/// Every generated file, by its path in the repository.
fn files() -> Result<BTreeMap<PathBuf, String>> {
    let programs = build_programs(&["node-agent", OPERATOR, TOOLS])?;
    let observed = output(Command::new(programs.join(TOOLS)).arg("reference"))?;
    let observed: BTreeMap<String, String> = serde_json::from_str(&observed)?;
    let observed = |what: &str| {
        observed
            .get(what)
            .with_context(|| format!("unknown: {what}"))
    };
    let workspace = workspace_at(root())?;

    let mut files = BTreeMap::new();
    for library in published(&workspace).filter(|it| is_library(it)) {
        let name = &library.name;
        let listing = api::listing(library.manifest_path.with_file_name("src/lib.rs").as_ref())?;
        let text = format!("// {HEADER}\n\n{listing}");
        files.insert(format!("docs/reference/api/{name}.txt").into(), text);
    }
    let schema = output(Command::new(programs.join(OPERATOR)).arg("schema"))?;
    let types = "crates/windlass-sim/src/kinds/kubernetes.json";
    files.insert(types.into(), observed("types")?.clone());
    files.insert("docs/reference/watches.schema.json".into(), schema);
    let block = |what: &str| match what.split(' ').collect::<Vec<_>>()[..] {
        ["file", path] => Ok(fenced("rust", &read(Path::new(path))?)),
        ["help", program, ref words @ ..] => {
            // With no environment, the help shows no value of this machine's.
            let mut command = Command::new(programs.join(program));
            Ok(fenced(
                "text",
                &output(command.env_clear().args(words).arg("--help"))?,
            ))
        }
        ["metrics", _] => observed(what).cloned(),
        ["crates"] => Ok(fenced("mermaid", &graph::mermaid(&workspace))),
        _ => bail!("nothing generates {what:?}"),
    };
    for path in markdown_files()? {
        let text = blocks::fill(&read(&path)?, block).context(path.display().to_string())?;
        files.insert(path, text);
    }
    Ok(files)
}

fn markdown_files() -> Result<Vec<PathBuf>> {
    let mut paths = vec!["README.md".into()];
    for folder in ["docs", "docs/reference"] {
        for entry in fs::read_dir(root().join(folder))? {
            paths.push(Path::new(folder).join(entry?.file_name()));
        }
    }
    paths.retain(|path: &PathBuf| path.extension().is_some_and(|it| it == "md"));
    Ok(paths)
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(root().join(path)).with_context(|| format!("cannot read {}", path.display()))
}

fn fenced(language: &str, text: &str) -> String {
    let lines: Vec<_> = text.lines().map(str::trim_end).collect();
    format!("```{language}\n{}\n```\n", lines.join("\n"))
}
