//! The messages of `proto/`.

#![allow(unreachable_pub, reason = "prost makes everything public")]

include!(concat!(env!("OUT_DIR"), "/aeroflight.v1.rs"));

#[allow(clippy::enum_variant_names, reason = "the names are those of Flight.proto")]
pub(crate) mod actions {
    include!(concat!(env!("OUT_DIR"), "/flight_actions.rs"));
}
