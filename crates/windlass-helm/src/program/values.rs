//! Hands values to Helm unchanged, and with the types that operator-sdk gives them.

use std::io;

use serde::Serialize;
use serde_json::{Map, Serializer, Value, ser::Formatter};

use crate::Error;

/// Helm's limits on the path of a `--set`.
const MAX_DOTS: usize = 30;
const MAX_INDEX: usize = 65_536;
/// Half of what Linux allows a whole command line, and a single argument.
const MAX_FLAG_BYTES: usize = 1 << 20;
const MAX_PATH_BYTES: usize = 64 << 10;

/// The values as a YAML file.
pub(super) fn file(values: &Map<String, Value>) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    values
        .serialize(&mut Serializer::with_formatter(&mut bytes, FlowYaml))
        .map_err(Error::during("cannot write the values"))?;
    // Helm 4.2 drops a last line that has no newline, if its length is a multiple of 4,096.
    bytes.push(b'\n');
    Ok(bytes)
}

/// JSON, changed where YAML would read it differently.
struct FlowYaml;

impl Formatter for FlowYaml {
    /// YAML refuses some characters, and takes others for line breaks.
    fn write_string_fragment<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        text.chars().try_for_each(|character| match character {
            ' '..='~' => write!(out, "{character}"),
            _ => write!(out, "\\U{:08X}", u32::from(character)),
        })
    }

    /// Without the mark, a key may have only 1,024 characters.
    fn begin_object_key<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        out.write_all(if first { b"? " } else { b", ? " })
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b" : ")
    }
}

/// Flags that set each integer again. Helm reads every number in a file as a float, so that a
/// template prints 1000000 as `1e+06`; only `--set` makes an `int64`.
///
/// An integer that `--set` cannot address, as under an empty key, stays a float.
pub(super) fn integer_flags(values: &Map<String, Value>) -> Result<Vec<String>, Error> {
    let mut flags = Flags::default();
    flags.add_fields(values, "", 0)?;
    Ok(flags.list)
}

#[derive(Default)]
struct Flags {
    list: Vec<String>,
    bytes: usize,
}

impl Flags {
    fn add_fields(
        &mut self,
        fields: &Map<String, Value>,
        prefix: &str,
        dots: usize,
    ) -> Result<(), Error> {
        for (key, value) in fields {
            if key.is_empty() || key.contains('\0') || prefix.len() + key.len() * 2 > MAX_PATH_BYTES
            {
                continue;
            }
            let mut path = prefix.to_owned();
            for character in key.chars() {
                if character.is_ascii_punctuation() {
                    path.push('\\');
                }
                path.push(character);
            }
            self.add(value, &path, dots)?;
        }
        Ok(())
    }

    fn add(&mut self, value: &Value, path: &str, dots: usize) -> Result<(), Error> {
        match value {
            Value::Number(number) if number.is_i64() => {
                let flag = format!("--set={path}={number}");
                // Each argument also costs a terminator and a pointer.
                self.bytes += flag.len() + 9;
                if self.bytes > MAX_FLAG_BYTES {
                    return Err(Error::new(
                        "the values have too many integers: their paths may take at most 1 MiB",
                    ));
                }
                self.list.push(flag);
            }
            Value::Object(fields) if dots < MAX_DOTS => {
                self.add_fields(fields, &format!("{path}."), dots + 1)?;
            }
            Value::Array(items) => {
                for (index, item) in items.iter().take(MAX_INDEX + 1).enumerate() {
                    self.add(item, &format!("{path}[{index}]"), dots)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn flags(values: Value) -> Result<Vec<String>, Error> {
        integer_flags(values.as_object().unwrap())
    }

    #[test]
    fn only_integers_reach_the_command_line_and_keys_are_escaped() {
        let values =
            json!({"a.b,c=d": 1, "list": [[-2], {"n": 3}], "text": "4", "half": 0.5, "": 6});
        let expected = [
            r"--set=a\.b\,c\=d=1",
            "--set=list[0][0]=-2",
            "--set=list[1].n=3",
        ];
        assert_eq!(flags(values).unwrap(), expected);
    }

    #[test]
    fn more_integers_than_a_command_line_holds_are_refused() {
        let error = flags(json!({"numbers": vec![1; 60_000]})).unwrap_err();
        assert!(error.to_string().contains("too many integers"));
    }

    #[test]
    fn the_file_reads_back_as_the_same_values() {
        let values =
            json!({"k".repeat(2000): ["yes", "a\u{85}b\u{7f}\n😀", null, 0.5, {}], "no": "~"});
        let file = file(values.as_object().unwrap()).unwrap();
        assert!(file.is_ascii() && file.ends_with(b"\n"));
        assert_eq!(windlass_manifest::yaml::documents(&file).unwrap(), [values]);
    }
}
