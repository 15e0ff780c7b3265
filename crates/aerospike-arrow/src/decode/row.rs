//! Maps as rows, with a field for each key that is wanted.

use arrow::array::ArrayDataBuilder;
use arrow::datatypes::{DataType, FieldRef, Fields};
use foldhash::HashMap;

use super::buffers::Buffers;
use super::short::Short;
use super::{Decoder, Fault, Misfits};
use crate::Result;
use crate::msgpack::Unpacker;
use crate::value::Value;

#[derive(Debug)]
pub(super) struct RowDecoder {
    fields: Vec<RowField>,
    by_name: HashMap<Box<[u8]>, usize>,
    /// Bit `n % 64` is set if a name has `n` bytes, which rules out most unwanted keys unhashed.
    name_lengths: u64,
    first: usize,
}

#[derive(Debug)]
struct RowField {
    name: String,
    short_name: Option<Short>,
    decoder: Decoder,
    /// The field whose key came next last time.
    next: usize,
}

impl RowDecoder {
    pub(super) fn new(
        fields: &Fields,
        decoder: impl Fn(&DataType) -> Result<Decoder>,
    ) -> Result<Self> {
        let names = || fields.iter().map(|f| f.name().as_bytes()).zip(0..);
        let field = |field: &FieldRef| {
            Ok(RowField {
                name: field.name().clone(),
                short_name: Short::of(field.name().as_bytes()),
                decoder: decoder(field.data_type())?,
                next: 0,
            })
        };
        Ok(Self {
            fields: fields.iter().map(field).collect::<Result<_>>()?,
            by_name: names().map(|(name, at)| (name.into(), at)).collect(),
            name_lengths: names().fold(0, |bits, (name, _)| bits | length_bit(name)),
            first: 0,
        })
    }

    pub(super) fn append(
        &mut self,
        row: usize,
        length: u32,
        contents: &mut Unpacker<'_>,
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        let mut previous = None;
        for _ in 0..length {
            let key = contents.next()?;
            if let Value::String(name) = key
                && let Some(at) = self.find(previous, name)
                && let RowField { name, decoder, .. } = &mut self.fields[at]
                && decoder.seek(row)
            {
                previous = Some(at);
                let value = contents.next()?;
                if let Err(fault) = decoder.append(value, contents, misfits) {
                    return Err(misfits.within(|| format!(".{name}"), fault));
                }
            } else {
                contents.skip_contents(key)?;
                contents.skip(1)?;
            }
        }
        Ok(())
    }

    /// The field of this name, trying first the one that followed `previous` last time.
    #[inline(always)]
    fn find(&mut self, previous: Option<usize>, name: &[u8]) -> Option<usize> {
        let guess = previous.map_or(self.first, |at| self.fields[at].next);
        let short = Short::of(name);
        if short.is_some() && short == self.fields.get(guess)?.short_name {
            return Some(guess);
        }
        if self.name_lengths & length_bit(name) == 0 {
            return None;
        }
        let found = *self.by_name.get(name)?;
        *previous.map_or(&mut self.first, |at| &mut self.fields[at].next) = found;
        Some(found)
    }
}

fn length_bit(name: &[u8]) -> u64 {
    1 << (name.len() % 64)
}

impl Buffers for RowDecoder {
    fn pad_to(&mut self, _: usize) {}

    fn truncate(&mut self, len: usize) {
        for field in &mut self.fields {
            field.decoder.truncate(len);
        }
    }

    fn size(&mut self, len: usize) -> usize {
        let fields = self.fields.iter_mut();
        fields.map(|field| field.decoder.size(len)).sum()
    }

    fn finish(&mut self, array: ArrayDataBuilder, len: usize) -> ArrayDataBuilder {
        let fields = self.fields.iter_mut();
        array.child_data(fields.map(|field| field.decoder.finish(len)).collect())
    }
}
