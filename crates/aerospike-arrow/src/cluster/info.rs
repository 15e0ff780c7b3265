//! Info commands, and the `name=value` text that answers them.

use std::str::FromStr;
use std::time::Duration;

use aerospike::{AdminPolicy, Version};

use super::connection::millis;
use crate::wire::code;
use crate::{Cluster, Error, Result};

/// One node's answers, in the order of the commands.
pub(super) async fn ask(
    node: &aerospike::Node,
    commands: &[&str],
    patience: Duration,
) -> Result<Vec<String>> {
    let doing = || format!("the node at {} did not answer {}", node.host(), commands[0]);
    let answers = node.info(&policy(patience), commands).await;
    let answers = answers.map_err(|error| Error::of_client(doing(), &error))?;
    let answer = |command: &&str| match answers.get(*command) {
        Some(answer) => Ok(answer.clone()),
        // A node that wants a login answers with a bare error, in place of the commands.
        None => Err(answers
            .keys()
            .find_map(|line| error_in(line, doing()))
            .unwrap_or_else(|| Error::Unavailable(doing()))),
    };
    commands.iter().map(answer).collect()
}

pub(super) fn policy(patience: Duration) -> AdminPolicy {
    AdminPolicy {
        timeout: millis(patience),
    }
}

/// The failure that an answer such as `ERROR:20:namespace not found` reports.
pub(crate) fn error_in(answer: &str, doing: impl std::fmt::Display) -> Option<Error> {
    let (_, detail) = answer
        .split_once(':')
        .filter(|(word, _)| matches!(*word, "ERROR" | "FAIL"))?;
    let number = detail.split(':').next().and_then(|code| code.parse().ok());
    Some(code::error(
        number.unwrap_or(1),
        format_args!("{doing} ({detail})"),
    ))
}

/// The parameter that names a namespace, which version 8.1 renamed.
pub(super) fn namespace_parameter(node: &aerospike::Node, namespace: &str) -> String {
    match *node.version() >= Version::new(8, 1, 0, 0) {
        true => format!("namespace={namespace}"),
        false => format!("ns={namespace}"),
    }
}

/// Refuses a name that would change the meaning of the command that it is pasted into.
pub(super) fn check_name(what: &str, name: &str, max_bytes: usize) -> Result<()> {
    let reserved = |c: char| c.is_control() || matches!(c, ';' | ':');
    if name.is_empty() || name.len() > max_bytes || name.contains(reserved) {
        return Err(Error::InvalidInput(format!(
            "{name:?} cannot name {what}: use 1 to {max_bytes} bytes, \
             without colons, semicolons or control characters"
        )));
    }
    Ok(())
}

pub(super) fn check_namespace(name: &str) -> Result<()> {
    check_name("a namespace", name, 31)
}

/// Pairs of `name=value`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pairs<'a> {
    text: &'a str,
    separator: char,
}

impl<'a> Pairs<'a> {
    /// An answer that describes one thing.
    pub(crate) fn of(text: &'a str) -> Self {
        Self {
            text,
            separator: ';',
        }
    }

    /// An answer that lists things.
    pub(crate) fn list(text: &'a str) -> impl Iterator<Item = Self> {
        let entries = text.split(';').filter(|entry| entry.contains('='));
        entries.map(|text| Self {
            text,
            separator: ':',
        })
    }

    pub(crate) fn text(self, name: &str) -> Option<&'a str> {
        let mut pairs = self.text.split(self.separator);
        pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    /// Zero or false if the server does not report it.
    pub(crate) fn get<T: FromStr + Default>(self, name: &str) -> T {
        let value = self.text(name).and_then(|text| text.parse().ok());
        value.unwrap_or_default()
    }
}

impl Cluster {
    /// The answers of every node that gives any. Fails only if none does.
    pub(super) async fn ask_all(
        &self,
        commands: impl Fn(&aerospike::Node) -> Vec<String>,
    ) -> Result<Vec<Vec<String>>> {
        let mut nodes = self.client().nodes();
        // A node that has missed its last poll would most likely make this wait for a timeout.
        if nodes.iter().any(|node| node.failures() == 0) {
            nodes.retain(|node| node.failures() == 0);
        }
        let commands: Vec<_> = nodes.iter().map(|node| commands(node)).collect();
        let asking = nodes
            .iter()
            .zip(&commands)
            .map(|(node, commands)| async move {
                let commands: Vec<&str> = commands.iter().map(String::as_str).collect();
                let patience = self.config().connect_timeout;
                match ask(node, &commands, patience).await {
                    // The pooled connection may be from before the node restarted.
                    Err(_) => ask(node, &commands, patience).await,
                    answers => answers,
                }
            });
        let (mut answers, mut failure) = (Vec::new(), None);
        for outcome in futures::future::join_all(asking).await {
            match outcome {
                Ok(answer) => answers.push(answer),
                Err(error) => failure = Some(error),
            }
        }
        match answers.is_empty() {
            true => Err(failure.unwrap_or_else(|| self.unreachable())),
            false => Ok(answers),
        }
    }
}
