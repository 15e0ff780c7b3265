//! Catalog files written for the Trino connector.

use aeroflight_engine::{CatalogSettings, Engine, EngineSettings, Result, Session};
use aeroflight_testbed::Testbed;
use aeroflight_testbed::sim::Record;
use tempfile::TempDir;

fn load(text: &str) -> Result<CatalogSettings> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("sales.properties");
    std::fs::write(&path, text).unwrap();
    CatalogSettings::from_file(&path, &[])
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connector_s_file_loads_as_windows_saves_it() {
    let bed = Testbed::simulator();
    bed.load("configured", [Record::new(1).bin("n", 1)]);
    let text = format!(
        "\u{feff}connector.name=aerospike\r\n# Commentaire accentué\r\naerospike.hostlist = {} \r\n\r\naerospike.record-key-name: clé\r\n\
         aerospike.Strict-Schemas=TRUE\r\naerospike.event-group-size=72\r\naerospike.clientpolicy.maxConnsPerNode=300\r\n\
         aerospike.policy.socketTimeout=600000\r\naerospike.clientpolicy.user=\r\n",
        bed.seeds()
    );

    let engine = Engine::start(EngineSettings {
        catalogs: vec![load(&text).unwrap()],
        ..Default::default()
    })
    .await
    .unwrap();

    let table = engine.table(&Session::default(), "sales", "test", "configured").await.unwrap();
    assert_eq!(table.schema.field(0).name(), "clé");
}

#[test]
fn what_cannot_be_honoured_stops_the_start_with_the_way_out() {
    for (line, remedy) in [
        ("aerospike.strict-schema=true", "The nearest is aerospike.strict-schemas"),
        ("hostlist=localhost:3000", "The nearest is aerospike.hostlist"),
        ("aerospike.clientpolicy.tls.truststorePath=trust.jks", "keytool"),
        ("aerospike.clientpolicy.tls.allowedProtocols=TLSv1.3", "TLS 1.2 and 1.3"),
        ("aerospike.clientpolicy.password=hunter2", "set both"),
        (
            "aerospike.clientpolicy.password=${ENV:AEROFLIGHT_NOT_SET}",
            "AEROFLIGHT_NOT_SET is not set",
        ),
        ("aerospike.split-number=many", "aerospike.split-number=many"),
        ("connector.name=hive", "must be aerospike"),
    ] {
        let message = load(line).unwrap_err().to_string();
        assert!(
            message.contains("sales.properties")
                && message.contains(remedy)
                && !message.contains("hunter2"),
            "{message}"
        );
    }
}

#[test]
fn the_cluster_s_password_is_not_in_debug_output() {
    let settings =
        load("aerospike.clientpolicy.user=gateway\naerospike.clientpolicy.password=hunter2")
            .unwrap();
    assert!(!format!("{settings:?}").contains("hunter2"));
}
