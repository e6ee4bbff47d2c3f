//! Asks the API server who a caller is, and whether they may read the metrics.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use http::{HeaderMap, Request, StatusCode, header};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};

/// A caller who was let in is not asked about again for this long. Refusals are not kept.
const TRUST: Duration = Duration::from_secs(60);
const DEADLINE: Duration = Duration::from_secs(10);
/// Anyone who reaches the port can cause a review, so only a few run at once.
const MAX_REVIEWS: usize = 4;

pub(super) struct Reviewer {
    client: kube::Client,
    reviews: Semaphore,
    admitted: Mutex<HashMap<[u8; 32], Instant>>,
}

impl Reviewer {
    pub(super) fn new(client: kube::Client) -> Self {
        Self {
            client,
            reviews: Semaphore::new(MAX_REVIEWS),
            admitted: Mutex::default(),
        }
    }

    pub(super) async fn admit(&self, headers: &HeaderMap) -> Result<(), StatusCode> {
        let token = bearer_token(headers).ok_or(StatusCode::UNAUTHORIZED)?;
        let digest = Sha256::digest(token).into();
        if self
            .admitted
            .lock()
            .get(&digest)
            .is_some_and(|since| since.elapsed() < TRUST)
        {
            return Ok(());
        }
        let verdict = timeout(DEADLINE, self.review(token))
            .await
            .map_err(anyhow::Error::from);
        verdict.flatten().unwrap_or_else(|error| {
            tracing::error!(
                error = format!("{error:#}"),
                "cannot review a caller of /metrics"
            );
            Err(StatusCode::INTERNAL_SERVER_ERROR)
        })?;
        let mut admitted = self.admitted.lock();
        admitted.retain(|_, since| since.elapsed() < TRUST);
        admitted.insert(digest, Instant::now());
        Ok(())
    }

    async fn review(&self, token: &str) -> Result<Result<(), StatusCode>> {
        let _turn = self.reviews.acquire().await?;
        let identity = self
            .ask(
                "authentication.k8s.io/v1/tokenreviews",
                json!({"token": token}),
            )
            .await?;
        if identity["authenticated"] != true {
            return Ok(Err(StatusCode::UNAUTHORIZED));
        }
        let user = &identity["user"];
        let question = json!({
            "user": user["username"],
            "uid": user["uid"],
            "groups": user["groups"],
            "extra": user["extra"],
            "nonResourceAttributes": {"verb": "get", "path": "/metrics"},
        });
        let answer = self
            .ask("authorization.k8s.io/v1/subjectaccessreviews", question)
            .await?;
        Ok(if answer["allowed"] == true {
            Ok(())
        } else {
            Err(StatusCode::FORBIDDEN)
        })
    }

    /// Posts a review, and returns its status.
    async fn ask(&self, resource: &str, spec: Value) -> Result<Value> {
        let request = Request::post(format!("/apis/{resource}"))
            .header(header::CONTENT_TYPE, "application/json")
            .body(serde_json::to_vec(&json!({"spec": spec}))?)?;
        let mut review: serde_json::Map<String, Value> = self.client.request(request).await?;
        Ok(review.remove("status").unwrap_or_default())
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}
