//! The info commands that create, drop and describe secondary indexes.

use base64::prelude::*;

use super::{Answer, Refusal, Request, bad_parameter, ok};
use crate::code;
use crate::index::{COLLECTIONS, Definition, Index};
use crate::store::MAX_NAME_BYTES;
use crate::wire::particle;

const KEY_TYPES: [(&str, u8); 4] = [
    ("numeric", particle::INTEGER),
    ("string", particle::STRING),
    ("blob", particle::BLOB),
    ("geo2dsphere", particle::GEOJSON),
];

impl Request<'_> {
    pub(super) fn create_index(&self) -> Answer {
        let name = self.required("indexname")?;
        if name.len() > MAX_NAME_BYTES {
            return Err(bad_parameter("'indexname' too long"));
        }
        let definition = self.definition()?;
        let mut store = self.store()?.write();
        if let Some(existing) = store.index(name) {
            let conflict = || {
                Refusal(
                    code::INDEX_EXISTS,
                    "'indexname' already exists with different definition".to_owned(),
                )
            };
            return (existing.definition == definition).then(ok).ok_or_else(conflict);
        }
        // The server keys an index by its definition, so a second name renames the first.
        if let Some(existing) =
            store.indexes.iter_mut().find(|index| index.definition == definition)
        {
            existing.name = name.to_owned();
            return Ok(ok());
        }
        store.set(&definition.set).map_err(|_| bad_parameter("bad 'set'"))?;
        let index = store
            .tree(&definition.set)
            .and_then(|records| Index::build(name, definition.clone(), records));
        store.indexes.push(index.ok_or_else(|| bad_parameter("bad 'bin', 'context' or 'exp'"))?);
        Ok(ok())
    }

    fn definition(&self) -> Result<Definition, Refusal> {
        let (bin, key_type) = match self.optional("indexdata").and_then(|data| data.split_once(','))
        {
            Some(older_form) => older_form,
            None => (self.optional("bin").unwrap_or_default(), self.required("type")?),
        };
        let collection = self.optional("indextype").unwrap_or(COLLECTIONS[0]);
        let decoded = |name| {
            let text = self.optional(name).unwrap_or_default();
            BASE64_STANDARD
                .decode(text)
                .map_err(|_| bad_parameter(format!("'{name}' invalid base64")))
        };
        let definition = Definition {
            set: self.optional("set").unwrap_or_default().to_owned(),
            bin: bin.to_owned(),
            particle: KEY_TYPES
                .iter()
                .find(|known| known.0.eq_ignore_ascii_case(key_type))
                .ok_or_else(|| bad_parameter("bad 'type'"))?
                .1,
            collection: COLLECTIONS
                .iter()
                .position(|known| known.eq_ignore_ascii_case(collection))
                .ok_or_else(|| bad_parameter("bad 'indextype'"))? as u8,
            context: decoded("context")?,
            expression: decoded("exp")?,
        };
        if definition.bin.is_empty() == definition.expression.is_empty() {
            return Err(bad_parameter("give one of 'bin' and 'exp'"));
        }
        Ok(definition)
    }

    pub(super) fn delete_index(&self) -> Answer {
        let name = self.required("indexname")?;
        self.store()?.write().indexes.retain(|index| index.name != name);
        Ok(ok())
    }

    pub(super) fn list_indexes(&self) -> Answer {
        let namespace = self.optional("namespace").unwrap_or_default();
        if !namespace.is_empty() {
            self.store()?;
        }
        let mut entries = Vec::new();
        for store in self.stores_named(namespace) {
            let store = store.read();
            entries.extend(
                store
                    .indexes
                    .iter()
                    .map(|index| format!("ns={}:{}", store.settings.name, self.describe(index))),
            );
        }
        Ok(entries.join(";"))
    }

    fn describe(&self, index: &Index) -> String {
        let definition = &index.definition;
        let or_null = |text: &str| if text.is_empty() { "null" } else { text }.to_owned();
        let context = match index.context() {
            Some(context) if self.optional("b64") != Some("true") => context.to_string(),
            _ => BASE64_STANDARD.encode(&definition.context),
        };
        format!(
            "indexname={}:set={}:bin={}:type={}:indextype={}:context={}:exp={}:state={}",
            index.name,
            or_null(&definition.set),
            or_null(&definition.bin),
            KEY_TYPES
                .iter()
                .find(|known| known.1 == definition.particle)
                .map_or("", |known| known.0),
            COLLECTIONS[usize::from(definition.collection)],
            or_null(&context),
            or_null(&BASE64_STANDARD.encode(&definition.expression)),
            if index.building { "WO" } else { "RW" },
        )
    }

    pub(super) fn index_statistics(&self) -> Answer {
        let store = self.store()?.read();
        let index = store
            .index(self.required("indexname")?)
            .ok_or_else(|| Refusal(code::INDEX_NOT_FOUND, "no index".to_owned()))?;
        let topology = self.topology();
        let share = |total| topology.share(self.node.number, total * topology.copies());
        let per_value = match index.built_with.values {
            0 => 0,
            values => ((share(index.built_with.entries) + values / 2) / values).max(1),
        };
        Ok(format!(
            "entries={};used_bytes=0;entries_per_bval={per_value};entries_per_rec={};load_pct={};load_time=0;stat_gc_recs=0",
            share(index.entries.len()),
            per_value.min(1),
            if index.building { 50 } else { 100 },
        ))
    }
}
