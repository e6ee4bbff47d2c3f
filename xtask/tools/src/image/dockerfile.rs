//! Follows the last stage of a Dockerfile, as far as that needs no container.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::{Image, Layer, Source};

/// `image` stands for whatever the stage's `FROM` names.
pub(super) fn follow(dockerfile: &str, image: &mut Image, source: Source<'_>) -> Result<()> {
    let lines: Vec<_> = dockerfile.lines().map(str::trim).collect();
    let from = lines.iter().rposition(|line| line.starts_with("FROM "));
    let stage = &lines[from.context("the Dockerfile has no FROM")? + 1..];
    for line in stage
        .iter()
        .filter(|it| !it.is_empty() && !it.starts_with('#'))
    {
        instruction(line, image, &source)
            .with_context(|| format!("cannot follow the Dockerfile's `{line}`"))?;
    }
    Ok(())
}

fn instruction(line: &str, image: &mut Image, source: &Source<'_>) -> Result<()> {
    match (&line.split_whitespace().collect::<Vec<_>>()[..], source) {
        (["COPY", "--from=build", _, "/"], Source::Stage(layer)) => image.add(layer)?,
        (["COPY", from, to], Source::Folder(folder)) if to.starts_with('/') => {
            let mut layer = Layer::default();
            layer.copy(&folder.join(from), to.as_ref())?;
            image.add(&layer)?;
        }
        (["ENV", variable], _) if variable.contains('=') => match &mut image.settings()["Env"] {
            Value::Array(variables) => variables.push((*variable).into()),
            none => *none = vec![*variable].into(),
        },
        (["WORKDIR", folder], _) => image.settings()["WorkingDir"] = (*folder).into(),
        (["USER", user], _) => image.settings()["User"] = (*user).into(),
        (["ENTRYPOINT", ..], _) => {
            let words: Vec<String> = serde_json::from_str(&line["ENTRYPOINT".len()..])?;
            image.settings()["Entrypoint"] = words.into();
        }
        _ => bail!("only plain forms of COPY, ENV, WORKDIR, USER and ENTRYPOINT are known"),
    }
    Ok(())
}
