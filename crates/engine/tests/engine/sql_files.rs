//! Runs every file of `tests/slt` in a schema of its own, with pushdown on and off.

use std::path::Path;
use std::sync::Arc;

use aeroflight_engine::Error;
use aeroflight_testbed::Testbed;
use async_trait::async_trait;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::gateway::Gateway;

/// Relative, since checkouts that share a target folder share this binary.
const FOLDER: &str = "tests/slt";

struct Database(Arc<Gateway>);

#[async_trait]
impl AsyncDB for Database {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let mut rows = self.0.cells(sql, None).await?;
        rows.iter_mut()
            .flatten()
            .filter(|cell| cell.is_empty())
            .for_each(|cell| cell.push_str("(empty)"));
        Ok(DBOutput::Rows {
            types: vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)],
            rows,
        })
    }

    async fn shutdown(&mut self) {}
}

async fn run(name: &str) {
    let path = Path::new(FOLDER).join(format!("{name}.slt"));
    for (bed, pushdown) in itertools::iproduct!(Testbed::all(), [true, false]) {
        let gateway = Arc::new(Gateway::on(bed).await);
        let schema = format!("{name}_{pushdown}");
        gateway
            .run(&[
                &format!("CREATE SCHEMA {schema}"),
                &format!("USE {schema}"),
                &format!("SET SESSION pushdown = {pushdown}"),
            ])
            .await;
        let mut runner = Runner::new(|| async { Ok(Database(Arc::clone(&gateway))) });
        if let Err(failure) = runner.run_file_async(&path).await {
            panic!("on the {bed}, with pushdown = {pushdown}: {}", failure.display(false));
        }
    }
}

macro_rules! files {
    ($($name:ident),*) => {
        $(
            #[tokio::test(flavor = "multi_thread")]
            async fn $name() {
                run(stringify!($name)).await;
            }
        )*

        #[test]
        fn every_file_is_run() {
            let files = std::fs::read_dir(FOLDER).unwrap();
            assert_eq!(files.count(), [$(stringify!($name)),*].len());
        }
    };
}

files!(changes, merge, nested, routines, sessions, tables);
