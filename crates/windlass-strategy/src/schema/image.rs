//! Image references, as far as the default pull policy depends on them.

const MAX_REPOSITORY: usize = 255;

/// `Always` for a well-formed reference whose tag is `latest`, said or implied.
pub(super) fn default_pull_policy(reference: &str) -> &'static str {
    if is_latest(reference) {
        "Always"
    } else {
        "IfNotPresent"
    }
}

fn is_latest(reference: &str) -> bool {
    let name = match reference.split_once('@') {
        Some((tagged, digest)) => tagged.strip_suffix(":latest").filter(|_| is_digest(digest)),
        None => Some(reference.strip_suffix(":latest").unwrap_or(reference)),
    };
    // Any other tag leaves a colon in the repository, which is then not a name.
    let is_image_id = reference.len() == 64 && is_hex(reference);
    !is_image_id && name.is_some_and(is_name)
}

fn is_name(name: &str) -> bool {
    match name.split_once('/') {
        Some((registry, repository)) if looks_like_registry(registry) && is_registry(registry) => {
            is_repository(repository)
        }
        Some(_) => is_repository(name),
        None => is_repository(&format!("library/{name}")),
    }
}

fn looks_like_registry(text: &str) -> bool {
    text == "localhost" || text.contains(|c: char| c == '.' || c == ':' || c.is_uppercase())
}

fn is_registry(text: &str) -> bool {
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    let host = text
        .rsplit_once(':')
        .filter(|(_, port)| is_port(port))
        .map_or(text, |(host, _)| host);
    match host
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
    {
        Some(address) => {
            !address.is_empty() && address.chars().all(|c| c.is_ascii_hexdigit() || c == ':')
        }
        None => host
            .to_ascii_lowercase()
            .split('.')
            .all(crate::syntax::is_dns_word),
    }
}

fn is_repository(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.chars().all(|c| c == '-');
    let is_component = |part: &str| {
        part.starts_with(plain) && part.ends_with(plain) && part.split(plain).all(is_separator)
    };
    text.len() <= MAX_REPOSITORY && text.split('/').all(is_component)
}

fn is_digest(text: &str) -> bool {
    text.split_once(':').is_some_and(|(algorithm, hex)| {
        is_hex(hex)
            && matches!(
                (algorithm, hex.len()),
                ("sha256", 64) | ("sha384", 96) | ("sha512", 128)
            )
    })
}

fn is_hex(text: &str) -> bool {
    text.bytes()
        .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
