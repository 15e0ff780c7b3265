//! The file to load: its format, and its bytes as often as they are needed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result};
use flate2::bufread::MultiGzDecoder;
use indicatif::ProgressBar;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(super) enum FileFormat {
    /// Values separated by commas, semicolons, tabs or bars, with a header
    #[value(alias = "tsv", alias = "txt")]
    Csv,
    /// One object to a line
    #[value(alias = "jsonl", alias = "ndjson")]
    Json,
    /// Apache Parquet
    #[value(alias = "pq")]
    Parquet,
}

pub(super) struct Source {
    pub(super) format: FileFormat,
    pub(super) length: u64,
    file: File,
}

impl Source {
    pub(super) fn open(path: &Path, format: Option<FileFormat>) -> Result<Self> {
        let file = if path == Path::new("-") { None } else { Some(File::open(path)?) };
        let format = format
            .or_else(|| format_of(path))
            .context("its name implies no format; give --format csv, json or parquet")?;
        let file = match file {
            Some(file) if file.metadata()?.is_file() => file,
            Some(pipe) => spool(pipe)?,
            None => spool(io::stdin())?,
        };
        Ok(Source { format, length: file.metadata()?.len(), file })
    }

    /// The file from its start. Handles share their position, so only one may be in use.
    pub(super) fn rewound(&self) -> io::Result<File> {
        let mut file = self.file.try_clone()?;
        file.rewind().map(|()| file)
    }

    /// The uncompressed bytes, up to the length that the file had when it was opened.
    pub(super) fn bytes(&self, bar: &ProgressBar) -> io::Result<Box<dyn Read + Send>> {
        let mut bytes =
            BufReader::with_capacity(1 << 16, bar.wrap_read(self.rewound()?.take(self.length)));
        Ok(if bytes.fill_buf()?.starts_with(&GZIP_MAGIC) {
            Box::new(MultiGzDecoder::new(bytes))
        } else {
            Box::new(bytes)
        })
    }
}

fn format_of(path: &Path) -> Option<FileFormat> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    let (_, extension) = name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?;
    clap::ValueEnum::from_str(extension, true).ok()
}

/// A pipe can be read only once, and a file is checked before it is sent.
fn spool(mut pipe: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut pipe, &mut file).map(|_| file)
}
