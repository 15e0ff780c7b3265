//! Health and metrics: gRPC health on the Flight port, and probes and Prometheus over HTTP.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;
use tonic::server::NamedService;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::flight::{Gateway, Transport};

const TICK: Duration = Duration::from_secs(1);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) struct Monitor {
    gateway: Arc<Gateway>,
    draining: CancellationToken,
    registry: Registry,
}

impl Monitor {
    pub(super) fn new(gateway: Arc<Gateway>, draining: CancellationToken) -> Self {
        let mut registry = Registry::default();
        gateway.engine.register_metrics(&mut registry);
        gateway.register_metrics(&mut registry);
        registry.register_collector(Box::new(Process));
        Self { gateway, draining, registry }
    }

    pub(super) fn routes(self: Arc<Self>) -> Router {
        Router::new()
            .route("/livez", get(async || "alive\n"))
            .route("/readyz", get(async |State(monitor): State<Arc<Self>>| monitor.readiness()))
            .route("/metrics", get(async |State(monitor): State<Arc<Self>>| monitor.metrics()))
            .fallback(async || (StatusCode::NOT_FOUND, "try /livez, /readyz or /metrics\n"))
            .with_state(self)
    }

    /// Keeps gRPC health true and frees expired state, until the gateway drains.
    pub(super) async fn watch(self: Arc<Self>, health: HealthReporter) {
        let mut reported = None;
        while !self.draining.is_cancelled() {
            if reported.is_some() {
                self.draining.run_until_cancelled(tokio::time::sleep(TICK)).await;
            }
            self.gateway.sweep();
            let is_ready = self.readiness().0.is_success();
            if reported.replace(is_ready) != Some(is_ready) {
                let status =
                    if is_ready { ServingStatus::Serving } else { ServingStatus::NotServing };
                for service in ["", Transport::NAME] {
                    health.set_service_status(service, status).await;
                }
            }
        }
    }

    fn readiness(&self) -> (StatusCode, &'static str) {
        if self.draining.is_cancelled() {
            (StatusCode::SERVICE_UNAVAILABLE, "draining\n")
        } else if self.gateway.engine.is_ready() {
            (StatusCode::OK, "ready\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "no cluster is reachable\n")
        }
    }

    fn metrics(&self) -> impl IntoResponse + use<> {
        let mut body = String::new();
        let encoded = text::encode(&mut body, &self.registry);
        encoded
            .map(|()| ([(header::CONTENT_TYPE, OPEN_METRICS)], body))
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    }
}

/// Memory and descriptors, where there is a `/proc` to tell them.
#[derive(Debug)]
struct Process;

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> std::fmt::Result {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let bytes = |field: &str| {
            let value = status.lines().find_map(|line| line.strip_prefix(field))?;
            Some(value.trim().strip_suffix(" kB")?.parse::<i64>().ok()? * 1024)
        };
        let descriptors = std::fs::read_dir("/proc/self/fd").ok().map(|all| all.count() as i64);
        for (name, help, value) in [
            ("process_resident_memory_bytes", "Memory in use.", bytes("VmRSS:")),
            ("process_peak_resident_memory_bytes", "The most memory ever in use.", bytes("VmHWM:")),
            ("process_open_fds", "Open files and sockets.", descriptors),
        ] {
            let Some(gauge) = value.map(ConstGauge::new) else {
                continue;
            };
            gauge.encode(encoder.encode_descriptor(name, help, None, gauge.metric_type())?)?;
        }
        Ok(())
    }
}
