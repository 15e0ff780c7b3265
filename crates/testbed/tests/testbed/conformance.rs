//! The same requests go to the simulator and, where it is installed, to the real server.
//!
//! Each test states what both must answer. With the server, their replies are also compared byte for
//! byte, and seeded random requests look for differences that nobody thought of.

mod filters;
mod indexes;
mod info;
mod records;
mod scans;

use std::fmt::Debug;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use aeroflight_testbed::sim::Record;
use aeroflight_testbed::{Options, Testbed};

/// Runs `observe` on one simulated node and on the real one, and checks that they agree.
#[track_caller]
fn agreed<T: Debug + PartialEq>(observe: impl Fn(&Testbed) -> Vec<T>) -> Vec<T> {
    static SIMULATOR: LazyLock<Testbed> =
        LazyLock::new(|| Testbed::start(Options::default()).unwrap());
    let simulated = observe(&SIMULATOR);
    if let Some(real) = Testbed::real().map(observe) {
        let pairs = simulated.iter().zip(&real);
        let differences: Vec<String> = pairs
            .filter(|(simulated, real)| simulated != real)
            .map(|(simulated, real)| format!("simulator: {simulated:?}\n   server: {real:?}"))
            .collect();
        assert!(
            differences.is_empty(),
            "{} differences:\n{}",
            differences.len(),
            differences[..differences.len().min(10)].join("\n")
        );
        assert_eq!(simulated.len(), real.len());
    }
    simulated
}

/// Runs assertions on both.
fn on_both(check: impl Fn(&Testbed)) {
    agreed(|bed| vec![check(bed)]);
}

fn load(bed: &Testbed, set: &str, records: impl IntoIterator<Item = Record>) {
    bed.enable_set_index(set);
    bed.load(set, records);
}

fn numbered(count: i64) -> impl Iterator<Item = Record> {
    (0..count).map(|key| Record::new(key).bin("n", key))
}

/// The first keys whose records fall in partition 0 of a set.
fn keys_in_one_partition(set: &str, count: usize) -> Vec<i64> {
    let is_in_first = |key: &i64| {
        aeroflight_testbed::sim::wire::partition_of(&Record::new(*key).digest(set)) == 0
    };
    (0..).filter(is_in_first).take(count).collect()
}

#[track_caller]
fn eventually(is_so: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_so() {
        assert!(Instant::now() < deadline, "it never came to be");
        std::thread::sleep(Duration::from_millis(10));
    }
}
