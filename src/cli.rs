//! The command line.

mod catalog;
mod clusters;
mod inspect;
mod logging;
mod user;

use std::process::ExitCode;

use aeroflight_engine::EngineSettings;
use anyhow::Result;
use clap::Parser;
use tokio::runtime::Builder;
use tracing::level_filters::LevelFilter;

use self::clusters::{Clusters, Limits};
use self::logging::Logging;
use crate::flight::Lane;
use crate::{demo, server};

/// An Arrow Flight SQL gateway for Aerospike
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Serve sample data from a simulated cluster, and print how to connect
    Demo(Demo),
    /// Serve Aerospike's sets as SQL tables
    Serve(Serve),
    /// Run SQL on a gateway: one statement, a script, or a shell
    Sql(aeroflight_shell::SqlArgs),
    /// Load a Parquet, CSV or JSON Lines file into a table
    Load(aeroflight_shell::LoadArgs),
    /// Sample a set and print a table definition to edit
    Infer(inspect::Infer),
    /// Validate the settings of `serve`, and the definitions against the cluster
    Check(Serve),
    /// Copy the tables, views and functions made in SQL to files, and back
    #[command(subcommand)]
    Catalog(catalog::Catalog),
    /// Manage the password file
    #[command(subcommand)]
    User(user::User),
}

#[derive(clap::Args)]
struct Serve {
    #[command(flatten)]
    clusters: Clusters,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    server: server::Settings,
    #[command(flatten)]
    logging: Logging,
}

impl Serve {
    fn engine(&self) -> Result<EngineSettings> {
        Ok(self.limits.engine(self.clusters.catalogs()?))
    }
}

#[derive(clap::Args)]
struct Demo {
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    server: server::Settings,
    #[command(flatten)]
    logging: Logging,
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let command = Command::parse();
    // The HTTP client of object stores panics without one. Failure means that one is set already.
    #[expect(deprecated, reason = "the Aerospike client links ring, and one provider is enough")]
    let provider = rustls::crypto::ring::default_provider();
    drop(provider.install_default());
    // In a server these threads only serve sockets, and each idle one is woken at every call.
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    let runtime = Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(command));
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

async fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Sql(arguments) => return Ok(aeroflight_shell::sql(arguments).await),
        Command::Load(arguments) => return Ok(aeroflight_shell::load(arguments).await),
        Command::Serve(serve) => {
            serve.logging.start(LevelFilter::INFO)?;
            server::serve(&serve.server, serve.engine()?, |_| ()).await?;
        }
        Command::Demo(Demo { limits, server, logging }) => {
            logging.start(LevelFilter::WARN)?;
            let cluster = demo::Cluster::start()?;
            let engine =
                EngineSettings { allow_writes: true, ..limits.engine(vec![cluster.catalog()?]) };
            server::serve(&server, engine, |url| crate::print(demo::guide(url))).await?;
        }
        Command::Infer(infer) => with_large_stack(inspect::infer(infer)).await?,
        Command::Catalog(command) => with_large_stack(catalog::run(command)).await?,
        Command::Check(serve) => {
            serve.logging.start(LevelFilter::WARN)?;
            with_large_stack(inspect::check(serve)).await?;
        }
        Command::User(command) => user::run(command)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The engine needs the stacks that it has when it serves.
async fn with_large_stack(work: impl Future<Output = Result<()>> + Send + 'static) -> Result<()> {
    let lane = Lane::start("engine")?;
    lane.spawn(work).await?
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_flag_of_serve_has_its_variable_and_is_in_the_manual() {
        let command = Command::command();
        command.clone().debug_assert();
        let manual = include_str!("../docs/commands.md");
        for argument in command.find_subcommand("serve").unwrap().get_arguments() {
            let flag = argument.get_long().unwrap();
            let variable = format!("AEROFLIGHT_{}", flag.to_uppercase().replace('-', "_"));
            assert_eq!(argument.get_env(), Some(variable.as_ref()));
            assert!(manual.contains(&format!("`--{flag}")), "--{flag}");
        }
    }
}
