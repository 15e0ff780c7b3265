//! The command line: the demo, `infer`, `check`, and bad settings.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use aeroflight_testbed::{Certificates, Testbed};

use crate::process::{BINARY, Files, Gateway, aeroflight, eventually, flag, output};
use crate::samples::{numbers, own_simulator, simulator_with};

/// What a `serve` that must not start says.
pub(crate) fn failure(command: &mut Command) -> String {
    command.env("AEROFLIGHT_LISTEN", "127.0.0.1:0").stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let started = BufReader::new(child.stdout.take().unwrap()).lines().next().is_some();
    if started {
        child.kill().unwrap();
    }
    let mut message = String::new();
    child.stderr.take().unwrap().read_to_string(&mut message).unwrap();
    let code = child.wait().unwrap().code();
    assert!(!started && matches!(code, Some(1 | 2)), "{command:?} gave {code:?}: {message}");
    message
}

fn definition(table: &str, kind: &str) -> String {
    format!(
        "{{\"schemaName\": \"test\", \"tableName\": \"{table}\",\n\"columns\": [{{\"name\": \"n\", \"type\": \"{kind}\"}}]}}"
    )
}

#[tokio::test]
async fn the_commands_that_the_demo_prints_work_when_pasted() {
    let files = Files::new();
    let mut demo = Gateway::start(aeroflight(["demo"]).env("TMPDIR", files.path()));
    let guide = (&mut demo.stdout)
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.starts_with("jdbc:"));
    let commands: Vec<_> = guide.filter(|line| line.contains(BINARY)).collect();
    let expected = ["persons", "Pilot", "Olympus Heights", "referrer", "orders_by_person", "1"];
    assert_eq!(commands.len(), expected.len());
    for (command, text) in std::iter::zip(commands, expected) {
        let printed = output(Command::new("sh").args(["-c", &command]));
        assert!(printed.contains(text), "{command}\n{printed}");
    }
    let client = demo.client();
    assert_eq!(client.value("SELECT nickname FROM demo.persons WHERE id = 1").await, "Ace");
    for (table, count) in [("persons", 1000), ("products", 6), ("orders", 5000), ("visits", 5000)] {
        assert_eq!(
            client.query(&format!("SELECT * FROM demo.{table}")).await.unwrap().len(),
            count
        );
    }

    demo.terminate();
    eventually("the demo has ended", async || demo.exit_status().is_some()).await;
    assert_eq!(files.path().read_dir().unwrap().count(), 0, "the demo left files behind");
}

#[tokio::test]
async fn an_inferred_definition_passes_the_check_and_is_served() {
    for bed in Testbed::all() {
        bed.load("to_infer", numbers(5).map(|record| record.bin("tags", serde_json::json!(["a"]))));
        let (files, hosts) = (Files::new(), format!("--hosts={}", bed.seeds()));
        assert!(output(&mut aeroflight(["infer", "test.to_infer", &hosts])).contains("\"json\""));
        files.write(
            "",
            "inferred.json",
            &output(&mut aeroflight(["infer", "test.to_infer", "--nested", &hosts])),
        );
        let folder = flag("table-desc-dir", files.path());
        assert!(output(&mut aeroflight(["check", &hosts, &folder])).contains("to_infer"));
        let gateway = Gateway::serve(bed, &[&folder]);
        assert_eq!(
            gateway.client().value("SELECT tags[1] FROM test.to_infer WHERE n = 3").await,
            "a"
        );

        files.write("", "inferred.json", &definition("to_infer", "varchar"));
        let checked = aeroflight(["check", &hosts, &folder]).output().unwrap();
        assert_eq!(checked.status.code(), Some(1));
        assert!(
            String::from_utf8_lossy(&checked.stdout)
                .lines()
                .any(|line| line.starts_with("error") && line.contains("to_infer"))
        );
        assert!(failure(&mut aeroflight(["infer", "test.absent", &hosts])).contains("absent"));
        assert!(failure(&mut aeroflight(["infer", "absent", &hosts])).contains("NAMESPACE.SET"));
    }
}

#[tokio::test]
async fn an_exported_catalog_is_imported_into_another_cluster() {
    let (files, old, new) = (Files::new(), own_simulator(), own_simulator());
    let writer = Gateway::serve(&old, &["--allow-writes"]);
    writer.client().update("CREATE VIEW test.answer AS SELECT 42 AS n").await.unwrap();
    let transfer = |verb, bed: &Testbed| {
        output(aeroflight(["catalog", verb, "--hosts", &bed.seeds()]).arg(files.path()))
    };
    assert!(transfer("export", &old).contains("test.json"));
    assert!(transfer("import", &new).ends_with("added: 1\n"));
    assert!(transfer("import", &new).ends_with("added: 0\n"));
    assert_eq!(Gateway::serve(&new, &[]).client().value("SELECT n FROM test.answer").await, "42");
}

#[test]
fn bad_settings_stop_the_start_and_name_their_cause() {
    let (files, unknown_type, twice) = (Files::new(), Files::new(), Files::new());
    unknown_type.write("", "typo.json", &definition("t", "bigintt"));
    twice.write("", "one.json", &definition("t", "bigint"));
    twice.write("", "two.json", &definition("t", "bigint"));
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let certificates = Certificates::generate();
    let cert = flag("tls-cert", &certificates.server_certificate);

    let cases: Vec<(Vec<String>, &[&str])> = vec![
        (vec![flag("table-desc-dir", files.path().join("missing"))], &["missing"]),
        (vec![flag("table-desc-dir", unknown_type.path())], &["typo.json", "bigintt", "line 2"]),
        (vec![flag("table-desc-dir", twice.path())], &["one.json", "two.json"]),
        (vec![flag("catalog", files.path().join("absent.properties"))], &["absent.properties"]),
        (vec!["--property=aerospike.strict-schema=true".into()], &["strict-schemas"]),
        (vec!["--property=strict".into()], &["KEY=VALUE"]),
        (vec!["--listen=0.0.0.0:0".into()], &["--allow-anonymous", "--password-file"]),
        (vec!["--listen=50051".into()], &["HOST:PORT"]),
        (vec![format!("--listen={}", taken.local_addr().unwrap())], &["cannot listen", "--listen"]),
        (vec!["--secret=short".into()], &["--secret", "16"]),
        (vec!["--memory-limit=2".into()], &["--memory-limit", "4GiB"]),
        (vec!["--statement-timeout=30".into()], &["--statement-timeout", "30s"]),
        (
            vec![files.write("password-file", "users.db", "\nann:plain")],
            &["users.db", "line 2", "bcrypt"],
        ),
        (
            vec![files.write("rules-file", "rules.json", "{\"rule\": []}")],
            &["rules.json", "unknown field"],
        ),
        (vec![flag("jwt-key", &certificates.server_key)], &["private key"]),
        (vec![cert.clone()], &["--tls-key"]),
        (vec![cert.clone(), flag("tls-key", &certificates.ca)], &["no unencrypted private key"]),
        (vec![cert, flag("tls-key", &certificates.client_key)], &["cannot serve TLS"]),
    ];
    for (flags, texts) in cases {
        let message =
            failure(aeroflight(["serve", "--hosts", &Testbed::simulator().seeds()]).args(&flags));
        assert!(texts.iter().all(|text| message.contains(text)), "{flags:?}: {message}");
    }
}

#[test]
fn an_unreachable_cluster_is_named() {
    let bed = own_simulator();
    let seeds = bed.seeds();
    bed.kill(0);
    for command in [&["serve"][..], &["check"], &["infer", "test.any"]] {
        let message = failure(aeroflight(command).args(["--hosts", &seeds]));
        assert!(message.contains(&seeds), "{message}");
    }
}

#[tokio::test]
async fn variables_stand_for_flags() {
    let mut command = aeroflight(["serve"]);
    command
        .env("AEROFLIGHT_HOSTS", simulator_with("by_variables", 2).seeds())
        .env("AEROFLIGHT_ALLOW_WRITES", "0")
        .env(
            "AEROFLIGHT_PROPERTY",
            "aerospike.record-key-name=id\naerospike.strict-schemas = false\n",
        );
    let gateway = Gateway::start(&mut command);
    assert_eq!(gateway.client().value("SELECT n FROM test.by_variables WHERE id = 1").await, "1");
    assert!(gateway.client().update("DELETE FROM test.by_variables").await.is_err());
}
