//! `/metrics`, for Prometheus.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, PoisonError};

use axum::response::{IntoResponse, Response};
use http::header;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::{Registry, Unit};

use crate::access::Caller;
use crate::access_log::Entry;
use crate::channel_name::ChannelName;

/// Any other counts as `other`, so that clients cannot add series.
const METHODS: [&str; 5] = ["GET", "HEAD", "PUT", "POST", "DELETE"];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Series {
    /// `None` for a server's only channel, and for a request that reached none.
    channel: Option<ChannelName>,
    method: &'static str,
    status: u16,
}

#[derive(Default)]
struct Totals {
    requests: u64,
    bytes: u64,
    seconds: f64,
}

/// The totals are kept apart from any registry, since each token is shown only its own channels'.
#[derive(Default)]
pub(crate) struct Metrics {
    totals: Mutex<BTreeMap<Series, Totals>>,
}

impl Metrics {
    pub fn count(&self, channel: Option<&ChannelName>, entry: &Entry) {
        let series = Series {
            channel: channel.cloned(),
            method: METHODS
                .into_iter()
                .find(|known| *known == entry.method)
                .unwrap_or("other"),
            status: entry.status,
        };
        let mut all = self.totals.lock().unwrap_or_else(PoisonError::into_inner);
        let totals = all.entry(series).or_default();
        totals.requests += 1;
        totals.bytes += entry.bytes.filter(|_| entry.method != "HEAD").unwrap_or(0);
        totals.seconds += entry.seconds;
    }

    pub fn shown_to(&self, caller: &Caller) -> Response {
        let requests = Family::<_, Counter>::default();
        let bytes = Family::<_, Counter>::default();
        let seconds = Family::<_, Counter<f64, AtomicU64>>::default();
        let all = self.totals.lock().unwrap_or_else(PoisonError::into_inner);
        for (series, totals) in all
            .iter()
            .filter(|(series, _)| caller.sees(series.channel.as_ref()))
        {
            let labels = vec![
                (
                    "channel",
                    series
                        .channel
                        .as_ref()
                        .map(ToString::to_string)
                        .unwrap_or_default(),
                ),
                ("method", series.method.to_owned()),
                ("status", series.status.to_string()),
            ];
            requests.get_or_create(&labels).inc_by(totals.requests);
            bytes.get_or_create(&labels).inc_by(totals.bytes);
            seconds.get_or_create(&labels).inc_by(totals.seconds);
        }
        drop(all);
        let mut registry = Registry::with_prefix("repack");
        registry.register("requests", "Requests that were answered", requests);
        registry.register_with_unit(
            "response",
            "The lengths of the files that replies began to send",
            Unit::Bytes,
            bytes,
        );
        registry.register_with_unit(
            "response_wait",
            "The time until replies began",
            Unit::Seconds,
            seconds,
        );
        let mut text = String::new();
        encode(&mut text, &registry).expect("a string takes any text");
        let headers = [
            (
                header::CONTENT_TYPE,
                "application/openmetrics-text; version=1.0.0; charset=utf-8",
            ),
            (header::CACHE_CONTROL, "no-store"),
        ];
        (headers, text).into_response()
    }
}
