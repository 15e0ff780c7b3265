//! Secondary indexes and the queries that use them.

use aeroflight_testbed::sim::wire::field;
use aeroflight_testbed::sim::{Record, Value};
use base64::prelude::*;

use super::{agreed, eventually, keys_in_one_partition, load, numbered, on_both};
use crate::raw::{Answer, Request, link};

#[test]
fn a_range_comes_in_order_of_value_and_resumes_after_an_entry() {
    let keys = keys_in_one_partition("index_order", 6);
    let records = agreed(|bed| {
        load(
            bed,
            "index_order",
            keys.iter()
                .zip([5, -1, 5, 9, 2, 10])
                .map(|(key, value)| Record::new(*key).bin("n", value)),
        );
        bed.create_index("index_order", "index_order", "bin=n;type=numeric");
        let query = Request::scan("index_order").range("n", -1, 9);
        let all = query.query(bed).records;
        let resumed =
            query.without(field::PARTITIONS).field(field::RESUME_DIGESTS, all[2].digest());
        assert_eq!(resumed.query(bed).code, 4, "{bed}");
        assert_eq!(
            resumed
                .field(field::INDEX_VALUES, all[2].field(field::INDEX_VALUES))
                .query(bed)
                .records,
            all[3..],
            "{bed}"
        );
        all
    });
    assert_eq!(
        records.iter().flat_map(|record| record.values()).collect::<Vec<_>>(),
        [-1, 2, 5, 5, 9].map(Value::from)
    );
}

#[test]
fn an_index_holds_only_its_own_type_and_follows_writes() {
    on_both(|bed| {
        let values = [
            Value::from(1),
            1.0.into(),
            "1".into(),
            "2".into(),
            b"1".to_vec().into(),
            Value::list([1]),
        ];
        load(
            bed,
            "index_types",
            (0..).zip(values).map(|(key, value)| Record::new(key).bin("v", value)),
        );
        for kind in ["numeric", "string", "blob"] {
            bed.create_index(
                "index_types",
                &format!("index_types_{kind}"),
                &format!("bin=v;type={kind}"),
            );
        }
        let found = |begin: Value, end: Value| {
            Request::scan("index_types").range("v", begin, end).query(bed).keys()
        };
        assert_eq!(found(0.into(), 9.into()), [0], "{bed}");
        assert_eq!(
            found("1".into(), "9".into()),
            [2],
            "{bed}: the end of a range of strings is ignored"
        );
        assert_eq!(found(b"1".to_vec().into(), b"1".to_vec().into()), [4], "{bed}");
        bed.load("index_types", [Record::new(0).bin("v", "1")]);
        assert_eq!(
            (found(0.into(), 9.into()), found("1".into(), "1".into())),
            (vec![], vec![0, 2]),
            "{bed}"
        );
    });
}

#[test]
fn collections_and_nested_paths_can_be_indexed() {
    on_both(|bed| {
        let document = |key: i64| {
            Record::new(key).bin(
                "m",
                Value::map([
                    ("a".to_owned(), Value::list([key, 9])),
                    (format!("k{key}"), key.into()),
                ]),
            )
        };
        load(bed, "index_nested", (0..3).map(document));
        let path = Value::list([Value::from(0x22), "a".into()]).to_msgpack();
        let context = BASE64_STANDARD.encode(&path);
        bed.create_index("index_nested", "nested_keys", "bin=m;type=string;indextype=mapkeys");
        bed.create_index("index_nested", "nested_values", "bin=m;type=numeric;indextype=mapvalues");
        bed.create_index(
            "index_nested",
            "nested_items",
            &format!("bin=m;type=numeric;indextype=list;context={context}"),
        );
        let query = |collection: u8| {
            Request::scan("index_nested").field(field::INDEX_COLLECTION, [collection])
        };
        assert_eq!(query(2).range("m", "k1", "k1").query(bed).keys(), [1], "{bed}");
        assert_eq!(query(3).range("m", 1, 9).query(bed).keys(), [1, 2], "{bed}");
        assert_eq!(
            query(1).range("m", 2, 9).field(field::INDEX_CONTEXT, &path).query(bed).keys(),
            [0, 1, 2],
            "{bed}"
        );
        for (arguments, shown) in [("", "[map_key(<string#1>)]"), (";b64=true", &context)] {
            let listed = format!(
                "ns=test:indexname=nested_items:set=index_nested:bin=m:type=numeric:indextype=list:context={shown}:exp=null:state=RW"
            );
            let list = &bed.info(&format!("sindex-list:namespace=test{arguments}"))[0];
            assert!(list.split(';').any(|entry| entry == listed), "{bed}: {list}");
        }
    });
}

#[test]
fn a_range_over_a_long_list_repeats_the_record() {
    on_both(|bed| {
        load(bed, "index_repeats", [Record::new(1).bin("list", Value::list(0..250))]);
        bed.create_index("index_repeats", "index_repeats", "bin=list;type=numeric;indextype=list");
        let found = |end| {
            Request::scan("index_repeats")
                .field(field::INDEX_COLLECTION, [1])
                .range("list", 0, end)
                .query(bed)
                .keys()
        };
        assert_eq!((found(50), found(1000)), (vec![1], vec![1, 1, 1]), "{bed}");
    });
}

#[test]
fn an_index_is_found_by_definition_or_unchecked_by_name() {
    on_both(|bed| {
        load(bed, "index_one", [Record::new(1).bin("own", 1).bin("everywhere", 1)]);
        load(bed, "index_two", [Record::new(2).bin("own", 1).bin("everywhere", 1)]);
        bed.create_index("index_one", "index_own", "bin=own;type=numeric");
        bed.create_index("", "index_everywhere", "bin=everywhere;type=numeric");
        let scan = || Request::scan("index_two");
        assert_eq!(scan().range("everywhere", 1, 1).query(bed).keys(), [2], "{bed}");
        assert_eq!(
            scan().range("", 1, 1).field(field::INDEX_NAME, "index_own").query(bed).keys(),
            [0; 0],
            "{bed}"
        );
        for (request, code) in [
            (scan().range("own", 1, 1), 201),
            (scan().range("everywhere", "1", "1"), 201),
            (scan().range("", 1, 1).field(field::INDEX_NAME, "unknown"), 201),
            (scan().range("everywhere", 2, 1), 4),
            (scan().range("everywhere", 1.0, 1.0), 4),
            (scan().range("everywhere", "x".repeat(2048), ""), 4),
            (scan().range("own", 1, 1).field(field::INDEX_NAME, "index_own"), 4),
        ] {
            assert_eq!(request.query(bed).code, code, "{bed}: {:.200}", format!("{request:?}"));
        }
    });
}

#[test]
fn dropping_an_index_ends_its_query_early_and_without_an_error() {
    on_both(|bed| {
        load(bed, "index_dropped", numbered(3000));
        bed.create_index("index_dropped", "index_dropped", "bin=n;type=numeric");
        let query = Request::scan("index_dropped")
            .range("n", 0, 3000)
            .field(field::JOB_ID, 900080_u64.to_be_bytes());
        let running =
            query.field(field::RECORDS_PER_SECOND, 100_u32.to_be_bytes()).start(link(bed));
        eventually(|| bed.info("query-show:id=900080")[0].contains("status=active"));
        bed.drop_index("index_dropped");
        assert!(Answer::receive(running).unwrap().keys().len() < 3000, "{bed}");
    });
}
