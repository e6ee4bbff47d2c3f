//! What Kubernetes accepts as a label.

const MAX_NAME: usize = 63;
const MAX_PREFIX: usize = 253;

/// Whether `key` is a valid label key: a name, with or without a DNS subdomain and `/` before it.
pub fn is_label_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_name(name),
        None => is_name(key),
    }
}

/// Whether `value` is a valid label value. The empty one is.
pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || is_name(value)
}

fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_subdomain(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= MAX_PREFIX && text.split('.').all(|part| is_word(part, plain, "-"))
}

fn is_word(text: &str, plain: fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || inner.contains(c))
}
