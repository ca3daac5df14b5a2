//! What a call's connection proves.

#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Transport {
    Plain,
    /// Encrypted, with a client that has shown no certificate.
    Tls,
    Mutual(Certified),
}

impl Transport {
    /// The names in the client's certificate, if it has shown one.
    pub fn certified_names(&self) -> impl Iterator<Item = &str> {
        let certified = match self {
            Self::Mutual(certified) => Some(certified),
            Self::Plain | Self::Tls => None,
        };
        certified.into_iter().flat_map(Certified::names)
    }
}

/// The names in a client's certificate, for which a trusted authority vouches.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Certified {
    names: Box<[String]>,
}

impl Certified {
    /// Leaves out wildcards, which RFC 9289 section 5.2.1 forbids, and what is unfit for a log.
    pub fn new(names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let is_fit =
            |name: &str| !name.is_empty() && !name.contains(|c: char| c == '*' || c.is_control());
        let fit = names.into_iter().filter(|name| is_fit(name.as_ref()));
        Self { names: fit.map(|name| name.as_ref().to_ascii_lowercase()).collect() }
    }

    /// In lower case. There may be none.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }
}
