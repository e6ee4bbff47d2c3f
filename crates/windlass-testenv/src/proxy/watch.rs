//! Relays the events of one watch, through the rules that delay or hold them.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::fault::{Stage, expiry_event};
use super::server::Body;
use super::{Request, State};
use crate::error::BoxError;

#[derive(Clone, Copy, Debug)]
pub(super) enum Interruption {
    Cut,
    Expire,
    Silence,
}

pub(super) struct OpenWatch {
    pub(super) request: Request,
    interruption: oneshot::Sender<Interruption>,
}

impl OpenWatch {
    pub(super) fn is_open(&self) -> bool {
        !self.interruption.is_closed()
    }

    /// Says whether it was still open.
    pub(super) fn interrupt(self, how: Interruption) -> bool {
        self.interruption.send(how).is_ok()
    }
}

type Line = Result<Bytes, BoxError>;

pub(super) fn relay(state: Arc<State>, request: Request, upstream: kube::client::Body) -> Body {
    static IDS: AtomicU64 = AtomicU64::new(0);
    let (interruption, interrupted) = oneshot::channel();
    {
        let mut watches = state.watches.lock();
        watches.retain(OpenWatch::is_open);
        watches.push(OpenWatch {
            request: request.clone(),
            interruption,
        });
    }
    let (sender, lines) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        tokio::select! {
            () = sender.closed() => {}
            () = read_lines(upstream, &sender) => {}
        }
    });
    let relay = Relay {
        id: IDS.fetch_add(1, Ordering::Relaxed),
        state,
        request,
        lines,
    };
    let lines = futures::stream::unfold(Some((relay, interrupted)), |open| async {
        let (mut relay, mut interrupted) = open?;
        let how = tokio::select! {
            biased;
            how = &mut interrupted => how.unwrap_or(Interruption::Cut),
            line = relay.next_line() => return Some((line?, Some((relay, interrupted)))),
        };
        drop(relay);
        match how {
            Interruption::Cut => Some((Err("cut by the test".into()), None)),
            Interruption::Expire => Some((Ok(expiry_event()), None)),
            Interruption::Silence => pending().await,
        }
    });
    StreamBody::new(lines.map(|line| line.map(Frame::data))).boxed_unsync()
}

/// Reads ahead of the client, so that each delay counts from its own event's arrival.
async fn read_lines(
    mut upstream: kube::client::Body,
    lines: &mpsc::UnboundedSender<(Instant, Line)>,
) {
    let send = |line| drop(lines.send((Instant::now(), line)));
    let mut line = BytesMut::new();
    while let Some(frame) = upstream.frame().await {
        let data = match frame {
            Ok(frame) => frame.into_data().unwrap_or_default(),
            Err(error) => return send(Err(error.into())),
        };
        for piece in data.split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            if line.ends_with(b"\n") {
                send(Ok(line.split().freeze()));
            }
        }
    }
}

struct Relay {
    id: u64,
    state: Arc<State>,
    request: Request,
    lines: mpsc::UnboundedReceiver<(Instant, Line)>,
}

impl Relay {
    async fn next_line(&mut self) -> Option<Line> {
        let (arrived, line) = self.lines.recv().await?;
        let rules = self.state.rules.lock().clone();
        for rule in rules.iter().filter(|rule| rule.stage() == Stage::Events) {
            if rule.takes_watch(self.id, &self.request) {
                rule.act(arrived).await;
            }
        }
        Some(line)
    }
}
