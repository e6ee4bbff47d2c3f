use std::time::{Duration, SystemTime};

use crate::Keyring;

const HOST: &str = "hooks.system.svc";

fn day(number: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs((20_000 + number) * 86_400)
}

fn shown(keyring: &Keyring) -> String {
    String::from_utf8(keyring.files()["tls.crt"].clone()).unwrap()
}

#[test]
fn a_certificate_has_its_name_and_its_end() {
    let keyring = Keyring::new(HOST, day(10)).unwrap();
    assert!(keyring.is_for(HOST) && !keyring.is_for("other.system.svc"));
    assert!(keyring.lasts_until(day(9)) && !keyring.lasts_until(day(11)));
    assert!(Keyring::new("::1", day(1)).unwrap().is_for("::1"));
    let error = Keyring::new("no host", day(1)).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"cannot make a certificate for "no host""#
    );
}

#[test]
fn a_client_and_a_server_that_are_one_step_apart_agree() {
    let old = Keyring::new(HOST, day(10)).unwrap();
    let staged = old.renew(HOST, day(20)).unwrap();
    let steps = [
        old,
        staged.clone(),
        staged.advance(),
        staged.advance().advance(),
    ];
    for pair in steps.windows(2) {
        assert!(pair[0].ca_bundle().contains(&shown(&pair[1])));
        assert!(pair[1].ca_bundle().contains(&shown(&pair[0])));
        assert_eq!(
            Keyring::from_files(&pair[1].files()).as_ref(),
            Some(&pair[1])
        );
    }
    assert_eq!(
        steps.each_ref().map(Keyring::is_renewing),
        [false, true, true, false]
    );
    assert!(steps[3].lasts_until(day(19)));
    assert!(!steps[3].ca_bundle().contains(&shown(&steps[0])));
}

#[test]
fn damaged_files_are_no_keyring() {
    let [ours, other] = [1, 2].map(|end| Keyring::new(HOST, day(end)).unwrap().files());
    for name in ["tls.crt", "tls.key", "ca.crt"] {
        for damage in [other[name].clone(), vec![0xff], vec![]] {
            let mut files = ours.clone();
            files.insert(name.to_owned(), damage);
            assert_eq!(Keyring::from_files(&files), None, "{name}");
        }
    }
}
