//! `HTTPS_PROXY` and `NO_PROXY`, as client-go follows them. `kube` alone ignores them in a Pod, sends
//! loopback through the proxy, and exempts no subdomain of a name.

use std::env;

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::Config;

use crate::BoxError;

const NEVER_PROXIED: &str = "localhost,127.0.0.0/8,::1";

pub(super) fn as_in_environment(mut config: Config) -> Result<Config, BoxError> {
    let variable = |names: [&str; 2]| {
        let mut values = names.into_iter().filter_map(|name| env::var(name).ok());
        values.find(|value| !value.is_empty())
    };
    if let Some(proxy) = variable(["HTTPS_PROXY", "https_proxy"]) {
        let exempt = variable(["NO_PROXY", "no_proxy"]).unwrap_or_default();
        config.proxy_url = choose(&config, &proxy, &exempt)?;
    }
    Ok(config)
}

fn choose(config: &Config, proxy: &str, exempt: &str) -> Result<Option<Uri>, BoxError> {
    if config
        .proxy_url
        .as_ref()
        .is_some_and(|own| proxy.parse::<Uri>().ok().as_ref() != Some(own))
    {
        // The kubeconfig names a proxy of its own.
        return Ok(config.proxy_url.clone());
    }
    let scheme = if proxy.contains("://") { "" } else { "http://" };
    // The text may hold a password, so the error does not quote it.
    let url: Uri = (format!("{scheme}{proxy}").parse()).map_err(|_| "HTTPS_PROXY is not a URL")?;

    // The matcher knows neither ports nor `*.`, and its `*` leaves out addresses.
    let server = &config.cluster_url;
    let port = format!(":{}", server.port_u16().unwrap_or(443));
    let entries = exempt.split(',').map(|entry| match entry.trim() {
        "*" => "*,0.0.0.0/0,::/0",
        entry => entry.trim_start_matches('*').trim_end_matches(&port),
    });
    let exempt = Vec::from_iter(entries.chain([NEVER_PROXIED])).join(",");
    let matcher = Matcher::builder().https("http://proxy").no(exempt).build();
    Ok(matcher.intercept(server).map(|_| url))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, own: Option<&str>, exempt: &str) -> Option<String> {
        let mut config = Config::new(server.parse().unwrap());
        config.proxy_url = own.map(|url| url.parse().unwrap());
        choose(&config, "proxy:3128", exempt)
            .unwrap()
            .map(|url| url.to_string())
    }

    #[test]
    fn no_proxy_takes_what_go_takes() {
        for (server, exempt, is_proxied) in [
            ("https://10.96.0.1", "", true),
            ("https://10.96.0.1", ".svc, 10.96.0.0/12,", false),
            ("https://10.96.0.1", "*", false),
            ("https://10.96.0.1", "10.96.0.1:443", false),
            ("https://10.96.0.1:6443", "10.96.0.1:443", true),
            ("https://[fd00::1]", "fd00::/8", false),
            ("https://api.example.com", "example.com", false),
            ("https://api.example.com", "*.example.com", false),
            ("https://api.example.com", "ample.com", true),
            ("https://127.0.0.1:6443", "", false),
            ("https://localhost:6443", "", false),
            ("http://api.example.com", "", false),
        ] {
            let expected = is_proxied.then(|| "http://proxy:3128/".to_owned());
            assert_eq!(
                chosen(server, None, exempt),
                expected,
                "{server} with {exempt:?}"
            );
        }
    }

    #[test]
    fn a_kubeconfigs_own_proxy_wins() {
        let own = "http://other:8080/";
        assert_eq!(chosen("https://localhost", Some(own), "").unwrap(), own);
    }
}
