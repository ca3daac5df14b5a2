//! Who a call says that it is from.

use std::fmt;

/// Some names are the client's to choose.
const MAX_NAME_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum User<'a> {
    Anonymous,
    /// As the client has it, before any mapping.
    Id(u32),
    /// An account or a principal.
    Name(&'a str),
}

impl User<'_> {
    pub(crate) fn shortened(self) -> Self {
        match self {
            Self::Name(name) => Self::Name(&name[..name.floor_char_boundary(MAX_NAME_BYTES)]),
            other => other,
        }
    }
}

/// Short, and safe to print.
impl fmt::Display for User<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.shortened() {
            Self::Anonymous | Self::Name("") => f.write_str("anonymous"),
            Self::Id(uid) => write!(f, "uid {uid}"),
            Self::Name(name) => write!(f, "{}", name.escape_debug()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_cut_and_escaped() {
        assert_eq!(User::Name("a\u{1b}[2J\n").to_string(), "a\\u{1b}[2J\\n");
        assert_eq!(User::Name(&"€".repeat(1000)).to_string(), "€".repeat(42));
        assert_eq!([128, 129].map(|len| User::Name(&"x".repeat(len)).to_string().len()), [128; 2]);
    }
}
