//! Decodes one bin in all the rows of a block.

use super::block::{Found, Rows};
use super::collection::{ListDecoder, MapDecoder};
use super::row::RowDecoder;
use super::{Decoder, Fault, Misfits, Values, json};
use crate::msgpack::Unpacker;
use crate::value::particle;

impl Decoder {
    /// Puts a bin's values in the block that starts at `first`. A fault comes with its row.
    #[inline(never)]
    pub(super) fn put_block(
        &mut self,
        first: usize,
        found: Found<'_>,
        misfits: &mut Misfits,
    ) -> Result<(), (usize, Fault)> {
        self.validity.claim_block(first, found.rows);
        let (mut rows, failure) = self.put_while_common(first, found, misfits);
        if let Some(fault) = failure
            && let Some(row) = rows.next()
        {
            // A value that is cut short is no misfit, even if its start was one.
            let whole = found.value(row).and_then(|(_, span)| Unpacker::new(span).skip(1));
            let forgiven = self.forgive(first + row, fault, misfits);
            forgiven.and(whole.map_err(Fault::from)).map_err(|fault| (row, fault))?;
        }
        for row in rows {
            let (particle, span) = found.value(row).map_err(|cause| (row, cause.into()))?;
            self.put_particle(first + row, particle, span, misfits)
                .map_err(|fault| (row, fault))?;
        }
        Ok(())
    }

    /// The commonest pairs of type and particle have loops of their own. Gives the rows left over,
    /// and the fault of the first of them if it failed.
    #[inline(always)]
    fn put_while_common(
        &mut self,
        first: usize,
        found: Found<'_>,
        misfits: &mut Misfits,
    ) -> (Rows, Option<Fault>) {
        match &mut self.values {
            Values::Words(particle, words) => {
                (found.copy_words(*particle, words.block(first)), None)
            }
            Values::Text(texts) => (texts.put_block(first, found), None),
            Values::Row(row) => put_collections::<_, { particle::MAP }>(
                &mut **row,
                RowDecoder::put,
                first,
                found,
                misfits,
            ),
            Values::Map(map) => put_collections::<_, { particle::MAP }>(
                &mut **map,
                MapDecoder::put,
                first,
                found,
                misfits,
            ),
            Values::List(list) => put_collections::<_, { particle::LIST }>(
                &mut **list,
                ListDecoder::put,
                first,
                found,
                misfits,
            ),
            Values::Json(texts) => json::put_block(texts, first, found),
            _ => (found.rows, None),
        }
    }
}

/// Puts values for as long as they have this particle type and few members.
#[inline(never)]
fn put_collections<D, const PARTICLE: u8>(
    decoder: &mut D,
    put: impl Fn(&mut D, usize, u32, &mut Unpacker<'_>, &mut Misfits) -> Result<(), Fault>,
    first: usize,
    found: Found<'_>,
    misfits: &mut Misfits,
) -> (Rows, Option<Fault>) {
    found.while_collections(
        #[inline(always)]
        |row, particle, contents| {
            let length = match PARTICLE {
                _ if particle != PARTICLE => None,
                particle::LIST => contents.short_list(),
                _ => contents.short_map(),
            };
            Some(put(decoder, first + row, length?, contents, misfits))
        },
    )
}
