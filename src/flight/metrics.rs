//! What the Flight service counts.

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tonic::Code;

const METHODS: [&str; 10] = [
    "Handshake",
    "ListFlights",
    "GetFlightInfo",
    "PollFlightInfo",
    "GetSchema",
    "DoGet",
    "DoPut",
    "DoExchange",
    "DoAction",
    "ListActions",
];

#[derive(Debug, Default)]
pub(super) struct Metrics {
    calls: Family<Call, Counter>,
    open_streams: Gauge,
    pub(super) sent_bytes: Counter,
    pub(super) sessions: Gauge,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Call {
    method: &'static str,
    code: String,
}

impl Metrics {
    pub(super) fn register(&self, registry: &mut Registry) {
        let registry = registry.sub_registry_with_prefix("aeroflight_flight");
        registry.register("calls", "Calls, by the status they began with", self.calls.clone());
        registry.register("open_streams", "Results being sent", self.open_streams.clone());
        registry.register("sent_bytes", "Bytes of results sent", self.sent_bytes.clone());
        registry.register("sessions", "Sessions held in memory", self.sessions.clone());
    }

    pub(super) fn count_call(&self, path: &str, code: Code) {
        // A client chooses the path, and must not be able to make labels without end.
        let name = path.rsplit('/').next();
        let method = METHODS.into_iter().find(|&known| Some(known) == name).unwrap_or("other");
        self.calls.get_or_create(&Call { method, code: format!("{code:?}") }).inc();
    }

    /// Counts a stream as open until the guard is dropped.
    pub(super) fn open_stream(&self) -> OpenStream {
        self.open_streams.inc();
        OpenStream(self.open_streams.clone())
    }
}

pub(super) struct OpenStream(Gauge);

impl Drop for OpenStream {
    fn drop(&mut self) {
        self.0.dec();
    }
}
