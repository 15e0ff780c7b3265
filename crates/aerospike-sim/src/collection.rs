//! Reads of lists and maps, and the contexts that lead into nested ones.

use std::borrow::Cow;
use std::fmt;

use rmpv::ValueRef;

use crate::Value;
use crate::value::msgpack;

const IN_LIST: i64 = 0x10;
const IN_MAP: i64 = 0x20;
const STEPS: [&str; 4] = ["index", "rank", "key", "value"];
const FIRST_MAP_OPERATION: i64 = 64;
const INVERTED: i64 = 0x1_0000;

/// A path into nested lists and maps.
#[derive(Debug, Default)]
pub(crate) struct Context(Vec<(i64, Value)>);

impl Context {
    pub(crate) fn parse(packed: &ValueRef<'_>) -> Option<Self> {
        let (steps, []) = msgpack::items(packed)?.as_chunks() else {
            return None;
        };
        let steps = steps.iter().map(|[kind, argument]| {
            let kind = msgpack::integer(kind).filter(|kind| kind & 0x0f < STEPS.len() as i64)?;
            Some((kind, Value::from_msgpack(argument)?))
        });
        steps.collect::<Option<_>>().map(Context)
    }

    pub(crate) fn descend(&self, value: Value) -> Option<Value> {
        self.0.iter().try_fold(value, |value, (kind, argument)| {
            let mut members = Members::of(value)
                .filter(|members| kind & if members.is_map { IN_LIST } else { IN_MAP } == 0)?;
            let position = match kind & 0x0f {
                0 => members.at_index(argument),
                1 => members.at_rank(argument),
                2 => equal_to(&members.keys, argument).first().copied(),
                _ => equal_to(&members.values, argument).first().copied(),
            }?;
            Some(members.values.swap_remove(position))
        })
    }
}

impl fmt::Display for Context {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self.0.iter().map(|(kind, argument)| {
            let container = if kind & IN_LIST != 0 { "list" } else { "map" };
            let argument = match argument {
                Value::Integer(number) => number.to_string(),
                Value::String(text) => format!("<string#{}>", text.len()),
                _ => "<value>".to_owned(),
            };
            format!("{container}_{}({argument})", STEPS[*kind as usize & 0x0f])
        });
        write!(formatter, "[{}]", steps.collect::<Vec<_>>().join(", "))
    }
}

/// A list's items, or a map's keys and values.
struct Members {
    is_map: bool,
    keys: Vec<Value>,
    values: Vec<Value>,
}

enum Selection {
    One(Option<usize>),
    Many(Vec<usize>),
}

impl Members {
    fn of(value: Value) -> Option<Self> {
        match value {
            Value::List { items, .. } => {
                Some(Members { is_map: false, keys: Vec::new(), values: items })
            }
            Value::Map { entries, .. } => {
                let (keys, values) = entries.into_iter().unzip();
                Some(Members { is_map: true, keys, values })
            }
            _ => None,
        }
    }

    /// A negative index counts from the end.
    fn offset(&self, index: &Value) -> Option<i64> {
        let index = index.as_integer()?;
        Some(if index < 0 { index + self.values.len() as i64 } else { index })
    }

    fn at_index(&self, index: &Value) -> Option<usize> {
        usize::try_from(self.offset(index)?).ok().filter(|position| *position < self.values.len())
    }

    fn at_rank(&self, rank: &Value) -> Option<usize> {
        let mut positions: Vec<usize> = (0..self.values.len()).collect();
        positions.sort_by(|a, b| self.values[*a].compare(&self.values[*b]));
        Some(positions[self.at_index(rank)?])
    }

    fn index_range(&self, index: &Value, count: Option<&Value>) -> Option<Vec<usize>> {
        let start = self.offset(index)?;
        let end = start.saturating_add(count.map_or(Some(i64::MAX), Value::as_integer)?);
        let clamp = |offset: i64| offset.clamp(0, self.values.len() as i64) as usize;
        Some((clamp(start)..clamp(end)).collect())
    }

    fn select(&self, operation: i64, first: &Value, second: Option<&Value>) -> Option<Selection> {
        use Selection::{Many, One};
        Some(match operation {
            // Unlike a missing key, an index or a rank out of range is an error.
            19 | 98 => One(Some(self.at_index(first)?)),
            21 | 100 => One(Some(self.at_rank(first)?)),
            97 => One(equal_to(&self.keys, first).first().copied()),
            22 | 102 => Many(equal_to(&self.values, first)),
            23 | 108 => Many(among(&self.values, first)?),
            107 => Many(among(&self.keys, first)?),
            24 | 104 => Many(self.index_range(first, second)?),
            25 | 105 => Many(within(&self.values, first, second)),
            103 => Many(within(&self.keys, first, second)),
            _ => return None,
        })
    }

    fn result(&self, selection: Selection, result_type: i64) -> Option<Value> {
        let single = matches!(selection, Selection::One(_));
        let mut positions = match selection {
            Selection::One(position) => position.into_iter().collect(),
            Selection::Many(positions) => positions,
        };
        if result_type & INVERTED != 0 {
            (!single).then_some(())?;
            positions =
                (0..self.values.len()).filter(|position| !positions.contains(position)).collect();
        }
        let each = |member: &dyn Fn(usize) -> Value, missing: Value| match single {
            true => positions.first().map_or(missing, |position| member(*position)),
            false => Value::list(positions.iter().map(|position| member(*position))),
        };
        Some(match result_type & !INVERTED {
            0 => Value::Nil,
            1 => each(&|position| Value::Integer(position as i64), Value::Integer(-1)),
            5 => Value::Integer(positions.len() as i64),
            6 if self.is_map => each(&|position| self.keys[position].clone(), Value::Nil),
            7 => each(&|position| self.values[position].clone(), Value::Nil),
            13 => Value::Bool(!positions.is_empty()),
            map @ (8 | 16 | 17) if self.is_map => Value::Map {
                entries: positions
                    .iter()
                    .map(|at| (self.keys[*at].clone(), self.values[*at].clone()))
                    .collect(),
                order: u8::from(map == 17),
            },
            _ => return None,
        })
    }
}

/// Applies a read operation, by its number on the wire; `None` where the server gives an error.
pub(crate) fn read(target: Value, operation: i64, arguments: &[Cow<'_, Value>]) -> Option<Value> {
    let members = Members::of(target)
        .filter(|members| members.is_map == (operation >= FIRST_MAP_OPERATION))?;
    match (operation, arguments) {
        (16 | 96, []) => Some(Value::Integer(members.values.len() as i64)),
        (_, [result_type, first, rest @ ..]) => {
            let selection = members.select(operation, first, rest.first().map(AsRef::as_ref))?;
            members.result(selection, result_type.as_integer()?)
        }
        _ => None,
    }
}

fn positions(members: &[Value], keep: impl Fn(&Value) -> bool) -> Vec<usize> {
    (0..members.len()).filter(|position| keep(&members[*position])).collect()
}

fn equal_to(members: &[Value], wanted: &Value) -> Vec<usize> {
    positions(members, |member| member.compare(wanted).is_eq())
}

fn among(members: &[Value], wanted: &Value) -> Option<Vec<usize>> {
    let Value::List { items, .. } = wanted else {
        return None;
    };
    Some(positions(members, |member| items.iter().any(|item| member.compare(item).is_eq())))
}

fn within(members: &[Value], start: &Value, end: Option<&Value>) -> Vec<usize> {
    positions(members, |member| {
        member.compare(start).is_ge() && end.is_none_or(|end| member.compare(end).is_lt())
    })
}
