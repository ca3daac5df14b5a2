//! The names of jobs and machines. Neither can hold a blank or a control character.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

const MAX_JOB_BYTES: usize = 255;
/// RFC 1035, section 2.3.4, less the first length and the root.
pub(crate) const MAX_NAME_BYTES: usize = 253;

/// Whatever the scheduler calls a job, such as `4711`, `4711_3` or `4711[3].pbs.example`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Job(Arc<str>);

impl FromStr for Job {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !(1..=MAX_JOB_BYTES).contains(&text.len()) || !text.bytes().all(|b| b.is_ascii_graphic())
        {
            return Err(format!(
                "a job's name has 1 to {MAX_JOB_BYTES} printable ASCII characters, and no blank"
            ));
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl TryFrom<String> for Job {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Job> for String {
    fn from(job: Job) -> Self {
        job.to_string()
    }
}

/// One machine: an address, or `cert:NAME`. Each has one spelling, so equal ones compare equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Client(pub(crate) KnownBy);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum KnownBy {
    Address(IpAddr),
    Certificate(Arc<str>),
}

impl Client {
    /// Sorts before all others.
    pub(crate) const FIRST: Self = Self(KnownBy::Address(IpAddr::V4(Ipv4Addr::UNSPECIFIED)));
}

impl TryFrom<IpAddr> for Client {
    type Error = String;

    fn try_from(address: IpAddr) -> Result<Self, String> {
        let address = address.to_canonical();
        if address.is_unspecified() || address.is_multicast() {
            return Err(format!("{address} is not the address of one machine"));
        }
        Ok(Self(KnownBy::Address(address)))
    }
}

impl FromStr for Client {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text.strip_prefix("cert:"), text.parse::<IpAddr>()) {
            (Some(name), _) if is_host_name(name) => {
                Ok(Self(KnownBy::Certificate(name.to_ascii_lowercase().into())))
            }
            (Some(_), _) => Err("`cert:` takes one machine's DNS name, with no wildcard".into()),
            (None, Ok(address)) => address.try_into(),
            (None, Err(_)) => Err("a client is one machine's address, or cert:NAME".into()),
        }
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            KnownBy::Address(address) => address.fmt(f),
            KnownBy::Certificate(name) => write!(f, "cert:{name}"),
        }
    }
}

impl TryFrom<String> for Client {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Client> for String {
    fn from(client: Client) -> Self {
        client.to_string()
    }
}

/// A name does not end in a number: the resolver would read `10.1` or `0xa000001` as 10.0.0.1.
pub fn is_host_name(text: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
    };
    let is_number = |label: &str| match label.to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|b| b.is_ascii_hexdigit()),
        None => label.bytes().all(|b| b.is_ascii_digit()),
    };
    text.len() <= MAX_NAME_BYTES
        && text.split('.').all(is_label)
        && !text.rsplit('.').next().is_some_and(is_number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_one_printable_word() {
        for good in ["7", "7_3", "7+1", "7[3].pbs.example", "../x", &"j".repeat(255)] {
            assert_eq!(good.parse::<Job>().unwrap().to_string(), good);
        }
        for bad in ["", "a b", "a\n", "\x1b[2J", "é", &"j".repeat(256)] {
            assert!(bad.parse::<Job>().is_err(), "{bad:?}");
        }
    }

    #[test]
    fn a_client_is_one_machine_with_one_spelling() {
        for (given, kept) in [
            ("::ffff:192.0.2.1", "192.0.2.1"),
            ("2001:DB8:0::1", "2001:db8::1"),
            ("cert:N1.Example", "cert:n1.example"),
        ] {
            assert_eq!(given.parse::<Client>().unwrap().to_string(), kept);
        }
        let long = format!("cert:{}", "n".repeat(254));
        let addresses = ["", "*", "n1", "192.0.2.0/24", "0.0.0.0", "::", "ff02::1", "192.0.2"];
        let names = ["cert:", "cert:*.example", "cert:a..b", "cert:a b", "cert:10.1", "cert:0xA"];
        for bad in addresses.into_iter().chain(names).chain([&*long]) {
            assert!(bad.parse::<Client>().is_err(), "{bad:?}");
        }
    }
}
