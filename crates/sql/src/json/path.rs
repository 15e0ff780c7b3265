//! The paths of `json_extract`, which are followed without building a tree.

use jiter::{Jiter, JiterResult, Peek};

use crate::Result;
use crate::error::{excerpt, invalid};

/// The steps of a path such as `$.a["b c"][0]`, if it is valid. Each is the key of an object or,
/// where it is a number and meets an array, an index from 0.
pub fn json_path(path: &str) -> Option<Vec<String>> {
    let is_key =
        |character: char| character == ':' || character == '_' || character.is_alphanumeric();
    let take = |text: &str, allowed: &dyn Fn(char) -> bool| {
        Some(text.find(|next| !allowed(next)).unwrap_or(text.len())).filter(|end| *end > 0)
    };
    let (mut steps, mut rest) = (Vec::new(), path.strip_prefix('$')?);
    while !rest.is_empty() {
        if let Some(quoted) = rest.strip_prefix("[\"") {
            let (mut step, mut characters) = (String::new(), quoted.chars());
            loop {
                match characters.next()? {
                    '"' => break,
                    '\\' => step
                        .push(characters.next().filter(|escaped| matches!(escaped, '"' | '\\'))?),
                    other => step.push(other),
                }
            }
            steps.push(step);
            rest = characters.as_str().strip_prefix(']')?;
        } else if let Some(inside) = rest.strip_prefix('[') {
            let (step, after) = inside.split_at(take(inside, &|next| next != ':' && is_key(next))?);
            steps.push(step.to_owned());
            rest = after.strip_prefix(']')?;
        } else {
            let after_dot = rest.strip_prefix('.')?;
            let (step, after) = after_dot.split_at(take(after_dot, &is_key)?);
            steps.push(step.to_owned());
            rest = after;
        }
    }
    Some(steps)
}

/// Each step as a key, and as an index if it can be one.
pub(crate) struct Path(Vec<(String, Option<usize>)>);

impl Path {
    pub(crate) fn compile(path: &str) -> Result<Self> {
        let steps = json_path(path)
            .ok_or_else(|| invalid!("'{}' is not a valid JSON path", excerpt(path)))?;
        Ok(Self(steps.into_iter().map(|step| (step.clone(), step.parse().ok())).collect()))
    }
}

/// A reader at the value that `path` leads to. Text is read only that far, and need be valid only that far.
pub(crate) fn find<'a>(text: &'a str, path: &Path) -> Option<Jiter<'a>> {
    let mut reader = Jiter::new(text.as_bytes());
    let is_found =
        path.0.iter().all(|(key, index)| step(&mut reader, key, *index).unwrap_or(false));
    is_found.then_some(reader)
}

fn step(reader: &mut Jiter, key: &str, index: Option<usize>) -> JiterResult<bool> {
    match (reader.peek()?, index) {
        (Peek::Object, _) => {
            let mut next = reader.known_object()?.map(|found| found == key);
            while next == Some(false) {
                reader.next_skip()?;
                next = reader.next_key()?.map(|found| found == key);
            }
            Ok(next.is_some())
        }
        (Peek::Array, Some(index)) => {
            let mut next = reader.known_array()?;
            for _ in 0..index {
                let Some(element) = next else { break };
                reader.known_skip(element)?;
                next = reader.array_step()?;
            }
            Ok(next.is_some())
        }
        _ => Ok(false),
    }
}
