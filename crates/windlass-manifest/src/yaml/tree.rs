//! Builds JSON values from the parser's events, within limits that aliases cannot get round.

use std::collections::HashMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Marker, Parser, ScalarStyle, options};

use super::{Error, MAX_BYTES, MAX_DEPTH, MAX_NODES, scalar};

pub(super) fn documents(text: &str) -> Result<Vec<Value>, Error> {
    let options = options! { emit_comments: false };
    let mut builder = Builder::default();
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(|error| at(error.marker(), &error.info()))?;
        let event = without_indentation_after_separators(event, span.start.col());
        builder.take(event).map_err(|why| at(&span.start, why))?;
    }
    Ok(builder.documents)
}

/// To go-yaml, U+2028 and U+2029 end a line, and so Helm's `toYaml` indents what follows them.
/// In double quotes it escapes them instead.
fn without_indentation_after_separators(mut event: Event<'_>, column: usize) -> Event<'_> {
    const SEPARATORS: [char; 2] = ['\u{2028}', '\u{2029}'];
    if let Event::Scalar(text, style, ..) = &mut event
        && *style != ScalarStyle::DoubleQuoted
        && text.contains(SEPARATORS)
    {
        let is_block = matches!(style, ScalarStyle::Literal | ScalarStyle::Folded);
        let mut lines = text.split_inclusive(SEPARATORS);
        let first = lines.next();
        let rest = lines.map(|line| {
            let spaces = line.len() - line.trim_start_matches(' ').len();
            &line[if is_block { spaces.min(column) } else { spaces }..]
        });
        *text = first.into_iter().chain(rest).collect::<String>().into();
    }
    event
}

fn at(place: &Marker, cause: &str) -> Error {
    let (line, column) = (place.line(), place.col() + 1);
    Error(format!("line {line}, column {column}: {cause}"))
}

#[derive(Default)]
struct Builder {
    documents: Vec<Value>,
    /// The collections that have begun and not ended, each with its anchor.
    open: Vec<(Collection, usize)>,
    anchors: HashMap<usize, Value>,
    spent: Cost,
}

enum Collection {
    List(Vec<Value>),
    /// With the key that waits for its value.
    Map(Map<String, Value>, Option<MapKey>),
}

enum MapKey {
    Field(String),
    Merge,
}

#[derive(Default)]
struct Cost {
    nodes: usize,
    bytes: usize,
}

/// What the parser gives a node that has no anchor.
const NO_ANCHOR: usize = 0;

impl Builder {
    fn take(&mut self, event: Event<'_>) -> Result<(), &'static str> {
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                self.spent.add_node(text.len(), self.open.len())?;
                let tag = tag.as_ref().map(|tag| {
                    tag.suffix_in_namespace("tag:yaml.org,2002:")
                        .unwrap_or("str".into())
                });
                let is_plain = style == ScalarStyle::Plain;
                if let Some((Collection::Map(_, key @ None), _)) = self.open.last_mut()
                    && (text == "<<" && is_plain && tag.is_none())
                {
                    *key = Some(MapKey::Merge);
                    return Ok(());
                }
                let value = match tag {
                    Some(tag) => scalar::tagged(&tag, &text)?,
                    None if is_plain => scalar::plain(&text)?,
                    None => text.into(),
                };
                self.place(value, anchor)
            }
            Event::Alias(anchor) => {
                let value = self.anchors.get(&anchor);
                let value = value.ok_or("an alias is inside its own anchor")?;
                self.spent.add_copy(value, self.open.len())?;
                self.place(value.clone(), NO_ANCHOR)
            }
            Event::SequenceStart(_, anchor, _) => self.begin(Collection::List(Vec::new()), anchor),
            Event::MappingStart(_, anchor, _) => {
                self.begin(Collection::Map(Map::new(), None), anchor)
            }
            Event::SequenceEnd | Event::MappingEnd => match self.open.pop() {
                Some((Collection::List(items), anchor)) => self.place(items.into(), anchor),
                Some((Collection::Map(fields, _), anchor)) => self.place(fields.into(), anchor),
                None => Ok(()),
            },
            _ => Ok(()),
        }
    }

    fn begin(&mut self, collection: Collection, anchor: usize) -> Result<(), &'static str> {
        self.open.push((collection, anchor));
        self.spent.add_node(0, self.open.len())
    }

    fn place(&mut self, value: Value, anchor: usize) -> Result<(), &'static str> {
        if anchor != NO_ANCHOR {
            self.spent.add_copy(&value, 0)?;
            self.anchors.insert(anchor, value.clone());
        }
        match self.open.last_mut() {
            None if value.is_null() => {}
            None => self.documents.push(value),
            Some((Collection::List(items), _)) => items.push(value),
            Some((Collection::Map(fields, key), _)) => match key.take() {
                None => *key = Some(MapKey::Field(scalar::key(value)?)),
                Some(MapKey::Field(name)) => drop(fields.insert(name, value)),
                Some(MapKey::Merge) => merge(fields, value)?,
            },
        }
        Ok(())
    }
}

/// As in go-yaml 2, merged fields win over those written before the `<<`.
fn merge(fields: &mut Map<String, Value>, merged: Value) -> Result<(), &'static str> {
    let sources = match merged {
        Value::Array(items) => items,
        single => vec![single],
    };
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else {
            return Err("<< takes a mapping, or a list of mappings");
        };
        fields.extend(source);
    }
    Ok(())
}

impl Cost {
    fn add_node(&mut self, bytes: usize, depth: usize) -> Result<(), &'static str> {
        self.nodes += 1;
        self.bytes += bytes;
        if depth > MAX_DEPTH {
            Err("the nesting is past the limit of 120 levels")
        } else if self.nodes > MAX_NODES || self.bytes > MAX_BYTES {
            Err("with its aliases, the YAML is past the limit of 5 million nodes or 64 MiB")
        } else {
            Ok(())
        }
    }

    fn add_copy(&mut self, value: &Value, depth: usize) -> Result<(), &'static str> {
        self.add_node(value.as_str().map_or(0, str::len), depth)?;
        match value {
            Value::Array(items) => (items.iter()).try_for_each(|it| self.add_copy(it, depth + 1)),
            Value::Object(fields) => fields.iter().try_for_each(|(key, value)| {
                self.add_node(key.len(), depth)?;
                self.add_copy(value, depth + 1)
            }),
            _ => Ok(()),
        }
    }
}
