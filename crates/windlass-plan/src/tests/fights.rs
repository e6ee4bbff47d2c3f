use std::time::Duration;

use serde_json::json;

use super::{manifests::*, toy::Toy};

#[test]
fn repairs_slow_down_while_another_writer_undoes_them_and_speed_up_after_a_peace() {
    let child = with(map("one"), "word", "ours");
    let mut toy = Toy::with([child.clone()]);
    let mut repairs = Vec::new();
    let mut fight = |toy: &mut Toy, second| {
        toy.now = Duration::from_secs(second);
        toy.patch(&child, &json!({"spec": {"word": "theirs"}}));
        let is_shown = toy.apply([child.clone()])[0].fight.is_some();
        repairs.extend(toy.writes.first().map(|_| second));
        is_shown
    };
    let shown: Vec<_> = (0..70).map(|second| fight(&mut toy, second)).collect();
    assert!(!fight(&mut toy, 1000));
    assert_eq!(repairs, [0, 1, 2, 3, 4, 6, 10, 18, 34, 66, 1000]);
    assert_eq!(shown.iter().position(|it| *it), Some(5));
    assert!(shown[5..].iter().all(|it| *it));
}

#[test]
fn a_new_desired_form_is_applied_at_once_in_a_fight() {
    let child = |word| with(map("one"), "word", word);
    let mut toy = Toy::with([child("ours")]);
    for _ in 0..6 {
        toy.patch(&map("one"), &json!({"spec": {"word": "theirs"}}));
        toy.apply([child("ours")]);
    }
    assert_eq!(toy.writes, [""; 0]);
    toy.apply([child("new")]);
    assert_eq!(toy.writes, ["apply one"]);
}
