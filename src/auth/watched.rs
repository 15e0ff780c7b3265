//! A settings file that takes effect when it is edited.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::RwLock;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The last good state of a file. Polling its text sees symlink swaps, which file events miss.
pub(crate) struct Watched<T> {
    path: PathBuf,
    current: Arc<RwLock<Arc<T>>>,
}

impl<T> fmt::Debug for Watched<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watched").field(&self.path).finish()
    }
}

impl<T: Send + Sync + 'static> Watched<T> {
    pub(crate) fn load(path: &Path, parse: fn(&str) -> Result<T>) -> Result<Self> {
        let path = path.to_owned();
        let text = read_text(&path)?;
        let first = parse(&text).with_context(|| path.display().to_string())?;
        let current = Arc::new(RwLock::new(Arc::new(first)));

        let (watched, shared) = (path.clone(), Arc::downgrade(&current));
        let mut seen = Ok(text);
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(POLL_INTERVAL);
                let Some(current) = shared.upgrade() else {
                    return;
                };
                let now = read_text(&watched).map_err(|error| format!("{error:#}"));
                if now == seen {
                    continue;
                }
                seen = now;
                let file = watched.display();
                match seen.clone().and_then(|text| parse(&text).map_err(|e| format!("{e:#}"))) {
                    Ok(state) => {
                        *current.write() = Arc::new(state);
                        tracing::info!(%file, "reloaded");
                    }
                    Err(cause) => tracing::error!(%file, cause, "keeping the last good state"),
                }
            }
        });
        Ok(Self { path, current })
    }

    pub(crate) fn get(&self) -> Arc<T> {
        Arc::clone(&self.current.read())
    }
}

/// Reads UTF-8 text, whatever byte order mark and line ends its editor gave it.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}
