//! Every record exactly once, or an error, whatever the cluster and the reader do.

use std::time::Duration;

use aeroflight_testbed::sim::{Config, Fault, Record, Value};
use aeroflight_testbed::{NAMESPACE, Options, Testbed};
use aerospike_arrow::{
    Access, Cluster, ClusterConfig, Column, ErrorKind, IndexCollection, IndexDefinition,
    IndexValue, RateLimit, Read, Result,
};
use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use futures::stream::{BoxStream, StreamExt};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::indexes::{create, definition, query};
use crate::support::*;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

fn small_frames() -> Testbed {
    own_simulator(Config { frame_bytes: 2000, ..Config::default() })
}

async fn impatient(bed: &Testbed) -> Cluster {
    let config = ClusterConfig {
        retry_timeout: Duration::from_millis(100),
        ..ClusterConfig::new(bed.seeds())
    };
    Cluster::connect(config).await.unwrap()
}

/// Records so large that a few dozen fill every buffer between a node and its reader.
fn bulky(count: i64) -> impl Iterator<Item = Record> {
    crowded("s", 256, count).map(|record| record.bin("blob", vec![1_u8; 100_000]))
}

fn read_bulky(set: &str) -> Read {
    let mut read = read_n(set);
    read.columns.push(Column::bin("blob", DataType::Binary));
    read
}

/// Starts a read and takes one batch of it.
pub(crate) async fn begin(cluster: &Cluster, read: Read) -> (Vec<i64>, Batches) {
    let mut batches = cluster.read(read);
    (integers(&batches.next().await.unwrap().unwrap()), batches)
}

pub(crate) async fn finish((mut rows, mut batches): (Vec<i64>, Batches)) -> Result<Vec<i64>> {
    while let Some(batch) = batches.next().await {
        rows.extend(integers(&batch?));
    }
    rows.sort_unstable();
    Ok(rows)
}

#[tokio::test]
async fn passing_faults_are_ridden_out_on_every_access_path() {
    let bed = small_frames();
    let sim = bed.sim().unwrap();
    bed.load(
        "s",
        (0..600_i64).map(|n| Record::new(n).bin("n", n).bin("list", Value::list([n % 3, 7]))),
    );
    let cluster = connect(&bed).await;
    let collection = IndexCollection::List;
    let index = create(&cluster, IndexDefinition { collection, ..definition("s", "list") }).await;
    let accesses = [
        Access::Scan,
        by_keys("s", 0..600),
        query(&index, [IndexValue::Range(0, 1), IndexValue::Range(2, 9)]).access,
    ];
    let mut rng = StdRng::seed_from_u64(3);
    for run in 0..18 {
        let (after_bytes, start) = (rng.random_range(0..2500), rng.random_range(0..4000));
        let faults = [
            Fault::CutQuery { after_bytes },
            Fault::CutBatch { after_bytes },
            Fault::RejectQuery(22),
            Fault::RejectBatch(152),
            Fault::RejectRead(11),
            Fault::UnavailablePartitions(start..start + 96),
        ];
        for fault in faults {
            sim.inject(fault.times(rng.random_range(1..4)));
        }
        let read = Read { access: accesses[run % 3].clone(), ..read_n("s") };
        assert_eq!(read_integers(&cluster, read.clone()).await, up_to(600), "run {run}");
        assert!(read.observer.retries() > 0, "run {run}");
        sim.clear_faults();
    }
}

#[tokio::test]
async fn a_replica_serves_an_index_that_one_node_lacks_or_is_building() {
    let bed = small_frames();
    bed.load("s", numbered(300));
    let (sim, cluster) = (bed.sim().unwrap(), connect(&bed).await);
    let index = create(&cluster, definition("s", "n")).await;
    for code in [201, 203] {
        sim.inject(Fault::RejectQuery(code).always().on_node(0));
        let read = query(&index, [IndexValue::Range(0, 300)]);
        assert_eq!(read_integers(&cluster, read.clone()).await, up_to(300), "error {code}");
        assert!(read.observer.retries() > 0, "error {code}");
        sim.clear_faults();
    }
}

#[tokio::test]
async fn a_lasting_fault_is_an_error_and_never_a_short_result() {
    let bed = small_frames();
    bed.load("s", numbered(300));
    let (sim, cluster) = (bed.sim().unwrap(), impatient(&bed).await);
    for (fault, access, kind) in [
        (Fault::UnavailablePartitions(9..10), Access::Scan, ErrorKind::Unavailable),
        (Fault::CutQuery { after_bytes: 5 }, Access::Scan, ErrorKind::Unavailable),
        (Fault::RejectQuery(22), Access::Scan, ErrorKind::Exhausted),
        (Fault::RejectQuery(15), Access::Scan, ErrorKind::Conflict),
        (Fault::RejectQuery(2), Access::Scan, ErrorKind::Internal),
        (Fault::RejectRead(11), by_keys("s", 0..9), ErrorKind::Unavailable),
        (Fault::RejectBatch(4), by_keys("s", 0..9), ErrorKind::InvalidInput),
    ] {
        sim.inject(fault.clone().always());
        let error = collect(&cluster, Read { access, ..read_n("s") }).await.unwrap_err();
        assert_eq!(error.kind(), kind, "{fault:?}: {error}");
        sim.clear_faults();
    }
}

#[tokio::test]
async fn replicas_stand_in_for_a_node_that_dies_or_hangs() {
    for fail in [Testbed::kill, Testbed::pause] {
        let bed = small_frames();
        bed.load("s", bulky(300));
        let config = ClusterConfig {
            connect_timeout: Duration::from_millis(500),
            socket_timeout: Duration::from_millis(500),
            ..ClusterConfig::new(bed.seeds())
        };
        let cluster = Cluster::connect(config).await.unwrap();
        let read = read_bulky("s");
        let begun = begin(&cluster, read.clone()).await;
        fail(&bed, 0);
        assert_eq!(finish(begun).await.unwrap(), up_to(300));
        assert!(read.observer.retries() > 0);
        let digests = crowded("s", 256, 300).map(|record| record.digest("s"));
        let lookup = Read { access: Access::Digests(digests.collect()), ..read_n("s") };
        assert_eq!(read_integers(&cluster, lookup).await, up_to(300));
    }
}

#[tokio::test]
async fn a_node_that_restarts_empty_and_alone_is_not_read() {
    let bed = own_simulator(Config::default());
    bed.load("s", (0..100).map(|n| Record::new(n).bin("n", n)));
    // The client never polls, so the reads set out with the map from before the restart.
    let config = ClusterConfig {
        tend_interval: Duration::from_secs(600),
        retry_timeout: Duration::from_millis(100),
        ..ClusterConfig::new(bed.seeds())
    };
    let cluster = Cluster::connect(config).await.unwrap();
    let digests = (0..100).map(|n| Record::new(n).digest("s")).collect();
    let reads = [read_n("s"), Read { access: Access::Digests(digests), ..read_n("s") }];
    let count = async |read: &Read| {
        finish((Vec::new(), cluster.read(read.clone()))).await.map(|rows| rows.len())
    };
    for read in &reads {
        assert_eq!(count(read).await.unwrap(), 100);
        bed.kill(2);
        bed.sim().unwrap().restart_alone(2);
        // A read that notices the node's death first gets its partitions from their replicas.
        match count(read).await {
            Ok(rows) => assert_eq!(rows, 100),
            Err(error) => assert!(error.to_string().contains("not in the same cluster"), "{error}"),
        }
        bed.restart(2);
        assert_eq!(count(read).await.unwrap(), 100);
    }
}

#[tokio::test]
async fn losing_the_only_copy_is_an_error() {
    let bed = own_simulator(Config { replication_factor: 1, ..Config::default() });
    bed.load("s", bulky(600));
    let config = ClusterConfig {
        tend_interval: Duration::from_millis(250),
        retry_timeout: Duration::from_secs(2),
        ..ClusterConfig::new(bed.seeds())
    };
    let cluster = Cluster::connect(config).await.unwrap();
    let begun = begin(&cluster, read_bulky("s")).await;
    bed.kill(0);
    assert_eq!(finish(begun).await.unwrap_err().kind(), ErrorKind::Unavailable);
}

#[tokio::test]
async fn a_set_is_not_called_absent_while_a_node_is_silent() {
    let bed = small_frames();
    let config = ClusterConfig {
        connect_timeout: Duration::from_millis(500),
        ..ClusterConfig::new(bed.seeds())
    };
    let cluster = Cluster::connect(config).await.unwrap();
    assert_eq!(cluster.sets_of_every_node(NAMESPACE).await.unwrap(), []);
    bed.pause(1);
    let error = cluster.sets_of_every_node(NAMESPACE).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
}

/// One-node clusters of each kind, for tests that count a node's jobs.
fn own_beds() -> impl Iterator<Item = Testbed> {
    let kinds = [false, true].into_iter().filter(|real| !real || Testbed::has_server());
    kinds.map(|real| Testbed::start(Options { real, ..Options::default() }).unwrap())
}

#[tokio::test]
async fn a_stalled_reader_holds_no_job_and_then_gets_every_row() {
    for bed in own_beds() {
        bed.load("s", bulky(600));
        let cluster = connect(&bed).await;
        let begun = begin(&cluster, read_bulky("s")).await;
        eventually("the read gives way", || cluster.metrics().pauses > 0).await;
        eventually("its job ends", || bed.active_queries() == 0).await;
        assert_eq!(cluster.metrics().scans_running, 0);
        assert_eq!(finish(begun).await.unwrap(), up_to(600), "{bed}");
    }
}

#[tokio::test]
async fn a_silent_scan_is_kept_alive_until_it_is_dropped_and_delays_no_look_up() {
    for bed in own_beds() {
        bed.load("s", crowded("s", 8, 400));
        let config = ClusterConfig {
            max_scans_per_node: 1,
            socket_timeout: Duration::from_millis(300),
            ..ClusterConfig::new(bed.seeds())
        };
        let cluster = Cluster::connect(config).await.unwrap();
        let slow = Read { records_per_second: Some(RateLimit::new(1)), ..read_n("s") };
        let mut batches = cluster.read(slow.clone());
        assert!(tokio::time::timeout(Duration::from_secs(1), batches.next()).await.is_err());
        assert_eq!((bed.active_queries(), slow.observer.retries()), (1, 0), "{bed}");

        let lookup = Read { access: by_keys("s", 0..3), ..read_n("s") };
        bed.load("s", numbered(3));
        assert_eq!(read_integers(&cluster, lookup).await, up_to(3));
        drop(batches);
        eventually("the job is aborted", || bed.info("query-show")[0].contains("abort")).await;
        eventually("the job ends", || bed.active_queries() == 0).await;
    }
}

#[tokio::test]
async fn streams_opened_together_and_read_in_turn_stay_under_the_cap() {
    let bed = own_simulator(Config { nodes: 1, ..Config::default() });
    bed.load("s", bulky(800));
    let config = ClusterConfig { max_scans_per_node: 2, ..ClusterConfig::new(bed.seeds()) };
    let cluster = Cluster::connect(config).await.unwrap();
    let parts = (0..8).map(|at| Read { partitions: at * 32..(at + 1) * 32, ..read_bulky("s") });
    let mut rows = Vec::new();
    for begun in futures::future::join_all(parts.map(|read| begin(&cluster, read))).await {
        rows.extend(finish(begun).await.unwrap());
    }
    rows.sort_unstable();
    assert_eq!(rows, up_to(800));
    // An aborted job can linger for a moment after its place is given up.
    assert!(bed.sim().unwrap().activity().peak_queries_per_node <= 4);
}
