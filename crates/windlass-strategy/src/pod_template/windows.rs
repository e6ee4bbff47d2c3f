//! Windows options, and the fields that only one operating system has.

use super::all_containers;
use crate::field::Field;
use crate::syntax::{self, Syntax};

const MAX_CREDENTIAL_SPEC_BYTES: usize = 64 * 1024;
const LINUX_POD_FIELDS: &[&str] = &["hostUsers", "hostPID", "hostIPC", "shareProcessNamespace"];
const LINUX_SHARED_SECURITY: &[&str] = &[
    "appArmorProfile",
    "seLinuxOptions",
    "seccompProfile",
    "runAsUser",
    "runAsGroup",
];
const LINUX_POD_SECURITY: &[&str] = &[
    "fsGroup",
    "fsGroupChangePolicy",
    "sysctls",
    "supplementalGroups",
    "supplementalGroupsPolicy",
    "seLinuxChangePolicy",
];
const LINUX_CONTAINER_SECURITY: &[&str] = &[
    "capabilities",
    "readOnlyRootFilesystem",
    "privileged",
    "allowPrivilegeEscalation",
    "procMount",
];

const ACCOUNT: Syntax = Syntax::new(
    |text| {
        let well_formed = match text.split_once('\\') {
            Some((domain, user)) => is_domain(domain) && is_user(user),
            None => is_user(text),
        };
        well_formed && !text.contains(|c: char| c.is_ascii_control())
    },
    r#"must be USER or DOMAIN\USER, with a NetBIOS or DNS domain and a user of at most 104 bytes without any of "/\:;|=,+*?<>@[]"#,
);

pub(super) fn validate_pod(spec: &Field<'_>) {
    validate_host_processes(spec);
    let Some(os) = spec.find("os") else { return };
    let pod_context = spec.get("securityContext");
    let container_contexts = all_containers(spec).map(|container| container.get("securityContext"));
    match os.text_of("name") {
        "" => os.get("name").required(""),
        "linux" => {
            let options = [pod_context]
                .into_iter()
                .chain(container_contexts)
                .filter_map(|context| context.find("windowsOptions"));
            options.for_each(|options| options.forbidden("a Linux Pod cannot have this"));
        }
        "windows" => {
            let forbid = |holder: &Field<'_>, names: &[&'static str]| {
                holder
                    .find_all(names)
                    .for_each(|field| field.forbidden("a Windows Pod cannot have this"));
            };
            forbid(spec, LINUX_POD_FIELDS);
            forbid(&pod_context, LINUX_SHARED_SECURITY);
            forbid(&pod_context, LINUX_POD_SECURITY);
            for context in container_contexts {
                forbid(&context, LINUX_SHARED_SECURITY);
                forbid(&context, LINUX_CONTAINER_SECURITY);
            }
        }
        _ => os.get("name").at(&os).not_supported(&["linux", "windows"]),
    }
}

pub(super) fn validate_options(options: &Field<'_>) {
    options
        .get("gmsaCredentialSpecName")
        .matches(syntax::DNS_SUBDOMAIN);
    if let Some(credentials) = options.find("gmsaCredentialSpec")
        && !(1..=MAX_CREDENTIAL_SPEC_BYTES).contains(&credentials.text().len())
    {
        credentials.invalid(format!(
            "must be from 1 to {MAX_CREDENTIAL_SPEC_BYTES} bytes"
        ));
    }
    options.get("runAsUserName").matches(ACCOUNT);
}

fn validate_host_processes(spec: &Field<'_>) {
    fn setting<'a>(holder: &Field<'a>) -> Option<Field<'a>> {
        holder
            .find("securityContext")?
            .find("windowsOptions")?
            .find("hostProcess")
    }
    let of_pod = setting(spec).map(|field| field.is_true());
    let (mut on_host, mut isolated) = (false, false);
    for own in all_containers(spec).map(|container| setting(&container)) {
        if let Some(own) = own.as_ref().filter(|own| of_pod == Some(!own.is_true())) {
            own.invalid("must agree with the Pod's hostProcess");
        }
        let is_host_process = own.map(|own| own.is_true()).or(of_pod).unwrap_or_default();
        on_host |= is_host_process;
        isolated |= !is_host_process;
    }
    if on_host && isolated {
        spec.invalid("either all containers are host processes, or none");
    }
    if on_host && !spec.has("hostNetwork") {
        spec.get("hostNetwork")
            .invalid("must be true for host processes");
    }
}

fn is_domain(text: &str) -> bool {
    let is_net_bios = (1..=15).contains(&text.chars().count())
        && !text.starts_with('.')
        && !text.contains(|c| r#"/:*?"<>|"#.contains(c));
    is_net_bios
        || text.len() < 256
            && text
                .to_ascii_lowercase()
                .split('.')
                .all(|label| syntax::DNS_LABEL.allows(label))
}

fn is_user(text: &str) -> bool {
    text.len() <= 104
        && text.contains(|c| c != '.' && c != ' ')
        && !text.contains(|c| r#""/\:;|=,+*?<>@[]"#.contains(c))
}
