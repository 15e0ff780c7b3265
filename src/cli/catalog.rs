//! `catalog export` and `catalog import`: the stored catalog as files, and back.

use std::path::PathBuf;

use anyhow::Result;

use super::clusters::OneCatalog;
use crate::print;

#[derive(clap::Subcommand)]
pub(super) enum Catalog {
    /// Write the tables, views and functions made in SQL to a folder, one file for each namespace
    Export(Transfer),
    /// Add those of such a folder to the cluster. Nothing that exists is changed
    Import(Transfer),
}

#[derive(clap::Args)]
pub(super) struct Transfer {
    /// The folder of NAMESPACE.json files
    #[arg(value_name = "DIR")]
    folder: PathBuf,

    #[command(flatten)]
    catalog: OneCatalog,
}

pub(super) async fn run(command: Catalog) -> Result<()> {
    match command {
        Catalog::Export(Transfer { folder, catalog }) => {
            let engine = catalog.connect(false).await?;
            let paths = engine.export_catalog(catalog.name(), &folder).await?;
            if paths.is_empty() {
                print("The stored catalog is empty, so nothing was written");
            }
            paths.iter().for_each(|path| print(format_args!("Wrote {}", path.display())));
        }
        Catalog::Import(Transfer { folder, catalog }) => {
            let engine = catalog.connect(true).await?;
            let added = engine.import_catalog(catalog.name(), &folder).await?;
            print(format_args!("Tables, views and functions added: {added}"));
        }
    }
    Ok(())
}
