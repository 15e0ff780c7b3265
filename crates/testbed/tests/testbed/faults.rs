//! Seeded runs that disturb a cluster of three while scans, index queries, look-ups and writes go on.
//!
//! Every read must give each record exactly once or fail, no acknowledged write may be missing, and
//! nearly every fault of a single node must be ridden out without an error.
//!
//! `FAULT_RUNS` sets the number of runs, and `FAULT_SEED` the seed of the first.

mod workload;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{env, thread};

use aeroflight_testbed::{NAMESPACE, Options, Testbed};
use rand::prelude::*;

use self::workload::{INDEX, SET, WRITTEN_SET, Workload};

const MIN_SHARE_RIDDEN_OUT: f64 = 0.95;
const NODES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    /// The node stays away until the others have taken over, and then comes back empty.
    Kill,
    /// The node is back, empty, perhaps before the others have missed it.
    Restart,
    Pause,
    /// A fourth node joins, takes its share of the partitions, and is killed.
    AddNode,
    CutConnections,
    DropIndex,
    /// Of the set that is being written and scanned, not of the one whose records must all be found.
    Truncate,
}

const FAULTS: [Fault; 7] = [
    Fault::Kill,
    Fault::Restart,
    Fault::Pause,
    Fault::AddNode,
    Fault::CutConnections,
    Fault::DropIndex,
    Fault::Truncate,
];

#[derive(Debug, Default)]
struct Tally {
    runs: u64,
    ridden_out: u64,
    reads: u64,
    retries: u64,
    writes_acknowledged: usize,
    writes_in_doubt: usize,
}

#[test]
fn the_simulator_under_faults() {
    run_all(false, FAULTS.len() as u64, 600);
}

#[test]
#[ignore = "takes long and needs the real server; run by `make test-faults`"]
fn the_real_server_under_faults() {
    run_all(true, 200, 6000);
}

fn run_all(real: bool, default_runs: u64, records: i64) {
    let setting = |name| env::var(name).ok().map(|text| text.parse::<u64>().expect("a number"));
    let (first, runs) =
        (setting("FAULT_SEED").unwrap_or(0), setting("FAULT_RUNS").unwrap_or(default_runs));
    let bed =
        Testbed::start(Options { real, nodes: NODES, one_namespace: true, ..Options::default() })
            .unwrap();
    let workload = Workload::new(&bed, records);
    let mut spare_node = None;
    let mut tallies: BTreeMap<Fault, Tally> = BTreeMap::new();
    for seed in first..first + runs {
        let (fault, started) = (FAULTS[seed as usize % FAULTS.len()], Instant::now());
        let mut random = StdRng::seed_from_u64(seed);
        let running = workload.start(&mut random, fault == Fault::CutConnections);
        disturb(&bed, fault, &mut random, &mut spare_node);
        let outcome = running.finish(fault == Fault::Truncate);
        println!(
            "seed {seed}: {fault:?}, {:.1?}, {} reads, {} retries, errors {:?}",
            started.elapsed(),
            outcome.reads,
            outcome.retries,
            outcome.errors
        );
        let tally = tallies.entry(fault).or_default();
        tally.runs += 1;
        tally.ridden_out += u64::from(outcome.errors.is_empty());
        tally.reads += outcome.reads;
        tally.retries += outcome.retries;
        tally.writes_acknowledged += outcome.writes_acknowledged;
        tally.writes_in_doubt += outcome.writes_in_doubt;
    }
    for (fault, tally) in &tallies {
        println!("{fault:?}: {tally:?}");
    }
    // A query cannot outlive its index, so there an error is the right answer.
    tallies.remove(&Fault::DropIndex);
    let total = |count: fn(&Tally) -> u64| tallies.values().map(count).sum::<u64>() as f64;
    let (ridden_out, runs) = (total(|tally| tally.ridden_out), total(|tally| tally.runs));
    assert!(
        ridden_out >= MIN_SHARE_RIDDEN_OUT * runs,
        "only {ridden_out} of {runs} faults were ridden out"
    );
    if let Some(cuts) = tallies.get(&Fault::CutConnections) {
        assert!(cuts.retries > 0 || cuts.writes_in_doubt > 0, "the cuts hit nothing");
    }
}

/// Commits the fault, and returns once the cluster is whole again.
fn disturb(bed: &Testbed, fault: Fault, random: &mut StdRng, spare_node: &mut Option<usize>) {
    let node = random.random_range(0..NODES);
    let cuts = random.random_range(1..=4);
    // Real nodes are missed after a second, so their waits fall on both sides of that.
    let longest_wait = if bed.sim().is_some() { 200 } else { 2500 };
    let mut wait = |share: u64| {
        thread::sleep(Duration::from_millis(random.random_range(0..longest_wait / share)))
    };
    wait(5);
    match fault {
        Fault::Kill => {
            bed.kill(node);
            bed.wait_until_stable();
            wait(5);
            bed.restart(node);
        }
        Fault::Restart => {
            bed.kill(node);
            wait(2);
            bed.restart(node);
        }
        Fault::Pause => {
            bed.pause(node);
            wait(1);
            bed.resume(node);
        }
        Fault::AddNode => {
            let spare =
                spare_node.inspect(|spare| bed.restart(*spare)).unwrap_or_else(|| bed.add_node());
            *spare_node = Some(spare);
            bed.wait_until_stable();
            wait(5);
            bed.kill(spare);
        }
        Fault::CutConnections => {
            bed.cut_connections(node, cuts);
            wait(5);
        }
        Fault::DropIndex => {
            bed.drop_index(INDEX);
            wait(5);
            bed.create_index(SET, INDEX, workload::INDEX_DEFINITION);
        }
        Fault::Truncate => {
            assert!(
                bed.info(&format!("truncate:namespace={NAMESPACE};set={WRITTEN_SET}"))
                    .contains(&"ok".to_owned())
            );
        }
    }
    bed.wait_until_stable();
}
