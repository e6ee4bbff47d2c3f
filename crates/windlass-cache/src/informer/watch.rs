//! One watch connection, read line by line.

use std::{io, time::Duration};

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use http::Method;
use http_body_util::BodyExt;
use kube::core::Status;
use serde::Deserialize;
use tokio_util::{
    codec::{FramedRead, LinesCodec, LinesCodecError},
    io::StreamReader,
};

use crate::{
    Detail,
    error::Cause,
    list::List,
    object::Raw,
    request::{Request, within},
};

/// etcd takes 1.5 MiB by default, and JSON's escapes can make six bytes of one.
const LINE_LIMIT: usize = 16 << 20;
const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

pub(super) struct Watch {
    lines: BoxStream<'static, Result<String, LinesCodecError>>,
    idle_timeout: Duration,
}

pub(super) enum Line<'a> {
    Put(Raw<'a>),
    Gone(Raw<'a>),
    Bookmark(Raw<'a>),
}

impl Watch {
    /// Watches the collection that `list` read, from `version` on.
    pub(super) async fn open(list: &List<'_>, version: &str) -> Result<Self, Cause> {
        let (upstream, idle_timeout) = (list.upstream, list.upstream.idle_timeout);
        let mut request = Request::new(Method::GET, list.path.to_owned())
            .filter(list.filter)
            .parameter("watch", true)
            .parameter("allowWatchBookmarks", true)
            .parameter("resourceVersion", version)
            // Ending now and then spreads watches over the API servers.
            .parameter("timeoutSeconds", 300 + upstream.random.u64() % 300);
        if list.detail == Detail::Metadata {
            request = request.accept(METADATA);
        }
        let response = within(idle_timeout, request.open(&upstream.client)).await?;
        let chunks = response.into_body().into_data_stream();
        let reader = StreamReader::new(chunks.map_err(io::Error::other));
        Ok(Self {
            lines: FramedRead::new(reader, LinesCodec::new_with_max_length(LINE_LIMIT)).boxed(),
            idle_timeout,
        })
    }

    /// The next line, or none if the server ended the watch or has been silent for too long.
    pub(super) async fn next(&mut self) -> Result<Option<String>, Cause> {
        match tokio::time::timeout(self.idle_timeout, self.lines.next()).await {
            Err(_) | Ok(None) => Ok(None),
            Ok(Some(Ok(line))) => Ok(Some(line)),
            Ok(Some(Err(LinesCodecError::Io(error)))) => Err(Cause::transport(error)),
            Ok(Some(Err(LinesCodecError::MaxLineLengthExceeded))) => {
                Err(Cause::TooLarge(LINE_LIMIT))
            }
        }
    }
}

#[derive(Deserialize)]
struct Wire<T> {
    r#type: Type,
    object: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Type {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

impl<'a> Line<'a> {
    pub(super) fn parse(line: &'a str) -> Result<Self, Cause> {
        let wire: Wire<Raw<'a>> = match serde_json::from_str(line) {
            Ok(wire) => wire,
            Err(cut_short) if cut_short.is_eof() => return Err(Cause::transport(cut_short)),
            Err(error) => return Err(error.into()),
        };
        match wire.r#type {
            Type::Added | Type::Modified => Ok(Self::Put(wire.object)),
            Type::Deleted => Ok(Self::Gone(wire.object)),
            Type::Bookmark => Ok(Self::Bookmark(wire.object)),
            Type::Error => {
                let wire: Wire<Box<Status>> = serde_json::from_str(line)?;
                Err(Cause::Refused(wire.object))
            }
        }
    }
}

/// Whether watching again from the same version would fail the same way.
pub(super) fn needs_a_list(cause: &Cause) -> bool {
    matches!(cause, Cause::TooLarge(_) | Cause::Malformed(_))
        || matches!(cause.code(), Some(404 | 410))
        || is_rewound(cause)
}

/// Whether the server is behind our version, which means that etcd was restored from a backup.
pub(super) fn is_rewound(cause: &Cause) -> bool {
    let details = cause.status().and_then(|status| status.details.as_ref());
    let mut causes = details.into_iter().flat_map(|details| &details.causes);
    matches!(cause, Cause::Rewound(..)) || causes.any(|it| it.reason == "ResourceVersionTooLarge")
}
