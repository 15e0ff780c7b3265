//! Per-user rules hold on every route to a table.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use aeroflight_engine::{AccessControl, ErrorKind, Outcome, Right};
use aeroflight_testbed::Testbed;
use aeroflight_testbed::sim::Record;

use crate::gateway::{Gateway, Setup};

/// The analyst may use the tables whose names begin with `open_`, and only read `open_fixed`.
#[derive(Debug)]
struct Rules;

impl AccessControl for Rules {
    fn allows(
        &self,
        user: Option<&str>,
        right: Right,
        _: &str,
        _: Option<&str>,
        table: Option<&str>,
    ) -> bool {
        self.is_admin(user)
            || table.is_none_or(|table| {
                table.starts_with("open_") && (right == Right::Read || table != "open_fixed")
            })
    }

    fn is_admin(&self, user: Option<&str>) -> bool {
        user != Some("analyst")
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forbidden_table_is_out_of_reach_of_views_functions_listings_and_tickets() {
    let bed = Testbed::start(Default::default()).unwrap();
    for set in ["open_fixed", "secret"] {
        bed.load(set, [Record::new(1).bin("n", 1)]);
    }
    let mut setup = Setup::default();
    setup.settings.access = Arc::new(Rules);
    let admin = Gateway::with(&bed, setup).await;
    admin
        .run(&[
            "CREATE VIEW open_view AS SELECT n FROM secret",
            "CREATE FUNCTION secret_function() RETURNS bigint RETURN 1",
            "CREATE INDEX secret_n ON secret (n)",
        ])
        .await;
    let analyst = admin.as_user("analyst");

    for sql in [
        "SELECT * FROM secret",
        "SELECT * FROM SECRET",
        "SELECT * FROM no_such_table",
        "SELECT * FROM open_view",
        "SELECT test.secret_function()",
        "SELECT (SELECT max(n) FROM secret)",
        "DESCRIBE secret",
        "SHOW CREATE TABLE secret",
        "SHOW STATS FOR secret",
        "ANALYZE secret",
        "EXPLAIN SELECT * FROM secret",
        "CREATE TABLE open_copy AS SELECT * FROM secret",
        "CREATE TABLE open_overlay (n bigint) WITH (set = 'secret')",
        "CREATE TABLE open_overlay (n bigint) WITH (set = 'open_fixed')",
        "CREATE TABLE elsewhere (n bigint)",
        "CREATE SCHEMA mine",
        "DELETE FROM open_fixed",
        "TRUNCATE TABLE open_fixed",
        "DROP INDEX secret_n",
    ] {
        assert_eq!(
            analyst.refuses(sql, &["analyst"]).await.kind(),
            ErrorKind::PermissionDenied,
            "{sql}"
        );
    }
    analyst.expect("SHOW TABLES", &["open_fixed", "open_view"]).await;
    analyst.expect("SHOW FUNCTIONS FROM test", &[]).await;
    analyst
        .expect("SELECT DISTINCT table_name FROM information_schema.columns", &["open_fixed"])
        .await;
    analyst.expect("SELECT sindex_name FROM __sindex", &[]).await;
    analyst.expect("SELECT DISTINCT \"user\" FROM system.runtime.queries", &["analyst"]).await;

    let Outcome::Query(query) = admin.submit("SELECT * FROM secret", None).await.unwrap() else {
        panic!()
    };
    assert_eq!(
        admin.engine.read(Some("analyst"), &query.parts[0]).await.err().unwrap().kind(),
        ErrorKind::PermissionDenied
    );
}

/// Allows everything until it is closed.
#[derive(Debug, Default)]
struct Door {
    is_closed: AtomicBool,
}

impl AccessControl for Door {
    fn allows(
        &self,
        _: Option<&str>,
        _: Right,
        _: &str,
        _: Option<&str>,
        table: Option<&str>,
    ) -> bool {
        table.is_none() || !self.is_closed.load(Ordering::Relaxed)
    }

    fn is_admin(&self, _: Option<&str>) -> bool {
        false
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_right_that_ends_after_planning_ends_the_ticket() {
    let bed = Testbed::start(Default::default()).unwrap();
    bed.load("room", [Record::new(1).bin("n", 1)]);
    let (door, mut setup) = (Arc::new(Door::default()), Setup::default());
    setup.settings.access = door.clone();
    let gateway = Gateway::with(&bed, setup).await.as_user("analyst");
    let Outcome::Query(query) = gateway.submit("SELECT n FROM room", None).await.unwrap() else {
        panic!()
    };
    let session = gateway.session.lock().clone();
    gateway.engine.describe(&session, "SELECT n FROM room").await.unwrap();
    door.is_closed.store(true, Ordering::Relaxed);
    let refusal = gateway.engine.submit(&session, "SELECT n FROM room", None).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::PermissionDenied);
    // The first read finds the plan waiting, and the second plans anew.
    for _ in 0..2 {
        let refusal = gateway.engine.read(Some("analyst"), &query.parts[0]).await.err().unwrap();
        assert!(refusal.to_string().contains("may not read"), "{refusal}");
    }
}
