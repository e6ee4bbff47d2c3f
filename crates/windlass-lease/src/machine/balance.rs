//! Who should hold which shard.

use std::collections::{BTreeMap, BTreeSet};

/// Spreads the shards evenly over `members`, moving as few as possible.
///
/// `holders` has each shard's current holder. A shard whose holder is no member, because it is
/// leaving or dead, stays where it is until it is free. Replicas that see the same Leases reach the
/// same answer, and the answer does not change while they carry it out, in whatever order.
pub(super) fn assign<'a>(
    holders: &[Option<&'a str>],
    members: &BTreeSet<&'a str>,
) -> Vec<Option<&'a str>> {
    let Some(share) = holders.len().checked_div(members.len()) else {
        return holders.to_vec();
    };
    let held = |member| {
        holders
            .iter()
            .filter(|holder| **holder == Some(member))
            .count()
    };

    // The remainder goes first to those who already have more than their share.
    let mut ranked: Vec<&str> = members.iter().copied().collect();
    ranked.sort_by_cached_key(|member| held(*member) <= share);
    let remainder = holders.len() % members.len();
    let mut room: BTreeMap<&str, usize> = ranked
        .into_iter()
        .enumerate()
        .map(|(rank, member)| (member, share + usize::from(rank < remainder)))
        .collect();

    let mut assigned = holders.to_vec();
    for holder in &mut assigned {
        match holder.and_then(|member| room.get_mut(member)) {
            Some(0) => *holder = None,
            Some(room) => *room -= 1,
            None => {}
        }
    }
    let mut takers = room
        .into_iter()
        .flat_map(|(member, room)| std::iter::repeat_n(member, room));
    for holder in assigned.iter_mut().filter(|holder| holder.is_none()) {
        *holder = takers.next();
    }
    assigned
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

    fn holders() -> impl Strategy<Value = Vec<Option<&'static str>>> {
        prop::collection::vec(prop::option::of(prop::sample::select(&NAMES[..])), 1..40)
    }

    fn count(holders: &[Option<&str>], member: &str) -> usize {
        holders
            .iter()
            .filter(|holder| **holder == Some(member))
            .count()
    }

    #[test]
    fn a_shard_stays_with_a_holder_that_is_no_member() {
        let assigned = assign(&[Some("gone"), None], &["a"].into());
        assert_eq!(assigned, [Some("gone"), Some("a")]);
    }

    proptest! {
        #[test]
        fn shares_differ_by_at_most_one(holders in holders()) {
            let assigned = assign(&holders, &NAMES.into());
            let shares = NAMES.map(|member| count(&assigned, member));
            prop_assert_eq!(shares.iter().sum::<usize>(), holders.len());
            prop_assert!(shares.iter().max().unwrap() - shares.iter().min().unwrap() <= 1);
        }

        #[test]
        fn a_join_moves_only_the_newcomers_share(shards in 1..64_usize, newcomer in 0..5_usize) {
            let newcomer = NAMES[newcomer];
            let others = NAMES.into_iter().filter(|name| *name != newcomer).collect();
            let before = assign(&vec![None; shards], &others);
            let after = assign(&before, &NAMES.into());
            let moved = before.iter().zip(&after).filter(|(from, to)| from != to).count();
            prop_assert_eq!(moved, shards / NAMES.len());
            prop_assert_eq!(count(&after, newcomer), moved);
        }

        #[test]
        fn a_step_towards_the_plan_takes_no_other_shard_from_its_holder(
            holders in holders(),
            shard in any::<prop::sample::Index>(),
        ) {
            let plan = assign(&holders, &NAMES.into());
            let shard = shard.index(holders.len());
            let mut next = holders.clone();
            if holders[shard] != plan[shard] {
                next[shard] = if holders[shard].is_some() { None } else { plan[shard] };
            }
            let next_plan = assign(&next, &NAMES.into());
            for shard in (0..holders.len()).filter(|shard| next[*shard] == plan[*shard]) {
                prop_assert_eq!(next_plan[shard], plan[shard]);
            }
        }
    }
}
