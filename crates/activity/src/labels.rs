//! The words that calls are counted under. Each is a label value of the metrics, and so a promise.

use serde::{Deserialize, Serialize};

macro_rules! labels {
    ($(#[$about:meta])* $kind:ident { $($(#[$doc:meta])* $value:ident = $name:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum $kind {
            $($(#[$doc])* #[serde(rename = $name)] $value,)*
        }

        impl $kind {
            pub const ALL: &[Self] = &[$(Self::$value),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$value => $name,)*
                }
            }
        }
    };
}

labels! {
    Protocol {
        Nfs2 = "nfs2",
        Nfs3 = "nfs3",
        Nfs4 = "nfs4",
        Mount = "mount",
        Nlm = "nlm",
        Smb = "smb",
        Fuse = "fuse",
    }
}

labels! {
    /// What a call does, in the same words for every protocol. A call that does several of these is
    /// known by the one that comes last here.
    Operation {
        Other = "other",
        /// Logging in, mounting and renewing.
        Session = "session",
        Getattr = "getattr",
        Access = "access",
        Lookup = "lookup",
        Notify = "notify",
        List = "list",
        Setattr = "setattr",
        Close = "close",
        Lock = "lock",
        Open = "open",
        Read = "read",
        Commit = "commit",
        Write = "write",
        Create = "create",
        Remove = "remove",
        Rename = "rename",
    }
}

labels! {
    /// What the client was told.
    Failure {
        NotFound = "not_found",
        Denied = "denied",
        ReadOnly = "read_only",
        Stale = "stale",
        NoSpace = "no_space",
        Io = "io",
        /// Another's lock or open is in the way.
        Conflict = "conflict",
        Retry = "retry",
        Limit = "limit",
        Other = "other",
    }
}

labels! {
    /// Why the server turned a call or a connection away, whatever it told the client.
    Cause {
        NotListed = "not_listed",
        InsecurePort = "insecure_port",
        WrongFlavour = "wrong_flavour",
        WrongTransport = "wrong_transport",
        NoGrant = "no_grant",
        NameService = "name_service",
        BadHandle = "bad_handle",
        UnmappedId = "unmapped_id",
        ReadOnly = "read_only",
        Hidden = "hidden",
        Permission = "permission",
        FailedLogin = "failed_login",
        BadCredentials = "bad_credentials",
        FailedHandshake = "failed_handshake",
        Limit = "limit",
        ConnectionLimit = "connection_limit",
    }
}

impl Failure {
    /// For when no better one has been noted.
    pub(crate) fn cause(self) -> Option<Cause> {
        match self {
            Self::Denied => Some(Cause::Permission),
            Self::ReadOnly => Some(Cause::ReadOnly),
            Self::Limit => Some(Cause::Limit),
            _ => None,
        }
    }
}
