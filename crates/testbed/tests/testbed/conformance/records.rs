//! Reads, writes and deletes of single records, alone and in batches.

use aeroflight_testbed::sim::wire::flag::*;
use aeroflight_testbed::sim::wire::{field, op, particle};
use aeroflight_testbed::sim::{Record, Value};
use aerospike::expressions::{self as exp, ExpType};
use rand::prelude::*;

use super::filters::packed;
use super::{agreed, eventually, load, numbered, on_both};
use crate::raw::{Reply, Request, batch};

const KEEP_TTL: u32 = u32::MAX - 1;

fn with_ttl(mut request: Request, ttl: u32) -> Request {
    request.header.ttl = ttl;
    request
}

fn at_generation(mut request: Request, generation: u32) -> Request {
    request.header.generation = generation;
    request.flags(GENERATION_EQUAL)
}

/// The value of an operation that evaluates an expression.
fn evaluated(expression: &exp::Expression, flags: u8) -> Value {
    Value::Particle(particle::BLOB, [&[0x92], packed(expression).as_slice(), &[flags]].concat())
}

#[test]
fn write_policies_give_the_servers_result_codes() {
    on_both(|bed| {
        let write = |key, flags| Request::record("policies", key, WRITE | flags);
        let put = |key, flags| write(key, flags).write("a", 1);
        let read = |key| Request::record("policies", key, READ | ALL_BINS);
        let never = packed(&exp::bool_val(false));
        for (request, code) in [
            (put(1, UPDATE_ONLY), 2),
            (put(1, REPLACE_ONLY), 2),
            (write(1, 0).write("a", Value::Nil), 2),
            (write(1, 0), 4),
            (write(1, DELETE), 2),
            (
                at_generation(put(1, CREATE_ONLY), 0).field(field::KEY, Record::new(1).key_field()),
                0,
            ),
            (put(1, CREATE_ONLY), 5),
            (at_generation(put(1, 0), 2), 3),
            (at_generation(put(1, 0), 1), 0),
            (put(1, 0).field(field::KEY, Record::new(2).key_field()), 19),
            (put(1, REPLACE).write("b", Value::Nil), 4),
            (put(1, 0).write("sixteen_letters_", 1), 21),
            (put(1, 0).write("big", vec![0_u8; 1 << 20]), 13),
            (put(1, 0).write("map", Value::map([(1.5, 1)])), 1),
            (put(1, 0).op(op::ADD, "a", 0.5), 12),
            (with_ttl(put(1, 0), 400_000_000), 4),
            (put(1, 0).field(field::SET, "another"), 4),
            (read(1).field(field::SET, "another"), 4),
            (put(1, 0).field(field::NAMESPACE, "unknown"), 20),
            (put(1, 0).field(field::FILTER, &never), 27),
            (put(2, 0).field(field::FILTER, &never), 0),
            (write(2, DELETE | DURABLE_DELETE), 25),
            (write(2, 0).write("a", Value::Nil), 0),
            (read(2), 2),
            (at_generation(write(1, DELETE), 1), 3),
            (write(1, DELETE), 0),
            (read(1), 2),
        ] {
            assert_eq!(
                request.command(bed).header.code,
                code,
                "{bed}: {:.300}",
                format!("{request:?}")
            );
        }
    });
}

#[test]
fn a_write_resets_the_ttl_unless_told_to_keep_it() {
    on_both(|bed| {
        let put = |ttl| {
            with_ttl(Request::record("ttl", 1, WRITE).write("a", 1), ttl).command(bed).header.ttl
        };
        let expiry = put(1000);
        assert!(expiry > 0 && put(KEEP_TTL) == expiry && put(0) == 0, "{bed}");
    });
}

#[test]
fn an_expired_record_is_absent() {
    on_both(|bed| {
        load(bed, "expiry", [Record::new(1).bin("a", 1).ttl(1)]);
        eventually(|| Request::scan("expiry").query(bed).keys().is_empty());
        let created =
            Request::record("expiry", 1, WRITE | CREATE_ONLY).write("b", 1).command(bed).header;
        assert_eq!((created.code, created.generation), (0, 1), "{bed}");
    });
}

#[test]
fn a_write_sorts_unordered_maps_and_checks_what_claims_to_be_ordered() {
    let pairs = || vec![("b".into(), 1.into()), (2.into(), 1.into()), ("a".into(), 1.into())];
    let ascending = [
        Value::Nil,
        true.into(),
        3.into(),
        "a".into(),
        Value::list([1]),
        Value::map([(1, 1)]),
        vec![0_u8].into(),
        2.5.into(),
    ];
    let values = [
        Value::Map { entries: pairs(), order: 0 },
        Value::List { items: ascending.to_vec(), order: 1 },
        Value::Map { entries: pairs(), order: 1 },
        Value::List { items: ascending.into_iter().rev().collect(), order: 1 },
        Value::map([(1, 1), (1, 2)]),
    ];
    let stored = agreed(|bed| {
        let write = |value: &Value| {
            Request::record("sorted", 1, WRITE | READ)
                .write("v", Value::list([value.clone()]))
                .read("v")
        };
        values.iter().map(|value| comparable(write(value).command(bed))).collect()
    });
    assert_eq!(stored[0].values(), [Value::list([Value::map(pairs())])]);
    assert!(stored.iter().map(|reply| reply.header.code).eq([0, 0, 1, 1, 1]));
}

#[test]
fn a_batch_answers_each_row_for_itself() {
    let replies = agreed(|bed| {
        load(bed, "batch", numbered(3));
        let read = |key| Request::record("batch", key, READ);
        let key_as = |kind| evaluated(&exp::key(kind), 16);
        let rows = [
            read(0).flags(ALL_BINS),
            read(0).read("absent"),
            read(9).flags(ALL_BINS),
            read(1).flags(NO_BINS),
            read(2).op(op::READ_EXPRESSION, "i", key_as(ExpType::Int)).op(
                op::READ_EXPRESSION,
                "s",
                key_as(ExpType::String),
            ),
            Request::record("batch", 2, WRITE | CREATE_ONLY).write("n", 1),
            Request::record("batch", 7, WRITE).write("n", 1),
        ];
        let (replies, code) =
            batch(bed, &rows, Some(&packed(&exp::ne(exp::int_bin("n"), exp::int_val(1)))));
        assert_eq!(code, 0);
        assert_eq!(batch(bed, &rows, Some(&[1])), (vec![], 4), "{bed}");
        assert_eq!(batch(bed, &[read(0).field(field::NAMESPACE, "unknown")], None).1, 4, "{bed}");
        replies.into_iter().map(comparable).collect()
    });
    let outcomes: Vec<_> = replies.iter().map(|reply| (reply.header.code, reply.names())).collect();
    assert_eq!(
        outcomes,
        [
            (0, vec!["n"]),
            (0, vec![]),
            (2, vec![]),
            (27, vec![]),
            (0, vec!["i"]),
            (5, vec![]),
            (0, vec![])
        ]
    );
}

/// Leaves out the clock, and the generation that the server mentions with some failures.
fn comparable(mut reply: Reply) -> Reply {
    reply.header.ttl = u32::from(reply.header.ttl != 0);
    if reply.header.code != 0 {
        (reply.header.generation, reply.header.ttl) = (0, 0);
    }
    reply
}

fn random_command(random: &mut StdRng) -> Request {
    let key = random.random_range(0..3);
    let policy = *[0, 0, 0, 0, CREATE_ONLY, UPDATE_ONLY, REPLACE, REPLACE_ONLY, RESPOND_ALL_OPS]
        .choose(random)
        .unwrap();
    let kind = *[WRITE, WRITE, WRITE | READ, WRITE | READ, WRITE | DELETE, READ, READ | ALL_BINS]
        .choose(random)
        .unwrap();
    let mut request = with_ttl(
        Request::record("random_commands", key, kind | policy),
        *[0, 0, 5000, KEEP_TTL, u32::MAX].choose(random).unwrap(),
    );
    if kind & WRITE == 0 && random.random_ratio(9, 10) {
        request.header.ttl = 0;
    }
    if random.random_ratio(1, 8) {
        request = at_generation(request, random.random_range(0..3));
    }
    if random.random_ratio(1, 4) {
        request = request
            .field(field::KEY, Record::new(key + i64::from(random.random_ratio(1, 5))).key_field());
    }
    if random.random_ratio(1, 6) {
        request =
            request.field(field::FILTER, packed(&exp::gt(exp::int_bin("a"), exp::int_val(1))));
    }
    for _ in 0..if kind & (DELETE | ALL_BINS) == 0 { random.random_range(1..4) } else { 0 } {
        let bin = *["a", "b", "c", "d"].choose(random).unwrap();
        let value = [Value::Nil, 1.into(), 2.into(), 0.5.into(), "text".into()]
            .choose(random)
            .unwrap()
            .clone();
        let computed =
            [exp::int_bin("a"), exp::nil(), exp::int_val(7)].choose(random).unwrap().clone();
        request = match random.random_range(
            if kind & WRITE == 0 { 8 } else { 0 }..if kind & READ == 0 { 8 } else { 11 },
        ) {
            0 => request.op(op::ADD, bin, 1),
            1 => request.op(
                op::WRITE_EXPRESSION,
                bin,
                evaluated(&computed, *[0, 1, 2, 4, 9, 16].choose(random).unwrap()),
            ),
            2 if random.random() => {
                request.op(*[op::TOUCH, op::DELETE_ALL].choose(random).unwrap(), "", Value::Nil)
            }
            2..8 => request.write(bin, value),
            8 => request.op(
                op::READ_EXPRESSION,
                bin,
                evaluated(&computed, *[0, 16].choose(random).unwrap()),
            ),
            _ => request.read(bin),
        };
    }
    request
}

#[test]
fn random_commands_have_the_same_outcomes() {
    let outcomes = agreed(|bed| {
        let mut random = StdRng::seed_from_u64(1);
        let run = |request: Request| (format!("{request:?}"), comparable(request.command(bed)));
        (0..1000).map(|_| run(random_command(&mut random))).collect()
    });
    for code in [0, 2, 3, 4, 5, 12, 19, 26, 27] {
        assert!(
            outcomes.iter().any(|(_, reply)| reply.header.code == code),
            "no command gave {code}"
        );
    }
}
