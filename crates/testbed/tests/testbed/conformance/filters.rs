//! Filter expressions, as the official client builds them.

use aeroflight_testbed::Testbed;
use aeroflight_testbed::sim::wire::{field, flag};
use aeroflight_testbed::sim::{Record, Value};
use aerospike::expressions::*;
use aerospike::operations::cdt_context::{CdtContext, ctx_list_index, ctx_map_key};
use aerospike::{ListReturnType, MapReturnType};
use base64::prelude::*;
use rand::prelude::*;

use super::{agreed, load, on_both};
use crate::raw::{Request, batch};

pub(super) fn packed(expression: &Expression) -> Vec<u8> {
    BASE64_STANDARD.decode(expression.base64().unwrap()).unwrap()
}

const BIN: &str = "v";

/// The values of [`BIN`]; a record's key is its position here.
fn messy_values() -> Vec<Value> {
    let scalars = || {
        let numbers = [
            Value::Nil,
            1.into(),
            2.into(),
            1.0.into(),
            f64::NAN.into(),
            (-0.0).into(),
            i64::MIN.into(),
            i64::MAX.into(),
        ];
        numbers.into_iter().chain([
            "a".into(),
            "".into(),
            "ab".into(),
            b"a".to_vec().into(),
            true.into(),
            false.into(),
        ])
    };
    let lists = scalars().map(|value| Value::list([value, 2.into()]));
    let maps = scalars().map(|value| Value::map([(Value::from("a"), value), (1.into(), 2.into())]));
    let others = [
        Value::list([0; 0]),
        Value::map([(0, 0); 0]),
        Value::list([Value::Unsigned(u64::MAX)]),
        Value::List { items: vec![1.into(), 1.into(), "a".into()], order: 1 },
        Value::Map { entries: vec![("a".into(), 1.into())], order: 1 },
        Value::list([Value::map([("a", 1)]), Value::list([1, 2])]),
        Value::map([("a", Value::list([1, 2])), ("b", Value::map([("a", "a")]))]),
    ];
    scalars().chain(lists).chain(maps).chain(others).collect()
}

fn load_messy(bed: &Testbed, set: &str) {
    let record = |(key, value): (i64, Value)| {
        Record::new(key).bin(BIN, value).bin("n", key % 3).ttl(if key == 1 { 5000 } else { 0 })
    };
    load(bed, set, (0..).zip(messy_values()).map(record));
}

/// The keys that a filter accepts, or the code with which it is refused.
fn accepted(bed: &Testbed, set: &str, filter: &Expression) -> Result<Vec<u32>, u8> {
    let reads: Vec<Request> = (0..messy_values().len() as i64)
        .map(|key| Request::record(set, key, flag::READ | flag::NO_BINS))
        .collect();
    match batch(bed, &reads, Some(&packed(filter))) {
        (replies, 0) => Ok(replies
            .iter()
            .filter(|reply| reply.header.code == 0)
            .map(|reply| reply.header.timeout)
            .collect()),
        (_, code) => Err(code),
    }
}

#[test]
fn missing_and_mistyped_bins_are_unknown_in_three_valued_logic() {
    on_both(|bed| {
        load_messy(bed, "logic");
        let is_one = || eq(int_bin(BIN), int_val(1));
        let key_is = |number| eq(key(ExpType::Int), int_val(number));
        for (filter, expected) in [
            (is_one(), vec![1]),
            (not(is_one()), vec![2, 6, 7]),
            (or(vec![is_one(), key_is(0)]), vec![0, 1]),
            (and(vec![not(and(vec![is_one(), bool_val(false)])), key_is(0)]), vec![0]),
            (cond(vec![is_one(), bool_val(false), bool_val(true)]), vec![2, 6, 7]),
            (eq(bin_type(BIN), int_val(0)), vec![0]),
            (ne(float_bin(BIN), float_val(0.0)), vec![3, 4]),
            (not(le(float_bin(BIN), float_val(0.5))), vec![3, 4]),
            (lt(string_bin(BIN), string_val("ab")), vec![8, 9]),
            (
                exp_let(vec![def("x", to_float(int_bin(BIN))), eq(var("x"), float_val(2.0))]),
                vec![2],
            ),
            (
                and(vec![
                    gt(void_time(), int_val(0)),
                    gt(ttl(), int_val(4000)),
                    gt(last_update(), int_val(0)),
                ]),
                vec![1],
            ),
            (
                and(vec![
                    eq(set_name(), string_val("logic")),
                    eq(ttl(), int_val(-1)),
                    key_exists(),
                    key_is(2),
                ]),
                vec![2],
            ),
        ] {
            assert_eq!(
                Request::scan("logic").field(field::FILTER, packed(&filter)).query(bed).keys(),
                expected,
                "{bed}: {filter:?}"
            );
        }
    });
}

#[test]
fn ill_typed_and_oversized_filters_are_refused() {
    on_both(|bed| {
        let equalities =
            |count| or((0..count).map(|number| eq(int_bin(BIN), int_val(number))).collect());
        for filter in [
            int_bin(BIN),
            eq(int_bin(BIN), float_val(1.0)),
            eq(int_bin(BIN), nil()),
            and(vec![bool_val(true)]),
            not(int_val(1)),
            bin_exists("sixteen_letters_"),
            cond(vec![bool_val(true), bool_val(true), int_val(1)]),
            eq(var("undefined"), int_val(1)),
            equalities(22_000),
        ] {
            assert_eq!(
                accepted(bed, "refused", &filter),
                Err(4),
                "{bed}: {:.200}",
                format!("{filter:?}")
            );
        }
        assert_eq!(accepted(bed, "refused", &equalities(17_000)), Ok(vec![]), "{bed}");
    });
}

/// Makes well-typed expressions at random.
struct Generator(StdRng);

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.0).unwrap().clone()
    }

    fn literal(&mut self, kind: ExpType) -> Expression {
        match kind {
            ExpType::Int => int_val(self.pick(&[-1, 0, 1, 2, i64::MAX])),
            ExpType::Float => float_val(self.pick(&[0.0, 1.0, 2.0])),
            ExpType::String => string_val(self.pick(&["", "a", "b"])),
            ExpType::Blob => blob_val(b"a".to_vec()),
            ExpType::List => {
                list_val(vec![self.pick(&[1.into(), "a".into(), 1.0.into()]), 2.into()])
            }
            _ => bool_val(self.0.random()),
        }
    }

    fn any_literal(&mut self) -> Expression {
        let kind = self.kind();
        self.literal(kind)
    }

    fn kind(&mut self) -> ExpType {
        self.pick(&[
            ExpType::Int,
            ExpType::Int,
            ExpType::Int,
            ExpType::Float,
            ExpType::String,
            ExpType::Blob,
            ExpType::Bool,
            ExpType::List,
        ])
    }

    /// A list or a map, and the context that leads to it.
    fn collection(&mut self, kind: ExpType) -> (Expression, Vec<CdtContext>) {
        match self.0.random_range(0..8) {
            0 => (list_bin(BIN), vec![ctx_list_index(self.pick(&[0, -1]))]),
            1 => (map_bin(BIN), vec![ctx_map_key(self.pick(&["a", "b"]).into())]),
            2 => (self.element(kind), Vec::new()),
            _ => (bin(BIN, kind), Vec::new()),
        }
    }

    fn element(&mut self, kind: ExpType) -> Expression {
        if self.0.random() {
            let (list, context) = self.collection(ExpType::List);
            lists::get_by_index(
                ListReturnType::VALUES,
                kind,
                int_val(self.pick(&[0, 0, 1, -1, -2, 5])),
                list,
                &context,
            )
        } else {
            let (map, context) = self.collection(ExpType::Map);
            maps::get_by_key(
                MapReturnType::VALUE,
                kind,
                self.pick(&[string_val("a"), string_val("b"), int_val(1)]),
                map,
                &context,
            )
        }
    }

    fn count(&mut self) -> Expression {
        let (list, in_list) = self.collection(ExpType::List);
        let (map, in_map) = self.collection(ExpType::Map);
        let (count, entries) = (ListReturnType::COUNT, MapReturnType::COUNT);
        match self.0.random_range(0..10) {
            0 => lists::size(list, &in_list),
            1 => maps::size(map, &in_map),
            2 => lists::get_by_value(count, self.any_literal(), list, &in_list),
            3 => lists::get_by_value_list(count, self.literal(ExpType::List), list, &in_list),
            4 => lists::get_by_value_range(
                count,
                Some(self.any_literal()),
                Some(self.any_literal()),
                list,
                &in_list,
            ),
            5 => lists::get_by_index(
                count,
                ExpType::Int,
                int_val(self.pick(&[0, 2, -3])),
                list,
                &in_list,
            ),
            6 => lists::get_by_index_range_count(
                count,
                int_val(self.pick(&[0, 2, -3])),
                int_val(2),
                list,
                &in_list,
            ),
            7 => maps::get_by_key(entries, ExpType::Int, self.any_literal(), map, &in_map),
            8 => maps::get_by_key_list(entries, self.literal(ExpType::List), map, &in_map),
            _ => maps::get_by_value(entries, self.any_literal(), map, &in_map),
        }
    }

    fn value(&mut self, kind: ExpType) -> Expression {
        match (self.0.random_range(0..10), kind) {
            (0..4, ExpType::Int) => self.count(),
            (4, ExpType::Int) => self.pick(&[
                bin_type(BIN),
                int_bin("n"),
                digest_modulo(3),
                num_add(vec![int_bin(BIN), int_val(1)]),
            ]),
            (0, ExpType::Float) => to_float(self.value(ExpType::Int)),
            (5, _) => cond(vec![self.comparison(), self.literal(kind), self.value(kind)]),
            (6..8, _) => self.element(kind),
            _ => bin(BIN, kind),
        }
    }

    fn comparison(&mut self) -> Expression {
        let kind = self.kind();
        let compare = self.pick::<fn(_, _) -> _>(&[eq, ne, lt, le, gt, ge]);
        let right = if self.0.random_ratio(1, 5) { self.value(kind) } else { self.literal(kind) };
        compare(self.value(kind), right)
    }

    fn filter(&mut self) -> Expression {
        match self.0.random_range(0..10) {
            0 => and(vec![self.filter(), self.filter()]),
            1 => or(vec![self.filter(), self.filter()]),
            2 | 3 => not(self.filter()),
            _ => self.comparison(),
        }
    }
}

#[test]
fn random_filters_accept_the_same_records() {
    let outcomes = agreed(|bed| {
        load_messy(bed, "random_filters");
        let mut generator = Generator(StdRng::seed_from_u64(1));
        let run = |filter: Expression| {
            (accepted(bed, "random_filters", &filter), filter.base64().unwrap())
        };
        (0..1000).map(|_| run(generator.filter())).collect()
    });
    let selective =
        outcomes.iter().filter(|(keys, _)| keys.as_ref().is_ok_and(|keys| !keys.is_empty()));
    assert!(selective.count() > outcomes.len() / 4);
}
