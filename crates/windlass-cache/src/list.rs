//! Reads a collection page by page, so that at most two pages are in memory unpacked.

use std::{ops::RangeInclusive, pin::pin, sync::Arc, time::Duration};

use http::Method;
use serde::Deserialize;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Detail,
    cache::Upstream,
    error::Cause,
    object::Raw,
    query::Filter,
    request::{Reply, Request},
    share::Membership,
};

const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
/// Small, because nothing is known yet of the objects' size.
pub(crate) const FIRST_PAGE: usize = 50;
const LARGEST_PAGE: usize = 10_000;
/// Pages are most of a short list's peak memory. But for each page the server walks all that is
/// left, so once a list has shown itself to be long, they double up to the larger size.
const PAGE_BYTES: RangeInclusive<usize> = 512 << 10..=8 << 20;
const LONG_LIST_OBJECTS: usize = 16_000;
const LONG_LIST_BYTES: usize = 128 << 20;
/// After this many expired continue tokens the list fails, and its caller backs off.
const RESTARTS: u32 = 3;

/// Each page takes a connection, and a watch of many namespaces lists them all at its start.
pub(crate) const PAGES_AT_ONCE: usize = 32;
/// A page that takes longer gives up its turn, so that one dead API holds up no other kind.
const LONGEST_TURN: Duration = Duration::from_secs(10);

pub(crate) struct List<'a> {
    pub(crate) upstream: &'a Upstream,
    pub(crate) path: &'a str,
    pub(crate) filter: &'a Filter,
    pub(crate) detail: Detail,
}

/// A consistent snapshot of a collection.
pub(crate) struct Listed<T> {
    pub(crate) items: Vec<T>,
    pub(crate) version: String,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<Raw<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

/// How much of a list has been read, and the size of its pages.
#[derive(Default)]
struct Pacing {
    objects: usize,
    bytes: usize,
    page_bytes: usize,
}

impl Pacing {
    fn next_page_bytes(&mut self, objects: usize, bytes: usize) -> usize {
        self.objects += objects;
        self.bytes += bytes;
        let is_long = self.objects > LONG_LIST_OBJECTS || self.bytes > LONG_LIST_BYTES;
        let grown = self.page_bytes << u8::from(is_long);
        self.page_bytes = grown.clamp(*PAGE_BYTES.start(), *PAGE_BYTES.end());
        self.page_bytes
    }
}

impl List<'_> {
    /// Gives no resource version, so the snapshot has every write that came before it. `keep` may
    /// leave an object out.
    pub(crate) async fn run<T>(
        &self,
        mut keep: impl FnMut(&Raw<'_>) -> Result<Option<T>, Cause>,
    ) -> Result<Listed<T>, Cause> {
        let (mut items, mut token) = (Vec::new(), String::new());
        let (mut limit, mut restarts) = (FIRST_PAGE, 0);
        let (mut requested, mut pacing) = (None, Pacing::default());
        loop {
            let fetching = (requested.take()).unwrap_or_else(|| self.fetch_page(limit, &token, 0));
            let reply = match fetching.await.map_err(Cause::transport)? {
                Ok(reply) => reply,
                Err(Cause::TooLarge(_)) if limit > 1 => {
                    limit = limit.div_ceil(16);
                    continue;
                }
                Err(cause) if cause.code() == Some(410) && restarts < RESTARTS => {
                    restarts += 1;
                    items.clear();
                    token.clear();
                    continue;
                }
                Err(cause) => return Err(cause),
            };
            let page: Page<'_> = reply.parse()?;
            let objects = page.items.unwrap_or_default();
            token = page.metadata.r#continue;
            let page_bytes = pacing.next_page_bytes(objects.len(), reply.body.len());
            if let Some(object_bytes) = reply.body.len().checked_div(objects.len()) {
                // A list that outlived its snapshot needs fewer, larger pages.
                limit = (page_bytes / object_bytes.max(1)).clamp(1, LARGEST_PAGE) << (2 * restarts);
            }
            if !token.is_empty() {
                requested = Some(self.fetch_page(limit, &token, page_bytes / 8 * 9));
                // Lets the request leave before this thread is busy.
                tokio::task::yield_now().await;
            }
            for object in &objects {
                items.extend(keep(object)?);
            }
            if token.is_empty() {
                let version = page.metadata.resource_version;
                return Ok(Listed { items, version });
            }
        }
    }

    /// The same for a store, which needs only the version while its share has no shard.
    pub(crate) async fn run_for_share<T>(
        &self,
        keep: impl FnMut(&Raw<'_>) -> Result<Option<T>, Cause>,
    ) -> Result<Listed<T>, Cause> {
        if !(self.filter.membership.as_ref()).is_some_and(Membership::is_empty) {
            return self.run(keep).await;
        }
        let (items, version) = (Vec::new(), self.version().await?);
        Ok(Listed { items, version })
    }

    /// The collection's present version, for the price of one object.
    pub(crate) async fn version(&self) -> Result<String, Cause> {
        let reply = self
            .fetch_page(1, "", 0)
            .await
            .map_err(Cause::transport)??;
        let page: Page<'_> = reply.parse()?;
        Ok(page.metadata.resource_version)
    }

    /// In a task of its own, so that the server makes one page while we pack the one before.
    fn fetch_page(
        &self,
        limit: usize,
        token: &str,
        expected_bytes: usize,
    ) -> AbortOnDropHandle<Result<Reply, Cause>> {
        let request = Request::new(Method::GET, self.path.to_owned())
            .filter(self.filter)
            .parameter("limit", limit)
            .parameter("continue", token)
            .expecting(expected_bytes);
        let request = match self.detail {
            Detail::Metadata => request.accept(METADATA_LIST),
            _ => request,
        };
        let (client, turns) = (
            self.upstream.client.clone(),
            Arc::clone(&self.upstream.page_turns),
        );
        AbortOnDropHandle::new(tokio::spawn(async move {
            let turn = turns.acquire().await;
            let mut fetching = pin!(request.fetch_patiently(&client));
            if let Ok(reply) = tokio::time::timeout(LONGEST_TURN, &mut fetching).await {
                return reply;
            }
            drop(turn);
            fetching.await
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many pages a list takes, and the size of the last.
    fn pages(count: usize, object_bytes: usize) -> (usize, usize) {
        let (mut pacing, mut limit, mut pages) = (Pacing::default(), FIRST_PAGE, 0);
        while pacing.objects < count {
            limit = pacing.next_page_bytes(limit, limit * object_bytes) / object_bytes;
            pages += 1;
        }
        (pages, pacing.page_bytes)
    }

    #[test]
    fn a_short_list_has_small_pages_and_a_long_one_has_few() {
        assert_eq!(pages(15_000, 1024), (31, 512 << 10));
        assert!(matches!(pages(150_000, 1024), (..60, 0x80_0000)));
        assert!(matches!(pages(10_000, 100 << 10), (..400, 0x80_0000)));
    }
}
