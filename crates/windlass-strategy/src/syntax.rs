//! The forms that names and other short texts must have.

use windlass_object::{is_label_key, is_label_value};

/// A test of text, and the words that explain it.
#[derive(Clone, Copy)]
pub(crate) struct Syntax(fn(&str) -> bool, &'static str);

impl Syntax {
    pub(crate) const fn new(allows: fn(&str) -> bool, description: &'static str) -> Self {
        Self(allows, description)
    }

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

pub(crate) const DNS_SUBDOMAIN_PREFIX: Syntax = Syntax(
    |text| starts(DNS_SUBDOMAIN, text),
    "must start an RFC 1123 subdomain: lower-case letters, digits, '-' and '.'",
);

pub(crate) const DNS_LABEL_PREFIX: Syntax = Syntax(
    |text| starts(DNS_LABEL, text),
    "must start an RFC 1123 label: lower-case letters, digits and '-'",
);

pub(crate) const SERVICE_NAME: Syntax = Syntax(
    |text| DNS_LABEL.allows(text) && text.starts_with(|c: char| c.is_ascii_lowercase()),
    "must be an RFC 1035 label: a lower-case letter, then at most 62 more, digits and inner '-'",
);

pub(crate) const SERVICE_NAME_PREFIX: Syntax = Syntax(
    |text| starts(SERVICE_NAME, text),
    "must start an RFC 1035 label: a lower-case letter, then more, digits and '-'",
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

pub(crate) const PORT_NAME: Syntax = Syntax(
    |text| {
        text.len() <= 15
            && is_dns_word(text)
            && !text.contains("--")
            && text.contains(|c: char| c.is_ascii_lowercase())
    },
    "must be at most 15 lower-case letters, digits and single inner '-', with at least one letter",
);

pub(crate) const VARIABLE_NAME: Syntax = Syntax(
    |text| {
        text.bytes()
            .all(|byte| matches!(byte, b' '..=b'~') && byte != b'=')
    },
    "must be printable ASCII without '='",
);

/// A key of a ConfigMap or a Secret.
pub(crate) const DATA_KEY: Syntax = Syntax(
    |text| {
        (1..=253).contains(&text.len())
            && text != "."
            && !text.starts_with("..")
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    },
    "must be at most 253 letters, digits, '-', '_' or '.', and neither be '.' nor start with '..'",
);

pub(crate) const HEADER_NAME: Syntax = Syntax(
    |text| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'),
    "a header's name must be letters, digits and '-'",
);

pub(crate) const SYSCTL_NAME: Syntax = Syntax(
    |text| text.len() <= 253 && text.split(['.', '/']).all(|part| is_word(part, "-_")),
    "must be at most 253 characters: lower-case words, joined by '.' or '/'",
);

pub(crate) const SEARCH_DOMAIN: Syntax = Syntax(
    |text| {
        let domain = text.strip_suffix('.').unwrap_or(text);
        let is_label = |label: &str| is_word(label.strip_prefix('_').unwrap_or(label), "-_");
        text == "." || domain.len() <= 253 && domain.split('.').all(is_label)
    },
    "must be '.' or a domain: at most 253 lower-case letters, digits and inner '-', '_' or '.'",
);

pub(crate) const NO_BACKSTEPS: Syntax = Syntax(
    |text| !text.split('/').any(|part| part == ".."),
    "must not contain '..'",
);

pub(crate) const DESCENDING_PATH: Syntax = Syntax(
    |text| !text.starts_with('/') && NO_BACKSTEPS.allows(text),
    "must be a relative path without '..'",
);

/// The kubelet keeps names that start with two dots for itself.
pub(crate) const FILE_IN_VOLUME: Syntax = Syntax(
    |text| DESCENDING_PATH.allows(text) && !text.starts_with(".."),
    "must be a relative path that neither contains the step '..' nor starts with '..'",
);

/// Tests a `generateName`. The server reads a final dash, and the character before it, as one letter.
fn starts(name: Syntax, prefix: &str) -> bool {
    match prefix
        .strip_suffix('-')
        .and_then(|stem| stem.get(..stem.len().checked_sub(1)?))
    {
        Some(stem) => name.allows(&format!("{stem}a")),
        None => name.allows(prefix),
    }
}

pub(crate) fn is_dns_word(text: &str) -> bool {
    is_word(text, "-")
}

/// Lower-case letters and digits, with `joiners` anywhere but at the ends.
fn is_word(text: &str, joiners: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || joiners.contains(c))
}
