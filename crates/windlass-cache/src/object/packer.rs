//! Turns the objects of one watch into their stored form.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use serde_json::Value;
use windlass_object::{Gvk, Meta};

use super::{Encoding, Format, Object, Raw, Stored};
use crate::{Detail, error::Cause};

/// lz4 hashes the dictionary anew for each object, so a larger one costs time.
const DICTIONARY_BYTES: usize = 8 << 10;
/// The dictionary takes in the 1st, 8th, 64th... object, so one odd object does not spoil it, and
/// few dictionaries are ever alive.
const SAMPLE_SPACING: u64 = 8;

pub(crate) type Strip = Arc<dyn Fn(&Gvk, &mut Value) + Send + Sync>;

pub(crate) struct Packer {
    detail: Detail,
    strip: Option<Strip>,
    format: Arc<Format>,
    packed: u64,
    next_sample: u64,
}

impl Packer {
    pub(crate) fn new(gvk: Gvk, detail: Detail, strip: Option<Strip>) -> Self {
        let encoding = Encoding::NoBody;
        Self {
            detail,
            strip,
            format: Arc::new(Format { gvk, encoding }),
            packed: 0,
            next_sample: 1,
        }
    }

    pub(crate) fn detail(&self) -> Detail {
        self.detail
    }

    /// The lean metadata and the JSON, both as the user's hook leaves them.
    pub(crate) fn split(&self, raw: &Raw<'_>) -> Result<(Meta, String), Cause> {
        let gvk = &self.format.gvk;
        let stripped = self.stripped(raw).and_then(|json| {
            let stripped: Raw<'_> = serde_json::from_str(&json).ok()?;
            stripped.split_in_place_of(raw, gvk, self.detail).ok()
        });
        Ok(stripped.map_or_else(|| raw.split(gvk, self.detail), Ok)?)
    }

    /// An object that the hook cannot take, or spoils, is kept whole.
    fn stripped(&self, raw: &Raw<'_>) -> Option<String> {
        let (strip, gvk) = (self.strip.as_ref()?, &self.format.gvk);
        let mut object: Value = serde_json::from_str(&raw.json(gvk, self.detail).ok()?).ok()?;
        let identity = |object: &Value| {
            ["namespace", "name", "uid", "resourceVersion"].map(|f| object["metadata"][f].clone())
        };
        let before = identity(&object);
        catch_unwind(AssertUnwindSafe(|| strip(gvk, &mut object))).ok()?;
        (identity(&object) == before).then(|| object.to_string())
    }

    /// `relative` is an earlier version or a likely sibling, whose memory may be shared.
    pub(crate) fn pack(&mut self, mut meta: Meta, json: &str, relative: Option<&Object>) -> Object {
        if let Some(relative) = relative {
            meta.share_memory_with(relative.meta());
        }
        let body = match self.detail {
            Detail::Metadata => Box::default(),
            _ => self.compress(json.as_bytes()),
        };
        let format = Arc::clone(&self.format);
        Object(Arc::new(Stored { meta, format, body }))
    }

    fn compress(&mut self, json: &[u8]) -> Box<[u8]> {
        self.packed += 1;
        if self.packed == self.next_sample {
            self.next_sample = self.next_sample.saturating_mul(SAMPLE_SPACING);
            let sample = &json[..json.len().min(DICTIONARY_BYTES)];
            let older = self.dictionary();
            let dropped = (older.len() + sample.len()).saturating_sub(DICTIONARY_BYTES);
            let dictionary = [&older[dropped..], sample].concat();
            self.format = Arc::new(Format {
                gvk: self.format.gvk.clone(),
                encoding: Encoding::Lz4 { dictionary },
            });
        }
        // Copied, because shrinking the worst-case buffer in place would leave holes in the heap.
        lz4_flex::block::compress_prepend_size_with_dict(json, self.dictionary())
            .as_slice()
            .into()
    }

    fn dictionary(&self) -> &[u8] {
        match &self.format.encoding {
            Encoding::Lz4 { dictionary } => dictionary,
            Encoding::NoBody | Encoding::Json => &[],
        }
    }
}
