//! Lists as arrays, and maps as maps.

use std::ops::Range;

use arrow::array::{ArrayData, ArrayDataBuilder};
use arrow::datatypes::{DataType, Field};

use super::buffers::{Buffers, Cells, Offsets, Shorts};
use super::{Decoder, Fault, Misfits, Values, build, json};
use crate::msgpack::Unpacker;
use crate::span::{HALF_WINDOW, Short, WINDOW};
use crate::value::particle;

/// Which of a child array's places each collection takes.
#[derive(Debug, Default)]
struct Members {
    offsets: Offsets<i32>,
    count: usize,
}

impl Members {
    /// The places for the members of the collection at `place`.
    #[inline(always)]
    fn add(&mut self, place: usize, length: u32) -> Range<usize> {
        let start = self.count;
        self.count += length as usize;
        self.offsets.end(place, self.count);
        start..self.count
    }

    /// Drops collections, and gives the places of their members.
    fn forget(&mut self, places: Range<usize>) -> Range<usize> {
        let start = self.offsets.cut(places);
        start..std::mem::replace(&mut self.count, start)
    }
}

#[derive(Debug)]
pub(super) struct ListDecoder {
    members: Members,
    items: Decoder,
}

impl ListDecoder {
    pub(super) fn new(items: Decoder) -> Self {
        Self { members: Members::default(), items: items.of_members() }
    }

    #[inline(always)]
    pub(super) fn put(
        &mut self,
        place: usize,
        length: u32,
        contents: &mut Unpacker<'_>,
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        let places = self.members.add(place, length);
        let mut rest = places.clone();
        if let Values::Words(particle::INTEGER, words) = &mut self.items.values {
            while !rest.is_empty()
                && let Some(integer) = contents.common_integer()
            {
                *words.at(rest.start) = integer.cast_unsigned();
                rest.start += 1;
            }
        }
        for place in rest {
            if let Err(fault) = self.items.put_next_item(place, contents, misfits) {
                return Err(misfits.within(|| format!("[{}]", place - places.start + 1), fault));
            }
        }
        Ok(())
    }
}

impl Buffers for ListDecoder {
    fn forget(&mut self, places: Range<usize>) {
        self.items.forget(self.members.forget(places));
    }

    fn size(&mut self, len: usize) -> usize {
        Offsets::<i32>::size(len) + self.items.size(self.members.count)
    }

    fn finish(&mut self, array: ArrayDataBuilder, len: usize) -> ArrayDataBuilder {
        let items = self.items.finish(std::mem::take(&mut self.members.count));
        self.members.offsets.finish(array, len).add_child_data(items)
    }
}

#[derive(Debug)]
pub(super) struct MapDecoder {
    members: Members,
    keys: Decoder,
    values: Decoder,
    entry_type: DataType,
}

impl MapDecoder {
    pub(super) fn new(entries: &Field, keys: Decoder, values: Decoder) -> Self {
        let (keys, values) = (keys.of_members(), values.of_members());
        Self { members: Members::default(), keys, values, entry_type: entries.data_type().clone() }
    }

    /// A key cannot be NULL, so one that does not fit makes the whole map a misfit.
    #[inline(always)]
    pub(super) fn put(
        &mut self,
        place: usize,
        length: u32,
        contents: &mut Unpacker<'_>,
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        let (places, first) = (self.members.add(place, length), *contents);
        let key = |place: usize| key_text(first, place - places.start);
        let mut rest = places.clone();
        if let (Values::Text(keys), Values::Words(particle::INTEGER, words)) =
            (&mut self.keys.values, &mut self.values.values)
        {
            keys.put_shorts(
                #[inline(always)]
                |keys| {
                    while !rest.is_empty()
                        && (put_counter::<HALF_WINDOW>(keys, words, rest.start, contents).is_some()
                            || put_counter::<WINDOW>(keys, words, rest.start, contents).is_some())
                    {
                        rest.start += 1;
                    }
                },
            );
        }
        for place in rest {
            if let Err(fault) = self.keys.put_next_strictly(place, contents, misfits) {
                return Err(misfits.within(|| format!("[key {}]", key(place)), fault));
            }
            if let Err(fault) = self.values.put_next(place, contents, misfits) {
                return Err(misfits.within(|| format!("[{}]", key(place)), fault));
            }
        }
        Ok(())
    }
}

/// Takes the next entry only if it is a short ASCII string and an integer.
#[cfg_attr(not(debug_assertions), inline(always))]
fn put_counter<const N: usize>(
    keys: &mut Shorts<'_, '_, i32>,
    words: &mut Cells<u64>,
    place: usize,
    contents: &mut Unpacker<'_>,
) -> Option<()> {
    let mut entry = *contents;
    let (key, integer) = (entry.short_string::<N>(Short::is_ascii)?, entry.common_integer()?);
    keys.put(place, key);
    *words.at(place) = integer.cast_unsigned();
    *contents = entry;
    Some(())
}

/// The start of one entry's key, for a message.
#[cold]
fn key_text(mut entries: Unpacker<'_>, position: usize) -> String {
    let mut text = Vec::new();
    let key = entries.skip(2 * position as u64).and_then(|()| entries.next());
    match key.map(|key| json::write(&mut text, key, &mut entries, 0)) {
        Ok(Ok(())) => String::from_utf8_lossy(&text).chars().take(64).collect(),
        _ => "?".to_owned(),
    }
}

impl Buffers for MapDecoder {
    fn forget(&mut self, places: Range<usize>) {
        let entries = self.members.forget(places);
        self.keys.forget(entries.clone());
        self.values.forget(entries);
    }

    fn size(&mut self, len: usize) -> usize {
        let entries = self.members.count;
        Offsets::<i32>::size(len) + self.keys.size(entries) + self.values.size(entries)
    }

    fn finish(&mut self, array: ArrayDataBuilder, len: usize) -> ArrayDataBuilder {
        let count = std::mem::take(&mut self.members.count);
        let entries = ArrayData::builder(self.entry_type.clone())
            .len(count)
            .child_data(vec![self.keys.finish(count), self.values.finish(count)]);
        self.members.offsets.finish(array, len).add_child_data(build(entries))
    }
}
