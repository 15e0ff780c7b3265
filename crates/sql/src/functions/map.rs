//! Functions that make maps.

use indexmap::IndexMap;
use itertools::Itertools;

use super::Registry;
use crate::Result;
use crate::datum::Datum;
use crate::error::ensure;

pub(super) fn register(registry: &mut Registry) {
    registry.strict("map", "-> map(K, V)", |_| Ok(Datum::Map(Vec::new())));
    registry.strict("map", "array(K), array(V) -> map(K, V)", |row| {
        ensure!(row[0].list().len() == row[1].list().len(), "a map needs as many keys as values");
        unique_keys(row[0].list().iter().cloned().zip(row[1].list().iter().cloned()).collect())
    });
    registry.strict("map_from_entries", "array(row(K, V)) -> map(K, V)", |row| {
        unique_keys(entries(&row[0])?)
    });
    registry.strict("multimap_from_entries", "array(row(K, V)) -> map(K, array(V))", |row| {
        Ok(group_by_key(entries(&row[0])?))
    });
    registry.strict("map_concat", "map(K, V), map(K, V)... -> map(K, V)", |row| {
        Ok(first_wins(row.iter().rev().flat_map(Datum::entries).map(|(key, value)| (key, value))))
    });
    registry.strict("split_to_map", "varchar, varchar, varchar -> map(varchar, varchar)", |row| {
        unique_keys(split_entries(row)?)
    });
    registry.strict(
        "split_to_multimap",
        "varchar, varchar, varchar -> map(varchar, array(varchar))",
        |row| Ok(group_by_key(split_entries(row)?)),
    );
    registry.strict(
        "cosine_similarity",
        "map(varchar, double), map(varchar, double) -> double",
        |row| {
            if row.iter().flat_map(Datum::entries).any(|(_, value)| value.is_null()) {
                return Ok(Datum::Null);
            }
            let norm = |map: &Datum| {
                map.entries().iter().map(|(_, value)| value.double().powi(2)).sum::<f64>().sqrt()
            };
            let right: IndexMap<_, _> =
                row[1].entries().iter().map(|(key, value)| (key, value.double())).collect();
            let products = row[0]
                .entries()
                .iter()
                .filter_map(|(key, value)| Some(value.double() * right.get(key)?));
            Ok((products.fold(0.0, |sum, product| sum + product) / (norm(&row[0]) * norm(&row[1])))
                .into())
        },
    );
}

type Entries<'a> = Vec<(Datum<'a>, Datum<'a>)>;

fn entries<'a>(rows: &Datum<'a>) -> Result<Entries<'a>> {
    ensure!(!rows.list().iter().any(Datum::is_null), "a map's entry cannot be NULL");
    Ok(rows.list().iter().map(|pair| (pair.list()[0].clone(), pair.list()[1].clone())).collect())
}

fn unique_keys(entries: Entries) -> Result<Datum> {
    ensure!(entries.iter().map(|(key, _)| key).all_unique(), "a map cannot have a key twice");
    Ok(Datum::Map(entries))
}

/// A map with the first value of each key.
pub(super) fn first_wins<'a>(
    entries: impl Iterator<Item = (&'a Datum<'a>, &'a Datum<'a>)>,
) -> Datum<'a> {
    Datum::Map(
        entries
            .unique_by(|(key, _)| *key)
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect(),
    )
}

/// A map with all the values of each key.
pub(super) fn group_by_key<'a>(
    entries: impl IntoIterator<Item = (Datum<'a>, Datum<'a>)>,
) -> Datum<'a> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    entries.into_iter().for_each(|(key, value)| groups.entry(key).or_default().push(value));
    Datum::Map(groups.into_iter().map(|(key, values)| (key, Datum::List(values))).collect())
}

fn split_entries<'a>(arguments: &'a [Datum]) -> Result<Entries<'a>> {
    let [text, between, within] = [0, 1, 2].map(|index| arguments[index].text());
    ensure!(
        !between.is_empty() && !within.is_empty() && between != within,
        "the two delimiters must differ, and neither can be empty"
    );
    let entry = |entry: &'a str| {
        let pair =
            entry.split(within).collect_tuple().map(|(key, value)| (key.into(), value.into()));
        pair.ok_or_else(|| {
            crate::error::invalid!(
                "the entry '{}' must have '{within}' exactly once",
                crate::error::excerpt(entry)
            )
        })
    };
    text.split_terminator(between).map(entry).collect()
}
