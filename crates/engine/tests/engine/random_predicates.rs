//! Random predicates over messy data give the same rows by every access path, on every cluster.

use aeroflight_testbed::Testbed;
use aeroflight_testbed::sim::{Record, Value};
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::gateway::{Gateway, Setup, definition};

const PREDICATES: usize = 150;
const INTEGERS: [i64; 9] = [i64::MIN, -1, 0, 1, 2, 127, 128, (1 << 53) + 1, i64::MAX];
const DOUBLES: [f64; 8] =
    [f64::NAN, f64::NEG_INFINITY, -0.0, 0.0, 1.0, 1.5, 9_007_199_254_740_992.0, f64::INFINITY];
const STRINGS: [&str; 7] = ["", "a", "a\0b", "ab", "a%", "1", "é"];
const COLUMNS: &[&str] = &[
    "id bigint",
    "i bigint",
    "j bigint",
    "t tinyint",
    "d double",
    "e double",
    "s varchar",
    "b boolean",
    "day date",
    "l array(bigint)",
    "m map(varchar, bigint)",
    "r row(x bigint, y varchar)",
    "doc json",
];

struct Generator(StdRng);

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.0).unwrap()
    }

    fn any_scalar(&mut self) -> Value {
        match self.0.random_range(0..5) {
            0 => self.pick(&INTEGERS).into(),
            1 => self.pick(&DOUBLES).into(),
            2 => self.pick(&STRINGS).into(),
            3 => self.0.random_bool(0.5).into(),
            _ => None::<i64>.into(),
        }
    }

    /// Mostly `usual`, and sometimes missing or of another type.
    fn messy(&mut self, usual: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.0.random_bool(0.75) { usual(self) } else { self.any_scalar() }
    }

    fn record(&mut self, id: i64) -> Record {
        let integer = |this: &mut Self| this.messy(|this| this.pick(&INTEGERS).into());
        let double = |this: &mut Self| this.messy(|this| this.pick(&DOUBLES).into());
        let string = |this: &mut Self| this.messy(|this| this.pick(&STRINGS).into());
        let nested = |this: &mut Self| {
            this.messy(|this| Value::map([("x", integer(this)), ("y", string(this))]))
        };
        let record = Record::new(id)
            .bin("id", id)
            .bin("i", integer(self))
            .bin("j", integer(self))
            .bin("t", integer(self))
            .bin("d", double(self))
            .bin("e", double(self))
            .bin("s", string(self))
            .bin("b", self.any_scalar())
            .bin("day", self.messy(|this| this.pick(&[-1_i64, 0, 86_399_999, 86_400_000]).into()))
            .bin(
                "l",
                self.messy(|this| {
                    Value::list((0..this.0.random_range(0..3)).map(|_| integer(this)).collect_vec())
                }),
            )
            .bin("m", self.messy(|this| Value::map([(this.pick(&["a", "ab"]), integer(this))])))
            .bin("r", nested(self))
            .bin("doc", nested(self));
        if id % 2 == 0 { record.without_stored_key() } else { record }
    }

    fn integer(&mut self) -> String {
        format!("BIGINT '{}'", self.pick(&INTEGERS))
    }

    fn string(&mut self) -> String {
        format!("'{}'", self.pick(&STRINGS))
    }

    /// An operand, and a source of values to compare it with.
    fn operand(&mut self) -> (&'static str, fn(&mut Self) -> String) {
        match self.0.random_range(0..8) {
            0..3 => (
                self.pick(&[
                    "i",
                    "i",
                    "t",
                    "r.x",
                    "element_at(l, 1)",
                    "element_at(l, -1)",
                    "element_at(m, 'a')",
                ]),
                |this| {
                    if this.0.random_bool(0.1) { "j".to_owned() } else { this.integer() }
                },
            ),
            3 | 4 => ("d", |this| {
                this.pick(&[
                    "nan()",
                    "-0e0",
                    "0",
                    "1",
                    "1.5",
                    "9007199254740993",
                    "infinity()",
                    "e",
                ])
                .to_owned()
            }),
            5 => (
                self.pick(&[
                    "s",
                    "s",
                    "r.y",
                    "json_extract_scalar(doc, '$.x')",
                    "json_extract_scalar(doc, '$.y')",
                ]),
                Self::string,
            ),
            6 => ("day", |this| {
                format!("DATE '{}'", this.pick(&["1969-12-31", "1970-01-01", "1970-01-02"]))
            }),
            _ => ("b", |this| this.pick(&["true", "false"]).to_owned()),
        }
    }

    fn predicate(&mut self, depth: u32) -> String {
        let not = self.pick(&["", "NOT "]);
        let (operand, value) = self.operand();
        match self.0.random_range(if depth == 0 { 4..16 } else { 0..16 }) {
            0 | 1 => format!("({} AND {})", self.predicate(depth - 1), self.predicate(depth - 1)),
            2 => format!("({} OR {})", self.predicate(depth - 1), self.predicate(depth - 1)),
            3 => format!("NOT ({})", self.predicate(depth - 1)),
            4 => format!("{operand} IS {not}NULL"),
            5 => format!("{operand} IS {not}DISTINCT FROM {}", value(self)),
            6 => format!("{operand} {not}BETWEEN {} AND {}", value(self), value(self)),
            7 => format!(
                "{operand} {not}IN ({}{})",
                (0..4).map(|_| value(self)).join(", "),
                self.pick(&["", "", ", NULL"])
            ),
            8 => format!("s {not}LIKE '{}%'", self.pick(&STRINGS)),
            9 => format!("{not}contains(l, {})", self.integer()),
            10 => {
                format!("{not}any_match(l, x -> x {} {})", self.pick(&["=", ">"]), self.integer())
            }
            11 => format!(
                "__key {not}IN ({})",
                (0..3).map(|_| self.0.random_range(0..300)).join(", ")
            ),
            _ => format!(
                "{operand} {} {}",
                self.pick(&["=", "=", "<>", "<", "<=", ">", ">="]),
                value(self)
            ),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn pushdown_and_indexes_never_change_the_rows() {
    let mut generator = Generator(StdRng::seed_from_u64(4));
    let records = (0..300).map(|id| generator.record(id)).collect_vec();
    let predicates = (0..PREDICATES).map(|_| generator.predicate(2)).collect_vec();
    let mut expected = Vec::new();

    for bed in Testbed::all() {
        let tables = ["messy", "messy_indexed"];
        for table in tables {
            bed.load(table, records.clone());
            bed.enable_set_index(table);
        }
        let definitions = tables.map(|table| definition(table, COLUMNS)).into();
        let pushed = Gateway::with(
            bed,
            Setup {
                definitions,
                properties: vec![("strict-schemas", "false")],
                ..Setup::default()
            },
        )
        .await;
        for (number, target) in
            ["i", "t", "s", "day", "l", "map_keys(m)", "map_values(m)", "r.x", "r.y"]
                .iter()
                .enumerate()
        {
            pushed
                .run(&[&format!("CREATE INDEX messy_{number} ON messy_indexed ({target})")])
                .await;
        }
        pushed
            .run(&["CREATE INDEX messy_doc ON messy_indexed (doc.y) WITH (type = 'string')"])
            .await;
        let unpushed = pushed.as_user("unpushed");
        unpushed.run(&["SET SESSION pushdown = false"]).await;

        let mut index_queries = 0;
        for (number, predicate) in predicates.iter().enumerate() {
            let sql = tables.map(|table| format!("SELECT id FROM {table} WHERE {predicate}"));
            let rows = unpushed.rows(&sql[0]).await;
            assert_eq!(rows, pushed.rows(&sql[0]).await, "pushed, on the {bed}: {predicate}");
            assert_eq!(rows, pushed.rows(&sql[1]).await, "indexed, on the {bed}: {predicate}");
            index_queries += usize::from(
                pushed.plans(&sql[1], &[]).await.contains("access path: secondary index"),
            );
            match expected.get(number) {
                Some(on_simulator) => assert_eq!(&rows, on_simulator, "{predicate}"),
                None => expected.push(rows),
            }
        }
        assert!(
            index_queries >= PREDICATES / 10,
            "only {index_queries} queries used an index on the {bed}"
        );
    }
    assert!(expected.iter().filter(|rows| !rows.is_empty()).count() > PREDICATES / 2);
}
