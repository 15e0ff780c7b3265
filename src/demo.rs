//! The demo: a simulated cluster with sample data, and a guide to it.

mod data;

use aeroflight_engine::CatalogSettings;
use aerospike_sim::{Config, Namespace, Simulator};
use anyhow::{Result, ensure};
use tempfile::TempDir;

const NAMESPACE: &str = "demo";
const DEFINITIONS: [(&str, &str); 2] = [
    ("persons.json", include_str!("../table-desc/persons.json")),
    ("shop.json", include_str!("../table-desc/shop.json")),
];

/// None holds a character that a shell reads inside double quotes.
const QUERIES: [(&str, &str); 6] = [
    ("List the tables", "SHOW TABLES FROM demo"),
    (
        "Filter on nested documents",
        "SELECT firstname, address.city, filter(jobs, j -> j.job = 'Pilot') AS jobs \
         FROM demo.persons WHERE any_match(jobs, j -> j.job = 'Pilot') LIMIT 5",
    ),
    (
        "Join and aggregate",
        "SELECT p.address.city, count(*) AS orders, sum(o.total) AS revenue \
         FROM demo.orders o JOIN demo.persons p ON p.id = o.person_id GROUP BY 1 ORDER BY 3 DESC",
    ),
    ("Read a set that has no definition", "SELECT * FROM demo.visits LIMIT 5"),
    ("See a secondary index at work", "EXPLAIN SELECT * FROM demo.orders WHERE person_id = 7"),
    ("Write", "UPDATE demo.persons SET nickname = 'Ace' WHERE id = 1"),
];

/// Stops, and removes its files, when dropped.
pub(crate) struct Cluster {
    simulator: Simulator,
    definitions: TempDir,
}

impl Cluster {
    pub(crate) fn start() -> Result<Self> {
        let namespaces = vec![Namespace::new(NAMESPACE)];
        let simulator = Simulator::start(Config {
            nodes: 1,
            replication_factor: 1,
            namespaces,
            ..Config::default()
        })?;
        for (set, records) in data::sets() {
            simulator.load(NAMESPACE, set, records)?;
        }
        let index = "set=orders;indexname=orders_by_person;bin=person;type=numeric";
        let answer = simulator.info(0, &format!("sindex-create:namespace={NAMESPACE};{index}"));
        ensure!(answer.eq_ignore_ascii_case("ok"), "cannot create the demo's index: {answer}");

        let definitions = tempfile::Builder::new().prefix("aeroflight-demo-").tempdir()?;
        for (name, json) in DEFINITIONS {
            std::fs::write(definitions.path().join(name), json)?;
        }
        Ok(Self { simulator, definitions })
    }

    pub(crate) fn catalog(&self) -> Result<CatalogSettings> {
        let properties = [
            ("hostlist", self.simulator.seeds()),
            ("table-desc-dir", self.definitions.path().display().to_string()),
            ("list-undeclared-sets", "true".to_owned()),
        ];
        let properties = properties.map(|(name, value)| (format!("aerospike.{name}"), value));
        Ok(CatalogSettings::from_properties("aerospike", &properties)?)
    }
}

/// What to try. Nothing is indented, so that every line can be pasted as it is.
pub(crate) fn guide(url: &str) -> String {
    let program = program();
    let commands =
        QUERIES.map(|(what, sql)| format!("# {what}\n{program} sql --url {url} \"{sql}\"\n"));
    let jdbc = url.split_once("://").map_or(url, |(_, address)| address);
    format!(
        r#"
This is a simulated cluster with made-up data. Writes last until you stop it with Ctrl-C.
In another terminal, paste any of these, or leave the statement out to get a shell:

{commands}
# Python, after: pip install adbc-driver-flightsql pyarrow
from adbc_driver_flightsql import dbapi
connection = dbapi.connect("{url}", autocommit=True)
cursor = connection.cursor()
cursor.execute("SELECT firstName, age, address FROM demo.persons WHERE age > ? LIMIT 5", (30,))
print(cursor.fetch_arrow_table())
connection.close()

# JDBC
jdbc:arrow-flight-sql://{jdbc}?useEncryption={is_tls}"#,
        commands = commands.join("\n"),
        is_tls = url.starts_with("grpc+tls"),
    )
}

/// How to run this program from any folder: by name if it was found on the PATH.
fn program() -> String {
    let typed = std::env::args_os().next().map(std::path::PathBuf::from).unwrap_or_default();
    let path = match typed.components().count() {
        1 => typed,
        _ => std::env::current_exe().unwrap_or(typed),
    };
    let text = path.display().to_string();
    let is_plain = text.chars().all(|it| it.is_alphanumeric() || "/._-".contains(it));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
