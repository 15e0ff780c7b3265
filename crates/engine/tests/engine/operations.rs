//! Several clusters, and keeping queries within bounds of time and memory.

use std::time::Duration;

use aeroflight_engine::{Engine, EngineSettings, ErrorKind, Outcome};
use aeroflight_testbed::Testbed;
use aeroflight_testbed::sim::{Fault, Record};
use futures::StreamExt;

use crate::gateway::{Gateway, Setup, catalog, definition, eventually};

#[tokio::test(flavor = "multi_thread")]
async fn clusters_join_and_one_that_is_down_leaves_the_others_working() {
    let other = Testbed::start(Default::default()).unwrap();
    other.load("federated", [Record::new(1).bin("b", "there")]);
    for bed in Testbed::all() {
        bed.load("federated", [Record::new(1).bin("a", "here")]);
        let seeds = other.seeds();
        other.kill(0);
        let down = catalog("second", &seeds, &[]);
        let alone =
            Engine::start(EngineSettings { catalogs: vec![down.clone()], ..Default::default() })
                .await
                .unwrap_err();
        assert!(
            alone.kind() == ErrorKind::Unavailable && alone.to_string().contains(&seeds),
            "{alone}"
        );

        let mut setup = Setup::default();
        setup.settings.catalogs.push(down);
        let gateway = Gateway::with(bed, setup).await;
        gateway.expect("SELECT a FROM federated", &["here"]).await;
        let joined =
            "SELECT a, b FROM federated x JOIN second.test.federated y ON x.__key = y.__key";
        assert_eq!(
            gateway.refuses(joined, &["catalog second"]).await.kind(),
            ErrorKind::Unavailable
        );

        other.restart(0);
        eventually("the cluster is back", async || gateway.cells(joined, None).await.is_ok()).await;
        gateway.expect(joined, &["here|there"]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_can_be_listed_killed_and_timed_out() {
    let bed = Testbed::start(Default::default()).unwrap();
    bed.load("slow", [Record::new(1).bin("n", 1)]);
    bed.sim().unwrap().inject(Fault::Delay(Duration::from_secs(20)).always().on_set("slow"));
    let definitions = vec![definition("slow", &["n bigint"])];
    let gateway = Gateway::defining(&bed, definitions.clone()).await;
    let running = "SELECT query_id FROM system.runtime.queries WHERE state = 'RUNNING' AND query = 'SELECT n FROM slow'";
    let kill = async {
        eventually("the scan has begun", async || {
            bed.sim().unwrap().activity().connections > 0 && !gateway.rows(running).await.is_empty()
        })
        .await;
        tokio::time::sleep(Duration::from_millis(500)).await;
        let id = gateway.rows(running).await.concat();
        gateway
            .expect(
                &format!(
                    "CALL system.runtime.kill_query(query_id => '{id}', message => 'too slow')"
                ),
                &["1"],
            )
            .await;
    };
    let (killed, ()) = tokio::join!(gateway.refuses("SELECT n FROM slow", &["was killed"]), kill);
    assert_eq!(killed.kind(), ErrorKind::Cancelled);

    gateway.run(&["SET SESSION client_policy_password = 'hunter2'"]).await;
    let listed = [
        gateway.rows("SHOW SESSION").await,
        gateway.rows("SELECT query FROM system.runtime.queries").await,
    ]
    .concat()
    .concat();
    assert!(
        listed.contains("client_policy_password ********") && !listed.contains("hunter2"),
        "{listed}"
    );

    let mut setup = Setup { definitions, ..Setup::default() };
    setup.settings.statement_timeout = Some(Duration::from_millis(500));
    let hurried = Gateway::with(&bed, setup).await;
    let product = "SELECT sum(a + b + c) FROM UNNEST(sequence(1, 9999)) x (a), UNNEST(sequence(1, 9999)) y (b), UNNEST(sequence(1, 9999)) z (c)";
    for sql in ["SELECT n FROM slow", product] {
        assert_eq!(
            hurried.refuses(sql, &["--statement-timeout"]).await.kind(),
            ErrorKind::DeadlineExceeded
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn sorts_and_aggregates_of_ten_times_the_memory_limit_finish_and_a_join_fails_alone() {
    const LIMIT: usize = 16 << 20;
    const RECORDS: i64 = 16_000;
    let bed = Testbed::start(Default::default()).unwrap();
    bed.load(
        "heavy",
        (0..RECORDS).map(|n| {
            Record::new(n).bin("text", format!("{n:05}").repeat(LIMIT * 2 / RECORDS as usize + 1))
        }),
    );
    let mut setup =
        Setup { definitions: vec![definition("heavy", &["text varchar"])], ..Setup::default() };
    setup.settings.memory_limit = LIMIT;
    let gateway = Gateway::with(&bed, setup).await;

    // A sort is charged for the whole of each batch that the scan makes.
    let Outcome::Query(scan) = gateway.submit("SELECT text FROM heavy", None).await.unwrap() else {
        panic!()
    };
    let mut batches = gateway.engine.read(None, &scan.parts[0]).await.unwrap();
    while let Some(batch) = batches.next().await {
        assert!(batch.unwrap().get_array_memory_size() < LIMIT / 12);
    }
    let sort = async || {
        let sql = "SELECT substr(text, 1, 5) FROM heavy ORDER BY text OFFSET 15998";
        gateway.expect(sql, &["15998", "15999"]).await;
    };
    let aggregate = async || {
        let sql =
            "SELECT count(*), max(n) FROM (SELECT text, count(*) AS n FROM heavy GROUP BY text)";
        gateway.expect(sql, &["16000|1"]).await;
    };
    sort().await;
    aggregate().await;
    // Nor do they starve each other, or the small queries beside them.
    let small_joins = async {
        let sql = "SELECT count(*) FROM UNNEST(sequence(1, 10000)) a (n) \
                   JOIN UNNEST(sequence(1, 10000)) b (n) ON a.n = b.n";
        loop {
            gateway.expect(sql, &["10000"]).await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::select! {
        _ = futures::future::join3(sort(), sort(), aggregate()) => {}
        () = small_joins => {}
    }
    let joined = gateway
        .refuses(
            "SELECT count(*) FROM heavy a JOIN heavy b ON a.text = b.text",
            &["--memory-limit"],
        )
        .await;
    assert_eq!(joined.kind(), ErrorKind::ResourceExhausted);
    gateway.expect("SELECT count(*) FROM heavy", &["16000"]).await;
}
