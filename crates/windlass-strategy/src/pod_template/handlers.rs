//! Probes and lifecycle hooks.

use super::network::validate_port_reference;
use crate::field::Field;
use crate::schema::Shape;
use crate::schema::container::{HOOK, PROBE};
use crate::{Reason, syntax};

const LINUX_SIGNALS: &[&str] = &[
    "SIGABRT",
    "SIGALRM",
    "SIGBUS",
    "SIGCHLD",
    "SIGCLD",
    "SIGCONT",
    "SIGFPE",
    "SIGHUP",
    "SIGILL",
    "SIGINT",
    "SIGIO",
    "SIGIOT",
    "SIGKILL",
    "SIGPIPE",
    "SIGPOLL",
    "SIGPROF",
    "SIGPWR",
    "SIGQUIT",
    "SIGSEGV",
    "SIGSTKFLT",
    "SIGSTOP",
    "SIGSYS",
    "SIGTERM",
    "SIGTRAP",
    "SIGTSTP",
    "SIGTTIN",
    "SIGTTOU",
    "SIGURG",
    "SIGUSR1",
    "SIGUSR2",
    "SIGVTALRM",
    "SIGWINCH",
    "SIGXCPU",
    "SIGXFSZ",
    "SIGRTMIN",
    "SIGRTMAX",
];

pub(super) fn validate(container: &Field<'_>, spec: &Field<'_>) {
    let lifecycle = container.get("lifecycle");
    for hook in lifecycle.find_all(&["postStart", "preStop"]) {
        validate_handler(&hook, &HOOK, "sleep", |sleep| {
            sleep
                .get("seconds")
                .at(sleep)
                .within(0..=spec.get("terminationGracePeriodSeconds").int());
        });
    }
    if let Some(signal) = lifecycle.find("stopSignal") {
        validate_stop_signal(&signal, &spec.get("os"));
    }

    for probe in container.find_all(&["livenessProbe", "readinessProbe", "startupProbe"]) {
        validate_handler(&probe, &PROBE, "grpc", |grpc| {
            validate_port_reference(&grpc.get("port"))
        });
        let numbers = [
            "initialDelaySeconds",
            "timeoutSeconds",
            "periodSeconds",
            "successThreshold",
            "failureThreshold",
        ];
        probe
            .find_all(&numbers)
            .for_each(|number| number.not_negative());
        probe.get("terminationGracePeriodSeconds").positive();
    }
    for probe in container.find_all(&["livenessProbe", "startupProbe"]) {
        let threshold = probe.get("successThreshold");
        if threshold.int() != 1 {
            threshold.invalid("must be 1");
        }
    }
    if let Some(grace) = container
        .get("readinessProbe")
        .find("terminationGracePeriodSeconds")
    {
        grace.invalid("a readiness probe stops nothing, so it cannot have this");
    }
}

/// Probes and hooks share three actions, and each have a fourth of their `own`.
fn validate_handler(
    handler: &Field<'_>,
    shape: &Shape,
    own: &'static str,
    validate_own: impl Fn(&Field<'_>),
) {
    let mut chosen = ["exec", "httpGet", "tcpSocket", own]
        .into_iter()
        .filter(|name| handler.has(name));
    match chosen.next() {
        Some("exec") => handler.get("exec").require_fields(&["command"]),
        Some("httpGet") => validate_http_get(&handler.get("httpGet")),
        Some("tcpSocket") => validate_port_reference(&handler.get("tcpSocket").get("port")),
        Some(_) => validate_own(&handler.get(own)),
        None if shape.has_newer_choice(handler.value()) => {}
        None => handler.required(format!("needs one of exec, httpGet, tcpSocket and {own}")),
    }
    chosen.for_each(|name| handler.get(name).forbidden("only one action can be set"));
}

fn validate_http_get(request: &Field<'_>) {
    validate_port_reference(&request.get("port"));
    request.get("scheme").one_of(&["HTTP", "HTTPS"]);
    let headers = request.get("httpHeaders");
    headers
        .items()
        .for_each(|header| header.get("name").at(&headers).matches(syntax::HEADER_NAME));
}

fn validate_stop_signal(signal: &Field<'_>, os: &Field<'_>) {
    let is_real_time = |prefix: &str, last: u8| {
        (1..=last).any(|offset| signal.text() == format!("{prefix}{offset}"))
    };
    match os.text_of("name") {
        _ if !os.is_set() => signal.forbidden("needs spec.os.name"),
        "windows" => signal.one_of(&["SIGKILL", "SIGTERM"]),
        "linux"
            if !(LINUX_SIGNALS.contains(&signal.text())
                || is_real_time("SIGRTMIN+", 15)
                || is_real_time("SIGRTMAX-", 14)) =>
        {
            signal.report(
                Reason::NotSupported,
                "must be a Linux signal, such as SIGTERM",
            );
        }
        _ => {}
    }
}
