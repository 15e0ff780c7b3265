//! Sample records: the characters of an imaginary series, and a shop that they use.

use aerospike_sim::Record;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

const PERSONS: i64 = 1000;
const ORDERS: i64 = 5000;
const VISITS: i64 = 5000;
/// The first second of 2025.
const START: i64 = 1_735_689_600;
const YEAR: i64 = 365 * 86_400;

const FIRST_NAMES: [&str; 8] =
    ["Zorb", "Quilla", "Blip", "Nimbus", "Fizz", "Orbit", "Wisp", "Glimmer"];
const LAST_NAMES: [&str; 5] = ["Moonwhistle", "Cloudhopper", "Starpuddle", "Cometail", "Dustbunny"];
const STREETS: [&str; 4] = ["Crater Lane", "Airlock Alley", "Gravity Road", "Meteor Way"];
const CITIES: [(&str, &str); 5] = [
    ("Port Tranquility", "Moon"),
    ("Far Side", "Moon"),
    ("Olympus Heights", "Mars"),
    ("Red Dunes", "Mars"),
    ("Methane Bay", "Titan"),
];
const JOBS: [&str; 6] = ["Pilot", "Cook", "Engineer", "Botanist", "Navigator", "Medic"];
/// Key, name, price in cents, and tags.
const PRODUCTS: [(&str, &str, i64, [&str; 2]); 6] = [
    ("boots", "Magnetic boots", 12_950, ["clothing", "safety"]),
    ("helmet", "Bubble helmet", 24_900, ["clothing", "safety"]),
    ("jetpack", "Commuter jetpack", 189_999, ["travel", "loud"]),
    ("map", "Folding star map", 1_425, ["travel", "paper"]),
    ("noodles", "Freeze-dried noodles", 349, ["food", "light"]),
    ("tea", "Zero-gravity tea", 799, ["food", "floating"]),
];

/// Each set's name and records. They are the same on every run.
pub(super) fn sets() -> [(&'static str, Vec<Record>); 4] {
    let random = &mut StdRng::seed_from_u64(1);
    [
        ("persons", (1..=PERSONS).map(|id| person(id, random)).collect()),
        ("products", PRODUCTS.map(|product| self::product(product, random)).into()),
        ("orders", (1..=ORDERS).map(|id| order(id, random)).collect()),
        ("visits", (1..=VISITS).map(|id| visit(id, random)).collect()),
    ]
}

fn pick<T: Copy>(choices: &[T], random: &mut StdRng) -> T {
    *choices.choose(random).expect("no list of choices is empty")
}

/// A value for one record in `n`. The others do not have the bin.
fn rarely<T: Copy>(n: u32, choices: &[T], random: &mut StdRng) -> Option<T> {
    random.random_ratio(1, n).then(|| pick(choices, random))
}

fn decimal(cents: i64) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}

fn person(id: i64, random: &mut StdRng) -> Record {
    let (city, country) = pick(&CITIES, random);
    let street = format!("{} {}", random.random_range(1..100), pick(&STREETS, random));
    let jobs = (0..random.random_range(0..4)).map(|_| {
        let episode = format!("s{}e{:02}", random.random_range(1..4), random.random_range(1..13));
        json!({ "job": pick(&JOBS, random), "episode": episode })
    });
    let jobs: serde_json::Value = jobs.collect();
    Record::new(id)
        .bin("id", id)
        .bin("firstName", pick(&FIRST_NAMES, random))
        .bin("lastName", pick(&LAST_NAMES, random))
        .bin("age", random.random_range(18..90))
        .bin("nickname", rarely(8, &["Sparky", "Captain", "Doc"], random))
        .bin("address", json!({ "street": street, "city": city, "country": country }))
        .bin("jobs", jobs)
}

fn product((key, name, cents, tags): (&str, &str, i64, [&str; 2]), random: &mut StdRng) -> Record {
    let stock: serde_json::Value =
        CITIES.iter().map(|(city, _)| (*city, random.random_range(0..50))).collect();
    let details =
        json!({ "grams": random.random_range(50..5000), "maker": { "name": "Example Works" } });
    Record::new(key)
        .bin("name", name)
        .bin("price", decimal(cents))
        .bin("tags", json!(tags))
        .bin("stock", stock)
        .bin("details", details)
}

fn order(id: i64, random: &mut StdRng) -> Record {
    let (mut items, mut total) = (Vec::new(), 0);
    for _ in 0..random.random_range(1..4) {
        let ((product, _, cents, _), quantity) =
            (pick(&PRODUCTS, random), random.random_range(1..5));
        items.push(json!({ "product": product, "quantity": quantity }));
        total += cents * quantity;
    }
    Record::new(id)
        .bin("id", id)
        .bin("person", random.random_range(1..=PERSONS))
        .bin("placed", START + random.random_range(0..YEAR))
        .bin("status", pick(&["delivered", "delivered", "in orbit", "returned"], random))
        .bin("coupon", rarely(10, &["LIFTOFF", "FULLMOON"], random))
        .bin("total", decimal(total))
        .bin("items", json!(items))
}

/// Like many real sets, this one has no definition and stores no keys.
fn visit(id: i64, random: &mut StdRng) -> Record {
    let device = json!({ "kind": pick(&["visor", "wristpad"], random), "version": random.random_range(1..6) });
    Record::new(id)
        .without_stored_key()
        .bin("person", random.random_range(1..=PERSONS))
        .bin("product", pick(&PRODUCTS, random).0)
        .bin("seconds", f64::from(random.random_range(5..3000)) / 10.0)
        .bin("referrer", rarely(4, &["newsletter", "billboard"], random))
        .bin("device", device)
}
