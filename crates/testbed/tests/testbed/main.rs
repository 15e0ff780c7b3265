//! Tests of the simulator against the real server, and of the record path under faults.

mod conformance;
mod faults;
mod injection;
mod login;
mod raw;
