//! Which published crate depends on which.

use cargo_metadata::Metadata;

use crate::packages::{is_for_tests, member, published};

/// Leaves out each edge that a longer path implies.
pub(super) fn mermaid(workspace: &Metadata) -> String {
    let short = |name: &str| name.trim_start_matches("windlass-").to_owned();
    let mut lines = Vec::new();
    for package in published(workspace) {
        let (name, needs) = (short(&package.name), needs(workspace, &package.name));
        if needs.is_empty() {
            lines.push(format!("  {name}"));
        }
        for need in &needs {
            if !needs.iter().any(|other| reaches(workspace, other, need)) {
                lines.push(format!("  {name} --> {}", short(need)));
            }
        }
    }
    lines.sort();
    format!("graph TD\n{}", lines.join("\n"))
}

fn needs<'a>(workspace: &'a Metadata, name: &str) -> Vec<&'a str> {
    let all = member(workspace, name)
        .into_iter()
        .flat_map(|it| &it.dependencies);
    let ours = all.filter(|it| !is_for_tests(it) && member(workspace, &it.name).is_some());
    ours.map(|it| it.name.as_str()).collect()
}

fn reaches(workspace: &Metadata, from: &str, to: &str) -> bool {
    let mut needs = needs(workspace, from).into_iter();
    needs.any(|need| need == to || reaches(workspace, need, to))
}
