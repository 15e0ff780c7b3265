//! Keeps sessions between calls, within bounds of time and memory.
//!
//! A client must never carry on unawares in a session that has been forgotten, where its names
//! would mean other tables. So a session that is dropped leaves a small marker, and its next use fails.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use aeroflight_engine::Session;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::proto::SessionNote;

const MAX_SESSIONS: usize = 50_000;
const MAX_STATE_BYTES: usize = 64 << 20;
/// About 17 MiB.
const MARKERS_PER_GENERATION: usize = 900_000;
/// Up to this size a client carries its session too, so that it outlives us and suits any replica.
const MAX_CARRIED_BYTES: usize = 1024;

/// Session properties given as headers.
pub(super) type Headers = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
pub(super) struct State {
    pub(super) session: Session,
    /// The headers of the call that last changed it.
    pub(super) headers: Headers,
}

impl State {
    /// The session for a call with these headers. Drivers repeat their headers on every call, so
    /// only one that has changed counts: otherwise `schema=` in a URL would undo every `USE`.
    pub(super) fn under(self, headers: &Headers) -> aeroflight_engine::Result<Session> {
        let mut session = self.session;
        for &name in Session::PROPERTIES {
            match (self.headers.get(name), headers.get(name)) {
                (before, Some(now)) if before != Some(now) => session.set(name, now)?,
                (Some(before), None) => {
                    let mut from_header = session.clone();
                    from_header.set(name, before)?;
                    if from_header == session {
                        session.reset(name)?;
                    }
                }
                _ => {}
            }
        }
        Ok(session)
    }
}

pub(super) fn encode(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value).expect("a session is plain data").into()
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Lost> {
    serde_json::from_slice(bytes).map_err(|_| Lost)
}

/// The session was changed, and what it became is no longer known.
#[derive(Debug, PartialEq)]
pub(super) struct Lost;

impl From<Lost> for super::error::Error {
    fn from(Lost: Lost) -> Self {
        Self::SessionLost
    }
}

pub(super) struct Sessions {
    timeout: Duration,
    store: Mutex<Store>,
}

type Key = (Option<String>, Box<[u8]>);

#[derive(Default)]
struct Store {
    entries: HashMap<Key, Entry>,
    state_bytes: usize,
    dropped: Markers,
}

struct Entry {
    revision: u64,
    state: Bytes,
    last_used: Instant,
}

impl Sessions {
    pub(super) fn new(timeout: Duration) -> Self {
        Self { timeout, store: Mutex::default() }
    }

    /// The newer of what we keep and what the client carries. `None` if it has never changed.
    pub(super) fn find(
        &self,
        user: Option<&str>,
        note: &SessionNote,
    ) -> Result<Option<State>, Lost> {
        let (key, mut store) = (key(user, note), self.store.lock());
        let revision = store.revision(&key).max(note.revision);
        let state = match store.entries.get_mut(&key) {
            Some(entry)
                if entry.revision == revision && entry.last_used.elapsed() < self.timeout =>
            {
                entry.last_used = Instant::now();
                entry.state.clone()
            }
            _ if note.revision == revision => note.state.clone(),
            _ => return Err(Lost),
        };
        drop(store);
        (revision > 0).then(|| decode(&state)).transpose()
    }

    /// Stores a change, and returns what the client should hold.
    pub(super) fn keep(
        &self,
        user: Option<&str>,
        note: &SessionNote,
        state: &State,
    ) -> SessionNote {
        let (key, state) = (key(user, note), encode(state));
        let carried = if state.len() <= MAX_CARRIED_BYTES { state.clone() } else { Bytes::new() };
        let mut store = self.store.lock();
        let revision = store.revision(&key).max(note.revision) + 1;
        store.state_bytes -= store.entries.remove(&key).map_or(0, |old| old.state.len());
        if store.entries.len() >= MAX_SESSIONS || store.state_bytes + state.len() > MAX_STATE_BYTES
        {
            store.make_room();
        }
        store.state_bytes += state.len();
        store.entries.insert(key, Entry { revision, state, last_used: Instant::now() });
        SessionNote { id: note.id.clone(), revision, state: carried }
    }

    /// Drops the idle sessions, and returns how many are left.
    pub(super) fn sweep(&self) -> usize {
        let (mut store, now) = (self.store.lock(), Instant::now());
        store.drop_where(|entry| now - entry.last_used >= self.timeout);
        store.entries.len()
    }
}

impl Store {
    fn revision(&self, key: &Key) -> u64 {
        self.entries.get(key).map_or_else(|| self.dropped.revision(key), |entry| entry.revision)
    }

    /// Frees a quarter of each allowance at a time, so that the sorting is rare.
    fn make_room(&mut self) {
        let mut uses: Vec<_> =
            self.entries.values().map(|it| (it.last_used, it.state.len())).collect();
        uses.sort_unstable();
        let mut bytes = 0;
        let newest_to_go = uses.iter().rev().enumerate().find(|(count, (_, size))| {
            bytes += size;
            *count >= MAX_SESSIONS / 4 * 3 || bytes > MAX_STATE_BYTES / 4 * 3
        });
        if let Some((_, &(cutoff, _))) = newest_to_go {
            self.drop_where(|entry| entry.last_used <= cutoff);
        }
    }

    fn drop_where(&mut self, goes: impl Fn(&Entry) -> bool) {
        for (key, entry) in self.entries.extract_if(|_, entry| goes(entry)) {
            self.state_bytes -= entry.state.len();
            self.dropped.add(&key, entry.revision);
        }
    }
}

/// The last revision of each dropped session, by the hash of its key, in two generations.
#[derive(Default)]
struct Markers {
    hasher: RandomState,
    newer: HashMap<u64, u64>,
    older: HashMap<u64, u64>,
}

impl Markers {
    fn add(&mut self, key: &Key, revision: u64) {
        if self.newer.len() >= MARKERS_PER_GENERATION {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(self.hasher.hash_one(key), revision);
    }

    fn revision(&self, key: &Key) -> u64 {
        let hash = self.hasher.hash_one(key);
        self.newer.get(&hash).or_else(|| self.older.get(&hash)).copied().unwrap_or(0)
    }
}

/// Copies the id, which would otherwise pin the whole message that it came in.
fn key(user: Option<&str>, note: &SessionNote) -> Key {
    (user.map(str::to_owned), note.id[..].into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn note(id: usize) -> SessionNote {
        SessionNote { id: id.to_string().into(), ..SessionNote::default() }
    }

    /// A state of a little over `bytes`.
    fn state(bytes: usize) -> State {
        State { session: Session::for_user(Some("x".repeat(bytes))), headers: Headers::new() }
    }

    #[test]
    fn abandoned_sessions_stay_within_the_count() {
        let sessions = Sessions::new(HOUR);
        for id in 0..=MAX_SESSIONS {
            sessions.keep(None, &note(id), &state(0));
        }
        assert!(sessions.sweep() < MAX_SESSIONS);
        assert_eq!(sessions.find(None, &note(0)).err(), Some(Lost));
        assert!(sessions.find(None, &note(MAX_SESSIONS)).unwrap().is_some());
    }

    #[test]
    fn a_session_pushed_out_by_larger_ones_is_reported_lost() {
        let sessions = Sessions::new(HOUR);
        let large = state(MAX_STATE_BYTES / 5);
        let first = sessions.keep(None, &note(0), &large);
        for id in 1..5 {
            sessions.keep(None, &note(id), &large);
            assert!(sessions.store.lock().state_bytes <= MAX_STATE_BYTES);
        }
        assert_eq!(sessions.find(None, &first).err(), Some(Lost));
        assert_eq!(sessions.find(None, &note(0)).err(), Some(Lost));
    }

    #[test]
    fn a_stale_note_never_wins_over_a_later_change() {
        let sessions = Sessions::new(HOUR);
        let stale = sessions.keep(None, &note(0), &state(1));
        sessions.keep(None, &stale, &state(2));
        assert_eq!(sessions.find(None, &stale).unwrap().unwrap().session, state(2).session);
        assert!(sessions.find(Some("another"), &note(0)).unwrap().is_none());
    }
}
