//! The Sprig functions that override templates can call.
//!
//! All are deterministic: a clock or a random value would upgrade every release at each restart.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use gotmpl::{FuncMap, TemplateError, Value};
use regex::{NoExpand, Regex};
use sha2::{Digest, Sha256};

use super::Environment;

const MAX_REPEATED_BYTES: usize = 1 << 20;

type Outcome = Result<Value, String>;

pub(super) fn all(environment: &Environment) -> FuncMap {
    let mut table = Table::default();
    let (lookup, expander) = (environment.clone(), environment.clone());
    table.on_text("env", move |[name]| text(lookup.get(name)));
    table.on_text("expandenv", move |[source]| {
        text(expander.substitute(source))
    });
    add_choices(&mut table);
    add_text(&mut table);
    add_lists(&mut table);
    add_conversions(&mut table);
    add_patterns(&mut table);
    table.0
}

fn add_choices(table: &mut Table) {
    table.variadic("default", |values| {
        let given = values.get(1).filter(|given| given.is_truthy());
        Ok(given.or(values.first()).cloned().unwrap_or(Value::Nil))
    });
    table.variadic("coalesce", |values| {
        Ok(values
            .iter()
            .find(|value| value.is_truthy())
            .cloned()
            .unwrap_or(Value::Nil))
    });
    table.on_values("empty", |[value]| Ok(Value::Bool(!value.is_truthy())));
    table.on_values("ternary", |[yes, no, test]| {
        Ok(if test.is_truthy() { yes } else { no }.clone())
    });
    table.on_text("fail", |[message]| Err(message.to_owned()));
}

fn add_text(table: &mut Table) {
    table.on_text("upper", |[source]| text(source.to_uppercase()));
    table.on_text("lower", |[source]| text(source.to_lowercase()));
    table.on_text("title", |[source]| text(title(source)));
    table.on_text("trim", |[source]| text(source.trim()));
    table.on_text("trimAll", |[set, source]| {
        text(source.trim_matches(|c| set.contains(c)))
    });
    table.on_text("trimPrefix", |[part, source]| {
        text(source.strip_prefix(part).unwrap_or(source))
    });
    table.on_text("trimSuffix", |[part, source]| {
        text(source.strip_suffix(part).unwrap_or(source))
    });
    table.on_text("replace", |[old, new, source]| {
        text(source.replace(old, new))
    });
    table.on_text("contains", |[part, source]| {
        Ok(Value::Bool(source.contains(part)))
    });
    table.on_text("hasPrefix", |[part, source]| {
        Ok(Value::Bool(source.starts_with(part)))
    });
    table.on_text("hasSuffix", |[part, source]| {
        Ok(Value::Bool(source.ends_with(part)))
    });
    table.on_text("repeat", |[count, source]| text(repeat(count, source)?));
    table.on_text("indent", |[width, source]| text(indent(width, source)?));
    table.on_text("nindent", |[width, source]| {
        text(format!("\n{}", indent(width, source)?))
    });
    table.on_text("trunc", |[count, source]| {
        let count = integer(count)?;
        match count {
            0.. => slice(source, 0, count),
            _ => slice(
                source,
                count.saturating_add_unsigned(source.len() as u64),
                -1,
            ),
        }
    });
    table.on_text("substr", |[start, end, source]| {
        slice(source, integer(start)?, integer(end)?)
    });
    table.variadic("cat", |values| text(join(values, " ", |word| word)));
    table.variadic("quote", |values| {
        text(join(values, " ", |word| {
            serde_json::Value::from(word).to_string()
        }))
    });
    table.variadic("squote", |values| {
        text(join(values, " ", |word| format!("'{word}'")))
    });
    table.on_text("base", |[path]| {
        let last = path.rsplit('/').find(|part| !part.is_empty());
        text(last.unwrap_or(if path.is_empty() { "." } else { "/" }))
    });
    table.on_text("dir", |[path]| {
        text(match path.rsplit_once('/') {
            None => ".",
            Some(("", _)) => "/",
            Some((folder, _)) => folder,
        })
    });
}

fn add_lists(table: &mut Table) {
    table.variadic("list", |values| Ok(Value::List(values.into())));
    table.on_text("splitList", |[separator, source]| {
        Ok(Value::List(split(source, separator, usize::MAX).into()))
    });
    table.on_text("split", |[separator, source]| {
        Ok(numbered(split(source, separator, usize::MAX)))
    });
    table.on_text("splitn", |[separator, limit, source]| {
        let limit = usize::try_from(integer(limit)?).unwrap_or(usize::MAX);
        Ok(numbered(split(source, separator, limit)))
    });
    table.on_values("first", |[list]| {
        Ok(items(list)?.first().cloned().unwrap_or(Value::Nil))
    });
    table.on_values("last", |[list]| {
        Ok(items(list)?.last().cloned().unwrap_or(Value::Nil))
    });
    table.on_values("rest", |[list]| {
        Ok(Value::List(items(list)?.iter().skip(1).cloned().collect()))
    });
    table.on_values("initial", |[list]| {
        Ok(Value::List(
            items(list)?
                .split_last()
                .map_or(&[][..], |(_, before)| before)
                .into(),
        ))
    });
    table.on_values("join", |[separator, list]| {
        text(join(items(list)?, &separator.to_string(), |word| word))
    });
}

fn add_conversions(table: &mut Table) {
    table.on_text("toString", |[source]| text(source));
    for name in ["atoi", "int", "int64"] {
        table.on_text(name, |[source]| Ok(Value::Int(source.parse().unwrap_or(0))));
    }
    table.on_text("b64enc", |[source]| text(BASE64_STANDARD.encode(source)));
    table.on_text("b64dec", |[source]| {
        let bytes = BASE64_STANDARD
            .decode(source)
            .map_err(|_| "the argument is not base64")?;
        text(String::from_utf8(bytes).map_err(|_| "the decoded bytes are not text")?)
    });
    table.on_text("sha256sum", |[source]| {
        text(hex::encode(Sha256::digest(source)))
    });
}

fn add_patterns(table: &mut Table) {
    let compile = |pattern: &str| Regex::new(pattern).map_err(|error| error.to_string());
    table.on_text("regexMatch", move |[pattern, source]| {
        Ok(Value::Bool(compile(pattern)?.is_match(source)))
    });
    table.on_text("regexFind", move |[pattern, source]| {
        text(
            compile(pattern)?
                .find(source)
                .map_or("", |found| found.as_str()),
        )
    });
    table.on_text("regexReplaceAll", move |[pattern, source, new]| {
        text(compile(pattern)?.replace_all(source, new))
    });
    table.on_text("regexReplaceAllLiteral", move |[pattern, source, new]| {
        text(compile(pattern)?.replace_all(source, NoExpand(new)))
    });
}

#[derive(Default)]
struct Table(FuncMap);

impl Table {
    fn variadic(
        &mut self,
        name: &'static str,
        function: impl Fn(&[Value]) -> Outcome + Send + Sync + 'static,
    ) {
        let named = move |values: &[Value]| {
            function(values).map_err(|cause| TemplateError::Exec(format!("{name}: {cause}")))
        };
        self.0.insert(name.to_owned(), Arc::new(named));
    }

    fn on_values<const N: usize>(
        &mut self,
        name: &'static str,
        function: impl Fn(&[Value; N]) -> Outcome + Send + Sync + 'static,
    ) {
        self.variadic(name, move |values| {
            function(
                values
                    .try_into()
                    .map_err(|_| format!("expected {N} arguments, found {}", values.len()))?,
            )
        });
    }

    fn on_text<const N: usize>(
        &mut self,
        name: &'static str,
        function: impl Fn([&str; N]) -> Outcome + Send + Sync + 'static,
    ) {
        self.on_values(name, move |values: &[Value; N]| {
            let words = values.each_ref().map(Value::to_string);
            function(words.each_ref().map(String::as_str))
        });
    }
}

fn text(result: impl AsRef<str>) -> Outcome {
    Ok(Value::String(result.as_ref().into()))
}

fn integer(word: &str) -> Result<i64, String> {
    word.parse()
        .map_err(|_| "expected a whole number".to_owned())
}

fn items(list: &Value) -> Result<&[Value], String> {
    match list {
        Value::List(items) => Ok(items),
        other => Err(format!("expected a list, found {}", other.type_name())),
    }
}

fn join(values: &[Value], separator: &str, dress: fn(String) -> String) -> String {
    let present = values.iter().filter(|value| !matches!(value, Value::Nil));
    present
        .map(|value| dress(value.to_string()))
        .collect::<Vec<_>>()
        .join(separator)
}

fn split(source: &str, separator: &str, limit: usize) -> Vec<Value> {
    let parts: Vec<&str> = match separator {
        "" => source.split_inclusive(|_| true).collect(),
        _ => source.splitn(limit, separator).collect(),
    };
    parts
        .into_iter()
        .map(|part| Value::String(part.into()))
        .collect()
}

/// Sprig's `split` gives a map with the keys `_0`, `_1` and so on.
fn numbered(parts: Vec<Value>) -> Value {
    let entries = parts
        .into_iter()
        .enumerate()
        .map(|(index, part)| (format!("_{index}").into(), part));
    Value::Map(Arc::new(entries.collect()))
}

/// Offsets count bytes. A negative `end` means the end of the text.
fn slice(source: &str, start: i64, end: i64) -> Outcome {
    let start = usize::try_from(start).unwrap_or(0);
    let end = usize::try_from(end).unwrap_or(usize::MAX).min(source.len());
    text(
        source
            .get(start..end)
            .ok_or("the range is outside the text or splits a character")?,
    )
}

fn repeat(count: &str, source: &str) -> Result<String, String> {
    usize::try_from(integer(count)?)
        .ok()
        .filter(|count| count.saturating_mul(source.len()) <= MAX_REPEATED_BYTES)
        .map(|count| source.repeat(count))
        .ok_or_else(|| "the count is negative, or the result is over 1 MiB".to_owned())
}

fn indent(width: &str, source: &str) -> Result<String, String> {
    let padding = repeat(width, " ")?;
    Ok(format!(
        "{padding}{}",
        source.replace('\n', &format!("\n{padding}"))
    ))
}

fn title(source: &str) -> String {
    let mut titled = String::new();
    for word in source.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
        let mut letters = word.chars();
        titled.extend(letters.next().into_iter().flat_map(char::to_uppercase));
        titled.extend(letters);
    }
    titled
}
