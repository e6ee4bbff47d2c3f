use std::{sync::Arc, time::Duration};

use crate::search::Wanted;

/// A lookup that gave no mapping.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Reason>);

#[derive(Clone, Debug, thiserror::Error)]
enum Reason {
    #[error("the server does not serve {0}")]
    NoSuchKind(Wanted),
    #[error("discovery failed while looking up {0}")]
    DiscoveryFailed(Wanted, #[source] Failure),
    #[error("discovery failed while listing every kind")]
    ListingFailed(#[source] Failure),
}

impl Error {
    /// Whether discovery worked and does not list the kind.
    ///
    /// Otherwise discovery failed, and the kind may well exist: try again, and do not conclude
    /// that its objects are gone.
    pub fn is_no_such_kind(&self) -> bool {
        matches!(*self.0, Reason::NoSuchKind(_))
    }

    pub(crate) fn listing(failure: Failure) -> Self {
        Self(Box::new(Reason::ListingFailed(failure)))
    }

    pub(crate) fn new(wanted: Wanted, failure: Option<Failure>) -> Self {
        Self(Box::new(match failure {
            Some(failure) => Reason::DiscoveryFailed(wanted, failure),
            None => Reason::NoSuchKind(wanted),
        }))
    }
}

/// Why part of discovery is unknown. Every lookup that waited for a request shares its failure.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("cannot read {path}")]
    Fetch {
        path: String,
        source: Arc<FetchError>,
    },
    #[error("the server reports that the API {0} is unavailable")]
    Stale(String),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum FetchError {
    #[error("no reply within {0:?}")]
    TimedOut(Duration),
    #[error("the server answered {0}")]
    Status(http::StatusCode),
    #[error("the reply is larger than {0} bytes")]
    TooLarge(usize),
    #[error("the reply is not a discovery document")]
    Malformed(#[from] serde_json::Error),
    #[error("the reply lists no API groups")]
    NoGroups,
    #[error(transparent)]
    Transport(Box<dyn std::error::Error + Send + Sync>),
}
