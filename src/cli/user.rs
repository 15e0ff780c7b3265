//! `user add`: writes the password file.

use std::io::{IsTerminal, stdin};
use std::path::PathBuf;

use anyhow::{Result, ensure};

#[derive(clap::Subcommand)]
pub(super) enum User {
    /// Add a user, or change a password. It is asked for, or read from standard input
    Add {
        /// The user's name
        name: String,

        /// The file to change or create
        #[arg(long, env = "AEROFLIGHT_PASSWORD_FILE", value_name = "FILE")]
        password_file: PathBuf,
    },
}

pub(super) fn run(User::Add { name, password_file }: User) -> Result<()> {
    let is_new = crate::auth::set_password(&password_file, &name, &read_password()?)?;
    let file = password_file.display();
    crate::print(match is_new {
        true => format!("Added {name} to {file}"),
        false => format!("Changed the password of {name} in {file}"),
    });
    Ok(())
}

fn read_password() -> Result<String> {
    if !stdin().is_terminal() {
        return Ok(stdin().lines().next().transpose()?.unwrap_or_default());
    }
    let password = rpassword::prompt_password("Password: ")?;
    ensure!(password == rpassword::prompt_password("Again: ")?, "the passwords differ");
    Ok(password)
}
