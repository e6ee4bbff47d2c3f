//! Sends spans to an OpenTelemetry collector, as the `OTEL_*` variables say.

mod collector;

use opentelemetry::{Key, trace::TracerProvider};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tracing::{Subscriber, level_filters::LevelFilter};
use tracing_subscriber::{Layer, filter::Targets, registry::LookupSpan};

use crate::{BoxError, ManagerError};
use collector::Collector;

/// A layer that does nothing but let [`flush`] find the provider in the subscriber.
struct Provider(SdkTracerProvider);

impl<S: Subscriber> Layer<S> for Provider {}

/// None unless an endpoint is set. `program` is the default name of the service.
pub(crate) fn layer<S>(
    program: Option<&str>,
) -> Result<Option<impl Layer<S> + use<S>>, ManagerError>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let is = |name, value| variable(name).is_some_and(|it| it.eq_ignore_ascii_case(value));
    let is_off = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
    if is_off || setting("ENDPOINT").is_none() {
        return Ok(None);
    }
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(exporter().map_err(ManagerError::Traces)?)
        .with_resource(resource(program))
        .build();
    // The log level has no say: the debug output of libraries can hold the bodies of Secrets, and
    // kube warns with the whole text of a reply that does not decode.
    let filter = Targets::new()
        .with_default(LevelFilter::INFO)
        .with_targets(["kube_client", "kube_runtime"].map(|it| (it, LevelFilter::OFF)));
    let spans = tracing_opentelemetry::layer().with_tracer(provider.tracer("windlass"));
    Ok(Some(spans.and_then(Provider(provider)).with_filter(filter)))
}

/// Sends the spans that have ended. The SDK gives that 5 seconds.
pub(crate) async fn flush() {
    let provider = tracing::dispatcher::get_default(|subscriber| {
        subscriber.downcast_ref::<Provider>().map(|it| it.0.clone())
    });
    if let Some(provider) = provider
        && let Ok(Err(error)) = tokio::task::spawn_blocking(move || provider.force_flush()).await
    {
        tracing::warn!(%error, "the last spans were not sent");
    }
}

fn exporter() -> Result<SpanExporter, BoxError> {
    if let Some((name, protocol)) = setting("PROTOCOL").filter(|it| it.1 != "http/protobuf") {
        return Err(format!("{name} is {protocol:?}, and only http/protobuf is spoken").into());
    }
    let builder = SpanExporter::builder().with_http();
    Ok(builder.with_http_client(Collector::from_env()?).build()?)
}

fn resource(program: Option<&str>) -> Resource {
    let detected = Resource::builder().build();
    let name = detected.get(&Key::new("service.name"));
    let is_unnamed = name.is_none_or(|it| it.as_str().starts_with("unknown_service"));
    match program.filter(|_| is_unnamed) {
        Some(name) => Resource::builder()
            .with_service_name(name.to_owned())
            .build(),
        None => detected,
    }
}

/// The name and value of an exporter's variable. The one for traces beats the general one.
fn setting(suffix: &str) -> Option<(String, String)> {
    ["TRACES_", ""].into_iter().find_map(|signal| {
        let name = format!("OTEL_EXPORTER_OTLP_{signal}{suffix}");
        variable(&name).map(|value| (name, value))
    })
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
