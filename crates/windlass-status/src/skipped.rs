//! Finds the fields that a struct leaves out when it is serialized.

use serde::{
    Serialize, Serializer,
    ser::{Error as _, Impossible, SerializeMap, SerializeStruct},
};
use serde_json::Error;

pub(crate) enum Skipped {
    Named(Vec<&'static str>),
    /// serde writes a struct with a flattened field as a map of no known length, and tells nothing.
    Unnamed,
}

pub(crate) fn skipped_by(value: &impl Serialize) -> Skipped {
    (value.serialize(Listener(Vec::new()))).unwrap_or(Skipped::Named(Vec::new()))
}

/// Fails for anything that is no struct, as that skips nothing.
struct Listener(Vec<&'static str>);

type Never = Impossible<Skipped, Error>;

fn no_struct() -> Error {
    Error::custom("not a struct")
}

macro_rules! refuse {
    ($($method:ident($($argument:ty),*) -> $output:ty;)*) => {$(
        fn $method(self, $(_: $argument),*) -> Result<$output, Error> {
            Err(no_struct())
        }
    )*};
}

impl Serializer for Listener {
    type Ok = Skipped;
    type Error = Error;
    type SerializeStruct = Self;
    type SerializeMap = Self;
    type SerializeSeq = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeStructVariant = Never;

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Self, Error> {
        length.map_or(Ok(self), |_| Err(no_struct()))
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Skipped, Error> {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Result<Skipped, Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        _: &T,
    ) -> Result<Skipped, Error> {
        Err(no_struct())
    }

    refuse! {
        serialize_bool(bool) -> Skipped;
        serialize_i8(i8) -> Skipped;
        serialize_i16(i16) -> Skipped;
        serialize_i32(i32) -> Skipped;
        serialize_i64(i64) -> Skipped;
        serialize_u8(u8) -> Skipped;
        serialize_u16(u16) -> Skipped;
        serialize_u32(u32) -> Skipped;
        serialize_u64(u64) -> Skipped;
        serialize_f32(f32) -> Skipped;
        serialize_f64(f64) -> Skipped;
        serialize_char(char) -> Skipped;
        serialize_str(&str) -> Skipped;
        serialize_bytes(&[u8]) -> Skipped;
        serialize_none() -> Skipped;
        serialize_unit() -> Skipped;
        serialize_unit_struct(&'static str) -> Skipped;
        serialize_unit_variant(&'static str, u32, &'static str) -> Skipped;
        serialize_seq(Option<usize>) -> Never;
        serialize_tuple(usize) -> Never;
        serialize_tuple_struct(&'static str, usize) -> Never;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Never;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Never;
    }
}

impl SerializeStruct for Listener {
    type Ok = Skipped;
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        _: &'static str,
        _: &T,
    ) -> Result<(), Error> {
        Ok(())
    }

    fn skip_field(&mut self, name: &'static str) -> Result<(), Error> {
        self.0.push(name);
        Ok(())
    }

    fn end(self) -> Result<Skipped, Error> {
        Ok(Skipped::Named(self.0))
    }
}

impl SerializeMap for Listener {
    type Ok = Skipped;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, _: &T) -> Result<(), Error> {
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, _: &T) -> Result<(), Error> {
        Ok(())
    }

    fn end(self) -> Result<Skipped, Error> {
        Ok(Skipped::Unnamed)
    }
}
