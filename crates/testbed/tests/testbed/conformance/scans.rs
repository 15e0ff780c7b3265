//! Scans: what a record looks like, projections, resuming, limits and refusals.

use std::time::{Duration, Instant};

use aeroflight_testbed::sim::wire::{field, flag, particle};
use aeroflight_testbed::sim::{Record, Value};
use aeroflight_testbed::{Options, SECOND_NAMESPACE, Testbed};

use super::{agreed, eventually, keys_in_one_partition, load, numbered, on_both};
use crate::raw::{Answer, Request, link};

#[test]
fn records_of_every_type_come_back_as_the_same_bytes() {
    let scalars = [
        Value::Bool(true),
        i64::MIN.into(),
        (-33).into(),
        70_000.into(),
        (-0.0).into(),
        "é".into(),
        "x".repeat(40).into(),
        "x".repeat(300).into(),
        Value::String(vec![0xff, 0]),
        vec![0_u8, 1].into(),
        Value::Particle(7, vec![1]),
    ];
    let nested = [
        Value::Nil,
        Value::Unsigned(u64::MAX),
        Value::geojson(r#"{"type":"Point","coordinates":[1,2]}"#),
        Value::list([Value::map([(1, "a")])]),
    ];
    let records = agreed(|bed| {
        let mut record =
            Record::new("key").bin("list", Value::list(scalars.iter().chain(&nested).cloned()));
        for (number, value) in scalars.iter().enumerate() {
            record = record.bin(format!("b{number}"), value.clone());
        }
        load(
            bed,
            "scan_types",
            [
                record,
                Record::new(vec![1_u8]).bin("n", 1),
                Record::new(1).bin("n", 1).without_stored_key(),
            ],
        );
        [Request::scan("scan_types"), Request::scan("scan_types").flags(flag::NO_BINS)]
            .iter()
            .flat_map(|scan| scan.query(bed).records)
            .collect()
    });
    let wide = records.iter().find(|record| record.bins.len() > 1).unwrap();
    assert_eq!(wide.values()[1..], scalars);
    assert_eq!(wide.field(field::KEY), [&[particle::STRING], b"key".as_slice()].concat());
    assert_eq!(records.iter().filter(|record| record.bins.is_empty()).count(), 3);
}

#[test]
fn a_projection_comes_in_request_order_and_drops_records_that_lack_it() {
    on_both(|bed| {
        load(
            bed,
            "scan_bins",
            [Record::new(1).bin("a", 1).bin("b", 2), Record::new(2).bin("c", 3)],
        );
        let answer = Request::scan("scan_bins")
            .read("b")
            .read("absent")
            .read("far_too_long_for_a_bin")
            .read("a")
            .query(bed);
        assert_eq!((answer.keys(), answer.records[0].names()), (vec![1], vec!["b", "a"]), "{bed}");
        assert_eq!(Request::scan("scan_bins").read("absent").query(bed).keys(), [0; 0], "{bed}");
    });
}

#[test]
fn a_partition_is_scanned_by_descending_digest_and_resumes_after_one() {
    let keys = keys_in_one_partition("scan_resume", 5);
    on_both(|bed| {
        load(bed, "scan_resume", keys.iter().map(|key| Record::new(*key).bin("n", 1)));
        let all = Request::scan("scan_resume").query(bed).records;
        assert!(all.len() == 5 && all.is_sorted_by(|a, b| a.digest() > b.digest()), "{bed}");
        let resumed = Request::scan("scan_resume")
            .without(field::PARTITIONS)
            .field(field::RESUME_DIGESTS, all[1].digest());
        assert_eq!(resumed.query(bed).records, all[2..], "{bed}");
    });
}

#[test]
fn max_records_also_counts_records_that_the_projection_drops() {
    let keys = keys_in_one_partition("scan_max", 4);
    on_both(|bed| {
        let mut keys = keys.clone();
        keys.sort_by_key(|key| std::cmp::Reverse(Record::new(*key).digest("scan_max")));
        load(
            bed,
            "scan_max",
            keys.iter().zip(["a", "b", "a", "a"]).map(|(key, bin)| Record::new(*key).bin(bin, 1)),
        );
        let limited = Request::scan("scan_max").field(field::MAX_RECORDS, 3_u64.to_be_bytes());
        assert_eq!(limited.query(bed).records.len(), 3, "{bed}");
        assert_eq!(limited.read("a").query(bed).records.len(), 2, "{bed}");
    });
}

#[test]
fn no_set_name_scans_every_set_and_an_unknown_one_scans_nothing() {
    on_both(|bed| {
        bed.load_into(SECOND_NAMESPACE, "", [Record::new(1).bin("n", 1)]);
        bed.load_into(SECOND_NAMESPACE, "named", [Record::new(2).bin("n", 1)]);
        let scan =
            |set| Request::scan(set).field(field::NAMESPACE, SECOND_NAMESPACE).query(bed).keys();
        assert_eq!(
            (scan(""), scan("named"), scan("unknown")),
            (vec![1, 2], vec![2], vec![]),
            "{bed}"
        );
    });
}

#[test]
fn a_bad_query_is_refused_without_an_end_flag() {
    on_both(|bed| {
        let scan = || Request::scan("scan_bad").partitions([0]);
        let mut without_flag = scan();
        without_flag.header.flags = flag::READ;
        let used_id = scan().field(field::JOB_ID, 900077_u64.to_be_bytes());
        assert!(used_id.query(bed).has_end);
        for (request, code) in [
            (scan().field(field::NAMESPACE, "unknown"), 20),
            (without_flag, 16),
            (scan().without(field::PARTITIONS), 16),
            (scan().partitions([]), 4),
            (scan().partitions([1, 1]), 4),
            (scan().partitions([4096]), 4),
            (scan().field(field::RESUME_DIGESTS, [0; 20]), 4),
            (scan().field(field::SET, "s".repeat(64)), 4),
            (scan().field(field::MAX_RECORDS, [1]), 4),
            (
                scan()
                    .flags(flag::SHORT_QUERY)
                    .field(field::RECORDS_PER_SECOND, 1_u32.to_be_bytes()),
                4,
            ),
            (scan().field(field::FILTER, [1]), 4),
            (used_id, 4),
        ] {
            let answer = request.query(bed);
            assert_eq!((answer.code, answer.has_end), (code, false), "{bed}: {request:?}");
        }
    });
}

fn slow_scan(set: &str, id: u64) -> Request {
    Request::scan(set)
        .field(field::JOB_ID, id.to_be_bytes())
        .field(field::RECORDS_PER_SECOND, 100_u32.to_be_bytes())
}

#[test]
fn a_rate_limit_slows_a_scan() {
    on_both(|bed| {
        load(bed, "scan_rate", numbered(60));
        let started = Instant::now();
        assert_eq!(slow_scan("scan_rate", 0).query(bed).records.len(), 60);
        assert!(started.elapsed() > Duration::from_millis(300), "{bed}");
    });
}

#[test]
fn a_running_scan_can_be_shown_and_aborted() {
    on_both(|bed| {
        load(bed, "scan_abort", numbered(3000));
        let running = slow_scan("scan_abort", 900078).start(link(bed));
        let shows = |text: &str| bed.info("query-show:id=900078")[0].contains(text);
        eventually(|| shows("trid=900078:ns=test:set=scan_abort:") && shows(":status=active(ok):"));
        assert_eq!(bed.info("query-abort:id=900078"), ["ok"]);
        let answer = Answer::receive(running).unwrap();
        assert_eq!((answer.code, answer.has_end), (15, true), "{bed}");
        eventually(|| shows(":status=done(user-aborted):") && shows(":recs-failed=0:"));
        assert_eq!(bed.info("query-abort:id=900078"), ["ERROR:2:id not active"]);
    });
}

#[test]
fn a_reader_that_stalls_is_cut_off_without_an_end() {
    on_both(|bed| {
        load(
            bed,
            "scan_stall",
            (0..40).map(|key| Record::new(key).bin("blob", vec![0_u8; 900_000])),
        );
        let request = Request::scan("scan_stall")
            .field(field::JOB_ID, 900079_u64.to_be_bytes())
            .field(field::SEND_TIMEOUT, 50_u32.to_be_bytes());
        let stalled = request.start(link(bed));
        eventually(|| {
            bed.info("query-show:id=900079")[0].contains("status=done(abandoned-response-timeout)")
        });
        assert!(Answer::receive(stalled).is_err(), "{bed}");
    });
}

#[test]
fn a_node_at_its_thread_limit_refuses_queries() {
    for real in [false, true].into_iter().filter(|real| !real || Testbed::has_server()) {
        let bed = Testbed::start(Options { real, ..Options::default() }).unwrap();
        load(&bed, "busy", numbered(6000));
        let slowest = Request::scan("busy").field(field::RECORDS_PER_SECOND, 1_u32.to_be_bytes());
        let _running: Vec<_> = (0..128).map(|_| slowest.start(link(&bed))).collect();
        eventually(|| bed.active_queries() == 128);
        assert_eq!(Request::scan("busy").query(&bed).code, 22, "{bed}");
    }
}
