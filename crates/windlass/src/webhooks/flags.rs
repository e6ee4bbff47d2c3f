use std::path::PathBuf;

use http::Uri;
use windlass_webhook::Configuration;

use super::{SERVICE_PORT, service_name};
use crate::Address;

/// Where webhooks are served. Put these into your own flags with `#[command(flatten)]`.
///
/// The defaults suit a Deployment behind [`Webhooks::service`](crate::Webhooks::service).
#[derive(Clone, Debug, Default, clap::Parser)]
#[command(about = None, long_about = None)]
#[group(id = "windlass-webhooks")]
pub struct WebhookFlags {
    /// Where to serve webhooks, or 0 to neither serve nor install them [default: :9443]
    #[arg(long, value_name = "ADDRESS")]
    pub(super) webhook_bind_address: Option<Address>,

    /// The Service whose port 443 leads here [default: the name of the manager, and -webhook]
    #[arg(long, value_name = "NAME")]
    webhook_service: Option<String>,

    /// The namespace of that Service, and of the certificate's Secret [default: that of the pod]
    #[arg(long, value_name = "NAME")]
    pub(super) webhook_namespace: Option<String>,

    /// Where the API server finds a program outside the cluster, such as https://127.0.0.1:9443
    #[arg(long, value_name = "URL", value_parser = url, conflicts_with = "webhook_service")]
    #[allow(rustdoc::bare_urls, reason = "this is the text of --help")]
    webhook_url: Option<Uri>,

    /// A folder with tls.crt, tls.key and perhaps ca.crt [default: make and renew a certificate]
    #[arg(long, value_name = "DIR")]
    pub(super) webhook_cert_dir: Option<PathBuf>,
}

impl WebhookFlags {
    /// How the API server calls the program, and the name that it expects in the certificate.
    pub(super) fn endpoint(&self, program: &str, namespace: &str) -> (Configuration, String) {
        if let Some(url) = &self.webhook_url {
            let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
            return (
                Configuration::at_url(program, &url.to_string()),
                host.to_owned(),
            );
        }
        let service = (self.webhook_service.clone()).unwrap_or_else(|| service_name(program));
        let configuration = Configuration::at_service(program, namespace, &service, SERVICE_PORT);
        (configuration, format!("{service}.{namespace}.svc"))
    }
}

fn url(text: &str) -> Result<Uri, &'static str> {
    let is_usable =
        |url: &Uri| url.scheme_str() == Some("https") && url.path() == "/" && url.query().is_none();
    (text.parse().ok().filter(is_usable)).ok_or("write https://HOST or https://HOST:PORT")
}
