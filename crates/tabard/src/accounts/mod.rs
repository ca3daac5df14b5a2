//! `tabard user`: who may log in over SMB with a password. A running server follows the file.

pub(crate) mod tenant;

use std::fmt;
use std::io::{self, BufRead, IsTerminal, Read};

use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};
use smb::auth::{Account, UserError, UserFile};
use zeroize::Zeroizing;

use crate::failure::{Context, Failure};
use crate::layout::joined;
use crate::output::Output;
use crate::settings::Settings;
use crate::tenant::Aim;
use tenant::Order;

/// More than the longest password takes.
const MAX_LINE_BYTES: u64 = 4096;

#[derive(Args)]
pub(crate) struct UserArgs {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    aim: Aim,
}

#[derive(Subcommand)]
enum Action {
    /// Add a user. The password comes from a prompt, or from stdin if that is no terminal
    Add {
        /// The name to log in with, in any letter case
        name: String,

        /// The user's id on this server
        #[arg(long, value_name = "N")]
        uid: u32,

        /// The user's primary group on this server
        #[arg(long, value_name = "N")]
        gid: u32,

        /// Further groups, beside those that the server knows the uid to have
        #[arg(long, value_name = "N,N", value_delimiter = ',')]
        groups: Vec<u32>,

        /// If the user exists, change its password and ids, and end its sessions
        #[arg(long)]
        replace: bool,
    },
    /// Remove a user, and end its sessions
    Remove { name: String },
    /// List the users
    List,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Report {
    Added(Shown),
    Removed(Shown),
    Users(Vec<Shown>),
}

#[derive(Serialize, Deserialize)]
struct Shown {
    name: String,
    uid: u32,
    gid: u32,
    groups: Vec<u32>,
}

pub(crate) fn user(args: &UserArgs, settings: &Settings, output: Output) -> Result<(), Failure> {
    let (file, contact) = (UserFile::in_state(&settings.state()?), args.aim.contact(settings)?);
    let contact = contact.as_deref();
    output.report(&match (&args.action, contact) {
        (Action::Add { name, uid, gid, groups, replace }, _) => {
            Account::check_name(name)?;
            let account = Account::new(name, (*uid, *gid), groups, &read_password(name)?)?;
            match contact {
                Some(contact) => tenant::report(contact, &Order::add(&account, *replace))?,
                None => {
                    file.add(account.clone(), *replace).map(|()| Report::Added(account.into()))?
                }
            }
        }
        (Action::Remove { name }, Some(contact)) => {
            tenant::report(contact, &Order::Remove(name.clone()))?
        }
        (Action::Remove { name }, None) => Report::Removed(file.remove(name)?.into()),
        (Action::List, Some(contact)) => tenant::report(contact, &Order::List)?,
        (Action::List, None) => Report::users(file.read()?),
    })
}

fn read_password(name: &str) -> Result<Zeroizing<String>, Failure> {
    if !io::stdin().is_terminal() {
        let mut line = Zeroizing::new(String::new());
        let read = io::stdin().lock().take(MAX_LINE_BYTES).read_line(&mut line);
        read.context("cannot read the password")?;
        let line = line.trim_start_matches('\u{feff}').lines().next();
        return Ok(line.unwrap_or_default().to_owned().into());
    }
    let ask = |prompt: String| {
        rpassword::prompt_password(prompt).map(Zeroizing::new).context("cannot read the password")
    };
    let password = ask(format!("Password for {name}: "))?;
    if password != ask("The same again: ".into())? {
        return Err(Failure::Usage("the two passwords differ".into()));
    }
    Ok(password)
}

impl Report {
    fn users(accounts: Vec<Account>) -> Self {
        Self::Users(accounts.into_iter().map(Shown::from).collect())
    }
}

impl From<UserError> for Failure {
    fn from(error: UserError) -> Self {
        match error {
            UserError::Name(_) | UserError::Password | UserError::Id => {
                Self::Usage(error.to_string())
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<Account> for Shown {
    fn from(Account { name, uid, gid, groups, .. }: Account) -> Self {
        Self { name, uid, gid, groups }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Added(user) => write!(f, "added {user}"),
            Self::Removed(user) => write!(f, "removed {user}"),
            Self::Users(users) => users.iter().try_for_each(|user| writeln!(f, "{user}")),
        }
    }
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, uid, gid, groups } = self;
        write!(f, "{name}: uid {uid}, gid {gid}")?;
        if groups.is_empty() { Ok(()) } else { write!(f, ", groups {}", joined(groups, ",")) }
    }
}
