//! Lists as arrays, and maps as maps.

use arrow::array::{ArrayData, ArrayDataBuilder};
use arrow::datatypes::{DataType, Field};

use super::buffers::{Buffers, Offsets};
use super::{Decoder, Fault, Misfits, build, json};
use crate::msgpack::Unpacker;

#[derive(Debug)]
pub(super) struct ListDecoder {
    offsets: Offsets<i32>,
    items: Decoder,
}

impl ListDecoder {
    pub(super) fn new(items: Decoder) -> Self {
        Self { offsets: Offsets::new(), items }
    }

    pub(super) fn append(
        &mut self,
        length: u32,
        contents: &mut Unpacker<'_>,
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        for position in 0..length {
            let item = contents.next()?;
            if let Err(fault) = self.items.append(item, contents, misfits) {
                return Err(misfits.within(|| format!("[{}]", position + 1), fault));
            }
        }
        self.offsets.push(self.items.len);
        Ok(())
    }
}

impl Buffers for ListDecoder {
    fn pad_to(&mut self, len: usize) {
        self.offsets.pad_to(len);
    }

    fn truncate(&mut self, len: usize) {
        self.offsets.truncate(len);
        self.items.truncate(self.offsets.end());
    }

    fn size(&mut self, len: usize) -> usize {
        self.offsets.size(len) + self.items.size(self.items.len)
    }

    fn finish(&mut self, array: ArrayDataBuilder, len: usize) -> ArrayDataBuilder {
        let items = self.items.finish(self.items.len);
        self.offsets.finish(array, len).add_child_data(items)
    }
}

#[derive(Debug)]
pub(super) struct MapDecoder {
    offsets: Offsets<i32>,
    keys: Decoder,
    values: Decoder,
    entry_type: DataType,
}

impl MapDecoder {
    pub(super) fn new(entries: &Field, keys: Decoder, values: Decoder) -> Self {
        Self { offsets: Offsets::new(), keys, values, entry_type: entries.data_type().clone() }
    }

    /// A key cannot be NULL, so one that does not fit makes the whole map a misfit.
    pub(super) fn append(
        &mut self,
        length: u32,
        contents: &mut Unpacker<'_>,
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        for _ in 0..length {
            let entry = *contents;
            let key = contents.next()?;
            if let Err(fault) = self.keys.append_strictly(key, contents, misfits) {
                return Err(misfits.within(|| format!("[key {}]", key_text(entry)), fault));
            }
            let value = contents.next()?;
            if let Err(fault) = self.values.append(value, contents, misfits) {
                return Err(misfits.within(|| format!("[{}]", key_text(entry)), fault));
            }
        }
        self.offsets.push(self.keys.len);
        Ok(())
    }
}

/// The start of an entry's key, for a message.
#[cold]
fn key_text(mut entry: Unpacker<'_>) -> String {
    let mut text = Vec::new();
    match entry.next().map(|key| json::write(&mut text, key, &mut entry, 0)) {
        Ok(Ok(())) => String::from_utf8_lossy(&text).chars().take(64).collect(),
        _ => "?".to_owned(),
    }
}

impl Buffers for MapDecoder {
    fn pad_to(&mut self, len: usize) {
        self.offsets.pad_to(len);
    }

    fn truncate(&mut self, len: usize) {
        self.offsets.truncate(len);
        self.keys.truncate(self.offsets.end());
        self.values.truncate(self.offsets.end());
    }

    fn size(&mut self, len: usize) -> usize {
        let entries = self.keys.len;
        self.offsets.size(len) + self.keys.size(entries) + self.values.size(entries)
    }

    fn finish(&mut self, array: ArrayDataBuilder, len: usize) -> ArrayDataBuilder {
        let count = self.keys.len;
        let entries = ArrayData::builder(self.entry_type.clone())
            .len(count)
            .child_data(vec![self.keys.finish(count), self.values.finish(count)]);
        let array = self.offsets.finish(array, len);
        array.add_child_data(build(entries))
    }
}
