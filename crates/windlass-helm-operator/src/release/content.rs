//! The body of a record: JSON, gzipped, in base64 twice.

use std::io::{Read, Write as _};

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, value::RawValue};
use tokio::task::spawn_blocking;
use windlass::{
    cache::{Cache, Write, Writer},
    ownership::manifest,
};

use super::Record;

const MAX_BYTES: u64 = 128 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub(crate) struct Content {
    pub(crate) chart: String,
    pub(crate) chart_version: String,
    pub(crate) is_server_side: bool,
    manifest: String,
    hooks: Vec<String>,
}

#[derive(Deserialize)]
struct Stored {
    chart: StoredChart,
    #[serde(default)]
    manifest: String,
    hooks: Option<Vec<StoredHook>>,
    apply_method: Option<String>,
}

#[derive(Deserialize)]
struct StoredChart {
    metadata: ChartMetadata,
}

#[derive(Deserialize)]
struct ChartMetadata {
    name: String,
    version: String,
}

#[derive(Deserialize)]
struct StoredHook {
    #[serde(default)]
    manifest: String,
}

/// The top-level fields, unparsed, so that an edit keeps all the others exactly.
type Fields = std::collections::BTreeMap<String, Box<RawValue>>;

impl Content {
    pub(crate) async fn objects(&self) -> Result<Vec<Value>> {
        parse(self.manifest.clone()).await
    }

    pub(crate) async fn hooks(&self) -> Result<Vec<Value>> {
        parse(self.hooks.join("\n---\n")).await
    }
}

async fn parse(stream: String) -> Result<Vec<Value>> {
    let objects = spawn_blocking(move || manifest::parse(stream.as_bytes())).await?;
    objects.context("cannot read the release's manifest")
}

impl Record {
    pub(crate) async fn content(&self, cache: &Cache) -> Result<Content> {
        let secret = self.secret(cache).await?;
        let stored: Stored = spawn_blocking(move || decode(&secret))
            .await?
            .with_context(|| format!("cannot read {}", self.id()))?;
        Ok(Content {
            chart: stored.chart.metadata.name,
            chart_version: stored.chart.metadata.version,
            is_server_side: stored.apply_method.as_deref() == Some("ssa"),
            manifest: stored.manifest,
            hooks: stored
                .hooks
                .into_iter()
                .flatten()
                .map(|hook| hook.manifest)
                .collect(),
        })
    }

    /// Sets Helm's status of the revision, unless the record has changed since it was listed.
    pub(crate) async fn mark(
        &self,
        writer: &Writer,
        status: &'static str,
        why: &'static str,
    ) -> Result<()> {
        let edit = move |secret: &mut Value, fields: &mut Fields| {
            secret["metadata"]["labels"]["status"] = status.into();
            let info = fields.get("info").map_or("{}", |info| info.get());
            let mut info: Map<String, Value> = serde_json::from_str(info)?;
            info.insert("status".into(), status.into());
            info.insert("description".into(), why.into());
            fields.insert("info".into(), serde_json::value::to_raw_value(&info)?);
            Ok(())
        };
        let edited = self.edit(writer, edit).await;
        edited.with_context(|| format!("cannot mark revision {} as {status}", self.revision()))
    }

    pub(crate) async fn set_objects(&self, writer: &Writer, objects: Vec<Value>) -> Result<()> {
        self.edit(writer, move |_, fields| {
            let stream = serde_json::value::to_raw_value(&manifest::write(&objects)?)?;
            fields.insert("manifest".into(), stream);
            Ok(())
        })
        .await
    }

    /// Takes the references to an owner out of the manifest and the hooks. Once it is gone, the
    /// garbage collector would delete whatever Helm made from them.
    pub(crate) async fn drop_references(&self, writer: &Writer, owner_uid: &str) -> Result<()> {
        let uid = owner_uid.to_owned();
        let clean = move |stream: &mut Value| {
            let mut objects = manifest::parse(stream.as_str().unwrap_or_default().as_bytes())?;
            for object in &mut objects {
                if let Some(Value::Array(references)) =
                    object.pointer_mut("/metadata/ownerReferences")
                {
                    references.retain(|reference| reference["uid"] != *uid);
                }
            }
            *stream = manifest::write(&objects)?.into();
            anyhow::Ok(())
        };
        self.edit(writer, move |_, fields| {
            for (_, raw) in fields
                .iter_mut()
                .filter(|(name, _)| ["manifest", "hooks"].contains(&name.as_str()))
            {
                let mut field: Value = serde_json::from_str(raw.get())?;
                match &mut field {
                    Value::Array(hooks) => hooks
                        .iter_mut()
                        .filter_map(|hook| hook.get_mut("manifest"))
                        .try_for_each(&clean)?,
                    Value::String(_) => clean(&mut field)?,
                    _ => {}
                }
                *raw = serde_json::value::to_raw_value(&field)?;
            }
            Ok(())
        })
        .await
    }

    async fn edit(
        &self,
        writer: &Writer,
        edit: impl FnOnce(&mut Value, &mut Fields) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let mut secret = self.secret(writer.cache()).await?;
        secret["metadata"]["resourceVersion"] = self.meta().resource_version().into();
        let secret = spawn_blocking(move || {
            let mut fields = decode(&secret)?;
            edit(&mut secret, &mut fields)?;
            let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
            gzip.write_all(&serde_json::to_vec(&fields)?)?;
            let once = BASE64_STANDARD.encode(gzip.finish()?);
            secret["data"]["release"] = BASE64_STANDARD.encode(once).into();
            anyhow::Ok(secret)
        });
        writer.write(Write::replace(secret.await??)).await?;
        Ok(())
    }

    async fn secret(&self, cache: &Cache) -> Result<Value> {
        let secret = cache.read_live(&self.id()).await?;
        Ok(secret
            .with_context(|| format!("{} has vanished", self.id()))?
            .decode()?)
    }
}

pub(super) fn decode<T: DeserializeOwned>(secret: &Value) -> Result<T> {
    let twice = secret["data"]["release"]
        .as_str()
        .context("it has no key `release`")?;
    let once = BASE64_STANDARD.decode(twice);
    let bytes = once.and_then(|once| BASE64_STANDARD.decode(once));
    let mut json = bytes.map_err(|_| anyhow!("it is not base64"))?;
    if json.starts_with(&GZIP_MAGIC) {
        let gzip = std::mem::take(&mut json);
        GzDecoder::new(&*gzip)
            .take(MAX_BYTES + 1)
            .read_to_end(&mut json)?;
        ensure!(
            json.len() as u64 <= MAX_BYTES,
            "it unpacks to more than {} MiB",
            MAX_BYTES >> 20
        );
    }
    // serde's message would quote the content.
    serde_json::from_slice(&json).map_err(|_| anyhow!("it does not hold a Helm release"))
}
