mod account;
mod visibility;

use std::{fmt, sync::Arc, time::Duration};

use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::time::Instant;
use windlass_object::{Event, Key, ObjectId};

use crate::{Cache, Object, Writer};
use account::{Account, Written};

pub(crate) use account::Effect;

const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);
/// A key that has written nothing for this long is forgotten, once the watches show its writes.
const MEMORY: Duration = Duration::from_secs(150);

/// One controller's record of what it wrote for each key. Clones share it.
///
/// - Write through [`writer`](Self::writer).
/// - Before each reconcile, [`settle`](Self::settle), so that reads show the earlier writes.
/// - Queue keys through [`unless_echo`](Self::unless_echo), so that those writes wake nobody.
#[derive(Clone)]
pub struct Ledger {
    books: Arc<Books>,
    patience: Duration,
}

struct Books {
    cache: Cache,
    accounts: DashMap<Key, Account>,
    swept: Mutex<Instant>,
}

impl Ledger {
    /// An empty ledger over the watches of `cache`.
    pub fn new(cache: &Cache) -> Self {
        Self {
            books: Arc::new(Books {
                cache: cache.clone(),
                accounts: DashMap::new(),
                swept: Mutex::new(Instant::now()),
            }),
            patience: DEFAULT_PATIENCE,
        }
    }

    /// How long [`settle`](Self::settle) waits for a watch before it has that one list afresh. The
    /// default is 30 s.
    #[must_use]
    pub fn settle_timeout(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// A writer whose writes are recorded for `key`.
    pub fn writer(&self, key: Key, field_manager: &str) -> Writer {
        (self.books.cache.writer(field_manager)).recorded_in(self.clone(), key)
    }

    /// Waits until every running watch shows what was written for `key`. It never gives up: a watch
    /// that lags is replaced by a fresh list.
    ///
    /// A watch whose selector hides the written object need only drop its older versions. Where a
    /// reply was lost, the server is asked what there is to wait for. It is safe to cancel.
    pub async fn settle(&self, key: &Key) {
        self.sweep();
        let accounts = &self.books.accounts;
        let writes = accounts.get(key).map(|account| account.unseen());
        let Some(writes) = writes.filter(|writes| !writes.is_empty()) else {
            return;
        };
        visibility::wait_for_all(&self.books.cache, &writes, self.patience).await;
        if let Some(mut account) = accounts.get_mut(key) {
            account.mark_seen(&writes);
        }
    }

    /// Calls `wake`, unless `event` is the echo of a write for `key`.
    ///
    /// An echo is the watch event of a write that created its object, or that had a version
    /// precondition and made a new version. Nothing else is hidden: not a delete, a re-list, or the
    /// same event for another key. While a write for `key` awaits its reply, the judgement waits
    /// too, and `wake` is called later.
    pub fn unless_echo(
        &self,
        key: &Key,
        event: &Event<Object>,
        wake: impl FnOnce() + Send + 'static,
    ) {
        let wake = match self.books.accounts.get_mut(key) {
            Some(mut account) => account.in_era(self.era()).judge(event, wake),
            None => Some(wake),
        };
        if let Some(wake) = wake {
            wake();
        }
    }

    fn era(&self) -> u64 {
        self.books.cache.upstream().era()
    }

    /// Frees the oldest writes that the watches show. The key may not run again for hours.
    fn forget_shown(&self, key: &Key) {
        let Books {
            cache, accounts, ..
        } = &*self.books;
        let oldest = || accounts.get(key).and_then(|it| it.oldest_but_last());
        while let Some(written) = oldest().map(|it| [it])
            && visibility::are_shown(cache, &written)
            && let Some(mut account) = accounts.get_mut(key)
        {
            account.mark_seen(&written);
        }
    }

    fn sweep(&self) {
        let now = Instant::now();
        if let Some(mut swept) = self.books.swept.try_lock()
            && now >= *swept + MEMORY
        {
            *swept = now;
            let accounts = &self.books.accounts;
            accounts.retain(|_, account| {
                account.is_in_use(now, MEMORY)
                    || !visibility::are_shown(&self.books.cache, &account.unseen())
            });
            accounts.shrink_to_fit();
        }
    }
}

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ledger").finish_non_exhaustive()
    }
}

/// A write that awaits its reply. Dropping it records the effect, so a cancelled write counts too.
pub(crate) struct InFlight<'a> {
    account: Option<(&'a Ledger, &'a Key)>,
    id: ObjectId,
    effect: Effect,
}

impl<'a> InFlight<'a> {
    pub(crate) fn begin(account: Option<(&'a Ledger, &'a Key)>, id: &ObjectId) -> Self {
        if let Some((ledger, key)) = account {
            ledger.sweep();
            ledger
                .books
                .accounts
                .entry(key.clone())
                .or_default()
                .begin();
        }
        Self {
            account,
            id: id.clone(),
            effect: Effect::Nothing,
        }
    }

    /// Sets what is recorded if nothing more is learnt.
    pub(crate) fn ends(&mut self, effect: Effect) {
        self.effect = effect;
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let Some((ledger, key)) = self.account else {
            return;
        };
        let effect = std::mem::replace(&mut self.effect, Effect::Nothing);
        let ended = ledger.books.cache.now();
        if !matches!(effect, Effect::Nothing) {
            let (kind, namespace) = (self.id.gvk().group_kind(), self.id.key().namespace());
            for informer in ledger.books.cache.informers_of(kind, namespace) {
                informer.feed.retry_discovery();
            }
        }
        let wakes = (ledger.books.accounts.get_mut(key)).map(|mut account| {
            account.in_era(ledger.era()).finish(
                Written {
                    id: self.id.clone(),
                    effect,
                    ended,
                },
                Instant::now(),
            )
        });
        wakes.into_iter().flatten().for_each(|wake| wake());
        ledger.forget_shown(key);
    }
}
