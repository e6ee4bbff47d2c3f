mod backlog;

use std::{
    fmt,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll},
    time::Duration,
};

use futures::{Stream, task::AtomicWaker};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use windlass_object::{Event, Origin};

use crate::{Object, View};
use backlog::Backlog;

/// How often to look whether a refused watch has been allowed. It makes no request.
const REFUSAL_POLL: Duration = Duration::from_secs(1);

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
    _announcer: Option<AbortOnDropHandle<()>>,
}

/// The informers' end of a subscription.
pub(crate) struct Inbox {
    backlog: Mutex<Backlog>,
    reader: AtomicWaker,
    /// The view's namespaces have changed, so the objects of a first list are news.
    is_past_initial: AtomicBool,
}

impl Subscription {
    pub(crate) fn new(inbox: Arc<Inbox>, view: View) -> Self {
        Self {
            inbox,
            view,
            _announcer: None,
        }
    }

    /// For a view with no fixed number of watches to count: it is synced once it has started.
    pub(crate) fn announcing_start(inbox: Arc<Inbox>, view: View) -> Self {
        let (told, awaited) = (Arc::clone(&inbox), view.clone());
        let announcer = tokio::spawn(async move {
            while awaited.started().await.is_err() {
                tokio::time::sleep(REFUSAL_POLL).await;
            }
            told.deliver(&[Notice::Synced]);
        });
        Self {
            inbox,
            view,
            _announcer: Some(AbortOnDropHandle::new(announcer)),
        }
    }
}

impl Inbox {
    /// An inbox that is synced once this many informers have replayed their objects.
    pub(crate) fn new(informers: usize) -> Arc<Self> {
        Arc::new(Self {
            backlog: Mutex::new(Backlog::new(informers)),
            reader: AtomicWaker::new(),
            is_past_initial: AtomicBool::new(false),
        })
    }

    pub(crate) fn end_initial_events(&self) {
        self.is_past_initial.store(true, SeqCst);
    }

    pub(crate) fn replay<'a>(&self, objects: impl Iterator<Item = &'a Object>) {
        let origin = match self.is_past_initial.load(SeqCst) {
            true => Origin::Relist,
            false => Origin::Initial,
        };
        let create = |object: &Object| Event::create(object.clone()).with_origin(origin);
        self.backlog.lock().replay(objects.map(create));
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
