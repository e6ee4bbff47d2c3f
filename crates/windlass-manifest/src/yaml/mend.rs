//! Respells what go-yaml reads and YAML 1.2 forbids. Templates that trim white space produce it.

use serde_saphyr::granit_parser::{ErrorKind, Parser, ScanError, options};

use super::MAX_BYTES;

/// The same lines, with as many of those places respelled as the size limit pays for: each costs
/// one more reading of its document. Any other fault is left for the reader to report.
pub(super) fn mend(text: &str) -> String {
    let (mut mended, mut document) = (String::new(), String::new());
    let mut budget = MAX_BYTES;
    for line in text.split_inclusive('\n') {
        // Kubernetes cuts a stream at these lines, and reads each part as a file of its own.
        let is_separator = |rest: &&str| rest.trim().is_empty() || rest.trim().starts_with('#');
        if line.strip_prefix("---").filter(is_separator).is_some() {
            mended += &mend_document(std::mem::take(&mut document), &mut budget);
            mended += "---\n";
        } else if document.is_empty() {
            document += line.trim_start_matches('\u{feff}');
        } else {
            document += line;
        }
    }
    mended + &mend_document(document, &mut budget)
}

fn mend_document(mut text: String, budget: &mut usize) -> String {
    while let Some(error) = first_error(&text)
        && let Some(at) = error.marker().byte_offset()
        && let Some(left) = budget.checked_sub(at)
    {
        *budget = left;
        match (
            error.kind(),
            text.get(at..).and_then(|it| it.chars().next()),
        ) {
            // `"text"# comment`
            (ErrorKind::CommentNotSeparated, Some('#')) => text.insert(at, ' '),
            // A block scalar that begins a line, at its key's indentation.
            (ErrorKind::SimpleKeyExpected, Some('|' | '>')) => text.insert(at, ' '),
            // `[cat, -]`
            (ErrorKind::PlainScalarStartsWithDashFlowIndicator, Some('-')) => {
                text.replace_range(at..=at, "'-'");
            }
            _ => break,
        }
    }
    text
}

fn first_error(text: &str) -> Option<ScanError> {
    Parser::new_from_str_with_options(text, options! { emit_comments: false }).find_map(Result::err)
}
