//! The shapes of benchmark records. Each has a bin `id`, equal to its key, to check results by.

use std::sync::LazyLock;

use aerospike::{Bin, Value};
use clap::ValueEnum;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Shape {
    /// 5 scalar bins.
    Narrow,
    /// 16 scalar bins.
    Wide,
    /// 7 of 25 scalar bins, in varying order.
    Sparse,
    /// Maps, lists and lists of maps.
    Nested,
    /// One blob of 100 KB.
    Blobs,
    /// 200 scalar bins.
    Bins200,
    /// About 2 KB of text that is not ASCII.
    Text,
    /// One map of 1,000 entries.
    Maps,
}

const COUNTRIES: [&str; 8] = ["BR", "DE", "FR", "IN", "JP", "NG", "UK", "US"];
const CITIES: [&str; 5] = ["Lagos", "Lima", "Osaka", "Porto", "Pune"];
const JOBS: [&str; 7] = ["Baker", "Chemist", "Clerk", "Judge", "Nurse", "Pilot", "Tailor"];
const SPARSE_BINS: u64 = 24;

static NUMBERED: LazyLock<Vec<String>> = LazyLock::new(|| numbered("c", 200));
static MAP_KEYS: LazyLock<Vec<String>> = LazyLock::new(|| numbered("key", 1000));

fn numbered(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("{prefix}{n}")).collect()
}

impl Shape {
    /// Each column's name and SQL type.
    pub(crate) fn columns(self) -> Vec<(&'static str, &'static str)> {
        let scalars = |count| (0..count).map(|n: usize| (NUMBERED[n].as_str(), scalar_type(n)));
        let mut columns = vec![("id", "bigint")];
        match self {
            Self::Narrow => columns.extend([
                ("name", "varchar"),
                ("country", "varchar"),
                ("visits", "bigint"),
                ("amount", "double"),
            ]),
            Self::Wide => columns.extend(scalars(15)),
            Self::Sparse => columns.extend(scalars(SPARSE_BINS as usize)),
            Self::Bins200 => columns.extend(scalars(199)),
            Self::Nested => columns.extend([
                ("address", "row(street varchar, city varchar, zip bigint)"),
                ("scores", "array(bigint)"),
                ("jobs", "array(row(job varchar, episode varchar))"),
                ("counters", "map(varchar, bigint)"),
            ]),
            Self::Blobs => columns.push(("payload", "varbinary")),
            Self::Text => columns.push(("body", "varchar")),
            Self::Maps => columns.push(("counters", "map(varchar, bigint)")),
        }
        columns
    }

    /// The bins of the record whose key is `id`.
    pub(crate) fn record(self, id: u64) -> Vec<Bin> {
        let noise = mix(id);
        let mut bins = vec![Bin::new("id", integer(id))];
        match self {
            Self::Narrow => bins.extend([
                Bin::new("name", format!("user-{id}").into()),
                Bin::new("country", pick(&COUNTRIES, noise)),
                Bin::new("visits", integer(noise % 1000)),
                Bin::new("amount", money(noise)),
            ]),
            Self::Wide => bins.extend((0..15).map(|n| scalar(id, n))),
            Self::Bins200 => bins.extend((0..199).map(|n| scalar(id, n))),
            Self::Sparse => {
                // A step that shares no factor with 24 never visits a bin twice.
                let step = [1, 5, 7, 11, 13, 17, 19, 23][(noise >> 8) as usize % 8];
                let chosen = (0..6).map(|n| (noise % SPARSE_BINS + n * step) % SPARSE_BINS);
                bins.extend(chosen.map(|n| scalar(id, n as usize)));
                bins.rotate_left((noise >> 16) as usize % 7);
            }
            Self::Nested => bins.extend(documents(id)),
            Self::Blobs => {
                let bytes = (0..12_500).flat_map(|n| mix(noise ^ n).to_le_bytes());
                bins.push(Bin::new("payload", Value::Blob(bytes.collect())));
            }
            Self::Text => {
                let line = format!("{id} Größe, размер, 大きさ, μέγεθος, आकार 📏. ");
                bins.push(Bin::new("body", line.repeat(24).into()));
            }
            Self::Maps => bins.push(Bin::new("counters", counters(noise, 1000))),
        }
        bins
    }
}

fn scalar_type(number: usize) -> &'static str {
    ["bigint", "bigint", "double", "varchar"][number % 4]
}

/// The value of a numbered bin. `c0` is ten times the id, so that a range of it is easy to count.
fn scalar(id: u64, number: usize) -> Bin {
    let noise = mix(id ^ ((number as u64) << 40));
    let value = match scalar_type(number) {
        _ if number == 0 => integer(id * 10),
        "bigint" => integer(noise % 1_000_000),
        "double" => money(noise),
        _ => format!("text-{}", noise % 100_000).into(),
    };
    Bin::new(&NUMBERED[number], value)
}

/// The city is `CITIES[id % 5]`, and the jobs are `1 + id % 3` from `JOBS[id % 7]` on.
fn documents(id: u64) -> [Bin; 4] {
    let noise = mix(id);
    let address = map([
        ("street", format!("{} Station Road", noise % 500).into()),
        ("city", pick(&CITIES, id)),
        ("zip", integer(noise % 100_000)),
    ]);
    let scores = (0..noise % 9).map(|n| integer(mix(noise ^ n) % 1000));
    let jobs = (0..=id % 3).map(|n| {
        let episode = format!("S{}E{}", 1 + n, noise % 24);
        map([("job", pick(&JOBS, id + n)), ("episode", episode.into())])
    });
    [
        Bin::new("address", address),
        Bin::new("scores", Value::List(scores.collect())),
        Bin::new("jobs", Value::List(jobs.collect())),
        Bin::new("counters", counters(noise, 3)),
    ]
}

fn counters(noise: u64, entries: usize) -> Value {
    let keys = MAP_KEYS[..entries].iter().zip(0..);
    map(keys.map(|(key, n)| (key.as_str(), integer(mix(noise ^ n) % 100_000))))
}

fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let entries = entries.into_iter().map(|(key, value)| (key.into(), value));
    Value::OrderedMap(entries.collect())
}

fn integer(value: u64) -> Value {
    Value::Int(value as i64)
}

fn money(noise: u64) -> Value {
    ((noise % 1_000_000) as f64 / 100.0).into()
}

fn pick(choices: &[&str], index: u64) -> Value {
    choices[index as usize % choices.len()].into()
}

/// Scatters consecutive numbers, the same way on every run.
fn mix(value: u64) -> u64 {
    let spread = value.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (spread ^ (spread >> 29)).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 16
}
