//! The types of a ConfigMap and of a Secret.

use base64::Engine;
use serde_json::Value;

use super::Type::{Bool, Bytes, Map, Text};
use super::meta::ANY_OBJECT;
use super::{BASE64, Shape, omit_zero, optional};
use crate::json;

pub(crate) static CONFIG_MAP: Shape = Shape::new(&[
    optional("immutable", Bool),
    omit_zero("data", Map(&Text)),
    omit_zero("binaryData", Map(&Bytes)),
])
.extending(&ANY_OBJECT);

pub(crate) static SECRET: Shape = Shape::new(&[
    optional("immutable", Bool),
    omit_zero("data", Map(&Bytes)),
    omit_zero("stringData", Map(&Text)),
    omit_zero("type", Text).or_text("Opaque"),
])
.extending(&ANY_OBJECT)
.finished_by(move_string_data);

fn move_string_data(secret: &mut Value) {
    let texts = json::remove(secret, &["stringData"]).unwrap_or_default();
    for (key, text) in json::entries(&texts) {
        json::set(secret, &["data", key], BASE64.encode(json::text(text)));
    }
}
