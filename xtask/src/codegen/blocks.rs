//! The generated parts of a Markdown file.

use anyhow::{Context, Result};

const START: &str = "<!-- generated: ";
const END: &str = "<!-- end -->";

/// Replaces each block's content with what `generate` gives for the words in its opening line.
pub(super) fn fill(text: &str, generate: impl Fn(&str) -> Result<String>) -> Result<String> {
    let mut filled = String::new();
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        filled.extend([line, "\n"]);
        if let Some(what) = line
            .strip_prefix(START)
            .and_then(|it| it.strip_suffix(" -->"))
        {
            let next = lines.find(|line| *line == END || line.starts_with(START));
            let end = next.filter(|line| *line == END);
            let end = end.with_context(|| format!("the block {what:?} has no {END}"))?;
            filled.extend([&generate(what)?, end, "\n"]);
        }
    }
    Ok(filled)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_blocks_change_and_an_open_one_eats_nothing() {
        let echo = |what: &str| Ok(format!("new {what}\n"));
        let text = "a\n<!-- generated: x -->\nold\n<!-- end -->\nb\n";
        assert_eq!(fill(text, echo).unwrap(), text.replace("old", "new x"));
        let open = format!("<!-- generated: y -->\nprose\n{text}");
        assert!(
            fill(&open, echo)
                .unwrap_err()
                .to_string()
                .contains("\"y\" has no")
        );
    }
}
