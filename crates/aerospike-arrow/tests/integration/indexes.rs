//! Secondary indexes, and the other changes that an administrator makes.

use aeroflight_testbed::NAMESPACE;
use aeroflight_testbed::sim::{Record, Value};
use aerospike_arrow::{
    Access, Cluster, ErrorKind, IndexCollection, IndexDefinition, IndexInfo, IndexKeyType,
    IndexValue, Literal, RateLimit, Read, Step,
};
use serde_json::json;

use crate::support::*;

pub(crate) fn definition(set: &str, bin: &str) -> IndexDefinition {
    IndexDefinition {
        name: format!("{set}_{bin}"),
        set: Some(set.into()),
        bin: bin.into(),
        key_type: IndexKeyType::Integer,
        collection: IndexCollection::None,
        path: Vec::new(),
    }
}

pub(crate) async fn create(cluster: &Cluster, index: IndexDefinition) -> IndexInfo {
    cluster.create_index(NAMESPACE, &index).await.unwrap();
    let listed = cluster.indexes(NAMESPACE).await.unwrap();
    listed.into_iter().find(|listed| listed.name == index.name).unwrap()
}

pub(crate) fn query(index: &IndexInfo, values: impl Into<Vec<IndexValue>>) -> Read {
    Read {
        access: Access::Index { index: index.clone(), values: values.into() },
        ..read_n(index.set.as_ref().unwrap())
    }
}

#[tokio::test]
async fn a_record_comes_once_however_many_entries_match() {
    use IndexValue::Range;
    let records =
        (0..40_i64).map(|n| Record::new(n).bin("n", n).bin("list", Value::list(n..n + 250)));
    for (bed, cluster) in beds_with("index_list", records).await {
        let collection = IndexCollection::List;
        let index =
            create(&cluster, IndexDefinition { collection, ..definition("index_list", "list") })
                .await;
        assert_eq!((index.ready, index.entries), (true, 40 * 250), "{bed}");
        for (values, count) in [
            (vec![Range(0, 1000)], 40),
            (vec![Range(9, 9), Range(4, 4), Range(9, 9)], 10),
            (vec![Range(5, 4)], 0),
            (vec![], 0),
        ] {
            assert_eq!(read_integers(&cluster, query(&index, values)).await, up_to(count), "{bed}");
        }
        let limited = Read { limit: Some(39), ..query(&index, [Range(0, 1000)]) };
        let mut rows = read_integers(&cluster, limited).await;
        rows.dedup();
        assert_eq!(rows.len(), 39, "{bed}");
    }
}

#[tokio::test]
async fn an_index_on_a_path_is_listed_and_read() {
    let records = (0..20_i64).map(|n| {
        Record::new(n)
            .bin("n", (n > 0).then_some(n))
            .bin("doc", json!({"tags": [format!("t{}", n % 10)]}))
    });
    for (bed, cluster) in beds_with("index_path", records).await {
        let index = IndexDefinition {
            key_type: IndexKeyType::String,
            path: vec![Step::Field("tags".into()), Step::Index(-1)],
            ..definition("index_path", "doc")
        };
        let listed = create(&cluster, index.clone()).await;
        assert_eq!(
            listed.path,
            [Step::MapKey(Literal::String("tags".into())), Step::Index(-1)],
            "{bed}"
        );
        let read = query(&listed, [IndexValue::String("t0".into())]);
        assert_eq!(read_lines(&cluster, read.clone()).await, ["10", "NULL"], "{bed}");

        let other_set = Read { set: set("index_other"), ..read.clone() };
        let too_long = query(&listed, [IndexValue::String("x".repeat(2048))]);
        for wrong in [other_set, too_long, query(&listed, [IndexValue::Range(1, 1)])] {
            assert_eq!(collect(&cluster, wrong).await.unwrap_err().kind(), ErrorKind::InvalidInput);
        }
        assert_eq!(
            cluster.create_index(NAMESPACE, &index).await.unwrap_err().kind(),
            ErrorKind::Conflict
        );
        cluster.drop_index(NAMESPACE, &index.name).await.unwrap();
        assert_eq!(collect(&cluster, read).await.unwrap_err().kind(), ErrorKind::NotFound, "{bed}");
    }
}

#[tokio::test]
async fn an_index_dropped_during_its_query_fails_the_read() {
    let records = crowded("index_dropped", 8, 300);
    for (bed, cluster) in beds_with("index_dropped", records).await {
        let index = create(&cluster, definition("index_dropped", "n")).await;
        // So few partitions take one request, which the server ends as if all were well.
        let read = Read {
            partitions: 0..8,
            records_per_second: Some(RateLimit::new(1)),
            ..query(&index, [IndexValue::Range(0, 3000)])
        };
        let dropping = async {
            eventually("the query runs", || cluster.metrics().scans_running > 0).await;
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            cluster.drop_index(NAMESPACE, &index.name).await.unwrap();
        };
        let (outcome, ()) = tokio::join!(collect(&cluster, read), dropping);
        assert!(outcome.unwrap_err().to_string().contains("index"), "{bed}");
    }
}

#[tokio::test]
async fn truncation_empties_one_set_and_no_more() {
    for (bed, cluster) in beds_with("truncated", numbered(50)).await {
        bed.load("truncated_not", numbered(5));
        for name in ["", "truncated;lut=1", "a\nb"] {
            let error = cluster.truncate_set(NAMESPACE, name).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
        }
        for _ in 0..2 {
            cluster.truncate_set(NAMESPACE, "truncated").await.unwrap();
            assert_eq!(read_integers(&cluster, read_n("truncated")).await, up_to(0), "{bed}");
            bed.load("truncated", numbered(3));
            assert_eq!(read_integers(&cluster, read_n("truncated")).await, up_to(3), "{bed}");
        }
        assert_eq!(read_integers(&cluster, read_n("truncated_not")).await, up_to(5));
    }
}
