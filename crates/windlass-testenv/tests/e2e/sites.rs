//! A small controller that is right, unless it is given one of the classic flaws.
//!
//! For each Site it keeps a ConfigMap with the Site's text, which a finalizer cleans up.

use std::collections::BTreeMap;
use std::iter::{from_fn, once};
use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use http::Method;
use kube::Client;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use windlass_testenv::Run;

type Fallible<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flaw {
    None,
    CreatesBeforeItsFinalizer,
    TrustsItsCache,
    ActsOnlyOnEdges,
    RewritesItsStatus,
    WritesAtEachResync,
}

/// A list, or one object that a watch reported.
enum News {
    Sites { listed: bool, names: Vec<Value> },
    Map { name: Value, exists: bool },
}

struct Controller {
    flaw: Flaw,
    client: Client,
    sites: String,
    maps: String,
    cached_maps: BTreeMap<String, bool>,
}

pub(crate) async fn run(run: Run, flaw: Flaw) {
    let mut controller = Controller {
        flaw,
        client: run.client(),
        sites: run.path("example.com/v1", "sites"),
        maps: run.path("v1", "configmaps"),
        cached_maps: BTreeMap::new(),
    };
    let (sender, mut news) = mpsc::unbounded_channel();
    for path in [controller.sites.clone(), controller.maps.clone()] {
        let (client, sender) = (run.client(), sender.clone());
        tokio::spawn(async move {
            loop {
                let _ = follow(&client, &path, &sender).await;
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        });
    }
    while let Some(first) = news.recv().await {
        if flaw == Flaw::TrustsItsCache {
            // Long enough for a prompt watch to hide the flaw, as it does in most tests.
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
        let mut due = Vec::new();
        for news in once(first).chain(from_fn(|| news.try_recv().ok())) {
            match news {
                News::Map { name, exists } => {
                    controller.cached_maps.insert(name.to_string(), exists);
                }
                News::Sites { listed: true, .. } if flaw == Flaw::ActsOnlyOnEdges => {}
                News::Sites { names, .. } => due.extend(names),
            }
        }
        due.dedup();
        for name in &due {
            while controller.reconcile(name.as_str().unwrap()).await.is_err() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }
}

async fn follow(client: &Client, path: &str, news: &mpsc::UnboundedSender<News>) -> Fallible {
    let tell = |listed, exists, objects: &[Value]| {
        let names = objects
            .iter()
            .map(|object| object["metadata"]["name"].clone());
        if path.ends_with("sites") {
            let _ = news.send(News::Sites {
                listed,
                names: names.collect(),
            });
        } else {
            names.for_each(|name| drop(news.send(News::Map { name, exists })));
        }
    };
    let list = send(client, Method::GET, path, Value::Null).await?;
    tell(true, true, list["items"].as_array().unwrap());
    let version = list["metadata"]["resourceVersion"].as_str().unwrap();
    let request = http::Request::get(format!("{path}?watch=true&resourceVersion={version}"));
    let mut lines = client
        .request_stream(request.body(Vec::new())?)
        .await?
        .lines();
    while let Some(line) = lines.next().await {
        let mut event: Value = serde_json::from_str(&line?)?;
        if event["type"] != "ERROR" {
            tell(false, event["type"] != "DELETED", &[event["object"].take()]);
        }
    }
    Ok(())
}

impl Controller {
    async fn reconcile(&self, name: &str) -> Fallible {
        let path = format!("{}/{name}", self.sites);
        let site = send(&self.client, Method::GET, &path, Value::Null).await?;
        let maps = send(&self.client, Method::GET, &self.maps, Value::Null).await?;
        let maps = maps["items"].as_array().unwrap();
        let map_path = |map: &Value| {
            format!(
                "{}/{}",
                self.maps,
                map["metadata"]["name"].as_str().unwrap()
            )
        };
        let patch = async |path: &str, patch| send(&self.client, Method::PATCH, path, patch).await;
        let finalizers = |list| json!({"metadata": {"finalizers": list}});
        if site.is_null() {
            return Ok(());
        }
        if site["metadata"]["deletionTimestamp"].is_string() {
            for map in maps {
                send(&self.client, Method::DELETE, &map_path(map), json!({})).await?;
            }
            return patch(&path, finalizers(json!([]))).await.map(drop);
        }

        let add_finalizer = async || match site["metadata"]["finalizers"].is_null() {
            true => patch(&path, finalizers(json!(["example.com/maps"])))
                .await
                .map(drop),
            false => Ok(()),
        };
        if self.flaw != Flaw::CreatesBeforeItsFinalizer {
            add_finalizer().await?;
        }
        let data = json!({"text": site["spec"]["text"]});
        let is_cached = self.cached_maps.values().any(|exists| *exists);
        if maps.is_empty() || (self.flaw == Flaw::TrustsItsCache && !is_cached) {
            let map = json!({"metadata": {"generateName": "site-"}, "data": data});
            send(&self.client, Method::POST, &self.maps, map).await?;
        } else if maps[0]["data"] != data {
            patch(&map_path(&maps[0]), json!({"data": data})).await?;
        }
        if self.flaw == Flaw::CreatesBeforeItsFinalizer {
            add_finalizer().await?;
        }

        let mut status = data;
        if self.flaw == Flaw::RewritesItsStatus {
            status["checked"] = jiff::Timestamp::now().to_string().into();
        }
        if site["status"] != status || self.flaw == Flaw::WritesAtEachResync {
            patch(&format!("{path}/status"), json!({"status": status})).await?;
        }
        Ok(())
    }
}

/// Gives null for a 404.
async fn send(client: &Client, method: Method, path: &str, body: Value) -> Fallible<Value> {
    let media = if method == Method::PATCH {
        "application/merge-patch+json"
    } else {
        "application/json"
    };
    let request = http::Request::builder()
        .method(method)
        .uri(path)
        .header("content-type", media);
    match client
        .request(request.body(body.to_string().into_bytes())?)
        .await
    {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Value::Null),
        reply => Ok(reply?),
    }
}
