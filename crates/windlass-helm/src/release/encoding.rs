//! A release in its Secret: JSON, gzipped, in base64 twice.

use std::io::{self, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::{Value, json};

use super::Release;
use crate::Error;

const MAX_UNPACKED_BYTES: u64 = 128 << 20;
const MAX_SECRET_BYTES: usize = 1 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

impl Release {
    /// Reads the content of a record's Secret.
    pub fn from_secret(secret: &Value) -> Result<Self, Error> {
        let twice = secret["data"]["release"].as_str();
        let twice = twice.ok_or_else(|| Error::new("it has no key `release`"))?;
        let bytes = BASE64_STANDARD
            .decode(twice)
            .and_then(|once| BASE64_STANDARD.decode(once));
        let bytes = bytes.map_err(|_| Error::new("it is not base64"))?;
        if !bytes.starts_with(&GZIP_MAGIC) {
            return Self::from_json(&bytes);
        }
        let mut json = Vec::new();
        let mut unpacked = GzDecoder::new(&*bytes).take(MAX_UNPACKED_BYTES);
        unpacked
            .read_to_end(&mut json)
            .map_err(Error::during("it cannot be unpacked"))?;
        if unpacked.limit() == 0 {
            let limit = MAX_UNPACKED_BYTES >> 20;
            return Err(Error::new(format!("it unpacks to more than {limit} MiB")));
        }
        Self::from_json(&json)
    }

    /// The `data` of its Secret, which must leave `headroom` bytes free.
    pub(crate) fn to_data(&self, headroom: usize) -> Result<Value, Error> {
        let pack = || {
            let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
            io::Write::write_all(&mut gzip, &serde_json::to_vec(&self.fields)?)?;
            gzip.finish()
        };
        let once =
            BASE64_STANDARD.encode(pack().map_err(Error::during("cannot pack the release"))?);
        if once.len() + headroom > MAX_SECRET_BYTES {
            return Err(Error::new(format!(
                "the release is too large to store: its chart, values and manifest take {} KiB compressed, and Helm keeps them in one Secret of at most 1 MiB",
                once.len() >> 10
            )));
        }
        Ok(json!({"release": BASE64_STANDARD.encode(once)}))
    }
}
