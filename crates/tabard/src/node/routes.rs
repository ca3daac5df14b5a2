//! Which order an HTTP request is. `openapi.json` describes the same routes.

use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use tenants::Name;
use web::Head;
use web::http::{Method, StatusCode};

use super::order::{Change, LOG_LINES, NodeChange, Order, Transfer};
use crate::accounts::tenant::{self as users, NewUser};
use crate::answer::Answer;

pub(super) const DESCRIPTION: &str = include_str!("openapi.json");

type Reader = fn(&Request) -> Result<Order, String>;

const ROUTES: [(&str, Method, Reader); 19] = [
    ("/v1/openapi.json", Method::GET, |request| request.bare(Order::Describe)),
    ("/v1/tenants", Method::GET, |request| {
        Ok(Order::List { all: request.parameter("all")?.unwrap_or(false) })
    }),
    ("/v1/tenants/{name}", Method::GET, |request| {
        let log = request.parameter("log")?.unwrap_or(LOG_LINES);
        Ok(Order::Show { name: request.name()?, log })
    }),
    ("/v1/tenants/{name}", Method::PUT, |request| request.change(Change::Add(request.body()?))),
    ("/v1/tenants/{name}", Method::PATCH, |request| request.change(Change::Set(request.body()?))),
    ("/v1/tenants/{name}", Method::DELETE, |request| {
        let purge = request.parameter("purge")?.unwrap_or(false);
        Ok(Order::Change(request.name()?, Change::Remove { purge }))
    }),
    ("/v1/tenants/{name}/suspend", Method::POST, |request| request.change(Change::Suspend)),
    ("/v1/tenants/{name}/resume", Method::POST, |request| request.change(Change::Resume)),
    ("/v1/tenants/{name}/import", Method::POST, |request| {
        request.change(Change::Import(request.body::<Transfer>()?))
    }),
    ("/v1/tenants/{name}/export", Method::POST, |request| {
        request.change(Change::Export(request.body::<Transfer>()?))
    }),
    ("/v1/tenants/{name}/move", Method::POST, |request| {
        request.change(Change::Move(request.body()?))
    }),
    ("/v1/tenants/{name}/users", Method::GET, |request| request.users(users::Order::List)),
    ("/v1/tenants/{name}/users/{user}", Method::PUT, |request| {
        let order = request.body::<NewUser>()?.order(&request.user()?);
        request.users(order.map_err(|error| error.to_string())?)
    }),
    ("/v1/tenants/{name}/users/{user}", Method::DELETE, |request| {
        request.users(users::Order::Remove(request.user()?))
    }),
    ("/v1/status", Method::GET, |request| request.bare(Order::Status)),
    ("/v1/nodes/{node}/drain", Method::POST, |request| {
        request.bare(Order::Node(request.node()?, NodeChange::Drain))
    }),
    ("/v1/nodes/{node}/undrain", Method::POST, |request| {
        request.bare(Order::Node(request.node()?, NodeChange::Undrain))
    }),
    ("/v1/nodes/{node}", Method::DELETE, |request| {
        let fenced = request.parameter("fenced")?.unwrap_or(false);
        Ok(Order::Node(request.node()?, NodeChange::Remove { fenced }))
    }),
    ("/v1/tasks/{id}", Method::GET, |request| {
        request.bare(Order::Task(request.subject.parse().map_err(|_| "a task's id is a number")?))
    }),
];

pub(crate) fn order(head: &Head, body: &[u8]) -> Result<Order, Answer> {
    let path = head.uri.path();
    let found = ROUTES.iter().find_map(|(pattern, method, read)| {
        Some((subjects(pattern, path).filter(|_| *method == head.method)?, read))
    });
    let Some(([subject, user], read)) = found else {
        return Err(match methods(path).as_str() {
            "" => Answer::refusal(StatusCode::NOT_FOUND, "no such path; see /v1/openapi.json"),
            known => Answer::refusal(StatusCode::METHOD_NOT_ALLOWED, format!("use {known}")),
        });
    };
    read(&Request { subject, user, query: head.uri.query().unwrap_or_default(), body })
        .map_err(|why| Answer::refusal(StatusCode::BAD_REQUEST, why))
}

/// As in an `Allow` header.
pub(super) fn methods(path: &str) -> String {
    let routes = ROUTES.iter().filter(|(pattern, ..)| subjects(pattern, path).is_some());
    routes.map(|(_, method, _)| method.as_str()).collect::<Vec<_>>().join(", ")
}

/// What `path` has in place of the pattern's braces, if it fits.
fn subjects<'a>(pattern: &str, path: &'a str) -> Option<[&'a str; 2]> {
    let (mut parts, mut found) = (path.split('/'), Vec::new());
    for wanted in pattern.split('/') {
        match parts.next()? {
            part if wanted.starts_with('{') => found.push(part),
            part if part == wanted => {}
            _ => return None,
        }
    }
    parts.next().is_none().then(|| [0, 1].map(|at| found.get(at).copied().unwrap_or_default()))
}

struct Request<'a> {
    subject: &'a str,
    user: &'a str,
    query: &'a str,
    body: &'a [u8],
}

impl Request<'_> {
    fn name(&self) -> Result<Name, String> {
        self.subject.parse()
    }

    fn node(&self) -> Result<Name, String> {
        super::cluster::name(self.subject)
    }

    fn user(&self) -> Result<String, String> {
        let name = percent_decode_str(self.user).decode_utf8();
        name.map(Into::into).map_err(|_| "a user's name is UTF-8".into())
    }

    fn body<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_json::from_slice(self.body).map_err(|error| error.to_string())
    }

    /// No route has more than one, and a misspelt one must not pass unnoticed.
    fn parameter<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>, String> {
        let value = || self.query.strip_prefix(name)?.strip_prefix('=')?.parse().ok();
        let wrong = || format!("the query can only set `{name}`; see /v1/openapi.json");
        (!self.query.is_empty()).then(|| value().ok_or_else(wrong)).transpose()
    }

    fn bare(&self, order: Order) -> Result<Order, String> {
        if self.query.is_empty() { Ok(order) } else { Err("this route takes no query".into()) }
    }

    fn users(&self, order: users::Order) -> Result<Order, String> {
        self.bare(Order::Users(self.name()?, order))
    }

    fn change(&self, change: Change) -> Result<Order, String> {
        self.bare(Order::Change(self.name()?, change))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::*;

    #[test]
    fn the_description_has_these_routes_and_no_others() {
        let description: Value = serde_json::from_str(DESCRIPTION).unwrap();
        let mut described = BTreeSet::new();
        for (path, item) in description["paths"].as_object().unwrap() {
            let methods = item.as_object().unwrap().keys().filter(|key| *key != "parameters");
            described.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
        }
        let real = ROUTES.map(|(path, method, _)| format!("{method} {path}"));
        assert_eq!(described, real.into());
    }
}
