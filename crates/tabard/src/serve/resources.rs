//! Sharing out the descriptors that the system allows the server.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::failure::Failure;
use crate::settings;

/// More cached descriptors than this would cost more memory than they save time.
const MAX_CACHED_DESCRIPTORS: usize = 131_072;

pub(crate) fn check_limits(asked: &settings::Limits) -> Result<(), Failure> {
    limits(asked).0.check().map_err(|mistake| Failure::Usage(mistake.to_string()))
}

/// Shares out the open-file limit: half for connections and three eighths for the descriptor cache,
/// whose share is returned too. The rest is for calls under way.
pub(crate) fn limits(asked: &settings::Limits) -> (net::Limits, usize) {
    share_out(raise_open_files(), asked)
}

fn share_out(open_files: usize, asked: &settings::Limits) -> (net::Limits, usize) {
    let usual = net::Limits::default();
    let limits = net::Limits {
        connections: asked.connections.unwrap_or(usual.connections).min(open_files / 2),
        connections_per_address: (asked.connections_per_address)
            .unwrap_or(usual.connections_per_address),
        buffered_bytes: asked.buffered_bytes.unwrap_or(usual.buffered_bytes),
        workers: asked.workers.unwrap_or(usual.workers),
        pipes: asked.spliced_replies.unwrap_or(usual.pipes).min(open_files / 32),
        ..usual
    };
    (limits, (open_files / 8 * 3).min(MAX_CACHED_DESCRIPTORS))
}

/// Raises the limit on open files as far as it may go, and returns it.
pub(crate) fn raise_open_files() -> usize {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
    let open_files = getrlimit(Resource::Nofile).current.and_then(|limit| limit.try_into().ok());
    open_files.unwrap_or(usize::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_share_of_the_open_file_limit_has_a_ceiling() {
        let shares = |open_files| {
            let (limits, for_files) = share_out(open_files, &settings::Limits::default());
            [limits.connections, limits.pipes, for_files]
        };
        assert_eq!([256, 1 << 20].map(shares), [[128, 8, 96], [65_536, 16, 131_072]]);
    }
}
