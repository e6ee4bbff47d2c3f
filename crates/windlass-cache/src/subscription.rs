mod backlog;

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures::{Stream, task::AtomicWaker};
use parking_lot::Mutex;
use windlass_object::{Event, Origin};

use crate::{Object, View};
use backlog::Backlog;

/// What a [`Subscription`] yields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Notice {
    /// An object changed. The view already shows this state, or a later one.
    Event(Event<Object>),
    /// Every object that existed at the start has been given, as [`Origin::Initial`]. Comes once.
    Synced,
    /// Some history was lost, to a re-list or because the subscriber lagged. The events so far
    /// still lead to the right state, but an object may have come and gone unseen.
    Gap,
}

/// The changes of a [`View`], as an endless stream. It keeps the view's watches running.
///
/// Each key's events come in order. Once more than 4,096 are unread, those of one key are merged
/// and a [`Notice::Gap`] follows, so the backlog never grows past a small multiple of the number
/// of objects.
pub struct Subscription {
    inbox: Arc<Inbox>,
    view: View,
}

/// The informers' end of a subscription.
pub(crate) struct Inbox {
    backlog: Mutex<Backlog>,
    reader: AtomicWaker,
}

impl Subscription {
    pub(crate) fn new(inbox: Arc<Inbox>, view: View) -> Self {
        Self { inbox, view }
    }
}

impl Inbox {
    /// An inbox that is synced once this many informers have replayed their objects.
    pub(crate) fn new(informers: usize) -> Arc<Self> {
        Arc::new(Self {
            backlog: Mutex::new(Backlog::new(informers)),
            reader: AtomicWaker::new(),
        })
    }

    pub(crate) fn replay<'a>(&self, objects: impl Iterator<Item = &'a Object>) {
        let initial = |object: &Object| Event::create(object.clone()).with_origin(Origin::Initial);
        self.backlog.lock().replay(objects.map(initial));
        self.reader.wake();
    }

    pub(crate) fn deliver(&self, notices: &[Notice]) {
        if !notices.is_empty() {
            self.backlog.lock().extend(notices);
            self.reader.wake();
        }
    }

    pub(crate) fn pop(&self) -> Option<Notice> {
        self.backlog.lock().pop()
    }
}

impl Stream for Subscription {
    type Item = Notice;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Notice>> {
        // A long backlog must not starve the reader's other work.
        let budget = std::task::ready!(tokio::task::coop::poll_proceed(cx));
        self.inbox.reader.register(cx.waker());
        let Some(notice) = self.inbox.pop() else {
            return Poll::Pending;
        };
        budget.made_progress();
        Poll::Ready(Some(notice))
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subscription").field(&self.view).finish()
    }
}
