//! Decodes one bin in all the rows of a block.

use super::block::{Found, Rows};
use super::{Decoder, Fault, Misfits, Values, json};
use crate::msgpack::{Head, Unpacker};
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
            Values::Row(fields) => found.while_collections(
                #[inline(always)]
                |row, particle, contents| {
                    let length = (particle == particle::MAP).then(|| contents.short_map())??;
                    Some(fields.put(first + row, length, contents, misfits))
                },
            ),
            Values::Map(map) => found.while_collections(
                #[inline(always)]
                |row, particle, contents| {
                    let length = (particle == particle::MAP).then(|| contents.short_map())??;
                    Some(map.put(first + row, length, contents, misfits))
                },
            ),
            Values::List(list) => found.while_collections(
                #[inline(always)]
                |row, particle, contents| {
                    let length = (particle == particle::LIST).then(|| contents.short_list())??;
                    Some(list.put(first + row, length, contents, misfits))
                },
            ),
            Values::Json(texts) => found.while_collections(
                #[inline(always)]
                |row, particle, contents| {
                    let head = match particle {
                        particle::MAP => Head::Map(contents.short_map()?),
                        particle::LIST => Head::List(contents.short_list()?),
                        _ => return None,
                    };
                    Some(texts.put_with(
                        first + row,
                        #[inline(always)]
                        |text| json::write_collection(text, head, contents, 0),
                    ))
                },
            ),
            _ => (found.rows, None),
        }
    }
}
