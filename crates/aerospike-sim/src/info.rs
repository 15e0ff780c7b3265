//! Info commands: parses them, and routes each to its answer.

mod discovery;
mod indexes;
mod namespaces;

use std::sync::Arc;

use parking_lot::RwLock;

use crate::cluster::Cluster;
use crate::code::{self, Code};
use crate::connection::Connection;
use crate::node::Node;
use crate::security::Access;
use crate::store::Store;
use crate::topology::Topology;

const BUILD: &str = "8.1.0.3";
const FEATURES: &str = "batch-any;batch-index;blob-bits;cdt-list;cdt-map;cluster-stable;float;geo;sindex-exists;peers;pipelining;pquery;pscans;query-show;relaxed-sc;replicas;replicas-all;replicas-master;replicas-max;truncate-namespace;udf";

/// The commands that need the right to write.
const CHANGES: [&str; 5] =
    ["truncate", "truncate-namespace", "sindex-create", "sindex-delete", "set-config"];

struct Refusal(Code, String);

type Answer = Result<String, Refusal>;

/// One command, as one node sees it.
pub(crate) struct Request<'a> {
    cluster: &'a Cluster,
    node: &'a Node,
    name: &'a str,
    arguments: &'a str,
}

/// Answers a frame of commands, one to a line.
pub(crate) fn respond(connection: &Connection<'_>, commands: &str) -> String {
    if let Err(code) = connection.authorize(Access::Connect) {
        return format!("ERROR:{code}:not authenticated\n");
    }
    let answer = |command| {
        let request = Request::new(connection.cluster, connection.node, command);
        let place = |name| request.optional(name).unwrap_or_default();
        match connection.authorize(Access::Write(place("namespace"), place("set"))) {
            Err(code) if CHANGES.contains(&request.name) => {
                format!("{command}\tERROR:{code}:role violation\n")
            }
            _ => format!("{command}\t{}\n", request.answer()),
        }
    };
    commands.lines().filter(|command| !command.is_empty()).map(answer).collect()
}

impl<'a> Request<'a> {
    pub(crate) fn new(cluster: &'a Cluster, node: &'a Node, command: &'a str) -> Self {
        let (name, arguments) = command.split_once([':', '/']).unwrap_or((command, ""));
        Request { cluster, node, name, arguments }
    }

    pub(crate) fn answer(&self) -> String {
        self.route().unwrap_or_else(|Refusal(code, reason)| format!("ERROR:{code}:{reason}"))
    }

    fn route(&self) -> Answer {
        let config = &self.cluster.config;
        let edition = if config.is_enterprise() {
            "Aerospike Enterprise Edition"
        } else {
            "Aerospike Community Edition"
        };
        Ok(match self.name {
            "build" => BUILD.to_owned(),
            "edition" => edition.to_owned(),
            "version" => format!("{edition} build {BUILD}"),
            "features" => FEATURES.to_owned(),
            "status" | "user-agent-set" => ok(),
            "node" => self.node.name(),
            "cluster-name" => config.cluster_name.as_deref().unwrap_or("null").to_owned(),
            "partitions" => crate::wire::PARTITIONS.to_string(),
            "peers-generation" | "partition-generation" | "rebalance-generation" => {
                self.topology().generation.to_string()
            }
            "cluster-stable" => format!("{:X}", self.topology().generation),
            "statistics" => format!("cluster_size={}", self.topology().live.len()),
            "replicas" => self.replicas(),
            name if name.starts_with("peers-") => self.peers()?,
            name if name.starts_with("service-") => self.service()?,
            "namespaces" => config
                .namespaces
                .iter()
                .map(|namespace| namespace.name.as_str())
                .collect::<Vec<_>>()
                .join(";"),
            "namespace" => self.namespace(),
            "sets" => self.sets(),
            "get-config" => self.get_config()?,
            "set-config" => self.set_config()?,
            "truncate" => self.truncate(self.required("set")?)?,
            "truncate-namespace" => self.truncate("")?,
            "sindex-create" => self.create_index()?,
            "sindex-delete" => self.delete_index()?,
            "sindex-exists" => {
                self.store()?.read().index(self.required("indexname")?).is_some().to_string()
            }
            "sindex-list" => self.list_indexes()?,
            "sindex-stat" => self.index_statistics()?,
            "query-show" => self.show_queries()?,
            "query-abort" => self.abort_query()?,
            _ => return Err(unrecognized()),
        })
    }

    fn topology(&self) -> Arc<Topology> {
        self.cluster.topology().seen_from(self.node.number)
    }

    fn optional(&self, name: &str) -> Option<&'a str> {
        let mut pairs = self.arguments.split(';').filter_map(|pair| pair.split_once('='));
        let is_alias = |key| matches!((name, key), ("namespace", "ns" | "id") | ("id", "trid"));
        pairs.find(|(key, _)| *key == name || is_alias(key)).map(|(_, value)| value)
    }

    fn required(&self, name: &str) -> Result<&'a str, Refusal> {
        self.optional(name)
            .filter(|value| !value.is_empty())
            .ok_or_else(|| bad_parameter(format!("missing '{name}'")))
    }

    fn store(&self) -> Result<&'a RwLock<Store>, Refusal> {
        self.cluster
            .store(self.required("namespace")?)
            .map_err(|code| Refusal(code, "namespace not found on node".to_owned()))
    }

    fn job_id(&self) -> Result<Option<u64>, Refusal> {
        self.optional("id").map(|id| id.parse().map_err(|_| bad_parameter("bad id"))).transpose()
    }

    fn show_queries(&self) -> Answer {
        let id = self.job_id()?;
        let jobs = Some(self.node.jobs.show(id)).filter(|jobs| id.is_none() || !jobs.is_empty());
        jobs.ok_or_else(|| Refusal(code::NOT_FOUND, "job not found".to_owned()))
    }

    fn abort_query(&self) -> Answer {
        let id = self.job_id()?.ok_or_else(|| bad_parameter("missing 'id'"))?;
        self.node
            .jobs
            .abort(id)
            .then(ok)
            .ok_or_else(|| Refusal(code::NOT_FOUND, "id not active".to_owned()))
    }
}

fn ok() -> String {
    "ok".to_owned()
}

fn bad_parameter(reason: impl Into<String>) -> Refusal {
    Refusal(code::PARAMETER, reason.into())
}

fn unrecognized() -> Refusal {
    bad_parameter("unrecognized command")
}
