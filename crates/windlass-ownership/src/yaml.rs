//! YAML as Kubernetes and Helm read it: `0644` is octal, `yes` is true, `1e+06` is an integer,
//! merge keys work, and the last of a repeated key wins.
//!
//! Two things differ from them. A key keeps its spelling, so `on:` does not become `"true"`; and an
//! unquoted number too large for a float is an error, not a string.
//!
//! Input is refused past 64 MiB, 120 levels of nesting, or 5 million nodes in a document.

use std::{panic::resume_unwind, thread};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use serde_saphyr::{Budget, DuplicateKeyPolicy, Options, SerializerOptions};

const MAX_BYTES: usize = 64 << 20;
/// The parser recurses, and an unoptimized build overflows a default stack within the depth limit.
const PARSER_STACK_BYTES: usize = 16 << 20;

/// Names a line and column, and shows no excerpt: the text may hold Secrets.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Reads a stream of documents, and drops the empty ones.
pub fn documents(bytes: &[u8]) -> Result<Vec<Value>, Error> {
    parse(bytes, |mut bytes| {
        let mut documents = Vec::new();
        for document in serde_saphyr::read_with_options::<_, Value>(&mut bytes, options()) {
            let mut document = document.map_err(|error| Error(error.to_string()))?;
            make_whole_numbers_integers(&mut document);
            if !document.is_null() {
                documents.push(document);
            }
        }
        Ok(documents)
    })
}

/// Reads one document into a type. A scalar that the type takes as a string keeps its spelling:
/// `1.10` stays `1.10`. An error names the path of the field.
pub fn document<T: DeserializeOwned + Send>(bytes: &[u8]) -> Result<T, Error> {
    parse(bytes, |bytes| {
        let mut track = serde_path_to_error::Track::new();
        let mut first = None;
        let read =
            serde_saphyr::with_deserializer_from_reader_with_options(bytes, options(), |reader| {
                first = Some(T::deserialize(serde_path_to_error::Deserializer::new(
                    reader, &mut track,
                ))?);
                Ok(())
            });
        match read {
            Ok(()) => {}
            Err(serde_saphyr::Error::MultipleDocuments { .. })
                if has_only_empty_ones_after_the_first(bytes) => {}
            Err(serde_saphyr::Error::MultipleDocuments { location, .. }) => {
                return Err(Error(format!(
                    "expected one YAML document, but there is another at line {}",
                    location.line()
                )));
            }
            Err(error) => {
                return Err(match track.path() {
                    path if path.iter().next().is_none() => Error(error.to_string()),
                    path => Error(format!("{path}: {error}")),
                });
            }
        }
        first.ok_or_else(|| Error("there is no YAML document".into()))
    })
}

/// People end a file with `---`.
fn has_only_empty_ones_after_the_first(bytes: &[u8]) -> bool {
    let mut first = Value::Null;
    // The error is the one that there are more documents.
    let _ = serde_saphyr::with_deserializer_from_reader_with_options(bytes, options(), |reader| {
        first = Value::deserialize(reader)?;
        Ok(())
    });
    documents(bytes).is_ok_and(|all| all.len() == usize::from(!first.is_null()))
}

/// Writes one document, quoting every string that Kubernetes would read as something else.
pub fn to_string(value: &impl Serialize) -> Result<String, Error> {
    let mut options = SerializerOptions::default();
    // Folding long lines would make manifests hard to search and to compare.
    options.folded_wrap_chars = usize::MAX;
    // Kubernetes refuses a block scalar that starts with a tab, although YAML allows it.
    options.prefer_block_scalars =
        !serde_json::to_value(value).is_ok_and(|json| has_leading_tab(&json));
    serde_saphyr::to_string_with_options(value, options).map_err(|error| Error(error.to_string()))
}

fn has_leading_tab(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_leading_tab),
        Value::Object(fields) => fields.values().any(has_leading_tab),
        Value::String(text) => text.trim_start_matches([' ', '\n']).starts_with('\t'),
        _ => false,
    }
}

fn parse<T: Send>(bytes: &[u8], read: fn(&[u8]) -> Result<T, Error>) -> Result<T, Error> {
    if bytes.len() > MAX_BYTES {
        return Err(Error(format!(
            "the YAML has {} bytes, and the limit is {MAX_BYTES}",
            bytes.len()
        )));
    }
    thread::scope(|scope| {
        let parser = thread::Builder::new()
            .stack_size(PARSER_STACK_BYTES)
            .spawn_scoped(scope, || read(bytes));
        let parser =
            parser.map_err(|error| Error(format!("cannot start the YAML parser: {error}")))?;
        parser.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

fn options() -> Options {
    // The defaults suit configuration files. CRD schemas are far deeper and larger.
    let mut budget = Budget::default();
    budget.max_depth = 120;
    budget.max_documents = 100_000;
    budget.max_nodes = 5_000_000;
    budget.max_events = 10_000_000;
    budget.enforce_alias_anchor_ratio = false;

    let mut options = Options::default();
    options.budget = Some(budget);
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    options.legacy_octal_numbers = true;
    options.with_snippet = false;
    options
}

/// Helm prints a large value as `1e+06`, and an integer field would refuse `1000000.0`.
fn make_whole_numbers_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole_numbers_integers),
        Value::Object(fields) => fields.values_mut().for_each(make_whole_numbers_integers),
        Value::Number(number) if number.is_f64() => {
            let is_whole = |float: &f64| float.fract() == 0.0 && float.abs() < i64::MAX as f64;
            if let Some(whole) = number.as_f64().filter(is_whole) {
                *number = (whole as i64).into();
            }
        }
        _ => {}
    }
}
