//! The `Warning` headers of a reply: deprecations, unknown fields, and admission's remarks.

use http::{HeaderMap, header::WARNING};

/// The only code that Kubernetes sends. Others come from proxies, and client-go ignores them too.
const MISCELLANEOUS_PERSISTENT: &str = "299";
/// The server's own limit on all the warnings of one reply.
const LONGEST_CHARACTERS: usize = 4096;

/// The texts of the API server's warnings among a reply's headers. Malformed ones are left out.
pub fn warnings_in(headers: &HeaderMap) -> Vec<String> {
    let mut texts = Vec::new();
    for value in headers.get_all(WARNING) {
        let value = String::from_utf8_lossy(value.as_bytes());
        let mut rest = &*value;
        // A proxy may have joined several headers with commas.
        while let Some((code, text, after)) = first_warning(rest) {
            if code == MISCELLANEOUS_PERSISTENT && !text.is_empty() {
                texts.push(text.chars().take(LONGEST_CHARACTERS).collect());
            }
            rest = after;
        }
    }
    texts
}

/// Reads `CODE AGENT "TEXT"` and an optional quoted date (RFC 7234, 5.5), and gives what follows.
fn first_warning(header: &str) -> Option<(&str, String, &str)> {
    let (code, rest) = header.trim_start_matches([',', ' ']).split_once(' ')?;
    let (_agent, rest) = rest.split_once(' ')?;
    let (text, rest) = quoted(rest)?;
    Some((code, text, quoted(rest).map_or(rest, |(_date, rest)| rest)))
}

fn quoted(text: &str) -> Option<(String, &str)> {
    let mut characters = text.trim_start().strip_prefix('"')?.chars();
    let mut content = String::new();
    loop {
        match characters.next()? {
            '"' => return Some((content, characters.as_str())),
            '\\' => content.push(characters.next()?),
            other => content.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(header: &str, expected: &[&str]) {
        let value = http::HeaderValue::from_bytes(header.as_bytes()).unwrap();
        assert_eq!(
            warnings_in(&HeaderMap::from_iter([(WARNING, value)])),
            expected
        );
    }

    #[test]
    fn reads_what_servers_and_proxies_send() {
        check(
            r#"299 - "unknown field \"spec.é\"""#,
            &[r#"unknown field "spec.é""#],
        );
        check(
            r#"299 - "a, b" "Sat, 25 Aug 2012", 110 p "stale",299 - "c""#,
            &["a, b", "c"],
        );
        check(r#"299 - "a", 299 - "cut short"#, &["a"]);
        check("299", &[]);
    }
}
