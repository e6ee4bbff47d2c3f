//! The forms that names and other short texts must have.

use windlass_object::{is_label_key, is_label_value};

/// A test of text, and the words that explain it.
#[derive(Clone, Copy)]
pub(crate) struct Syntax(fn(&str) -> bool, &'static str);

impl Syntax {
    pub(crate) fn allows(self, text: &str) -> bool {
        self.0(text)
    }

    pub(crate) fn description(self) -> &'static str {
        self.1
    }
}

pub(crate) const DNS_LABEL: Syntax = Syntax(
    |text| text.len() <= 63 && is_dns_word(text),
    "must be an RFC 1123 label: at most 63 lower-case letters, digits and inner '-'",
);

pub(crate) const DNS_SUBDOMAIN: Syntax = Syntax(
    |text| text.len() <= 253 && text.split('.').all(is_dns_word),
    "must be an RFC 1123 subdomain: at most 253 lower-case letters, digits and inner '-' or '.'",
);

/// A `generateName`. The server reads a final dash, and the character before it, as one letter.
pub(crate) const DNS_SUBDOMAIN_PREFIX: Syntax = Syntax(
    |text| match text
        .strip_suffix('-')
        .and_then(|stem| stem.get(..stem.len().checked_sub(1)?))
    {
        Some(stem) => DNS_SUBDOMAIN.allows(&format!("{stem}a")),
        None => DNS_SUBDOMAIN.allows(text),
    },
    "must start an RFC 1123 subdomain: lower-case letters, digits, '-' and '.'",
);

pub(crate) const PATH_SEGMENT: Syntax = Syntax(
    |text| PATH_SEGMENT_PREFIX.allows(text) && text != "." && text != "..",
    "must not be '.' or '..', nor contain '/' or '%'",
);

pub(crate) const PATH_SEGMENT_PREFIX: Syntax = Syntax(
    |text| !text.contains(['/', '%']),
    "must not contain '/' or '%'",
);

pub(crate) const QUALIFIED_NAME: Syntax = Syntax(
    is_label_key,
    "must be at most 63 letters, digits and inner '-', '_' or '.', after an optional DNS subdomain and '/'",
);

pub(crate) const ANNOTATION_KEY: Syntax =
    Syntax(|text| is_label_key(&text.to_lowercase()), QUALIFIED_NAME.1);

pub(crate) const LABEL_VALUE: Syntax = Syntax(
    is_label_value,
    "a label value must be at most 63 letters, digits and inner '-', '_' or '.'",
);

fn is_dns_word(text: &str) -> bool {
    is_word(text, "-")
}

/// Lower-case letters and digits, with `joiners` anywhere but at the ends.
fn is_word(text: &str, joiners: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || joiners.contains(c))
}
