//! YAML as Kubernetes and Helm read it: `0644` is octal, `yes` is true, `1e+06` is an integer,
//! merge keys work, and the last of a repeated key wins.
//!
//! Input is refused past 64 MiB, 120 levels of nesting, or 5 million nodes.
//!
//! Where kubectl silently drops the rest of a document, as after a first line that is indented
//! further than the others, this is an error. In braces, `{key:}` is `key` and not `key:`.

mod mend;
mod scalar;
mod tree;

use std::{borrow::Cow, panic::resume_unwind, thread};

use encoding_rs::UTF_8;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use serde_saphyr::{Budget, DuplicateKeyPolicy, Options, SerializerOptions};

const MAX_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 120;
const MAX_NODES: usize = 5_000_000;
/// The typed reader recurses, and an unoptimized build overflows a default stack within the depth limit.
const PARSER_STACK_BYTES: usize = 16 << 20;

/// Names a line and column, and shows no excerpt: the text may hold Secrets.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Reads a stream of documents, and drops the empty ones. JSON values may follow each other with
/// no `---` between them.
pub fn documents(bytes: &[u8]) -> Result<Vec<Value>, Error> {
    let text = decode(bytes)?;
    if text.trim_start().starts_with('{') {
        let values = serde_json::Deserializer::from_str(&text).into_iter();
        // YAML's flow style also starts with a brace.
        if let Ok(mut values) = values.collect::<Result<Vec<Value>, _>>() {
            values.iter_mut().for_each(make_whole_numbers_integers);
            return Ok(values);
        }
    }
    tree::documents(&text).or_else(|_| tree::documents(&mend::mend(&text)))
}

/// UTF-8, or what a byte order mark says.
fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    check_size(bytes)?;
    match UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (_, encoding, true) => Err(Error(format!("the text is not {}", encoding.name()))),
    }
}

/// Reads one document into a type. A scalar that the type takes as a string keeps its spelling:
/// `1.10` stays `1.10`. An error names the path of the field.
pub fn document<T: DeserializeOwned + Send>(bytes: &[u8]) -> Result<T, Error> {
    let text = mend::mend(&decode(bytes)?);
    let bytes = text.as_bytes();
    on_a_large_stack(|| {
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

fn check_size(bytes: &[u8]) -> Result<(), Error> {
    match bytes.len() {
        ..=MAX_BYTES => Ok(()),
        size => Err(Error(format!(
            "the YAML has {size} bytes, and the limit is {MAX_BYTES}"
        ))),
    }
}

fn on_a_large_stack<T: Send>(read: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    thread::scope(|scope| {
        let parser = thread::Builder::new()
            .stack_size(PARSER_STACK_BYTES)
            .spawn_scoped(scope, read);
        let parser =
            parser.map_err(|error| Error(format!("cannot start the YAML parser: {error}")))?;
        parser.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

fn options() -> Options {
    // The defaults suit configuration files. CRD schemas are far deeper and larger.
    let mut budget = Budget::default();
    budget.max_depth = MAX_DEPTH;
    budget.max_documents = 100_000;
    budget.max_nodes = MAX_NODES;
    budget.max_events = 2 * MAX_NODES;
    budget.enforce_alias_anchor_ratio = false;

    let mut options = Options::default();
    options.budget = Some(budget);
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    options.emit_comments = false;
    options.legacy_octal_numbers = true;
    options.with_snippet = false;
    options
}

fn make_whole_numbers_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole_numbers_integers),
        Value::Object(fields) => fields.values_mut().for_each(make_whole_numbers_integers),
        Value::Number(number) if number.is_f64() => {
            *value = scalar::whole_as_integer(number.as_f64().unwrap_or_default());
        }
        _ => {}
    }
}
