//! Matches the names in a file to a table's columns: exactly first, then ignoring case.

use arrow::datatypes::Fields;
use foldhash::HashMap;

use crate::error::{Result, bail, excerpt};

#[derive(Debug)]
pub(crate) struct Names {
    spellings: Vec<String>,
    exact: HashMap<String, usize>,
    /// None where several columns differ only in case.
    folded: HashMap<String, Option<usize>>,
}

/// What a file gave for one column.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Claim<T> {
    pub value: T,
    is_exact: bool,
}

impl Names {
    pub(crate) fn of(fields: &Fields) -> Self {
        let spellings: Vec<_> = fields.iter().map(|field| field.name().clone()).collect();
        let mut folded = HashMap::default();
        for (index, name) in spellings.iter().enumerate() {
            folded
                .entry(name.to_lowercase())
                .and_modify(|first| *first = None)
                .or_insert(Some(index));
        }
        Self { exact: spellings.iter().cloned().zip(0..).collect(), folded, spellings }
    }

    pub(crate) fn find(&self, name: &str) -> Result<Option<usize>> {
        if let Some(index) = self.exact.get(name) {
            return Ok(Some(*index));
        }
        match self.folded.get(&name.to_lowercase()) {
            Some(None) => bail!(
                FailedPrecondition,
                "{} matches several columns that differ only in case",
                excerpt(name)
            ),
            found => Ok(found.copied().flatten()),
        }
    }

    pub(crate) fn no_claims<T: Clone>(&self) -> Vec<Option<Claim<T>>> {
        vec![None; self.spellings.len()]
    }

    /// Gives `value` to the column that `name` means, unless a better name has claimed that column.
    pub(crate) fn claim<T>(
        &self,
        claims: &mut [Option<Claim<T>>],
        name: &str,
        value: T,
    ) -> Result<()> {
        let Some(index) = self.find(name)? else {
            return Ok(());
        };
        let is_exact = self.spellings[index] == name;
        match &claims[index] {
            Some(earlier) if earlier.is_exact == is_exact => {
                bail!(
                    FailedPrecondition,
                    "the name {} appears twice, so its value is ambiguous",
                    excerpt(name)
                )
            }
            Some(earlier) if earlier.is_exact => {}
            _ => claims[index] = Some(Claim { value, is_exact }),
        }
        Ok(())
    }

    /// For each column, the position of its name among `given`.
    pub(crate) fn positions(
        &self,
        given: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Vec<Option<usize>>> {
        let mut claims = self.no_claims();
        for (position, name) in given.into_iter().enumerate() {
            self.claim(&mut claims, name.as_ref(), position)?;
        }
        Ok(claims.into_iter().map(|claim| Some(claim?.value)).collect())
    }
}
