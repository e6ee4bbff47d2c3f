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
const LARGEST_PAGE: usize = 2000;
/// Pages are most of a short list's peak memory, and round trips are most of a long one's time. So
/// within these bounds, a page is this part of what has been read.
const PAGE_BYTES: RangeInclusive<usize> = 512 << 10..=2 << 20;
const PAGE_PART: usize = 128;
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

impl List<'_> {
    /// Gives no resource version, so the snapshot has every write that came before it. `keep` may
    /// leave an object out.
    pub(crate) async fn run<T>(
        &self,
        mut keep: impl FnMut(&Raw<'_>) -> Result<Option<T>, Cause>,
    ) -> Result<Listed<T>, Cause> {
        let (mut items, mut token) = (Vec::new(), String::new());
        let (mut limit, mut restarts) = (FIRST_PAGE, 0);
        let (mut requested, mut bytes_read) = (None, 0);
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
            bytes_read += reply.body.len();
            let page_bytes = (bytes_read / PAGE_PART).clamp(*PAGE_BYTES.start(), *PAGE_BYTES.end());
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
