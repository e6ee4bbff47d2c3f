//! Takes the desired children in order, each stage once the one before it is ready.

use windlass_status::Readiness;

use crate::{
    Action, Decision, Live, State, converge, decision::Next, kinds::is_foundation,
    situation::Situation,
};

/// How far the stages have come.
pub(crate) struct Progress {
    /// So many of the children have been looked at.
    pub(crate) reached: usize,
    /// Every stage has passed, and the server has refused no child.
    pub(crate) is_complete: bool,
}

pub(crate) fn walk<'a, O: Live>(
    situation: &Situation<'a, '_, O>,
    decision: &mut Decision<'a, O>,
) -> Progress {
    let desired = situation.desired;
    let mut progress = Progress {
        reached: 0,
        is_complete: !desired.is_guess,
    };
    let mut stage = 0;
    while progress.is_complete && stage <= desired.last_stage {
        let first_state = decision.states.len();
        for unusable in desired.unusable.iter().filter(|it| it.stage == stage) {
            decision.states.push(State::new(
                &unusable.id,
                Action::Refuse,
                unusable.problem.clone(),
            ));
        }
        // Namespaces and definitions come first, and the rest need them.
        for are_foundations in [true, false] {
            let rest = desired.children.iter().skip(progress.reached);
            for child in rest
                .take_while(|it| it.stage == stage && is_foundation(it.id.gvk()) == are_foundations)
            {
                let next = converge::next(situation, child, &mut decision.runs);
                decision.add(next);
                progress.reached += 1;
            }
            if !decision.is_final() {
                return Progress {
                    is_complete: false,
                    ..progress
                };
            }
        }
        for state in decision.states.iter_mut().skip(first_state) {
            state.is_awaited |= stage < desired.last_stage;
            progress.is_complete &= lets_pass(situation, state);
        }
        stage += 1;
    }
    let reason = if desired.is_guess {
        "a view had not listed yet"
    } else {
        "an earlier stage is not ready"
    };
    let later = desired
        .unusable
        .iter()
        .filter(|it| it.stage >= stage)
        .map(|it| &it.id);
    for id in desired
        .children
        .iter()
        .skip(progress.reached)
        .map(|it| &it.id)
        .chain(later)
    {
        decision.add(Next::Rest(State {
            is_unreached: !desired.is_guess,
            ..State::new(id, Action::Wait, reason)
        }));
    }
    progress
}

fn lets_pass<O: Live>(situation: &Situation<'_, '_, O>, state: &mut State<O>) -> bool {
    let facts = situation.observed.objects.get(&(&state.id).into());
    if !state.is_awaited {
        // A quarrel over one name says nothing against the set, so it does not hold up the pruning.
        return state.action != Action::Refuse
            || state.is_anothers
            || facts.is_some_and(|it| it.is_contended);
    }
    if !matches!(state.action, Action::Keep | Action::Drifted) {
        return false;
    }
    // A child that is meant to stay away is no reason to wait.
    if state.readiness.is_none() && (state.live.is_some() || state.action == Action::Drifted) {
        state.readiness = facts.map(|it| it.readiness().clone());
    }
    state
        .readiness
        .as_ref()
        .is_none_or(|it| *it == Readiness::Ready)
}
