//! The faults that one process can live through.

use std::time::Duration;

use fastrand::Rng;
use windlass_testenv::{Fault, Match, Proxy, Reply};

pub(crate) fn inject(proxy: &Proxy, random: &mut Rng) {
    let write = Match::writes().nth(random.usize(1..12));
    let requests = Match::any().skip(random.usize(..20)).times(2);
    let lag = Duration::from_millis(random.u64(..1500));
    match random.u8(..10) {
        0 => _ = proxy.add(write, Fault::drop_request()),
        1 => _ = proxy.add(write, Fault::drop_reply()),
        2 => _ = proxy.add(write, Fault::fail(409)),
        3 => _ = proxy.add(write, Fault::reply(Reply::status(429).retry_after(1))),
        4 => _ = proxy.add(write, Fault::replace_reply(Reply::status(504))),
        5 => _ = proxy.add(requests, Fault::fail(500)),
        6 => _ = proxy.add(Match::watches(), Fault::delay_events(lag)),
        7 => _ = proxy.add(Match::watches(), Fault::hold_events()),
        8 => _ = proxy.cut_watches(Match::watches()),
        _ => _ = proxy.expire_watches(Match::watches()),
    }
}
