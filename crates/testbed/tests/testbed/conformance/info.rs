//! Info commands.

use std::time::Duration;

use aeroflight_testbed::Testbed;

use super::{agreed, eventually, load, numbered, on_both};
use crate::raw::Request;

/// Some of the `name=value` pairs of an answer.
fn pairs(bed: &Testbed, command: &str, names: &[&str]) -> Vec<String> {
    let answer = &bed.info(command)[0];
    let find = |name: &&str| {
        answer
            .split([';', ':'])
            .find(|pair| pair.split('=').next() == Some(name))
            .unwrap_or_default()
            .to_owned()
    };
    names.iter().map(find).collect()
}

#[test]
fn discovery_and_refusals_read_the_same() {
    let commands = [
        "edition",
        "namespaces",
        "partitions",
        "replicas",
        "nonsense",
        "namespace/unknown",
        "sets/unknown",
        "sets/test/unknown",
        "service-tls-std",
        "sindex-list:namespace=unknown",
        "sindex-stat:namespace=test;indexname=unknown",
        "sindex-exists:namespace=test;indexname=unknown",
        "sindex-delete:namespace=test;indexname=unknown",
        "sindex-create:namespace=test;set=s;bin=b;type=numeric",
        "truncate:namespace=test",
        "truncate:namespace=test;set=unknown",
        "query-show:id=999999999",
    ];
    let answers = agreed(|bed| {
        commands.iter().map(|command| (command, bed.info(command).remove(0))).collect()
    });
    assert_eq!(answers[1].1, "test;other");
    assert!(answers[3].1.starts_with("test:0,1,////"));
}

#[test]
fn a_namespace_reports_its_settings() {
    let names = [
        "effective_replication_factor",
        "storage-engine",
        "default-ttl",
        "allow-ttl-without-nsup",
        "max-record-size",
    ];
    let settings = agreed(|bed| pairs(bed, "namespace/test", &names));
    assert_eq!(settings[..2], ["effective_replication_factor=1", "storage-engine=memory"]);
}

#[test]
fn sets_and_indexes_report_their_sizes() {
    on_both(|bed| {
        load(bed, "info_sizes", numbered(40).map(|record| record.bin("same", 1)));
        bed.create_index("info_sizes", "info_sizes", "bin=same;type=numeric");
        let set =
            pairs(bed, "sets/test/info_sizes", &["objects", "enable-index", "sindexes", "set"]);
        assert_eq!(set, ["objects=40", "enable-index=true", "sindexes=1", ""], "{bed}");
        assert!(bed.info("sets/test")[0].contains("ns=test:set=info_sizes:objects=40:"), "{bed}");
        let index = || {
            pairs(
                bed,
                "sindex-stat:namespace=test;indexname=info_sizes",
                &["entries", "entries_per_bval", "load_pct"],
            )
        };
        eventually(|| index() == ["entries=40", "entries_per_bval=40", "load_pct=100"]);
    });
}

#[test]
fn an_index_is_known_by_its_definition_and_its_name_cannot_be_reused() {
    on_both(|bed| {
        let create = |name: &str, bin: &str| {
            bed.info(&format!("sindex-create:namespace=test;set=info_names;indexname={name};bin={bin};type=numeric")).remove(0)
        };
        bed.create_index("info_names", "info_first", "bin=a;type=numeric");
        assert_eq!(create("info_first", "a"), "ok");
        assert!(create("info_first", "b").starts_with("ERROR:200:"), "{bed}");
        assert_eq!(create("info_second", "a"), "ok");
        eventually(|| bed.info("sindex-exists:namespace=test;indexname=info_first") == ["false"]);
    });
}

#[test]
fn truncation_empties_one_set_and_keeps_its_name() {
    on_both(|bed| {
        load(bed, "info_doomed", numbered(3));
        load(bed, "info_spared", numbered(3));
        // A record written in the same millisecond would survive.
        std::thread::sleep(Duration::from_millis(2));
        assert_eq!(bed.info("truncate:namespace=test;set=info_doomed"), ["ok"]);
        eventually(|| pairs(bed, "sets/test/info_doomed", &["objects"]) == ["objects=0"]);
        let count = |set| Request::scan(set).query(bed).keys().len();
        assert_eq!((count("info_doomed"), count("info_spared")), (0, 3), "{bed}");
    });
}
