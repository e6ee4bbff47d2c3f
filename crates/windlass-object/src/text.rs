//! Text for messages, which have limits of length.

use std::borrow::Cow;
use std::fmt::Display;

const ELLIPSIS: &str = "...";

/// At most `max_bytes` of `text`.
pub fn shorten(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let end = text.floor_char_boundary(max_bytes.saturating_sub(ELLIPSIS.len()));
    format!("{}{ELLIPSIS}", &text[..end]).into()
}

/// The first few of `items`, and how many more there are.
pub fn first_few(items: impl IntoIterator<Item: Display>, separator: &str) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<_> = items.by_ref().take(5).map(|it| it.to_string()).collect();
    match items.count() {
        0 => {}
        more => shown.push(format!("and {more} more")),
    }
    shown.join(separator)
}

/// An error and its causes, on one line.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    let messages: Vec<_> = chain.map(ToString::to_string).collect();
    messages.join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(shorten("ééééé", 10), "ééééé");
        assert_eq!(shorten("ééééé", 8), "éé...");
    }

    #[test]
    fn long_lists_are_counted() {
        assert_eq!(first_few(1..=2, ", "), "1, 2");
        assert_eq!(first_few(1..=8, ", "), "1, 2, 3, 4, 5, and 3 more");
    }
}
