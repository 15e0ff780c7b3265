//! Secondary indexes, as the nodes list them.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::info::{Pairs, check_name, check_namespace, failure_in};
use super::node::Node;
use crate::msgpack::Unpacker;
use crate::value::Value;
use crate::wire::code;
use crate::{Cluster, Literal, Result, Step};

const LIST_INDEX_STEP: i64 = 0x10;
const MAP_KEY_STEP: i64 = 0x22;

/// The type of the values that an index holds. It leaves out values of any other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum IndexKeyType {
    Integer,
    String,
    Blob,
    Geo,
}

/// Which values at an index's path it holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum IndexCollection {
    /// The value itself.
    None,
    List,
    MapKeys,
    MapValues,
}

/// An index to create.
#[derive(Debug, Clone, PartialEq)]
pub struct IndexDefinition {
    pub name: String,
    /// `None` covers the whole namespace.
    pub set: Option<String>,
    pub bin: String,
    pub key_type: IndexKeyType,
    pub collection: IndexCollection,
    pub path: Vec<Step>,
}

/// An index, as all nodes together report it.
#[derive(Debug, Clone, PartialEq)]
pub struct IndexInfo {
    pub name: String,
    /// `None` covers the whole namespace.
    pub set: Option<String>,
    pub bin: String,
    pub key_type: IndexKeyType,
    pub collection: IndexCollection,
    /// Map keys are always [`Step::MapKey`], never [`Step::Field`].
    pub path: Vec<Step>,
    /// False if it indexes an expression, or a path that steps cannot say. Such an index cannot be read.
    pub is_plain: bool,
    /// Whether every node has finished building it.
    pub ready: bool,
    /// An estimate, for one copy of the data.
    pub entries: u64,
    /// An estimate of the entries for one value, for one copy of the data; 0 if unknown.
    pub entries_per_value: u64,
    /// The path as the server packs it, by which a query names the index.
    pub context: Vec<u8>,
}

impl IndexInfo {
    fn parse(entry: Pairs<'_>) -> Option<Self> {
        let optional = |name| entry.text(name).filter(|text| !matches!(*text, "null" | "NULL"));
        let lower_case = |name| entry.text(name).map(str::to_ascii_lowercase);
        let context =
            optional("context").map_or(Ok(Vec::new()), |text| BASE64_STANDARD.decode(text));
        let path = context.as_deref().ok().and_then(parse_path);
        let is_expression = optional("exp").is_some();
        Some(Self {
            name: entry.text("indexname")?.to_owned(),
            set: optional("set").map(str::to_owned),
            bin: entry.text("bin").filter(|_| !is_expression).unwrap_or_default().to_owned(),
            key_type: match lower_case("type")?.as_str() {
                "numeric" | "integer" => IndexKeyType::Integer,
                "string" => IndexKeyType::String,
                "blob" => IndexKeyType::Blob,
                "geo2dsphere" | "geojson" => IndexKeyType::Geo,
                _ => return None,
            },
            collection: match lower_case("indextype")?.as_str() {
                "default" | "none" => IndexCollection::None,
                "list" => IndexCollection::List,
                "mapkeys" => IndexCollection::MapKeys,
                "mapvalues" => IndexCollection::MapValues,
                _ => return None,
            },
            is_plain: path.is_some() && !is_expression,
            path: path.unwrap_or_default(),
            ready: entry.text("state") == Some("RW"),
            entries: 0,
            entries_per_value: 0,
            context: context.unwrap_or_default(),
        })
    }

    /// Whether a node's answer to [`Node::list_indexes_command`] has this very index, built.
    pub(crate) fn is_ready_in(&self, answer: &str) -> bool {
        let mut listed = Pairs::list(answer).filter_map(Self::parse);
        listed.any(|other| {
            other.ready
                && (&other.name, &other.set, &other.bin) == (&self.name, &self.set, &self.bin)
                && (other.key_type, other.collection) == (self.key_type, self.collection)
                && other.context == self.context
        })
    }
}

/// Reads a flat list of pairs: a kind of step, and its argument.
fn parse_path(context: &[u8]) -> Option<Vec<Step>> {
    if context.is_empty() {
        return Some(Vec::new());
    }
    let mut context = Unpacker::new(context.into());
    let Value::List(length) = context.next().ok()? else {
        return None;
    };
    let step = |_| match (context.next().ok()?, context.next().ok()?) {
        (Value::Integer(LIST_INDEX_STEP), Value::Integer(index)) => Some(Step::Index(index)),
        (Value::Integer(MAP_KEY_STEP), key) => Some(Step::MapKey(match key {
            Value::Integer(key) => Literal::Integer(key),
            Value::String(key) => Literal::String(str::from_utf8(key).ok()?.to_owned()),
            _ => return None,
        })),
        _ => None,
    };
    (0..length / 2).map(step).collect()
}

pub(super) fn check_index_name(name: &str) -> Result<()> {
    check_name("an index", name, 63)
}

impl Node {
    /// `namespace` must be one that the node has reported.
    pub(crate) fn list_indexes_command(&self, namespace: &str) -> String {
        format!("sindex-list:{};b64=true", self.namespace_parameter(namespace))
    }
}

impl Cluster {
    /// A namespace's secondary indexes, by name.
    pub async fn indexes(&self, namespace: &str) -> Result<Vec<IndexInfo>> {
        let mut indexes = self.list_indexes(namespace).await?;
        let mut counted: Vec<_> = indexes.iter_mut().collect();
        counted.retain(|index| check_index_name(&index.name).is_ok());
        if counted.is_empty() {
            return Ok(indexes);
        }
        let commands = |node: &Node| {
            let parameter = node.namespace_parameter(namespace);
            let stat = |name: &str| format!("sindex-stat:{parameter};indexname={name}");
            counted.iter().map(|index| stat(&index.name)).collect()
        };
        let (answers, info) = tokio::try_join!(self.ask_all(commands), self.namespace(namespace))?;
        for (at, index) in counted.iter_mut().enumerate() {
            let total = |name| {
                let counts = answers.iter().map(|node| Pairs::of(&node[at]).get::<u64>(name));
                counts.sum::<u64>().div_ceil(info.replication_factor)
            };
            index.entries = total("entries");
            index.entries_per_value = total("entries_per_bval");
        }
        Ok(indexes)
    }

    /// Whether any node has this index, built.
    pub(crate) async fn has_ready(&self, namespace: &str, index: &IndexInfo) -> Result<bool> {
        let answers = self.ask_all(|node| vec![node.list_indexes_command(namespace)]).await?;
        Ok(answers.iter().flatten().any(|answer| index.is_ready_in(answer)))
    }

    /// The indexes, without their statistics.
    pub(super) async fn list_indexes(&self, namespace: &str) -> Result<Vec<IndexInfo>> {
        check_namespace(namespace)?;
        let answers = self.ask_all(|node| vec![node.list_indexes_command(namespace)]).await?;
        let mut found = BTreeMap::<String, (IndexInfo, usize)>::new();
        for answer in answers.iter().flatten() {
            if let Some((number, detail)) = failure_in(answer) {
                return Err(code::error(
                    number,
                    format!("cannot list the indexes of {namespace} ({detail})"),
                ));
            }
            for index in Pairs::list(answer).filter_map(IndexInfo::parse) {
                let built = usize::from(index.ready);
                found.entry(index.name.clone()).or_insert((index, 0)).1 += built;
            }
        }
        let merged = found
            .into_values()
            .map(|(index, built)| IndexInfo { ready: built == answers.len(), ..index });
        Ok(merged.collect())
    }
}
