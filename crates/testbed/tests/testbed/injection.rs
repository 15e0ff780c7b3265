//! The simulator commits the faults that it is asked to, and no others.

use std::time::Duration;

use aeroflight_testbed::sim::wire::flag;
use aeroflight_testbed::sim::{Fault, Record};
use aeroflight_testbed::{Link, NAMESPACE, Options, Testbed};

use crate::raw::{Answer, Request, batch, link};

fn loaded(nodes: usize) -> Testbed {
    let bed = Testbed::start(Options { nodes, ..Options::default() }).unwrap();
    bed.load("s", (0..100).map(|key| Record::new(key).bin("n", key)));
    bed
}

#[test]
fn a_fault_is_spent_only_where_it_applies() {
    let bed = loaded(1);
    let sim = bed.sim().unwrap();
    sim.inject(Fault::RejectQuery(22).times(2).on_set("s"));
    sim.inject(Fault::RejectQuery(9).always().on_node(1));
    assert_eq!(
        ["another", "s", "s", "s"].map(|set| Request::scan(set).query(&bed).code),
        [0, 22, 22, 0]
    );
}

#[test]
fn queries_can_be_cut_short_or_lose_partitions() {
    let bed = loaded(1);
    let sim = bed.sim().unwrap();
    sim.inject(Fault::CutQuery { after_bytes: 500 }.times(1));
    assert!(Answer::receive(Request::scan("s").start(link(&bed))).is_err());
    sim.inject(Fault::UnavailablePartitions(7..9).times(1));
    assert_eq!(Request::scan("s").query(&bed).unavailable, [7, 8]);

    bed.create_index("s", "i", "bin=n;type=numeric");
    sim.set_index_building(NAMESPACE, "i", true);
    assert_eq!(Request::scan("s").range("n", 1, 1).query(&bed).code, 203);
    assert!(bed.info("sindex-list")[0].ends_with("state=WO"));
}

#[test]
fn a_rejected_write_changes_nothing_but_one_whose_reply_is_lost_does() {
    let bed = loaded(1);
    let sim = bed.sim().unwrap();
    let write = |key| Request::record("s", key, flag::WRITE).write("n", -1);
    let generation =
        |key| Request::record("s", key, flag::READ | flag::NO_BINS).command(&bed).header.generation;
    sim.inject(Fault::RejectWrite(18).times(1));
    let codes: Vec<u8> =
        batch(&bed, &[write(1), write(2)], None).0.iter().map(|reply| reply.header.code).collect();
    sim.inject(Fault::LoseWriteReply.times(1));
    assert!(write(3).start(link(&bed)).receive_while(|_| false).is_err());
    assert_eq!((codes, [1, 2, 3].map(generation)), (vec![18, 0], [1, 2, 2]));
}

#[test]
fn the_other_nodes_take_over_from_a_stopped_one_until_it_returns() {
    let bed = loaded(3);
    let last = bed.addresses()[2];
    let missing = || Request::scan("s").query(&bed).unavailable.len();
    assert_eq!(missing(), 4096 / 3);
    bed.kill(2);
    assert!(Link::open(last).is_err());
    assert_eq!(missing(), 0);
    bed.restart(2);
    assert_eq!(Link::open(last).unwrap().info("node").unwrap(), "A3");
    assert_eq!(missing(), 4096 / 3);
    bed.sim().unwrap().move_partitions(0..4096, 1);
    assert_eq!(missing(), 4096);
}

#[test]
fn a_paused_node_answers_only_once_it_resumes() {
    let bed = loaded(1);
    bed.pause(0);
    let waiting = Request::scan("s").start(link(&bed));
    std::thread::sleep(Duration::from_millis(50));
    assert_eq!(bed.sim().unwrap().activity().scans, 0);
    bed.resume(0);
    assert_eq!(Answer::receive(waiting).unwrap().records.len(), 100);
}
