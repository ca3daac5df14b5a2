//! A tenant's users. Their file is the tenant's own work, so only its server opens that, and the
//! host sends orders to a socket. A tenant is given a password's hash, never the password.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smb::auth::{Account, UserError, UserFile};
use sys::credentials::{act_as, act_as_server};
use tenants::sandbox::printable;
use web::http::StatusCode;

use super::Report;
use crate::answer::Answer;
use crate::background;
use crate::control::{self, SOCKET};
use crate::failure::{Context, Failure};
use crate::node::server::{self, Reach};

const FOLDER: &str = "smb";
/// Room for as many groups as the kernel lets a user have.
const MAX_ORDER_BYTES: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Order {
    /// `line` is the account as the file has it.
    Add {
        line: String,
        replace: bool,
    },
    Remove(String),
    List,
}

/// What `user add` is told, as the node's API takes it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewUser {
    password: String,
    uid: u32,
    gid: u32,
    #[serde(default)]
    groups: Vec<u32>,
    #[serde(default)]
    replace: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Refusal {
    Invalid(String),
    Unknown(String),
    Conflict(String),
    Failed(String),
}

impl Order {
    pub(super) fn add(account: &Account, replace: bool) -> Self {
        Self::Add { line: account.line().trim_end().into(), replace }
    }
}

impl NewUser {
    pub(crate) fn order(self, name: &str) -> Result<Order, UserError> {
        let account = Account::new(name, (self.uid, self.gid), &self.groups, &self.password)?;
        Ok(Order::add(&account, self.replace))
    }
}

/// For the command line.
pub(super) fn report(contact: &dyn Reach, order: &Order) -> Result<Report, Failure> {
    ask(contact, order).map_err(|refusal| match refusal {
        Refusal::Invalid(why) => Failure::Usage(why),
        Refusal::Unknown(why) | Refusal::Conflict(why) | Refusal::Failed(why) => {
            Failure::Failed(why)
        }
    })
}

/// For the API.
pub(crate) fn answer(contact: &dyn Reach, order: &Order) -> Answer {
    match ask(contact, order) {
        Ok(report) => Answer::new(StatusCode::OK, &report),
        Err(Refusal::Invalid(why)) => Answer::refusal(StatusCode::BAD_REQUEST, why),
        Err(Refusal::Unknown(why)) => Answer::refusal(StatusCode::NOT_FOUND, why),
        Err(Refusal::Conflict(why)) => Answer::refusal(StatusCode::CONFLICT, why),
        Err(Refusal::Failed(why)) => Answer::refusal(StatusCode::INTERNAL_SERVER_ERROR, why),
    }
}

fn ask(contact: &dyn Reach, order: &Order) -> Result<Report, Refusal> {
    if serde_json::to_vec(order).is_ok_and(|json| json.len() >= MAX_ORDER_BYTES) {
        return Err(Refusal::Invalid(format!("a user takes at most {MAX_ORDER_BYTES} bytes")));
    }
    let reply = server::ask(contact, &format!("{FOLDER}/{SOCKET}"), order, PATIENCE);
    made_safe(reply.map_err(|error| {
        Refusal::Conflict(format!("the tenant gave no answer (see `tabard tenant show`): {error}"))
    })?)
}

/// What comes out is safe to print.
fn made_safe(reply: Result<Report, Refusal>) -> Result<Report, Refusal> {
    let report = reply.map_err(|mut refusal| {
        let (Refusal::Invalid(why)
        | Refusal::Unknown(why)
        | Refusal::Conflict(why)
        | Refusal::Failed(why)) = &mut refusal;
        *why = printable(why.as_bytes()).replace('\n', "\\n");
        refusal
    })?;
    let users = match &report {
        Report::Added(user) | Report::Removed(user) => std::slice::from_ref(user),
        Report::Users(users) => users,
    };
    if users.iter().any(|user| Account::check_name(&user.name).is_err()) {
        return Err(Refusal::Failed("the tenant has answered with a name that no user has".into()));
    }
    Ok(report)
}

/// The tenant's side. It takes orders for as long as the process lives, also with no share.
pub(crate) fn listen(state: &Path) -> Result<(), Failure> {
    let (folder, file) = (state.join(FOLDER), UserFile::in_state(state));
    act_as_server()
        .and_then(|()| DirBuilder::new().recursive(true).mode(0o700).create(&folder))
        .context(format_args!("cannot make {folder:?}"))?;
    let listener = control::listen(&folder)?;
    let obey = move |order| Some(obey(&file, order));
    let take_orders = move || control::take_orders(&listener, MAX_ORDER_BYTES as u64, obey);
    background::spawn("users", take_orders)
}

fn obey(file: &UserFile, order: Order) -> Result<Report, Refusal> {
    act_as_server()?;
    let change = match order {
        Order::Add { line, replace } => {
            let account = Account::parse(&line);
            let account = account.ok_or_else(|| Refusal::Invalid("that is no user".into()))?;
            check_ids(&account)?;
            file.add(account.clone(), replace)?;
            Report::Added(account.into())
        }
        Order::Remove(name) => Report::Removed(file.remove(&name)?.into()),
        Order::List => return Ok(Report::users(file.read()?)),
    };
    tracing::info!("SMB users: {change}");
    Ok(change)
}

/// With an id that the tenant lacks, a user could log in and then do nothing.
fn check_ids(Account { uid, gid, groups, .. }: &Account) -> Result<(), Refusal> {
    let acted = act_as(*uid, *gid, groups);
    act_as_server()?;
    acted.map_err(|_| {
        let why = "the tenant lacks one of these ids; add them with `tabard tenant set --ids`";
        Refusal::Invalid(why.into())
    })
}

impl From<UserError> for Refusal {
    fn from(error: UserError) -> Self {
        let why = error.to_string();
        match error {
            UserError::Name(_) | UserError::Password | UserError::Id => Self::Invalid(why),
            UserError::Unknown(_) => Self::Unknown(why),
            UserError::Taken(_) => Self::Conflict(why),
            UserError::File(..) => Self::Failed(why),
        }
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_a_tenant_answers_reaches_the_terminal_raw() {
        let shown =
            |reply| made_safe(serde_json::from_str(reply).unwrap()).map(|it| it.to_string());
        let named =
            r#"{"Ok": {"users": [{"name": "a\u001b[2J", "uid": 1, "gid": 1, "groups": []}]}}"#;
        assert!(matches!(shown(named), Err(Refusal::Failed(why)) if !why.contains('\u{1b}')));
        let refused = shown(r#"{"Err": {"unknown": "a\u001b[2J\nb"}}"#);
        assert_eq!(refused, Err(Refusal::Unknown("a\\u{1b}[2J\\nb".into())));
    }
}
