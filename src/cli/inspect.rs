//! `infer` and `check`: the commands that look at a cluster without serving it.

use aeroflight_engine::{Engine, Severity};
use anyhow::{Context, Result, ensure};

use super::Serve;
use super::clusters::OneCatalog;
use crate::print;

#[derive(clap::Args)]
pub(super) struct Infer {
    /// The set to sample
    #[arg(value_name = "NAMESPACE.SET")]
    set: String,

    /// Propose array, map and row types in place of json
    #[arg(long)]
    nested: bool,

    #[command(flatten)]
    catalog: OneCatalog,
}

pub(super) async fn infer(command: Infer) -> Result<()> {
    let names = command.set.split_once('.').filter(|(a, b)| !a.is_empty() && !b.is_empty());
    let (namespace, set) = names.with_context(|| {
        format!("expected NAMESPACE.SET, such as test.users, not '{}'", command.set)
    })?;
    let engine = command.catalog.connect(false).await?;
    print(engine.infer(command.catalog.name(), namespace, set, command.nested).await?.trim_end());
    Ok(())
}

pub(super) async fn check(command: Serve) -> Result<()> {
    command.server.check().await?;
    let engine = Engine::start(command.engine()?).await?;
    let mut errors = 0;
    for finding in engine.check().await {
        let label = match finding.severity {
            Severity::Ok => "ok",
            Severity::Advice => "advice",
            Severity::Warning => "warning",
            Severity::Error => {
                errors += 1;
                "error"
            }
        };
        print(format_args!("{label:<8} {}: {}", finding.subject, finding.message));
    }
    ensure!(
        errors == 0,
        "the check found {errors} {}",
        if errors == 1 { "error" } else { "errors" }
    );
    Ok(())
}
